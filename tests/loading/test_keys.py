"""Every hardware key that docs/inputs.md lists changes some result."""

import re

import pytest

import comet_sim
from tests.formats.samples import GB_TILE, REDUCTION, changed
from tests.reference import ROOT

GEMM_UNIT = {"ComputeTiles.0.name": "GEMM"} | {
    f"Hierarchy.0.connects.0.{path}.0.type": "GEMM"
    for path in ("fills.0.fills", "fills.1.fills", "drains.0.drains")
}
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


def test_every_documented_key_has_a_case():
    page = (ROOT / "docs" / "inputs.md").read_text(encoding="utf-8")
    tables = page[page.index("### Top level") : page.index("### tt-mlir")]
    cells = re.findall(r"^\| (`.*?) \|", tables, re.MULTILINE)
    documented = {key for cell in cells for key in re.findall(r"`(\w+)`", cell)}
    assert documented == {name.split(".")[:2][-1] for name, *_ in CASES} | {"dma_contiguous"}
