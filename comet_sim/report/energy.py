"""The counts of a run, priced by the hardware's energy table."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from comet_sim.program.instructions import Label
from comet_sim.report.counts import Counts
from comet_sim.report.tasks import Tasks, add_up, column, title
from comet_sim.spec.hardware import DEFAULT_LINK_ENERGY_PJ
from comet_sim.trace.model import Trace
from comet_sim.trace.setting import Setting

STATIC = "static"
# Where `by_tensor` puts energy that moved no named tensor.
ARITHMETIC, UNNAMED = "(arithmetic)", "(other)"


class Charge(NamedTuple):
    level: str
    label: Label
    tensor: str
    energy_pj: float


@dataclass(frozen=True)
class Energy:
    charges: tuple[Charge, ...]
    by_network: dict[str, float]
    # For each key of `by_level` that rests on a default, the default.
    defaults: dict[str, str]

    @property
    def total_pj(self) -> float:
        return sum((charge.energy_pj for charge in self.charges), 0.0)

    @property
    def by_level(self) -> dict[str, float]:
        return self._by([charge.level for charge in self.charges])

    @property
    def by_operation(self) -> dict[str, float]:
        return self._by([title(charge.label) for charge in self.charges])

    @property
    def by_tensor(self) -> dict[str, float]:
        return self._by([_tensor(charge) for charge in self.charges])

    @property
    def by_group(self) -> dict[str, float]:
        return self._by([charge.label.group for charge in self.charges])

    def _by(self, keys: list[str]) -> dict[str, float]:
        sums: dict[str, float] = defaultdict(float)
        for key, charge in zip(keys, self.charges, strict=True):
            sums[key] += charge.energy_pj
        return dict(sums)


def _tensor(charge: Charge) -> str:
    """The key of `by_tensor` for a charge. Two workloads may each have a tensor of one name."""
    if charge.tensor in ("", ARITHMETIC):
        return charge.tensor or UNNAMED
    return title(charge.label, charge.tensor)


def price(trace: Trace, setting: Setting, tasks: Tasks, counts: Counts, time_us: float) -> Energy:
    charges, defaults = [], {}
    order = {level: index for index, level in enumerate(setting.tariffs)}
    for key in sorted(counts.bits, key=lambda key: order[key[2]]):
        label, tensor, level, access = key
        tariff = setting.tariffs[level]
        charges.append(Charge(level, label, tensor, counts.bits[key] / 8 * getattr(tariff, access)))
        if not any(tariff[1:]):
            defaults[level] = f"{level} access energy 0"
    for (label, level, op_type), amount in counts.work.items():
        price_pj = setting.work_pj[level, op_type]
        charges.append(Charge(level, label, ARITHMETIC, amount * price_pj))
    by_network = {}
    for family, on_links in _link_charges(trace, setting, tasks).items():
        charges += on_links
        by_network[family] = sum(charge.energy_pj for charge in on_links)
        if family in setting.unpriced:
            defaults[links_of(family)] = f"link_energy_pj {DEFAULT_LINK_ENERGY_PJ}"
    if setting.static_power_mw is None:
        defaults[STATIC] = "static_power_mw 0"
    # A milliwatt for a microsecond is 1,000 pJ.
    static_pj = (setting.static_power_mw or 0) * time_us * 1e3
    charges.append(Charge(STATIC, Label(f"({STATIC})", "overhead"), f"({STATIC})", static_pj))
    return Energy(tuple(charges), by_network, defaults)


def links_of(family: str) -> str:
    """The key of `by_level` for a network."""
    return f"{family.removesuffix(' links')} links"


def _link_charges(trace: Trace, setting: Setting, tasks: Tasks) -> dict[str, list[Charge]]:
    """For each network family in use, a charge for each label."""
    resources = setting.resources
    families = list(dict.fromkeys(r.group for r in resources if r.kind == "link"))
    family = column(families.index(r.group) if r.kind == "link" else -1 for r in resources)
    moved = tasks.moved_bytes(trace.totals.executions * tasks.chips)
    spent = moved * np.array([r.energy_pj for r in resources])[tasks.load_resource]
    found = {}
    for number, name in enumerate(families):
        chosen = (family[tasks.load_resource] == number) & (moved > 0)
        if chosen.any():
            owners = tasks.label[tasks.load_task[chosen]]
            sums = add_up(owners, spent[chosen], len(tasks.labels)).tolist()
            found[name] = [
                Charge(links_of(name), tasks.labels[i], tasks.labels[i].tensor, sums[i])
                for i in np.flatnonzero(np.bincount(owners)).tolist()
            ]
    return found
