import json
import re

from comet_sim.cli.main import main
from comet_sim.formats.shipped import shipped
from comet_sim.frontends.graph import COUNT_NAMES
from comet_sim.frontends.mlir.source import read_module
from tests.frontends.mlir.snippets import Function, saved
from tests.frontends.mlir.tosa.test_tosa import linalg, single
from tests.reference import reference

EXAMPLE = str(shipped("workloads")["mlp-block"])


def dot_of(folder, path, *flags):
    assert main(["graph", str(path), "--dot", str(folder / "g.dot"), *flags]) == 0
    return (folder / "g.dot").read_text()


def test_json_has_the_counts_of_each_operation(capsys):
    assert main(["graph", EXAMPLE, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    products = 128 * 256 * 1024
    first = next(op for op in found["ops"] if op["name"] == "tosa.matmul")
    assert found["macs"] == 2 * products
    assert [first[name] for name in COUNT_NAMES] == [2 * products, 4 * products + 2**18, 2, 6]
    assert (first["line"], first["group"]) == (11, "matmul+activation (line 11)")


def test_the_table_has_a_row_for_each_operation(tmp_path, capsys):
    assert main(["graph", str(saved(tmp_path, single("add", "40x40 40x40", "40x40")))]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert rows[-2][:7] == ["2", "tosa.add", "tensor<40x40xf32>", "1,600", "4,800", "1", "3"]


def test_an_edge_for_each_use_weighs_its_bytes_and_groups_are_boxed(tmp_path):
    model = Function("3x3xi4", "?x3")
    model.map("negate", model.map("add", "%arg0", "%arg0"))
    model.map("exp", "%arg1")
    text = dot_of(tmp_path, saved(tmp_path, model))
    # Nine elements of 4 bits round up to 5 bytes. A dynamic shape has no weight.
    assert 'v0 -> v2 [label = "0\\n5 bytes", weight = "5"];' in text
    assert 'v0 -> v2 [label = "1\\n5 bytes", weight = "5"];' in text
    assert 'v2 -> v3 [label = "5 bytes", weight = "5"];' in text
    assert 'v1 -> v4 [label = ""];' in text
    boxes = re.findall(r"subgraph cluster_group\d+ \{(.*?)\}", text, re.DOTALL)
    assert [re.findall(r"v\d+", box) for box in boxes] == [["v2", "v3"], ["v4"]]


def test_a_name_stays_text_in_the_graph(tmp_path):
    text = single("exp", "4", "4").text().replace("@main", '@"a\\\\N &lt;"')
    assert r'label = "func.func a\\\\N &amp;lt;";' in dot_of(tmp_path, saved(tmp_path, text))


def test_annotation_adds_the_counts_to_every_function_and_can_be_repeated(tmp_path):
    transposed = linalg("transpose", "2x3", "3x2", after="permutation = [1, 0]")
    text = single("reduce_sum", "3x5", "3x1", "axis = 1 : i32").text() + transposed
    once, twice = tmp_path / "once.mlir", tmp_path / "twice.mlir"
    assert main(["graph", str(saved(tmp_path, text)), "--annotate", str(once)]) == 0
    assert main(["graph", str(once), "--annotate", str(twice)]) == 0
    functions = read_module(once).functions
    summed, turned = functions["main"].body.statements[0], functions["f"].body.statements[1]
    assert summed.attributes == dict(zip((*COUNT_NAMES, "axis"), (15, 51, 1, 5, 1), strict=True))
    assert [turned.attributes[name] for name in COUNT_NAMES] == [0, 12, 0, 2]
    assert twice.read_text() == once.read_text()


def test_an_unknown_operation_stops_it_unless_skipped(tmp_path, capsys):
    path = str(saved(tmp_path, single("fft2d", "4", "4")))
    assert main(["graph", path, "--json"]) == 2
    assert "model.mlir:2: tosa.fft2d is not understood" in capsys.readouterr().err
    assert main(["graph", path, "--json", "--skip-unknown"]) == 0
    assert "tosa.fft2d" in json.loads(capsys.readouterr().out)["warnings"][0]


def test_the_graph_does_not_overwrite_the_model(tmp_path):
    path = saved(tmp_path, single("exp", "4", "4"))
    assert main(["graph", str(path), "--dot", str(path)]) == 2
    assert path.read_text().startswith("func.func")


def test_the_published_graph_is_drawn_although_it_is_invalid(tmp_path, capsys):
    text = dot_of(tmp_path, reference("tosa/soda_graph_test.mlir"))
    assert re.findall(r'weight = "(\d+)"', text)[:4] == ["64", "64", "64", "24"]
    assert "cannot multiply 4x4 by 2x3" in capsys.readouterr().err


def test_a_shipped_model_is_found_by_name_and_a_kernel_is_refused(capsys):
    assert main(["graph", "mlp-block", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["macs"] == 2 * 128 * 256 * 1024
    assert main(["graph", str(shipped("workloads")["ring-allgather"])]) == 2
    assert "a kernel has no graph" in capsys.readouterr().err
