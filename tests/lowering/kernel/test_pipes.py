"""On `edge`, where a tile of 2,048 bytes is loaded, stored or negated in 32 cycles."""

from itertools import product
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import comet_sim
from comet_sim.errors import DeadlockError, InputError
from comet_sim.frontends.mlir.pto.stores import Stores
from comet_sim.frontends.mlir.pto.values import Pointer, View
from comet_sim.spec.kernel import Buffer
from tests.frontends.mlir.snippets import Kernel, saved
from tests.lowering.kernel.test_kernel import FAR, LOCAL, TILE, copying, run

CASES = Path(__file__).parents[2] / "cases"


def case(name, **options):
    return comet_sim.simulate(comet_sim.load(CASES / name, **options)).to_dict()


def load(tile, view="a"):
    return f"pto.tload ins(%{view}) outs(%{tile})"


def store(tile, view="b"):
    return f"pto.tstore ins(%{tile}) outs(%{view})"


def kernel():
    return Kernel().buffer("a", 8, 64).buffer("b", 8, 64).tiles(TILE, "t", "u", "v")


def loop(of, times, *lines, index="%i"):
    zero, stop, one = (of.number(n, "index") for n in (0, times, 1))
    return f"scf.for {index} = {zero} to {stop} step {one} {{ {' '.join(lines)} }}"


def cycles(folder, of, *lines):
    return run(folder, of.on(0, *lines), {})["cycles"]


def test_two_tiles_overlap_loads_with_stores():
    one, two = (case(f"{x}-buffer.pto", arch="wormhole", chips="1x2") for x in ("single", "double"))
    # 65 loads and 64 stores of about equal length: 129 in turn, or one load and 64 pairs.
    assert two["cycles"] == pytest.approx(one["cycles"] * 65 / 129, rel=0.02)
    assert two["traffic_bytes"] == one["traffic_bytes"]


SET, WAIT = (f"pto.{x}_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]" for x in ("set", "wait"))
GENERIC = (
    '"pto.{}_flag"() <{{dst_pipe = #pto.pipe<PIPE_MTE3>, event_id = #pto.event<EVENT_ID0>,'
    " src_pipe = #pto.pipe<PIPE_MTE2>}}> : () -> ()"
)


@pytest.mark.parametrize(
    ("lines", "turns"),
    [
        ([load("t"), store("u")], 1),
        ([load("t"), load("u")], 2),
        ([load("t"), store("t")], 2),
        ([store("t"), load("t")], 2),
        ([store("t"), load("u", "b")], 2),
        ([load("t"), "pto.tneg ins(%t) outs(%u)", store("u")], 3),
        ([load("t"), "pto.barrier <PIPE_ALL>", store("u")], 2),
        ([load("t"), "pto.barrier <PIPE_V>", store("u")], 1),
        ([load("t"), SET, WAIT, store("u")], 2),
        ([load("t"), GENERIC.format("set"), GENERIC.format("wait"), store("u")], 2),
        ([SET, load("t"), WAIT, store("u")], 1),
        ([load("t"), "pto.comm.tput(%b, %a, buf(%u))", store("v")], 4),
    ],
)
def test_pipes_are_ordered_by_data_flags_and_barriers(tmp_path, lines, turns):
    assert cycles(tmp_path, kernel(), *lines) == turns * LOCAL


def test_a_flag_that_is_never_raised_is_a_deadlock(tmp_path):
    with pytest.raises(DeadlockError, match=r"store pipe waits for event 0 of its load pipe"):
        cycles(tmp_path, kernel(), WAIT, store("t"))


@pytest.mark.parametrize(("address", "turns"), [(2044, 2), (2048, 1)])
def test_tiles_at_overlapping_addresses_are_ordered(tmp_path, address, turns):
    found = kernel()
    for name, at in (("x", 0), ("y", address)):
        found.add(f"%{name} = pto.alloc_tile addr = {found.number(at)} : !pto.tile_buf<{TILE}>")
    assert cycles(tmp_path, found, load("x"), store("y")) == turns * LOCAL


def test_work_in_place_overlaps_where_the_blocks_differ(tmp_path):
    found = Kernel().buffer("a", 8, 64 * 20).tiles(TILE, "t", "u")
    zero, rows, columns, both = (found.number(n, "index") for n in (0, 8, 64, 128))
    lines = [f"%t0 = arith.muli %i, {both} : index %u0 = arith.addi %t0, {columns} : index"]
    for x in "tu":
        block = f"offsets = [{zero}, %{x}0], sizes = [{rows}, {columns}]"
        lines += [f"%{x}1 = pto.partition_view %a, {block}", load(x, f"{x}1"), store(x, f"{x}1")]
    assert cycles(tmp_path, found, loop(found, 10, *lines)) == 21 * LOCAL


