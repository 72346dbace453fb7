"""In what a default run may differ from one that simulates everything, and by how much."""

from collections import Counter

import comet_sim


def disagreements(found, exact):
    """Each figure of the report `found` that is too far from `exact`, with both values."""
    cycles, wrong = exact["cycles"], {}

    def compare(name, own, right, allowed):
        if own < 0 or abs(own - right) > allowed:
            wrong[name] = own, right

    compare("cycles", found["cycles"], cycles, 0.01 * cycles)
    for name, end in exact["ends"].items():
        compare(f"end of {name}", found["ends"][name], end, 0.01 * end + 1)
    compare("energy", found["energy_pj"], exact["energy_pj"], 0.03 * exact["energy_pj"])
    for part in found["critical_path"] | exact["critical_path"]:
        own, right = (Counter(report["critical_path"])[part] for report in (found, exact))
        compare(f"path: {part}", own, right, 0.03 * cycles)
    for unit, times in exact["units"].items():
        for state, right in times.items():
            compare(f"{unit}: {state}", found["units"][unit][state], right, 0.03 * cycles)
    for kind in ("ports", "links"):
        for name, right in exact[kind].items():
            compare(name, found[kind][name]["utilization"], right["utilization"], 0.03)
    own, right = found["bottleneck"], exact["bottleneck"]
    if (own["kind"], own["group"]) != (right["kind"], right["group"]):
        # Two that are close hold about the same share, and neither much over half.
        close = abs(own["path_share"] - right["path_share"]) <= 0.03
        if not close or max(own["path_share"], right["path_share"]) > 0.53:
            wrong["bottleneck"] = own, right
    return wrong


def both(job):
    """The results of a default run and of an exact one."""
    return tuple(comet_sim.simulate(job, exact=e, network="shared") for e in (False, True))
