"""The hardware of a job: an architecture or a scenario's own network, on one or more chips."""

from pathlib import Path

from comet_sim.errors import InputError
from comet_sim.formats.hardware import read_hardware
from comet_sim.formats.network import with_chips, with_top_keys
from comet_sim.formats.shipped import shipped
from comet_sim.loading.inputs import Combined
from comet_sim.spec.hardware import Hardware


def hardware_of(given: Combined) -> Hardware:
    top, inputs = given.top, given.inputs
    if "network" in top.table("scenario"):
        from comet_sim.formats.scenario import scenario_hardware

        if "Hierarchy" in top:
            cause = f"this scenario has its own network, and {top['Hierarchy'].place} has another"
            remedy = "Leave out the architecture, or the scenario's `network`."
            raise top.table("scenario")["network"].error(cause, remedy)
        hardware = scenario_hardware(top["scenario"], given.warnings)
        assert hardware is not None
        hardware = with_top_keys(hardware, top)
    elif "Hierarchy" in top:
        file = top["Hierarchy"].place.file
        hardware = read_hardware(top, "hardware" if file.startswith("<") else Path(file).stem)
    else:
        names = ", ".join(shipped("hw_models"))
        remedy = f"Add a file with `Hierarchy`, or name one with --arch: {names}."
        if any(each.kind == "model" for each in inputs.files):
            remedy += " A .mlir system descriptor goes after --arch too."
        raise InputError(
            f"no input describes the hardware{given.misspelling_of('Hierarchy')}", remedy=remedy
        )
    return with_chips(hardware, inputs.chips, inputs.topology)
