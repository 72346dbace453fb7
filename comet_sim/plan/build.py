"""Reads a mapping on given hardware, and refuses one that the hardware cannot run."""

from comet_sim.plan.causal import bound_loops
from comet_sim.plan.fit import check_fit
from comet_sim.plan.halos import set_densities
from comet_sim.plan.kept import keeping_level, reserve
from comet_sim.plan.kernels import set_feeding_loops
from comet_sim.plan.lanes import assign_lanes
from comet_sim.plan.layouts import layouts
from comet_sim.plan.model import Plan
from comet_sim.plan.schedule import schedule
from comet_sim.plan.space import allocate
from comet_sim.plan.spill import spill
from comet_sim.plan.statements import Walk
from comet_sim.plan.tree import tile_tree
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Workload


def plan(hardware: Hardware, workload: Workload) -> Plan:
    """The plan of one workload, built in passes.

    The passes make the tile tree, lay each operation out over it, collect the statements, choose
    their loops, spill what does not fit, assign lanes, and allocate the buffers.
    """
    root = tile_tree(hardware, workload.problem, workload.mapping)
    cut = layouts(hardware, workload, root)
    if not workload.mapping.fit_live:
        check_fit(hardware, root, cut)
    walk = Walk(hardware, workload.problem, cut)
    walk.visit(root, ())
    statements = schedule(walk.statements)
    walk.check_outputs(statements, workload.mapping.place)
    bound_loops(workload.problem, statements)
    if not workload.mapping.fit_live:
        statements = spill(hardware, statements, walk.warnings)
    assign_lanes(hardware, statements)
    room = hardware.narrowed(workload.room_bytes)
    reserved_bytes = reserve(hardware, workload, statements)
    if reserved_bytes and (level := keeping_level(hardware)):
        room = room.narrowed({level: room.memory(level).capacity_bytes - reserved_bytes})
    buffers = allocate(room, workload, statements)
    set_feeding_loops(hardware, statements)
    set_densities(workload.problem, statements, buffers)
    return Plan(tuple(statements), buffers, tuple(dict.fromkeys(walk.warnings)), reserved_bytes)
