import json

import pytest

from comet_sim.cli.main import main
from comet_sim.loading.documents import workload_names
from tests.formats.samples import FILES
from tests.reference import ROOT


@pytest.fixture
def show(capsys):
    def shown(*words):
        assert main(["show", *map(str, words)]) == 0
        out = capsys.readouterr().out
        return json.loads(out) if "--json" in words else out

    return shown


def test_the_list_names_every_shipped_file_with_a_summary(show):
    found = show("--json")
    assert set(found["hardware"]) == {path.stem for path in (ROOT / "hw_models").iterdir()}
    assert {"gemm", "gemm-softmax", "multicast-matmul"} <= set(found["workloads"])
    assert all(text for group in found.values() for text in group.values())
    assert all(f"  {name} " in show() for name in found["hardware"])


def test_the_figures_of_edge(show):
    found = show("edge", "--json")
    assert (found["chips"], found["cores_per_chip"], found["chip_links"]) == (1, 16, 0)
    assert found["peak_macs_per_cycle"] == 16 * (8 * 32) ** 2
    assert found["sram_bytes"] == 4 * 2 * 2**20 + 16 * (32 + 32 + 128) * 2**10
    assert found["memories"]["DRAM"]["port_bytes_per_cycle"]["read to GB network"] == 25
    # A flit of 64 B takes 2 cycles, and two links cross the middle of a 2x2 mesh.
    network = found["networks"]["GB network"]
    assert (network["link_bytes_per_cycle"], network["bisection_bytes_per_cycle"]) == (32, 64)


def test_the_text_has_the_same_figures(show):
    text = show("hbm")
    assert text.startswith("hbm: 256 cores, 1 GHz")
    assert all(part in text for part in ("16,777,216 MACs", "176 MiB", "8 x 256", "mesh, 4x4"))


@pytest.mark.parametrize(
    ("topology", "links"), [((), 8), (("--topology", "line"), 7), (("--topology", "mesh"), 10)]
)
def test_several_chips(show, topology, links):
    found = show("edge", "--chips", "2x4", *topology, "--json")
    assert (found["chips"], found["cores_per_chip"], found["chip_links"]) == (8, 16, links)
    assert found["peak_macs_per_cycle"] == 8 * 16 * (8 * 32) ** 2


def test_a_workload_with_a_constant_set(show):
    found = show("gemm", "--set", "M=3", "--set", "N=5", "--set", "K=7", "--json")
    assert (found["dimensions"], found["macs"]) == ({"M": 3, "N": 5, "K": 7}, 105)
    assert "flash" not in found["dataflows"]
    assert "flash" in show("attention", "--arch", "cloud", "--json")["dataflows"]


def test_a_problem_file(show):
    assert show(FILES[1], "--json")["macs"] == 64 * 64 * 128


@pytest.mark.parametrize("name", workload_names())
def test_every_shipped_workload_is_described(show, name):
    assert show(name).startswith(f"{name}: ")


@pytest.mark.parametrize(
    ("words", "text"),
    [
        (["clod"], "Did you mean cloud?"),
        ([str(FILES[2])], "no hardware and no problem"),
        (["--chips", "2"], "nothing to change"),
        (["edge", "--arch", "cloud"], "one machine at a time"),
    ],
)
def test_what_cannot_be_shown(words, text, capsys):
    assert main(["show", *words]) == 2
    assert text in capsys.readouterr().err


def test_a_mapping_alone_is_refused_without_blaming_other_files(capsys):
    assert main(["show", str(FILES[2])]) == 2
    assert "no hardware and no problem\n" in capsys.readouterr().err
