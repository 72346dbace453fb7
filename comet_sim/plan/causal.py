"""Ends a loop over keys where a causal mask hides all the rest of it."""

from comet_sim.plan.model import Loop, Site
from comet_sim.spec.problem import Problem


def bound_loops(problem: Problem, sites: list[Site]) -> None:
    computes = [site for site in sites if site.kind == "compute"]
    for loop in dict.fromkeys(loop for site in computes for loop in site.layout.strides):
        inside = [site for site in computes if loop in site.layout.strides]
        made = {site.writes.tensor for site in inside if loop.dim in site.writes.dims}
        needed_outside = set(problem.outputs).union(
            *(site.layout.operation.inputs for site in computes if site not in inside)
        )
        bounds = {_bound(problem, site, loop) for site in inside}
        # The innermost loop on the keys is enough, and keeps bounds from depending on bounds.
        innermost = not any(
            other.dim == loop.dim for site in inside for other in _after(site, loop)
        )
        if len(bounds) == 1 and innermost and not made & needed_outside:
            loop.bound = bounds.pop()


def _after(site: Site, loop: Loop) -> tuple[Loop, ...]:
    return site.loops[site.loops.index(loop) + 1 :]


def _bound(
    problem: Problem, site: Site, loop: Loop
) -> tuple[int, tuple[tuple[Loop, int], ...], int] | None:
    mask, strides = site.layout.operation.causal, site.layout.strides
    if mask is None or mask.key != loop.dim:
        return None
    outer = [other for other in site.loops[: site.loops.index(loop)] if other in strides]
    queries = [other for other in outer if other.dim == mask.query]
    if not queries:
        return None
    last_query = site.layout.extents(0, -1)[mask.query] - 1
    last_query -= sum((other.count - 1) * strides[other] for other in queries)
    terms = [(other, strides[other]) for other in queries]
    terms += [(other, -strides[other]) for other in outer if other.dim == mask.key]
    shift = problem.sizes[mask.key] - problem.sizes[mask.query]
    return last_query + shift, tuple(terms), strides[loop]
