"""COMET's model on mappings that are small enough to price by hand."""

import json

import pytest
import yaml

import comet_sim
from comet_sim import InputError, estimate
from comet_sim.analytic.comet.network import router_energy_pj
from comet_sim.cli.main import main
from tests.analytic.mappings import WORKED, collective, document, load
from tests.reference import ROOT

# A primitive of 64 x 64 x 64 on 32 x 32 arrays.
LATENCY = 2 * 32 + 32 + 64 - 2


def test_one_tile_pays_every_ramp():
    # 4 KiB each of A and B and 8 KiB of C, at 64 bytes a cycle on chip and 25 from DRAM.
    leaf = 64 + LATENCY + 128
    cluster = 64 + 64 + leaf + 128
    root = 164 + 164 + cluster + 328
    found = estimate(load(document()))
    assert [node.cycles for node in found.nodes] == [root, root, cluster, cluster, leaf]
    assert found.cycles == root
    assert found.energy_by_level["DRAM"] == 16384 / 8 * 800
    assert found.energy_by_level["GEMMEngine-GEMM"] == pytest.approx(0.2296 * 64**3)
    assert found.traffic_bytes["DRAM"] == {"read": 8192, "write": 8192}


def test_the_worked_example():
    found = estimate(load(document(**WORKED)))
    _, dram, _, gb, leaf = found.nodes
    assert leaf.cycles == 2 * LATENCY + 64 + 128
    assert (gb.compulsory_stall_cycles, gb.optional_stall_cycles) == (650 + 2 * 1034, 851 + 3 * 526)
    assert (dram.compulsory_stall_cycles, dram.optional_stall_cycles) == (10384 + 29174, 21995)
    assert (dram.repeats, gb.repeats, leaf.repeats) == (1, 2, 8)
    assert (found.cycles, found.root_cycles) == (75911, 75911)
    assert found.energy_pj == pytest.approx(1.409176e8, rel=1e-6)
    assert found.utilization == {"GEMMEngine": 16 * LATENCY / 75911}


def test_a_trillion_iterations_take_no_time_and_do_not_wrap():
    n = 10**12
    found = estimate(load(document(dram={"M": n}), DRAM__bw=4096))
    # B stays in place, but GB's fetch of it is saved only once a loop; A and C hide behind 606.
    assert found.root_cycles == n * 606 - (n - 1) * 64 + 64 + 64 + 128


def test_a_mesh_that_comet_lacks_is_priced_by_its_diameter_and_marked():
    def ramps(parties, **mesh):
        found = estimate(load(document(clusters={"M": parties}), **mesh))
        return found.nodes[1].compulsory_stall_cycles, found.extensions

    def expected(parties, hops):
        memory = sum(-(-size // 25) for size in (parties * 4096, 4096, parties * 8192))
        return memory + 3 * hops * 5 + hops * 16384 * 8 * 2 // 512

    assert ramps(4) == (expected(4, 2), ())
    assert ramps(8, GB__meshX=4) == (expected(8, 4), ("a mesh region of 4 x 2, with 4 hops",))


def test_router_energy_at_its_check_point():
    assert router_energy_pj(2, 2, 512, 2, 512) == pytest.approx(2950.96, abs=0.01)


def test_an_allreduce_grows_with_the_square_of_its_parties():
    found = estimate(load(document(clusters={"K": 4}, after=collective("allreduce", "GB"))))
    memory = 4 * 8192 * (4 + 5) // 64
    network = 4 * 5 + 2 * 4096 * 4 * 16 // 512 + 4096 * 2 * 4 // 16
    assert found.nodes[-1].cycles == memory + network == 7700


def test_stages_cost_the_sum_of_their_own_estimates():
    job = comet_sim.load(arch="edge", workload="gemm-softmax", constants={"dataflow": "unfused"})
    found = estimate(job)
    stages = [node for node in found.nodes if node.depth == 1]
    assert len(stages) == 6
    assert found.root_cycles == sum(stage.cycles for stage in stages)
    assert [node.repeats for node in found.nodes if node.depth == 2] == [1] * 6
    assert any("stages" in extension for extension in found.extensions)


def test_a_dimension_that_the_steps_omit_does_not_make_a_tensor_free():
    written = document(primitive=(1, 64, 64))
    whole = estimate(load(written))
    node = written["mapping"]
    while "subtree" in node:
        node = node["subtree"][0]
    node["TileSteps"] = dict.fromkeys("ABC", "M=1 N=64 K=64") | {"A": "N=64 K=64"}
    found = estimate(load(written))
    assert (found.root_cycles, found.energy_pj) == (whole.root_cycles, whole.energy_pj)
    assert "TileSteps without M" in found.extensions[0]


def padded():
    written = document()
    written["problem"]["instance"]["M"] = 60
    written["mapping"]["pad"] = ["M"]
    return load(written)


def masked():
    written = document()
    written["problem"]["operations"][0]["causal"] = {"query": "M", "key": "N"}
    return load(written)


def beside_traffic():
    traffic = {"transfers": [{"name": "noise", "src": 0, "dst": 3, "bytes": 64}]}
    return load(document() | {"scenario": traffic})


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (padded, "pad"),
        (masked, "causal"),
        (beside_traffic, "scenario"),
        (lambda: load(document(clusters={"K": 4}, after=collective("alltoall", "GB"))), "alltoall"),
        (lambda: load(document(), DRAM__bw=0.5), "less than a byte"),
        (lambda: comet_sim.load(document(), arch="edge", chips=2), "2 chips"),
        (lambda: comet_sim.load(arch="wormhole", workload="gemm"), "not a plain mesh"),
        (
            lambda: comet_sim.load(
                arch="edge", workload="attention", constants={"dataflow": "flash"}
            ),
            "carry",
        ),
    ],
)
def test_what_the_model_cannot_price_points_to_run(job, cause):
    loaded = job()
    with pytest.raises(InputError, match=rf"(?s)cannot price.*{cause}.*comet-sim run"):
        estimate(loaded)


