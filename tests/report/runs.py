"""Small runs whose figures can be worked out on paper."""

import comet_sim
from comet_sim.machine.build import build_machine
from comet_sim.program.instructions import Compute, Give, Label, Loop, Occupy, Take, Transfer
from comet_sim.program.program import Draft, Thread
from comet_sim.report.report import Report
from comet_sim.run.described import describe
from comet_sim.run.result import Result
from comet_sim.sim.engine import run

# The memories of `hardware`; its two units are 0 and 1.
DRAM, NEAR, FAR = 0, 1, 2
ENERGIES = ("parent_read_energy", "parent_write_energy", "child_read_energy", "child_write_energy")


def hardware(link=None, **top):
    """DRAM and two buffers on a line: 8 bytes a cycle, 3 cycles a hop, and primes for energies."""
    unit = {"name": "PE", "type": "MAC", "is_compute": True}
    unit["attributes"] = {"meshX": 1, "connection_type": "MeshNetwork", "bw": 64}
    mesh = {"meshX": 2, "connection_type": "MeshNetwork", "bw": 8, "hop_latency": 3}
    mesh |= {"broadcast_support": True, "link_transfers": True} | (link or {})
    dram = {"bw": 8, "width": 1} | dict(zip(ENERGIES, (2, 3, 5, 7), strict=True))
    sram = {"bw": 64, "width": 2, "depth": 512} | dict(zip(ENERGIES, (11, 13, 17, 19), strict=True))
    buffer = {"name": "Buf", "type": "Sram", "attributes": mesh, "connects": [unit]}
    return top | {
        "ComputeTiles": [
            {"name": "MAC", "attributes": {"computeLatency": 1, "compute_energy": 23}}
        ],
        "MemoryTypes": [{"name": "Dram", "attributes": dram}, {"name": "Sram", "attributes": sram}],
        "Hierarchy": [{"name": "DRAM", "type": "Dram", "connects": [buffer]}],
    }


def run_draft(draft, arch=None, exact=False):
    job = comet_sim.load(arch or hardware())
    machine, program = build_machine(job.hardware), draft.finish()
    trace = run(program, machine, exact=exact)
    return Result(Report(trace, describe(job, machine, program, trace, "shared")))


def run_bodies(*bodies, signals=0, arch=None):
    threads = [Thread(f"thread {number}", tuple(body)) for number, body in enumerate(bodies)]
    return run_draft(Draft(threads, [0] * signals), arch)


def move(source, targets, size_bytes, name="move", role="fill", tensor="A", **more):
    return Transfer(Label(name, role, tensor), (source,), tuple(targets), 8 * size_bytes, **more)


def work(cycles, unit=0, name="work", **more):
    return Compute(Label(name, "compute"), unit, cycles, **{"active_cycles": cycles} | more)


def pipeline(counts, fill_bytes=80, cycles=30, exact=False):
    """Two cores, each with two slots that DRAM fills, in nested loops of `counts`.

    Every loop but the innermost ends its iterations with a drain of 160 bytes.
    """
    draft = Draft()
    loops = [draft.loop(f"loop {depth}") for depth in range(len(counts))]

    def nested(body, closing=()):
        body = (Loop(loops[-1], counts[-1], body),)
        for loop, count in zip(loops[-2::-1], counts[-2::-1], strict=True):
            body = (Loop(loop, count, (*body, *closing)),)
        return body

    for unit, memory in enumerate((NEAR, FAR)):
        free, full = draft.signal(2), draft.signal()
        fill = move(DRAM, [memory], fill_bytes, "A DRAM->Buf", arrived=((full,),))
        drain = move(memory, [DRAM], 160, "C Buf->DRAM", "drain", "C")
        filling = Take((free,), "space"), Occupy(memory, 8 * fill_bytes), fill
        working = Take((full,)), work(cycles, unit, macs=cycles), Occupy(memory, -8 * fill_bytes)
        draft.threads.append(Thread(f"fill {unit}", nested(filling)))
        draft.threads.append(Thread(f"core {unit}", nested((*working, Give((free,))), (drain,))))
    return run_draft(draft, exact=exact)


def scenario(*transfers, network="shared", **more):
    """Transfers (name, source, target, bytes, start) on a line of four nodes.

    It moves 64 bytes a cycle, with 4 cycles a hop and 6 at the ends.
    """
    return comet_sim.simulate(
        comet_sim.load(scenario_document(*transfers, **more)), network=network
    )


def scenario_document(*transfers, topology="mesh", shape=(4, 1), **more):
    keys = ("name", "src", "dst", "bytes", "start")
    network = {"topology": topology, "shape": list(shape), "link_bw": 64}
    network |= {"hop_latency": 4, "endpoint_latency": 6}
    listed = [x if isinstance(x, dict) else dict(zip(keys, x, strict=False)) for x in transfers]
    return {"scenario": {"network": network, "transfers": listed} | more}
