import pytest

import comet_sim
from tests.formats.samples import CLUSTERS, GONE, changed, loaded, placeless, refusal
from tests.reference import reference

NETWORK = f"{CLUSTERS}.attributes"


def test_levels_are_in_comets_order_with_their_instances():
    hardware = loaded().hardware
    counts = {name: hardware.instances(name) for name in hardware.levels}
    assert list(counts.items()) == [
        ("DRAM", 1),
        ("GB", 4),
        *((name, 16) for name in ("OB", "SE", "GEMMEngine", "IB", "WB")),
    ]
    assert hardware.connections["WB", "GEMMEngine"].bw == 512
    assert hardware.connections["DRAM", "GB"].link_bytes_per_cycle == 512 / 8 / 2


@pytest.mark.parametrize(("name", "file"), [("edge", "arch.yaml"), ("cloud", "arch_cloud.yaml")])
def test_shipped_machines_have_comets_figures(name, file):
    theirs = comet_sim.load(reference(f"comet/inputs/upstream/iterative_mapper/{file}")).hardware
    ours = comet_sim.load(arch=name).hardware
    # COMET's files give the array two figures that it does not read.
    unread = ("startup_latency=16, compute_energy_pj=1", "startup_latency=0, compute_energy_pj=0")
    expected = placeless((theirs.levels, theirs.connections)).replace(*unread)
    assert placeless((ours.levels, ours.connections)) == expected


@pytest.mark.parametrize("name", ["edge", "cloud", "hbm", "wormhole", "blackhole"])
def test_shipped_machines_load_without_a_warning(name):
    job = comet_sim.load(arch=name.upper())
    assert (job.hardware.name, job.warnings) == (name, ())


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({f"{NETWORK}.bw": 0}, "bw must be above 0"),
        ({f"{NETWORK}.bw": GONE}, "the network of GB lacks a value for bw"),
        ({f"{NETWORK}.link_bw": -1}, "link_bw must be above 0"),
        ({f"{NETWORK}.hop_latency": -1}, "hop_latency must be at least 0"),
        ({f"{NETWORK}.meshX": 0}, "meshX must be at least 1"),
        ({f"{NETWORK}.meshX": 10**12}, "over the limit of 65,536"),
        ({f"{NETWORK}.meshX": 8193}, "OB has 65,544 instances"),
        ({f"{NETWORK}.mesh": [2]}, "two numbers"),
        ({f"{NETWORK}.connection_type": "Bus"}, "unknown connection_type 'Bus'"),
        ({"MemoryTypes.0.attributes.bw": -25}, "bw must be above 0"),
        ({"MemoryTypes.1.attributes.child_read_bw": 0}, "child_read_bw must be above 0"),
        ({"MemoryTypes.1.name": "DRAM"}, "MemoryTypes has DRAM twice"),
        ({"frequency_ghz": 0}, "frequency_ghz must be above 0"),
        ({f"{CLUSTERS}.type": "GBufer"}, "Did you mean GBuffer"),
        ({f"{CLUSTERS}.name": "DRAM"}, "cannot be called 'DRAM'"),
        ({f"{CLUSTERS}.is_compute": True}, "GBuffer is a memory"),
        ({f"{CLUSTERS}.type": "VSIMD"}, "belongs at the bottom"),
        ({f"{CLUSTERS}.fills.0.fills.0.type": "VSIMD"}, "GEMMEngine has another type"),
        ({"Hierarchy.0.connects": []}, "no compute unit"),
        ({"Hierarchy": []}, "0 root levels"),
    ],
)
def test_bad_hardware_is_refused(changes, cause):
    assert cause in str(refusal(changed(changes)))


def test_a_level_may_have_as_many_instances_as_the_limit():
    job = comet_sim.load(arch="edge", constants={"GB.meshX": 128, "GB.meshY": 128})
    assert job.hardware.instances("OB") == 65_536


@pytest.mark.parametrize(
    ("changes", "text"),
    [
        ({f"{NETWORK}.hop_latncy": 1}, "nearest known key is hop_latency"),
        ({f"{CLUSTERS}.name": "GB[0..7]"}, "the range in GB[0..7] is ignored"),
        ({"MemoryTypes.0.attributes.child_read_bw": 9}, "`bw` replaces it"),
        ({f"{CLUSTERS}.fills.0.attributes.meshX": 4}, "IB has places for 32"),
    ],
)
def test_what_would_be_ignored_gets_a_warning(changes, text):
    (warning,) = loaded(changes).warnings
    assert text in warning


def test_computewidth_counts_although_comet_ignores_it():
    lanes = "ComputeTiles.1.attributes"
    job = loaded({f"{lanes}.computeWidth": GONE, f"{lanes}.computewidth": 32})
    assert job.hardware.unit("SE").lanes == 32
    assert "COMET would ignore `computewidth`" in job.warnings[0]


@pytest.mark.parametrize("path", [f"{CLUSTERS}.hop_latency", "MemoryTypes.0.access_latency"])
def test_a_key_that_is_indented_too_little_is_told_where_it_belongs(path):
    (warning,) = loaded({path: 50}).warnings
    assert warning.endswith("is ignored; it belongs under `attributes`")
