"""Whole ONNX files, through the commands, and what is wrong with bad ones."""

import csv
import json
from collections import Counter
from pathlib import Path

import onnx
import pytest

import comet_sim
from benchmarks.common import ROOT
from benchmarks.onnx_models import Builder, resnet50
from comet_sim.cli.main import main
from comet_sim.errors import InputError
from comet_sim.frontends.grouping.groups import group
from comet_sim.loading.model_file import read_graph

RECORDED = ROOT / "benchmarks/recorded/onnx"
LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
with (RECORDED / "macs.csv").open() as table:
    MACS = {row["file"]: int(row["macs"]) for row in csv.DictReader(table)}


def saved(tmp_path, model):
    path = tmp_path / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def linear(rows=("batch_size", "past + 1"), after="Relu"):
    net = Builder()
    return net.model(net.add(after, net.add("MatMul", net.input([*rows, 8]), net.weight(8, 4))))


def printed(capsys, *words):
    assert main([*map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("name", MACS)
def test_macs_are_those_that_pytorch_counts(name):
    path = (LIGHT if name.startswith("light") else RECORDED) / name
    if not path.exists() and name.startswith("light"):
        pytest.skip("this version of onnx does not ship the file")
    graph, _ = read_graph(path, {})
    assert (graph.macs, [node for node in graph.nodes if node.fault]) == (MACS[name], [])


def test_the_benchmark_is_resnet_50(tmp_path):
    graph, _ = read_graph(saved(tmp_path, resnet50("N")), {"batch": 2})
    assert graph.macs == 2 * MACS["light_resnet50.onnx"]


def test_attention_and_norms_group_alike_as_one_operator_or_spelled_out():
    spelled, single = (
        Counter(x.name.partition(" (")[0] for x in group(read_graph(path, {})[0]))
        for path in sorted(RECORDED.glob("llama*"))
    )
    assert spelled == single
    assert (single["attention"], single["rmsnorm"] + single["matmul+rmsnorm"]) == (2, 5)


def test_attention_with_shared_keys_simulates_with_its_macs(tmp_path, capsys):
    net = Builder(opset=23)
    q, k, v = (net.input([1, heads, 8, 16]) for heads in (4, 2, 2))
    path = saved(tmp_path, net.model(net.add("Attention", q, k, v, is_causal=1)))
    assert printed(capsys, "run", path, "--arch=edge")["macs"] == 2 * 4 * 8 * 8 * 16


def test_a_large_value_that_one_group_reads_in_two_ways_still_runs(tmp_path):
    # The image takes 1.1 of the 2 MiB of each cluster, and LRN reads it whole and through windows.
    net = Builder()
    model = net.model(net.add("LRN", net.add("Relu", net.input([1, 96, 109, 109])), size=5))
    job = comet_sim.load(saved(tmp_path, model), arch="edge")
    assert comet_sim.simulate(job).to_dict()["traffic_bytes"]["DRAM"]["read"] >= 96 * 109 * 109 * 4


@pytest.mark.parametrize("command", ["run", "show", "graph"])
def test_sizes_are_set_by_name(command, tmp_path, capsys):
    words = [command, saved(tmp_path, linear()), "--set=batch_size=3", "--set=past=4"]
    assert printed(capsys, *words, *["--arch=edge"] * (command == "run"))["macs"] == 3 * 5 * 8 * 4


def test_a_size_by_input_and_axis_overrules_its_name(tmp_path):
    graph, unused = read_graph(saved(tmp_path, linear()), {"batch": 2, "x0_dim1": 7})
    assert (graph.arguments[0].shape, graph.unsized, unused) == ((2, 7, 8), (), [])


def test_a_size_that_is_not_set_is_named(tmp_path):
    path = saved(tmp_path, linear(["batch_size", None]))
    with pytest.raises(InputError, match="--set batch_size=N --set x0_dim1=N"):
        comet_sim.load(path, arch="edge")


def test_an_unknown_operator_is_refused_or_skipped(tmp_path):
    path = saved(tmp_path, linear([2], after="my.domain.Relu"))
    with pytest.raises(InputError, match=r"my.domain.Relu \(node 2\) is not understood"):
        comet_sim.load(path, arch="edge")
    job = comet_sim.load(path, arch="edge", skip_unknown=True)
    assert "skipped, at no cost" in job.warnings[0]


def test_shapes_that_disagree_are_refused(tmp_path):
    net = Builder()
    model = net.model(net.add("MatMul", net.input([2, 8]), net.weight(9, 4)))
    with pytest.raises(InputError, match="cannot multiply 2x8 by 9x4"):
        comet_sim.load(saved(tmp_path, model), arch="edge")


def test_a_file_cut_anywhere_is_called_truncated(tmp_path):
    whole, path = linear([2]).SerializeToString(), tmp_path / "cut.onnx"
    # The last 25 bytes list the operator sets, and a file may do without the second.
    for length in range(1, len(whole) - 25):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="truncated"):
            read_graph(path, {})


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"PK\x03\x04 an archive", "not an ONNX model"),
        (b'{"model_type": "llama"}', "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_a_foreign_file_is_refused(data, cause, tmp_path):
    (tmp_path / "model.ONNX").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        comet_sim.load(tmp_path / "model.ONNX", arch="edge")


def test_without_the_package_the_extra_is_named(monkeypatch):
    monkeypatch.setattr("comet_sim.frontends.onnx.file.find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"comet-sim\[onnx\]"):
        comet_sim.load(RECORDED / "mobilenet-v2.onnx", arch="edge")