STEP = st.tuples(st.sampled_from(["load", "store", "barrier"]), st.sampled_from("tuv"))
STEPS = st.lists(STEP, min_size=1, max_size=4)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(STEPS, STEPS, STEPS, st.integers(1, 40), st.integers(1, 4))
def test_loops_take_as_long_as_a_scoreboard_says(tmp_path_factory, head, outer, inner, n, m):
    def text(steps):
        forms = {"load": load, "store": store}
        return [forms[k](x) if k in forms else "pto.barrier <PIPE_ALL>" for k, x in steps]

    # When each pipe and each tile is next free. Loads write tiles, and stores read them.
    free, issue = dict.fromkeys(["load", "store", *"tuv"], 0), 0
    for kind, tile in head + (outer + inner * m) * n + head:
        if kind == "barrier":
            issue = max(free.values())
        else:
            free[kind] = free[tile] = max(issue, free[kind], free[tile]) + LOCAL
    found = kernel()
    nest = loop(found, n, *text(outer), loop(found, m, *text(inner), index="%j"))
    taken = cycles(tmp_path_factory.getbasetemp(), found, *text(head), nest, *text(head))
    assert taken == pytest.approx(max(free.values()), rel=0.01)


def test_a_load_waits_for_the_store_of_the_pass_before(tmp_path):
    found = kernel()
    # The second load of each pass follows the first, which waits for the last pass's store.
    body = load("t", "b"), load("u"), store("u")
    assert cycles(tmp_path, found, loop(found, 9, *body)) == 27 * LOCAL


BLOCK = st.tuples(st.integers(0, 20), st.integers(1, 3), st.integers(1, 6))


@settings(derandomize=True)
@given(BLOCK, BLOCK)
def test_views_overlap_when_they_share_an_element(a, b):
    x, y = (View(Pointer(Buffer("p", 0), "f32", at), tuple(n), (6, 1)) for at, *n in (a, b))
    xs, ys = ({at + 6 * i + j for i, j in product(range(n), range(m))} for at, n, m in (a, b))
    stores = Stores()
    stores.add(x)
    assert stores.overlap(y) == bool(xs & ys)


def test_one_tile_as_ping_and_pong_overlaps_nothing(tmp_path):
    found = copying().on(0, "pto.comm.tput(%b, %a, buf(%ping, %ping))")
    assert run(tmp_path, found, {"b_ptr": 3})["cycles"] == 4 * (LOCAL + FAR)


def test_a_buffer_that_its_cluster_cannot_hold_lies_in_dram(tmp_path):
    # Two of 1.5 MiB, and a GB of 2 MiB.
    found = Kernel().buffer("a", 6144, 64).buffer("b", 6144, 64).tiles(TILE, "t")
    traffic = run(tmp_path, found.on(0, "pto.comm.tput(%b, %a, buf(%t))"), {})["traffic_bytes"]
    assert traffic["DRAM"]["write"] == 6144 * 64 * 4


def test_the_tiles_of_one_operation_fit_together(tmp_path):
    found = Kernel().tiles("vec, 256x64xf32", "t", "u", "v")
    with pytest.raises(InputError, match="196,608 bytes, but OB holds 131,072"):
        cycles(tmp_path, found, "pto.tadd ins(%t, %u) outs(%v)")


def test_a_unit_attribute_changes_nothing():
    # 1,024 bytes at 64 a cycle.
    assert case("unit-attribute.pto", arch="edge")["cycles"] == 16


def test_a_product_with_a_repeated_row_costs_as_tmul(tmp_path):
    text = (CASES / "tile-op.pto").read_text().replace("tcolexpandmul", "tmul")
    plain = case(saved(tmp_path, text, "kernel.pto"), arch="edge")
    # It reads 2,048 + 256 bytes, at 64 a cycle.
    assert case("tile-op.pto", arch="edge")["cycles"] == plain["cycles"] == 36


def test_tiles_that_are_needed_at_once_fit_together(tmp_path):
    def large():
        return Kernel().buffer("a", 8, 64).buffer("b", 8, 64).tiles("vec, 384x64xf32", "t", "u")

    assert cycles(tmp_path, large(), load("t"), store("t"), load("u"), store("u"))
    with pytest.raises(InputError, match="196,608 bytes, but OB holds 131,072"):
        cycles(tmp_path, large(), load("t"), load("u"), store("t"), store("u"))


def test_buffers_past_a_chips_dram_are_refused(tmp_path):
    found = Kernel().buffer("a", 2**26, 64).tiles(TILE, "t").add(load("t"))
    path = saved(tmp_path, found.text(), "kernel.pto")
    with pytest.raises(InputError, match=f"{2**34:,} bytes .* holds {12 * 2**30:,}"):
        comet_sim.load(path, arch="wormhole", chips=2)
