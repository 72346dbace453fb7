"""Every hardware key that docs/inputs.md lists changes some result."""

import re

import pytest

import comet_sim
from comet_sim.spec.mapping import Step, walk
from tests.formats.samples import GB_TILE, GONE, REDUCTION, changed
from tests.reference import ROOT

GEMM_UNIT = {"ComputeTiles.0.name": "GEMM"} | {
    f"Hierarchy.0.connects.0.{path}.0.type": "GEMM"
    for path in ("fills.0.fills", "fills.1.fills", "drains.0.drains")
}
TENSOR_CORE = dict.fromkeys(GEMM_UNIT, "TensorCore") | {"ComputeTiles.0.attributes": {}}
IN_NETWORK = {f"{REDUCTION}.algorithm": "in-network"}
SMALL_ARRAYS = {"GEMMEngine.array_rows": 4, "GEMMEngine.array_cols": 4}

# A setting, with the changes to the sample and the other settings under which it matters.
CASES = [
    ("frequency_ghz", 2, {}, {}),
    ("static_power_mw", 100, {}, {}),
    ("launch_cycles", 100, {}, {}),
    ("GEMMEngine.array_rows", 8, {}, {}),
    ("GEMMEngine.array_cols", 8, {}, {}),
    ("GEMMEngine.num_sa_rows", 1, {}, SMALL_ARRAYS),
    ("GEMMEngine.num_sa_cols", 1, {}, SMALL_ARRAYS),
    ("GEMMEngine.dataflow", "os", {}, {}),
    ("GEMMEngine.mac_energy_pj", 1, {}, {}),
    ("GEMMEngine.efficiency", 0.5, {}, {}),
    ("GEMMEngine.computeLatency", 3, GEMM_UNIT, {}),
    ("GEMMEngine.compute_energy", 3, GEMM_UNIT, {}),
    ("GEMMEngine.startupLatency", 50, GEMM_UNIT, {}),
    ("GEMMEngine.overlap_loads", True, {}, {}),
    ("GEMMEngine.load_rows_per_cycle", 4, {}, {}),
    ("GEMMEngine.rate_by_dtype.int8", 0.5, {}, {}),
    ("GEMMEngine.energy_by_dtype.int8", 0.5, {}, {}),
    ("GEMMEngine.tile_cycles", 100, {}, {}),
    ("GEMMEngine.output_tile_cycles", 100, {}, {}),
    ("GEMMEngine.macs_per_cycle", 8, TENSOR_CORE, {}),
    ("GEMMEngine.block_m", 1024, TENSOR_CORE, {}),
    ("GEMMEngine.block_n", 1024, TENSOR_CORE, {}),
    ("GEMMEngine.block_k", 1024, TENSOR_CORE, {}),
    ("GEMMEngine.fidelity", "HiFi4", TENSOR_CORE, {}),
    ("GEMMEngine.energy_by_fidelity.LoFi", 3, TENSOR_CORE, {"GEMMEngine.fidelity": "LoFi"}),
    ("SE.block_rows", 1024, {}, {}),
    ("SE.block_cols", 1024, {}, {}),
    ("GB.size", 2048, {}, {}),
    ("SE.computeWidth", 4, {}, {}),
    ("SE.op_cycles.exp", 9, {}, {}),
    ("SE.op_energy_pj.exp", 9, {}, {}),
    ("GB.width", 1024, {}, {}),
    ("GB.depth", 2, {}, {}),
    ("GB.child_read_bw", 4, {}, {}),
    ("GB.child_write_bw", 4, {}, {}),
    ("GB.parent_read_bw", 4, {}, {}),
    ("GB.parent_write_bw", 4, {}, {}),
    ("GB.link_read_bw", 4, {}, {}),
    ("GB.link_write_bw", 4, {}, {}),
    ("DRAM.bw", 10, {}, {}),
    ("DRAM.ports", 4, {}, {"DRAM.bw": 256}),
    ("GB.parent_read_energy", 1, {}, {}),
    ("GB.parent_write_energy", 1, {}, {}),
    ("GB.child_read_energy", 1, {}, {}),
    ("GB.child_write_energy", 1, {}, {}),
    ("GB.parent_child_ports_shared", True, {}, {"GBuffer.bw": 8}),
    ("GB.half_duplex", True, {}, {"GBuffer.bw": 8}),
    ("DRAM.access_latency", 100, {}, {}),
    ("DRAM.efficiency", 0.5, {}, {}),
    ("OB.meshX", 1, {}, {}),
    ("OB.meshY", 1, {}, {}),
    ("OB.mesh", [1, 2], {}, {}),
    ("GB.bw", 4, {}, {}),
    ("GB.connection_type", "HXbarNetwork", {}, {}),
    ("GB.hierarchy_levels", [2, 2], {}, {"GB.connection_type": "HXbarNetwork"}),
    ("GB.hop_latency", 50, {}, {}),
    ("GB.channel_width", 32, {}, {}),
    ("GB.queuing_delay", 16, {}, {}),
    ("GB.link_bw", 2, {}, {}),
    ("GB.link_energy_pj", 2, {}, {}),
    ("IB.broadcast_support", False, {}, {}),
    ("GB.reduction_support", True, IN_NETWORK, {}),
    ("GB.reduction_latency", 100, IN_NETWORK, {"GB.reduction_support": True}),
    ("GB.link_transfers", False, {}, {}),
    ("IB.network", "cores", {}, {"WB.network": "cores"}),
]


def outcome(changes, constants):
    """Simulated time and energy, or None where the mapping cannot run."""
    try:
        result = comet_sim.simulate(comet_sim.load(changed(changes), constants=constants))
    except comet_sim.InputError as error:
        if error.place.file.startswith("--set"):
            raise
        return None
    return result.time_us, result.energy_pj


@pytest.mark.parametrize(("name", "value", "changes", "base"), CASES, ids=[c[0] for c in CASES])
def test_a_key_moves_a_result(name, value, changes, base):
    assert outcome(changes, base) != outcome(changes, base | {name: value})


def test_dma_contiguous_moves_the_estimate():
    data = changed({f"{GB_TILE}.factors": "M=4 N=1 K=1", "const.M": 256})
    before, after = (
        comet_sim.estimate(comet_sim.load(data, constants={"GB.dma_contiguous": flag})).root_cycles
        for flag in (False, True)
    )
    assert after < before


@pytest.mark.parametrize(("key", "dim"), [("accumulator_m", "M"), ("accumulator_n", "N")])
def test_the_accumulators_limit_a_built_primitive(key, dim):
    data = changed(TENSOR_CORE | dict.fromkeys(("problem", "mapping", "const"), GONE))

    def extent(constants):
        job = comet_sim.load(data, workload="gemm", constants=constants)
        return max(n.primitive[dim] for n in walk(job.workloads[0].mapping) if isinstance(n, Step))

    slow_operands = {"Hierarchy.GEMMEngine.bw": 4}
    assert extent(slow_operands | {f"GEMMEngine.{key}": 16}) <= 16 < extent(slow_operands)


def test_every_documented_key_has_a_case():
    page = (ROOT / "docs" / "inputs.md").read_text(encoding="utf-8")
    tables = page[page.index("### Top level") : page.index("### tt-mlir")]
    cells = re.findall(r"^\| (`.*?) \|", tables, re.MULTILINE)
    documented = {key for cell in cells for key in re.findall(r"`(\w+)`", cell)}
    own_tests = {"dma_contiguous", "cache_size", "accumulator_m", "accumulator_n"}
    assert documented == {name.split(".")[:2][-1] for name, *_ in CASES} | own_tests
