"""The changes to the work that a run suggests: other traffic, algorithms and pinned choices."""

import json
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from comet_sim.formats.values import Table
from comet_sim.loading.loader import Loader
from comet_sim.lowering.collectives.choose import BY_NAME
from comet_sim.report.path import CONTENTION
from comet_sim.report.report import Report
from comet_sim.report.tasks import add_up
from comet_sim.spec.collective import AUTO, KINDS
from comet_sim.spec.job import Job
from comet_sim.spec.mapping import Collective, walk
from comet_sim.spec.scenario import Computation, Exchange, Scenario
from comet_sim.studies.explain.change import Candidate, number

# Those that need nothing of the network, in the order in which they are tried.
_ALGORITHMS = ("halving-doubling", "bidirectional-ring", "direct", "tree", "ring")
# What the builder chooses by itself unless it is told, with the value that leaves it free.
_FREE = {"dataflow": AUTO, "parallel": AUTO, "overlap": "true", "multicast": "true"}
# A group that holds more of the critical path is the work itself, and no neighbour.
_OWN_WORK = 0.05


class WorkChanges:
    def __init__(self, loader: Loader, job: Job, report: Report) -> None:
        self.loader, self.job, self.report = loader, job, report
        written = loader.section("scenario")
        self.scenario = written.table([]) if written else None
        scenarios = [each for each in job.work if isinstance(each, Scenario)]
        self.items = {item.name: item for each in scenarios for item in each.items}
        self.constants = {
            name.casefold(): str(v).casefold() for name, v in loader.constants.items()
        }
        tasks, shares = report.tasks, report.path.shares
        label, ticks = tasks.label[shares.task], max(report.trace.end_ticks, 1)
        # By label: its share of the critical path, and the share that is its contention.
        self.on_path = add_up(label, shares.ticks.sum(axis=1), len(tasks.labels)) / ticks
        self.contended = add_up(label, shares.ticks[:, CONTENTION], len(tasks.labels)) / ticks

    def candidates(self) -> Iterator[Candidate]:
        if self.scenario:
            yield from self._removals(self.scenario)
            yield from self._computations()
        yield from self._algorithms()
        for name, free in _FREE.items():
            if self.constants.get(name, free) != free and not self.loader.section("mapping"):
                yield Candidate(f"{name} left to the builder", {name: free}, 0.2)

    def _removals(self, scenario: Table) -> Iterator[Candidate]:
        gone = [item.text() for item in scenario.items("without")]
        neighbours = self._neighbours()

        def removal(names: list[str], what: str, promise: float) -> Candidate:
            listed = [*gone, *names]
            bare = len(listed) == 1 and re.fullmatch(r"\w[\w -]*", listed[0])
            value = listed[0] if bare else json.dumps(listed, ensure_ascii=False)
            return Candidate(f"{what} removed", {"scenario.without": value}, promise)

        if len(neighbours) > 1:
            yield removal(list(neighbours), "all other traffic", sum(neighbours.values()))
        for name, share in neighbours.most_common(2):
            yield removal([name], name, share)

    def _neighbours(self) -> Counter[str]:
        """The scenario's entries in the critical path's way, each with its share of the run."""
        report, tasks, totals = self.report, self.report.tasks, self.report.trace.totals
        entries = {each.name: each.model or each.name for each in self.job.workloads if each.name}
        entries |= {name: name for name in self.items if not self.job.served}
        owners = [entries.get(label.group, "") for label in tasks.labels]
        own_work: Counter[str] = Counter()
        for owner, share in zip(owners, self.on_path.tolist(), strict=True):
            own_work[owner] += share
        found: Counter[str] = Counter()
        numbers = {label: at for at, label in enumerate(tasks.labels)}
        for slow in report.slowdowns:
            victim = numbers[slow.label]
            if slow.limit < 0 or not self.contended[victim]:
                continue
            ran = (tasks.label == victim) & (totals.executions > 0)
            meanwhile = totals.first_start < totals.last_end[ran].max()
            meanwhile &= totals.last_end > totals.first_start[ran].min()
            moved = tasks.bytes_on(slow.limit) * totals.executions * meanwhile
            by_label = add_up(tasks.label, moved, len(owners))
            by_label[victim] = 0
            for label in np.flatnonzero(by_label).tolist():
                if (owner := owners[label]) not in ("", owners[victim]) and own_work[
                    owner
                ] < _OWN_WORK:
                    found[owner] += self.contended[victim] * by_label[label] / by_label.sum()
        return found

    def _computations(self) -> Iterator[Candidate]:
        for label, share in zip(self.report.tasks.labels, self.on_path.tolist(), strict=True):
            item = self.items.get(label.group)
            if item and isinstance(item.work, Computation) and item.work.cycles >= 2:
                name = self._item_setting("compute", "compute", item.name, "cycles")
                halved = {name: number(item.work.cycles / 2)} if name else {}
                yield Candidate(f"time of {item.name} halved", halved, share / 2)

    def _algorithms(self) -> Iterator[Candidate]:
        """Other algorithms for the collective that holds the critical path longest."""
        labels = self.report.tasks.labels
        shares = {(x.group, x.name): s for x, s in zip(labels, self.on_path.tolist(), strict=True)}
        picks = self.report.setting.picks
        if not picks:
            return
        pick = max(picks, key=lambda each: shares.get((each.group, each.name), 0))
        item = self.items.get(pick.group)
        kind = next((word for word in pick.name.split() if word in KINDS), "allreduce")
        name = self._item_setting("collectives", "collective", pick.group, "algorithm")
        if name and item and isinstance(item.work, Exchange):
            kind, pinned, whose = item.work.kind, item.work.algorithm != AUTO, pick.name
            share = shares.get((pick.group, pick.name), 0)
        else:
            name, pinned, whose = "algorithm", self._algorithm_is_pinned(), "collectives"
            share = sum(shares.get(key, 0) for key in {(p.group, p.name): 0 for p in picks})
        if pinned:
            yield Candidate(f"algorithm of {whose} chosen automatically", {name: AUTO}, share / 2)
        others = [a for a in _ALGORITHMS if a != pick.algorithm and kind in BY_NAME[a]]
        for algorithm, hope in zip(others, (0.25, 0.1), strict=False):
            yield Candidate(f"{whose} by {algorithm}", {name: algorithm}, share * hope)

    def _algorithm_is_pinned(self) -> bool:
        if not self.loader.section("mapping"):
            return self.constants.get("algorithm", AUTO) != AUTO
        nodes = (node for each in self.job.workloads for node in walk(each.mapping))
        return any(isinstance(node, Collective) and node.algorithm != AUTO for node in nodes)

    def _item_setting(self, section: str, stem: str, item: str, key: str) -> str:
        """The name that sets a key of one item of the scenario, or "" if it has no such item."""
        entries = self.scenario.items(section) if self.scenario else ()
        for position, entry in enumerate(entries):
            written = entry.table([]).text("name", "")
            if self.scenario and (written or f"{stem} {position}") == item:
                handle = written if re.fullmatch(r"[\w -]+", written) else str(position)
                path = [section, handle] if self.scenario[section].is_list else [section]
                return ".".join(["scenario", *path, key])
        return ""