def test_factors_and_fit_are_checked():
    short = document()
    short["problem"]["instance"]["K"] = 128
    with pytest.raises(InputError, match="cover 64 of K, whose size is 128"):
        estimate(load(short))
    estimate(load(document(leaf={"K": 8})))
    with pytest.raises(InputError, match=r"at IB need 36\.0 KiB, but one IB holds 32\.0 KiB"):
        estimate(load(document(leaf={"K": 9})))


def test_a_figure_that_only_the_simulator_reads_gets_a_warning():
    found = estimate(load(document(), DRAM__half_duplex=True))
    assert found.root_cycles == 1262
    assert any("ignores DRAM.half_duplex" in warning for warning in found.warnings)


@pytest.fixture
def worked_file(tmp_path):
    path = tmp_path / "worked.yaml"
    path.write_text(yaml.safe_dump(document(**WORKED)))
    return str(path)


def test_the_command_prints_a_tree_or_json(worked_file, capsys):
    assert main(["estimate", worked_file, "--arch", "edge"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["3", "spatial", "tile", "at", "GB", "7,179", "2", "2,718", "2,429"] in rows
    assert main(["estimate", worked_file, "--arch", "edge", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    # The bound is the 1 MiB of C on its way into DRAM.
    assert (found["root_cycles"], found["lower_bound_cycles"]) == (75911, -(-(2**20) // 25))


@pytest.mark.parametrize(
    ("flags", "energy"), [(["--calc_noc_energy"], "1.409176e+08"), ([], "1.408586e+08")]
)
def test_comets_own_command_line(worked_file, capsys, flags, energy):
    files = {"arch": str(ROOT / "hw_models" / "edge.yaml")} | dict.fromkeys(
        ("problem", "mapping"), worked_file
    )
    words = [word for kind, file in files.items() for word in (f"--{kind}_file", file)]
    assert (
        main([*words, f"--constants_file={worked_file}", "--logging_verbosity", "6", *flags]) == 0
    )
    printed = capsys.readouterr().out
    assert "➤ Total Cycles = 75911\n" in printed
    assert f"➤ Total Energy (pJ) = {energy}\n" in printed
    assert ("OB<->OB" in printed) == bool(flags)


def test_the_size_of_the_root_is_not_checked_whatever_its_name():
    written = document()
    inner = written["mapping"]
    written["mapping"] = inner | {"subtree": [inner]}
    text = (ROOT / "hw_models" / "edge.yaml").read_text() + yaml.safe_dump(written)
    named, renamed = (yaml.safe_load(text.replace("DRAM", name)) for name in ("DRAM", "HBM"))
    assert estimate(comet_sim.load(renamed)).cycles == estimate(comet_sim.load(named)).cycles
