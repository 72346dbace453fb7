"""Turns the steps of a model into work for the simulator, and times them."""

from dataclasses import replace
from fractions import Fraction
from math import ceil

from comet_sim.errors import InputError, Place
from comet_sim.formats.builder_settings import Settings
from comet_sim.frontends.transformer.kernels import Kernel
from comet_sim.frontends.transformer.passes import Collective, Step
from comet_sim.mapper.builder.build import Built, build
from comet_sim.mapper.builder.space import Space
from comet_sim.run.cost import simulated_cost
from comet_sim.spec.collective import AUTO
from comet_sim.spec.dtype import DType
from comet_sim.spec.formula import is_contraction
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Job, Workload
from comet_sim.spec.scenario import Exchange, Item, Node, Pause, Scenario


class Mapped:
    """Maps each distinct kernel once, onto one chip."""

    def __init__(
        self, hardware: Hardware, settings: Settings, activations: DType, place: Place
    ) -> None:
        self.hardware, self.settings = hardware, settings
        self.activations, self.place = activations, place
        self.chip = hardware
        if hardware.chips > 1:
            self.chip = replace(hardware, chips=1, chip_network=None)
        self._built: dict[str, Built] = {}

    def cycles(self, step: Step) -> float:
        """The simulated time of one run."""
        if isinstance(step.work, Kernel):
            return self._build(step.name, step.work).cycles
        alone = Scenario((Item(step.name, self.item_work(step.work)),))
        return simulated_cost(Job(self.hardware, (alone,))).cycles

    def item_work(self, work: Collective | float) -> Exchange | Pause:
        if not isinstance(work, Collective):
            return Pause(Node(self.hardware.root, 0), work)
        return Exchange(
            work.kind,
            tuple(Node(self.hardware.root, chip) for group in work.groups for chip in group),
            work.size_bytes,
            max(8, int(self.activations.bits) // 8 * 8),
            self.settings.algorithm if work.kind == "allreduce" else AUTO,
            pair_bytes=work.pair_bytes,
            group_size=len(work.groups[0]),
        )

    def workload(self, name: str, kernel: Kernel, chips: int, macs: Fraction) -> Workload:
        """The kernel on each of the first `chips` chips, which together report `macs` MACs."""
        workload = self._build(name, kernel).workload
        operations = {
            key: replace(each, useful=macs / (kernel.macs * chips))
            if is_contraction(each)
            else each
            for key, each in workload.problem.operations.items()
        }
        problem = replace(workload.problem, operations=operations)
        return replace(workload, problem=problem, chip_copies=chips)

    def _settings(self, kernel: Kernel) -> Settings:
        bits = ceil(self.activations.bits)
        return replace(
            self.settings,
            dtype=self.activations,
            input_bits=bits,
            result_bits=bits,
            tensor_dtypes=kernel.dtypes,
        )

    def _build(self, name: str, kernel: Kernel) -> Built:
        if (key := repr(kernel)) not in self._built:
            settings = self._settings(kernel)
            # A named dataflow is for the kernels that have it.
            if settings.dataflow not in (AUTO, "fused") and settings.dataflow not in (
                Space(self.chip, kernel.problem, settings).dataflows()
            ):
                settings = replace(settings, dataflow=AUTO)
            try:
                self._built[key] = build(self.chip, kernel.problem, settings)
            except InputError as error:
                cause = f"cannot map the kernel {name!r}: {error.cause}"
                raise InputError(cause, self.place, error.remedy) from None
        return self._built[key]
