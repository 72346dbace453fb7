import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import comet_sim
from comet_sim.errors import InputError, Place
from comet_sim.frontends.mlir.integers import evaluate
from comet_sim.frontends.mlir.statements import MlirStatement, Type
from comet_sim.spec.kernel import Assign, Repeat
from tests.frontends.mlir.snippets import Kernel, saved
from tests.lowering.kernel.test_kernel import GROUP, MEMBERS, TLOAD, collective, copying

PUT = "pto.comm.tput(%b, %a, buf(%ping, %pong))"
SET = "pto.comm.tnotify(%flag, %value) {notifyOp = #pto<notify_op set>}"


def read(folder, kernel, arch="edge", **options):
    text = kernel if isinstance(kernel, str) else kernel.text()
    return comet_sim.load(saved(folder, text, "kernel.pto"), arch=arch, **options).work[0]


def notified(kernel):
    return [[a.value for a in actions if isinstance(a, Assign)] for actions in kernel.ranks]


@pytest.mark.parametrize(
    ("arch", "chips", "ranks"), [("edge", None, 4), ("wormhole", None, 64), ("edge", "2x3", 6)]
)
def test_a_rank_is_a_chip_or_else_a_cluster(tmp_path, arch, chips, ranks):
    kernel = Kernel().signal("flag").add(SET.replace("%value", "%rank"))
    assert notified(read(tmp_path, kernel, arch, chips=chips)) == [[k] for k in range(ranks)]


def test_arguments_come_from_the_rank_and_from_set(tmp_path):
    kernel = Kernel("me", "n", "spare").signal("flag")
    kernel.add("%value = arith.muli %me, %n : i32", SET)
    found = read(tmp_path, kernel, rank_arg="me", constants={"n": -3, "m": 1})
    assert notified(found) == [[0], [-3], [-6], [-9]]
    assert found.warnings[0].startswith("--set m names nothing")
    with pytest.raises(InputError, match=r"depends on the argument n\n  Give --set n=N"):
        read(tmp_path, kernel, rank_arg="me")


def test_a_loop_carries_values_and_a_call_returns_them(tmp_path):
    kernel = Kernel().signal("flag")
    zero, two, seven = map(kernel.number, (0, 2, 7))
    kernel.add(
        f"%r:2 = scf.for %i = %rank to {seven} step {two}",
        f"    iter_args(%sum = {zero}, %last = {zero}) -> (i32, i32) : i32 {{",
        "  %next = func.call @plus(%sum, %i) : (i32, i32) -> i32",
        "  scf.yield %next, %i : i32, i32",
        "}",
        SET.replace("%value", "%r#0"),
        SET.replace("%value", "%r#1"),
    )
    plus = "func.func @plus(%a: i32, %b: i32) -> i32 { %c = arith.addi %a, %b : i32 return %c }"
    expected = [[sum(range(rank, 7, 2)), range(rank, 7, 2)[-1]] for rank in range(4)]
    assert notified(read(tmp_path, plus + kernel.text())) == expected


def looping(stop, step, body):
    kernel = copying()
    zero, stop, step = (kernel.number(n, "index") for n in (0, stop, step))
    return kernel.add(f"scf.for %i = {zero} to {stop} step {step} {{ {body} }}")


@pytest.mark.parametrize("body", [PUT, f"%j = arith.addi %i, %i : index {PUT}"])
def test_passes_that_do_the_same_stay_a_loop(tmp_path, body):
    ((loop,), *_) = read(tmp_path, looping(100, 3, body)).ranks
    assert (type(loop), loop.times, len(loop.body)) == (Repeat, 34, 1)


@pytest.mark.parametrize(
    "kernel",
    [
        looping(2**62, 1, PUT),
        looping(8, 0, PUT),
        looping(2000, 1, "scf.for %j = %index_0 to %index_2000 step %index_1 { pto.barrier }"),
        Kernel().add(
            "%t = arith.constant true", "scf.while { scf.condition(%t) } do { scf.yield }"
        ),
    ],
)
def test_a_loop_that_never_ends_hits_the_limit(tmp_path, kernel):
    with pytest.raises(InputError, match="limit of 1,000,000 operations"):
        read(tmp_path, kernel)


