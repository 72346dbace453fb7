"""A request as one chain of work, in which each distinct step runs once and is then repeated.

Every step has the chips to itself, so the order of its runs among the others changes no figure.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from comet_sim.frontends.transformer.kernels import Kernel
from comet_sim.frontends.transformer.passes import HOST, PIPELINE, Step
from comet_sim.loading.transformer.lengths import in_pages, sample_lengths
from comet_sim.loading.transformer.mapped import Mapped
from comet_sim.loading.transformer.phases import Phase, part_cycles, waiting_cycles
from comet_sim.spec.job import Repetition, Work, Workload
from comet_sim.spec.scenario import Item, Scenario
from comet_sim.spec.transformer import PartRuns

# Interpolation may miss the time of a decoding step by this share.
_TOLERANCE = 0.007


class Link(NamedTuple):
    """A step, with all that the request runs of it."""

    name: str
    step: Step
    runs: int
    macs: Fraction


def links_of(phase: Phase, mapped: Mapped, *, interpolate: bool) -> list[Link]:
    one, request = phase.one, phase.one.request
    attentions = {one.attention(window, 1).name: window for window in one.windows}
    growing = attentions if one.decoding else {}
    steps = list(one.steps())
    # No step of decoding is quicker than the kernels of the first.
    first = {
        name: one.attention(window, _first_keys(phase, window)) for name, window in growing.items()
    }
    least_cycles = sum(
        _count(phase, step) * mapped.cycles(first.get(step.name, step))
        for step in steps
        if isinstance(step.work, Kernel)
    )
    tolerance = interpolate * _TOLERANCE * least_cycles / len(one.model.layers)
    links: list[Link] = []
    for step in steps:
        if step.name in growing:
            links += _attentions(phase, growing[step.name], mapped, tolerance)
        else:
            macs = step.macs * request.batch * phase.tokens * _count(phase, step)
            runs = _count(phase, step) * phase.passes
            links.append(Link(f"{phase.name} {step.name}", step, runs, Fraction(macs)))
    waits = {HOST: request.host_us * 1e3 * mapped.hardware.frequency_ghz}
    if one.split.pp > 1:
        sampled = [link for link in links if link.step.name in growing]
        parts = part_cycles(one, lambda step: _mean_cycles(step, sampled, mapped))
        waits = {PIPELINE: waiting_cycles(phase, parts) / phase.tokens} | waits
    for part, cycles in waits.items():
        if cycles >= 1:
            step = Step(f"{part} wait", cycles, (part,))
            links.append(Link(f"{phase.name} {step.name}", step, phase.tokens, Fraction(0)))
    return links


def _first_keys(phase: Phase, window: int) -> int:
    keys = phase.one.request.prompt + 1
    return in_pages(min(keys, window or keys))


def _count(phase: Phase, step: Step) -> int:
    """How often one pass runs a step."""
    return sum(phase.one.counts[part] for part in step.parts)


def _mean_cycles(step: Step, sampled: list[Link], mapped: Mapped) -> float:
    own = [link for link in sampled if link.step.name == step.name]
    if not own:
        return mapped.cycles(step)
    return sum(link.runs * mapped.cycles(link.step) for link in own) / sum(x.runs for x in own)


def _attentions(phase: Phase, window: int, mapped: Mapped, tolerance: float) -> Iterator[Link]:
    """Decoding's attention at a few lengths, each run as often as interpolation weighs it."""
    one = phase.one
    samples = sample_lengths(
        one.request, window, lambda keys: mapped.cycles(one.attention(window, keys)), tolerance
    )
    of_one_key = one.attention(window, 1)
    layers = _count(phase, of_one_key)
    ends = [round(layers * steps) for steps in accumulate(samples.steps.values(), initial=0.0)]
    runs = {
        keys: b - a for keys, (a, b) in zip(samples.steps, pairwise(ends), strict=True) if b > a
    }
    macs = of_one_key.macs * samples.keys * one.request.batch * layers
    simulated_keys = sum(keys * count for keys, count in runs.items())
    for keys, count in runs.items():
        step = one.attention(window, keys)
        name = f"{phase.name} {step.name} on {keys} keys"
        yield Link(name, step, count, Fraction(macs * keys * count, simulated_keys))


def part_runs(phase: Phase, links: Iterable[Link]) -> list[PartRuns]:
    """For the report: which runs of which links belong to each kind of layer."""
    counts: Mapping[str, int] = {**phase.one.counts, HOST: 1}
    groups: dict[str, dict[str, float]] = {part: {} for part in counts}
    for link in links:
        together = sum(counts[part] for part in link.step.parts)
        for part in link.step.parts:
            groups[part][link.name] = link.runs * counts[part] / together
    found = []
    for part, own in groups.items():
        waits = part in (PIPELINE, HOST)
        count = 1 if waits else counts[part]
        runs = phase.tokens if waits else count * phase.passes
        found.append(PartRuns(phase=phase.name, name=part, count=count, runs=runs, groups=own))
    return [part for part in found if part["groups"]]


def chained(phases: Iterable[list[Link]], mapped: Mapped) -> tuple[Work, ...]:
    """The links in turn. Neighbours that run equally often are repeated together."""
    work: list[Work] = []
    items = []
    last: tuple[str, ...] = ()
    last_kernel: tuple[str, ...] = ()
    for runs, found in (each for links in phases for each in groupby(links, lambda x: x.runs)):
        block = list(found)
        for name, step, _, macs in block:
            if isinstance(step.work, Kernel):
                workload: Workload = mapped.workload(name, step.work, step.chips, macs / runs)
                # Naming the kernel before shows the lowering that the two never overlap.
                after = tuple(dict.fromkeys((*last, *last_kernel)))
                work.append(replace(workload, name=name, after=after))
                last_kernel = (name,)
            else:
                items.append(Item(name, mapped.item_work(step.work), after=last))
            last = (name,)
        if runs > 1:
            names = tuple(link.name for link in block)
            title = " to ".join(dict.fromkeys((names[0], names[-1]))) + " again"
            work.append(Repetition(title, names, runs - 1, last))
            last = (title,)
    return (*work, *([Scenario(tuple(items), lists_workloads=True, in_turn=True)] * bool(items)))
