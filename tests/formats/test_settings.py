import pytest

import comet_sim
from tests.formats.samples import changed, loaded, refusal


def edge(**constants):
    return comet_sim.load(arch="edge", constants=constants)


@pytest.mark.parametrize("name", ["GB.depth", "gbuffer.DEPTH", "MemoryTypes.GBuffer.depth"])
def test_a_type_is_reached_by_its_own_name_or_its_levels(name):
    assert edge(**{name: 7}).hardware.memory("GB").words == 7


def test_a_setting_does_not_reach_through_an_alias():
    hardware = edge(**{"IB.depth": 16, "IB.hop_latency": 9}).hardware
    assert (hardware.memory("IB").words, hardware.memory("WB").words) == (16, 8)
    assert (hardware.uplink("IB").hop_latency, hardware.uplink("WB").hop_latency) == (9, 5)


def test_a_setting_leaves_the_next_load_alone():
    edge(**{"DRAM.bw": 50})
    assert edge().hardware.memory("DRAM").child_read_bw == 25


def test_a_unit_is_set_under_all_its_parents():
    connections = edge(**{"GEMMEngine.bw": 99}).hardware.connections
    assert [connections[parent, "GEMMEngine"].bw for parent in ("IB", "WB", "OB")] == [99] * 3


def test_one_bandwidth_can_be_set_where_the_file_gives_bw():
    job = edge(**{"DRAM.child_read_bw": 40})
    dram = job.hardware.memory("DRAM")
    assert (dram.child_read_bw, dram.child_write_bw, job.warnings) == (40, 25, ())


def test_bw_is_the_networks_unless_the_memory_has_one():
    hardware = edge(**{"GB.bw": 32}).hardware
    assert (hardware.uplink("GB").bw, hardware.memory("GB").child_read_bw) == (32, 2048)
    hardware = edge(**{"GBuffer.bw": 32}).hardware
    assert (hardware.uplink("GB").bw, hardware.memory("GB").child_read_bw) == (64, 32)
    job = comet_sim.load(arch="wormhole", constants={"L1.bw": 100})
    assert job.hardware.memory("L1").child_read_bw == 100
    assert "Hierarchy.L1.bw" in job.warnings[0]


def test_keys_that_the_file_lacks_are_made():
    settings = {"SE.op_cycles.exp": 5, "frequency_ghz": 2, "chips.link_bw": 50}
    hardware = comet_sim.load(arch="edge", constants=settings, chips=2).hardware
    assert hardware.unit("SE").op_cycles == {"exp": 5}
    assert (hardware.frequency_ghz, hardware.chip_network.link_bw) == (2, 50)


def test_a_list_may_be_written_in_yaml():
    assert edge(**{"GB.hierarchy_levels": "[2, 2]"}).hardware.uplink("GB").hierarchy_levels == (
        2,
        2,
    )


def test_a_bandwidth_that_the_ports_cap_gets_a_warning():
    assert "carry only 64 B a cycle" in edge(**{"DRAM.bw": 100}).warnings[0]
    assert edge(**{"DRAM.bw": 100, "DRAM.ports": 2}).warnings == ()


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [
        ("DRM.bw", 1, "Did you mean DRAM?"),
        ("DRAM.bww", 1, "Did you mean bw?"),
        ("GB.deptth", 1, "Did you mean depth?"),
        ("GB.hop_latncy", 1, "Did you mean hop_latency?"),
        ("GB.nothing.here", 1, "no figure 'nothing'"),
        ("SE.op_cycles.mish", 1, "no figure 'mish'"),
        ("chips.link_bandwidth", 1, "Did you mean link_bw?"),
        ("SE.computeLatency", 4, "has no effect"),
        ("GEMMEngine.computeOpC", 4, "has no effect"),
        ("DRAM.bw", 0, "must be above 0"),
        ("DRAM.bw", "fast", "must be a number"),
        ("DRAM.bw", None, "needs a value"),
        ("DRAM.width.x", 1, "is a single value"),
    ],
)
def test_a_bad_setting_is_refused_under_its_name(name, value, text):
    error = refusal(changed(), constants={name: value})
    assert error.place.file == f"--set {name}"
    assert text in str(error)


def test_a_constant_is_set_in_any_case():
    assert loaded(m=128).workloads[0].problem.sizes["M"] == 128


def test_a_size_that_is_written_out_can_be_set():
    job = loaded({"problem.instance.M": 64, "const.M": 32}, N=16)
    assert job.workloads[0].problem.sizes == {"M": 64, "N": 16, "K": 128}
    assert loaded({"problem.instance.M": 64}, M=8).workloads[0].problem.sizes["M"] == 8


def test_a_constant_that_nothing_uses_gets_a_warning():
    assert loaded(K_cor=4).warnings == (
        "--set K_cor: nothing uses the constant K_cor; the nearest one in use is K_core",
    )