BYTES = st.integers(-128, 127)
NUMPY = {
    "addi": np.add,
    "muli": np.multiply,
    "divsi": lambda a, b: np.trunc(a / b),
    "remsi": np.fmod,
    "ceildivsi": lambda a, b: np.ceil(a / b),
    "minsi": np.minimum,
    "xori": np.bitwise_xor,
    "divui": lambda a, b: a.astype(np.uint8) // b.astype(np.uint8),
    "remui": lambda a, b: a.astype(np.uint8) % b.astype(np.uint8),
    "maxui": lambda a, b: np.maximum(a.astype(np.uint8), b.astype(np.uint8)),
    "cmpi slt": lambda a, b: -1 * (a < b),
    "cmpi uge": lambda a, b: -1 * (a.astype(np.uint8) >= b.astype(np.uint8)),
}


@given(BYTES, BYTES.filter(bool))
def test_integers_behave_as_numpy_bytes_do(a, b):
    for text, function in NUMPY.items():
        name, *words = text.split()
        result = (Type("scalar", (), "i8", 8),)
        statement = MlirStatement(
            f"arith.{name}", (), (), {}, tuple(words), result, (), Place(), (0, 0)
        )
        expected = function(np.int64(a), np.int64(b)).astype(np.int64).astype(np.int8)
        assert evaluate(statement, [a, b], 8) == expected, text


def put(a=(32, 64), b=(32, 64), element="f32", ping="vec, 8x64xf32", pong=None):
    kernel = Kernel().buffer("a", *a).buffer("b", *b, element=element)
    return kernel.tiles(ping, "ping").tiles(pong or ping, "pong").add(PUT)


def waiting(element="i32", type_="i32", comparison="ge"):
    kernel = Kernel().buffer("flag", 1, element=element)
    mode = f"{{cmp = #pto<wait_cmp {comparison}>}}"
    return kernel.add(f"pto.comm.twait(%flag, {kernel.number(0, type_)}) {mode}")


def broadcast(old="", new=""):
    return collective(f"pto.comm.tbroadcast(%own, recv(%ping), {GROUP})").text().replace(old, new)


