import sys
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

import comet_sim
from comet_sim.errors import InputError
from comet_sim.formats.shipped import shipped
from comet_sim.frontends.grouping.groups import group
from comet_sim.frontends.mlir.source import read_module
from tests.frontends.mlir.snippets import Function, graph_of, saved

TYPES = ": (tensor<2x3xf32>) -> tensor<2x1xf32>"
HEADER = "func.func @f(%x: tensor<2x3xf32>) {\n"


@pytest.mark.parametrize(
    "line",
    [
        f'%r = "tosa.reduce_max"(%x) {{axis = 1 : i64}} {TYPES}',
        f'%r = "tosa.reduce_max" (%x) <{{axis = 1 : i32}}> {{}} {TYPES} loc("a.py":1:2)',
        f"%r = tosa.reduce_max %x {{axis = 1 : i32, nan_mode = PROPAGATE}} {TYPES} loc(#later)",
        f"%r = tosa.reduce_max %x axis(1) nan_mode(PROPAGATE) {TYPES}",
        "%r = tosa.reduce_max %x {axis = 1} : tensor<2x3xf32> -> tensor<2x1xf32>",
        f"%r = // a comment\r\n tosa.reduce_max %x {{ // }}\r\n axis = 1 }}\r\n {TYPES}",
    ],
)
def test_every_syntax_gives_the_same_operation(tmp_path, line):
    (node,) = graph_of(tmp_path, f"\ufeff{HEADER}{line} return }}\n#later = loc(unknown)").nodes
    assert (node.name, node.place.line, node.fault) == ("tosa.reduce_max", 2, None)
    assert [(step.formula, step.output.loops) for step in node.steps] == [("max({0})", (0, None))]


def test_a_whole_module_in_generic_syntax(tmp_path):
    text = """!t = tensor<4xbf16>
    #target = #hal.device.target<"local", []> : !hal.device
    "builtin.module"() ({
      "func.func"() <{function_type = (!t) -> !t, sym_name = "g"}> ({
      ^bb0(%a: !t):
        %0 = "tosa.exp"(%a) : (!t) -> !t
        "func.return"(%0) : (!t) -> ()
      }) : () -> ()
    }) {targets = [#target]} : () -> ()
    {-# dialect_resources: { builtin: { w: "0x04000000" } } #-}"""
    graph = graph_of(tmp_path, text)
    assert (graph.function, graph.arguments[0].bytes) == ("g", 8)
    assert [node.name for node in graph.nodes] == ["tosa.exp", "func.return"]


def peak_bytes(folder, payload, shape):
    model = Function()
    model.constant(payload, shape)
    path = saved(folder, model)
    read_module(path)
    tracemalloc.start()
    read_module(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize(
    "payload", ["1.5", '"0x' + "3F80" * 500_000 + '"', "[1.0, 2.0]" * 200_000], ids=len
)
def test_a_large_constant_takes_no_more_memory_than_its_text(tmp_path, payload):
    # Expanded, it would be 180 MB. The text is held twice while it is decoded.
    more = peak_bytes(tmp_path, payload, "11008x4096") - peak_bytes(tmp_path, "1.5", "1")
    assert more < 100_000 + 2.5 * len(payload)


def test_a_file_past_the_limit_is_refused(tmp_path):
    path = tmp_path / "large.mlir"
    with path.open("wb") as file:
        file.truncate(64 * 2**20 + 1)
    with pytest.raises(InputError, match="64 MB"):
        read_module(path)


def test_too_many_operations_are_refused_before_they_are_parsed(tmp_path):
    with pytest.raises(InputError, match="200,000 operations"):
        read_module(saved(tmp_path, HEADER + "\n%r = (" * 200_001))


def test_without_xdsl_the_way_to_install_it_is_given(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "xdsl", None)
    with pytest.raises(InputError, match=r"pip install 'comet-sim\[mlir\]'"):
        read_module(saved(tmp_path, HEADER + "return }"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "defines no function"),
        ("problem: {}", ":1: this is not MLIR"),
        (HEADER + "return", r":1: .*'\{' is not closed"),
        (HEADER + '%r = a.b {k = "' + "open " * 40 + "\n}}", ":2: .*closing string"),
        (HEADER + "%r = a.b (%x] }", r":2: .*'\(' is not closed"),
        (HEADER + "%r = a.b : tensor<2xq7> }", ":2: this is not MLIR"),
        (HEADER + "a.b " + "(" * 5000, "nested more than 64"),
        (HEADER + "a.b : " + "tuple<" * 5000, "nested too deeply"),
        ("\u00a7", ":1: this is not MLIR"),
    ],
    ids=range(9),
)
def test_broken_text_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_module(saved(tmp_path, text))


@pytest.mark.parametrize("name", ["mlp-block", "ring-allgather"])
@given(data=st.data())
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, name, data):
    source = shipped("workloads")[name]
    words = source.read_text().split(" ")
    at = data.draw(st.integers(0, len(words) - 1))
    words[at] = data.draw(st.sampled_from(["", "0", "-1", "%x", "()", *words[::7]]))
    path = saved(tmp_path_factory.getbasetemp(), " ".join(words), source.name)
    try:
        if source.suffix == ".pto":
            found = len(comet_sim.load(path, arch="edge").work[0].ranks) == 4
        else:
            found = len(group(graph_of(path.parent, path.read_text()))) >= 1
    except InputError as error:
        found = error.place.file.startswith(str(path.parent))
    assert found
