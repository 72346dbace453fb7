"""Reads a mapping on given hardware, and refuses one that the hardware cannot run."""

from comet_sim.plan.causal import bound_loops
from comet_sim.plan.fit import check_fit
from comet_sim.plan.frames import frames
from comet_sim.plan.lanes import assign_lanes
from comet_sim.plan.layouts import layouts
from comet_sim.plan.model import Plan
from comet_sim.plan.schedule import schedule
from comet_sim.plan.sites import Walk
from comet_sim.plan.space import allocate
from comet_sim.plan.spill import spill
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Workload


def plan(hardware: Hardware, workload: Workload) -> Plan:
    root = frames(hardware, workload.problem, workload.mapping)
    cut = layouts(hardware, workload, root)
    if not workload.mapping.fit_live:
        check_fit(hardware, root, cut)
    walk = Walk(hardware, workload.problem, cut)
    walk.visit(root, ())
    sites = schedule(walk.sites)
    walk.check_outputs(sites, workload.mapping.place)
    bound_loops(workload.problem, sites)
    if not workload.mapping.fit_live:
        sites = spill(hardware, sites, walk.warnings)
    assign_lanes(hardware, sites)
    room = hardware.narrowed(workload.room_bytes)
    buffers = allocate(room, workload.mapping, sites, walk.warnings)
    return Plan(tuple(sites), buffers, tuple(dict.fromkeys(walk.warnings)))