@pytest.mark.parametrize(
    ("kernel", "options", "message"),
    [
        (put(b=(16, 64)), {}, "source and destination to have one type"),
        (put(element="f16"), {}, "source and destination to have one type"),
        (put((0, 64), (0, 64)), {}, "positive static shape"),
        (put().text().replace("ptr<f32>", "ptr<f32, ub>"), {}, "in global memory"),
        (put(ping="mat, 8x64xf32"), {}, "in vec memory"),
        (put(ping="vec, 8x64xf16"), {}, "moves f32 through a tile of f16"),
        (put(pong="vec, 4x64xf32"), {}, "%ping, %pong to have one type"),
        (put(ping="vec, 5x64xf32"), {}, "5 rows, which do not divide the buffer's 32"),
        (put(ping="vec, 8x48xf32"), {}, "48 columns, which do not divide"),
        (put(ping="vec, 512x64xf32"), {}, "tiles of 262,144 bytes, but OB holds 131,072"),
        (put().text().replace("view<32x64", "view<32x32"), {}, "its type says 32x32xf32"),
        (put().text().replace("(%b,", "(%c,"), {}, "uses %c, which is not defined"),
        (put(), {"bind": {"b_pt": 1}}, "Did you mean b_ptr"),
        (put(), {"bind": {"b_ptr": 4}}, "the ranks are 0 to 3"),
        (put(), {"rank_arg": "a_ptr"}, "no integer argument"),
        (put(), {"constants": {"rank": 1}}, "cannot be set"),
        (put(), {"function": "other"}, "no function 'other'"),
        (waiting(element="f32"), {}, "to be i32"),
        (waiting(type_="i64"), {}, "to be i32"),
        (waiting(comparison="near"), {}, "one of eq, ne, gt, ge, lt, le"),
        (waiting(), {"bind": {"flag_ptr": 0}}, "rank 1 polls flag_ptr on rank 0"),
        (broadcast(GROUP, "group()"), {}, "empty group"),
        (broadcast("root = 0", "root = 4"), {}, "root from 0 to 3"),
        (broadcast("root = 0", "root = 2"), {"bind": MEMBERS}, "called by rank 0, but its root"),
        (broadcast("recv(%ping)", "recv(%acc, %ping, %pong)"), {}, "1 or 2 tiles"),
        (broadcast("view<32x64", "view<?x64"), {}, "positive static shape"),
        (collective("pto.comm.tgather(%own, recv(%ping), group(%m0, %x))"), {}, "members"),
        (collective("pto.comm.tbroadcast(%x, recv(%ping), group(%m0))"), {}, "%x and its group"),
        (Kernel().add("%z = arith.divsi %rank, %rank : i32"), {}, "divides by zero"),
        (Kernel().add("func.call @kernel(%rank)"), {}, "nested in more than 64"),
        (copying().add("pto.tgather ins(%ping) outs(%pong)"), {}, "pto.tgather is not understood"),
    ],
    ids=lambda given: given if isinstance(given, str) and "\n" not in given else "",
)
def test_checks(tmp_path, kernel, options, message):
    if isinstance(kernel, Kernel) and "%x" in kernel.text():
        kernel.lines.insert(0, kernel.buffer("x", 8, 64).lines.pop())
    with pytest.raises(InputError, match=message) as raised:
        read(tmp_path, kernel, **options)
    assert raised.value.place.file.endswith("kernel.pto")


def test_a_group_that_is_not_bound_is_local_and_says_so(tmp_path):
    found = read(tmp_path, broadcast())
    assert {target.rank for target in found.ranks[0][0].legs[0][1]} == {0}
    assert "--bind" in found.warnings[0]


def test_an_unknown_operation_can_be_skipped(tmp_path):
    found = read(tmp_path, copying().add("pto.tsort32 ins(%ping)", TLOAD), skip_unknown=True)
    assert (len(found.ranks[0]), len(found.warnings)) == (1, 1)


def test_a_branch_on_loaded_data_needs_its_value(tmp_path):
    kernel = Kernel().signal("flag").signal("count")
    kernel.add(f"%value = pto.load_scalar %count_ptr[{kernel.number(0, 'index')}] -> i32", SET)
    with pytest.raises(InputError, match="--set count_ptr=N"):
        read(tmp_path, kernel)
    assert notified(read(tmp_path, kernel, constants={"count_ptr": 5}))[0] == [5]


def test_a_store_of_a_known_number_sets_a_signal_and_any_other_is_warned_of(tmp_path):
    kernel = Kernel().signal("flag", 2).tiles("vec, 1x8xi32", "t")
    fill, store = f"pto.texpands ins({kernel.number(7)}) outs(%t)", "pto.tstore ins(%t) outs(%flag)"
    text = kernel.add(fill, store, kernel.wait("flag", "eq", 7)).text()
    found = read(tmp_path, text)
    assert (notified(found)[0], found.warnings) == ([7, 7], ())
    assert "which data overwrites" in read(tmp_path, text.replace(fill, "")).warnings[0]


@pytest.mark.parametrize(
    ("rows", "chips", "warned"), [(1024, 1, False), (1032, 1, True), (1032, 2, False)]
)
def test_buffers_past_a_clusters_memory_get_a_warning(tmp_path, rows, chips, warned):
    """Two buffers with rows of 1 KiB, in a GB of 2 MiB."""
    kernel = Kernel().buffer("a", rows, 256).buffer("b", rows, 256)
    kernel.tiles("vec, 8x256xf32", "ping", "pong").add(PUT)
    warnings = " ".join(read(tmp_path, kernel, chips=chips).warnings)
    assert ("have no room for b_ptr" in warnings) == warned
