"""On `edge`, whose four clusters are the ranks."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import comet_sim
from comet_sim.cli.main import main
from comet_sim.errors import DeadlockError
from comet_sim.frontends.mlir.pto import control
from tests.frontends.mlir.snippets import Kernel, saved
from tests.reference import reference

TILE = "vec, 8x64xf32"
BUF = {1: "%ping", 2: "%ping, %pong"}
GROUP = "group(%m0, %m1, %m2, %m3)"
MEMBERS = {f"m{k}_ptr": k for k in range(4)}
# A chunk has 2,048 bytes. Ports move 64 bytes a cycle and links 32, and a hop takes 5 cycles.
# Cluster 0 reaches its own first core with no link, clusters 1 and 2 in one hop, and 3 in two.
LOCAL, NEAR, FAR = 32, 64 + 5, 64 + 10
TIMES = (LOCAL, NEAR, NEAR, FAR)
# 512 elements are 32 vectors, but the unit reads two chunks at 64 bytes a cycle.
COMBINE = 64


def run(folder, kernel, bind, **constants):
    path = saved(folder, kernel.text(), "kernel.pto")
    job = comet_sim.load(path, arch="edge", bind=bind, constants=constants)
    return comet_sim.simulate(job).to_dict()


def ping_pong(loads, stores):
    return loads[0] + sum(map(max, loads[1:], stores)) + stores[-1]


def copying(rows=32):
    return Kernel().buffer("a", rows, 64).buffer("b", rows, 64).tiles(TILE, "ping", "pong")


def collective(line, rows=32, root=0):
    kernel = Kernel().buffer("own", rows, 64).tiles(TILE, "acc", "ping", "pong")
    for k in range(4):
        kernel.buffer(f"m{k}", rows, 64)
    return kernel.on(root, f"{line} {{root = {root} : i32, reduceOp = #pto<reduce_op max>}}")


@pytest.mark.parametrize("chunks", [1, 2, 1000])
@pytest.mark.parametrize(
    ("line", "load", "store"),
    [
        ("pto.comm.tput(%b, %a, buf({}))", LOCAL, FAR),
        (
            "pto.comm.tput(%b, %a, buf({})) {{atomicType = #pto<atomic_type atomic_add>}}",
            LOCAL,
            FAR,
        ),
        ('"pto.tget"(%a, %b, {})', FAR, LOCAL),
    ],
)
def test_a_copy_takes_the_time_of_the_formulas(tmp_path, line, load, store, chunks):
    one, two = (
        run(tmp_path, copying(8 * chunks).on(0, line.format(BUF[tiles])), {"b_ptr": 3})
        for tiles in (1, 2)
    )
    assert one["cycles"] == chunks * (load + store)
    assert two["cycles"] == load + (chunks - 1) * max(load, store) + store
    assert two["traffic_bytes"]["GB"] == {"read": chunks * 2048, "write": chunks * 2048}


@pytest.mark.parametrize(
    ("name", "loads", "stores"),
    [
        ("tbroadcast", [LOCAL] * 4, [sum(TIMES)] * 4),
        ("tgather", [time for time in TIMES for _ in range(4)], [LOCAL] * 16),
        ("tscatter", [LOCAL] * 16, [time for time in TIMES for _ in range(4)]),
    ],
)
def test_a_collective_takes_the_time_of_the_formulas(tmp_path, name, loads, stores):
    one, two = (
        run(tmp_path, collective(f"pto.comm.{name}(%own, recv({BUF[tiles]}), {GROUP})"), MEMBERS)
        for tiles in (1, 2)
    )
    assert one["cycles"] == sum(loads) + sum(stores)
    assert two["cycles"] == ping_pong(loads, stores)


@pytest.mark.parametrize("name", ["comm_tgather", "comm_tscatter"])
def test_members_that_fit_one_tile_are_not_overlapped(tmp_path, name):
    kernel = collective(f'"pto.{name}"(%own, %ping, %pong, %m0, %m1, %m2, %m3)', rows=8)
    assert run(tmp_path, kernel, MEMBERS)["cycles"] == sum(TIMES) + 4 * LOCAL


@pytest.mark.parametrize("chunks", [1, 3])
@pytest.mark.parametrize(("root", "others"), [(0, [NEAR, NEAR, FAR]), (3, [FAR, NEAR, NEAR])])
def test_treduce_overlaps_members_but_not_chunks(tmp_path, chunks, root, others):
    lines = (f"pto.comm.treduce(%own, %acc, recv({BUF[tiles]}), {GROUP})" for tiles in (1, 2))
    one, two = (run(tmp_path, collective(line, 8 * chunks, root), MEMBERS) for line in lines)
    assert one["cycles"] == chunks * (LOCAL + sum(others) + 3 * COMBINE + LOCAL)
    assert two["cycles"] == chunks * (LOCAL + ping_pong(others, [COMBINE] * 3) + LOCAL)


@settings(max_examples=15)
@given(st.integers(1, 3), st.integers(1, 20), st.integers(1, 10))
def test_short_last_chunks_keep_their_order(tmp_path_factory, outer, rows, sixteens):
    columns = 16 * sixteens
    kernel = Kernel().buffer("a", outer, rows, columns).buffer("b", outer, rows, columns)
    kernel.tiles("loc=vec, dtype=f32, rows=8, cols=64, v_row=?, v_col=?", "ping", "pong")
    kernel.on(0, "pto.comm.tput(%b, %a, buf(%ping, %pong))")
    heights, widths = (
        [b - a for a, b in pairwise([*range(0, whole, step), whole])]
        for whole, step in ((rows, 8), (columns, 64))
    )
    sizes = [4 * height * width for _ in range(outer) for height in heights for width in widths]
    if outer * rows <= 8 and columns <= 64:
        sizes = [sum(sizes)]
    found = run(tmp_path_factory.getbasetemp(), kernel, {"b_ptr": 1})
    assert found["cycles"] == ping_pong([n / 64 for n in sizes], [n / 32 + 5 for n in sizes])


def signalling():
    """Rank 0 puts four chunks into rank 1, and then sets its flag to 2."""
    kernel = copying().signal("flag")
    return kernel.on(0, "pto.comm.tput(%b, %a, buf(%ping))", kernel.notify("flag", 2))


BOUND = {"b_ptr": 1, "flag_ptr": 1}
# The notice is 4 bytes: an eighth of a cycle on the link, and a hop.
NOTIFIED = 4 * (LOCAL + NEAR) + 5.125
TLOAD = "pto.tload ins(%a) outs(%ping)"


@pytest.mark.parametrize(("comparison", "value"), [("eq", 2), ("ne", 0), ("gt", 1), ("ge", 2)])
def test_a_wait_ends_when_the_notice_arrives(tmp_path, comparison, value):
    kernel = signalling()
    found = run(tmp_path, kernel.on(1, kernel.wait("flag", comparison, value), TLOAD), BOUND)
    assert found["ends"]["rank 1"] == pytest.approx(NOTIFIED + LOCAL, abs=1)


def test_a_wait_that_cannot_end_says_who_wants_what_and_has_what(tmp_path, capsys):
    kernel = signalling()
    path = saved(tmp_path, kernel.on(1, kernel.wait("flag", "ge", 3)).text(), "kernel.pto")
    assert main(["run", str(path), "--arch", "edge", "--bind", "flag_ptr=1"]) == 1
    report = capsys.readouterr().err
    assert report.startswith("deadlock")
    assert "rank 1 waits for signal %flag (flag_ptr[0]) to be >= 3" in report
    assert "it holds 2" in report


def test_a_wait_needs_every_element_and_a_notice_sets_the_first(tmp_path):
    kernel = Kernel().signal("flags", 2)
    kernel.on(0, kernel.notify("flags", 1), kernel.wait("flags", "eq", 1))
    with pytest.raises(DeadlockError, match="it holds 1, 0"):
        run(tmp_path, kernel, {})


@pytest.mark.parametrize(("waits_first", "loads"), [(False, 1), (True, 3)])
def test_a_branch_follows_what_ttest_saw_when_it_ran(tmp_path, waits_first, loads):
    kernel = signalling()
    wait, test = kernel.wait("flag", "eq", 2), "%seen = " + kernel.wait("flag", "eq", 2, "ttest")
    zero, one, three = map(kernel.number, (0, 1, 3))
    kernel.on(
        1,
        *((wait, test) if waits_first else (test, wait)),
        f"%n = scf.if %seen -> (i32) {{ scf.yield {three} }} else {{ scf.yield {one} }}",
        f"scf.for %i = {zero} to %n step {one} : i32 {{ {TLOAD} }}",
    )
    assert run(tmp_path, kernel, BOUND)["cycles"] == pytest.approx(NOTIFIED + loads * LOCAL, abs=1)


def polling(value, tested_first):
    kernel = signalling()
    test = "%seen = " + kernel.wait("flag", "eq", value, "ttest")
    goes_on = "%more = arith.xori %seen, %true : i1 scf.condition(%more)"
    loop = f"scf.while : () -> () {{ {test} {goes_on} }} do {{ {TLOAD} scf.yield }}"
    if not tested_first:
        loop = f"""scf.while (%seen = %false) : (i1) -> () {{ {goes_on} }}
                   do {{ {TLOAD} {test} scf.yield %seen : i1 }}"""
    return kernel.on(1, "%true = arith.constant true", "%false = arith.constant false", loop)


@pytest.mark.parametrize(("tested_first", "end"), [(True, 417), (False, 449)])
def test_a_polling_loop_works_until_the_notice_arrives(tmp_path, tested_first, end):
    # Each pass loads a chunk and reads 4 bytes: 32.0625 cycles, of which 409.125 hold 12.76.
    # A test that follows a tload runs beside it, so the 14th load has begun by then.
    found = run(tmp_path, polling(2, tested_first), BOUND)
    assert found["ends"]["rank 1"] == end


def test_a_polling_loop_that_never_ends_hits_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(control, "MAX_POLLS", 50)
    with pytest.raises(DeadlockError, match=r"rank 1 .* loop .* limit of 50 passes"):
        run(tmp_path, polling(3, True), BOUND)


def test_ranks_contend(tmp_path):
    kernel = copying().add("pto.comm.tget(%a, %b, buf(%ping))")
    # All four read cluster 0, whose three neighbours' loads leave by a port of 64 bytes a cycle.
    assert run(tmp_path, kernel, {"b_ptr": 0})["cycles"] > 4 * (FAR + LOCAL)


def test_the_example_sends_every_block_round_the_ring():
    job = comet_sim.load(workload="ring-allgather", arch="wormhole", chips="1x4")
    found = comet_sim.simulate(job).to_dict()
    assert found["traffic_bytes"]["DRAM"]["write"] == 4 * 3 * (65536 + 4)
    assert (len(set(found["ends"].values())), found["warnings"]) == (1, [])


def test_both_spellings_of_the_recorded_kernel_agree():
    bind = {f"part{k}_ptr": k for k in range(4)} | {"sum_ptr": 0, "ready_ptr": 0}
    generic, pretty = (
        comet_sim.simulate(comet_sim.load(path, arch="wormhole", chips="1x4", bind=bind)).to_dict()
        for path in (reference(f"pto/allreduce_{x}.pto") for x in ("generic", "pretty"))
    )
    assert generic == pretty
    # The sum, its four copies, and four notices.
    assert generic["traffic_bytes"]["DRAM"]["write"] == 5 * 65536 + 4 * 4


def test_the_recorded_handoff_runs():
    bind = {"out_ptr": 0, "inbox_ptr": 1, "flag_ptr": 1}
    job = comet_sim.load(reference("pto/handoff_generic.pto"), arch="wormhole", chips=2, bind=bind)
    found = comet_sim.simulate(job).to_dict()
    assert found["traffic_bytes"]["DRAM"]["write"] == 65536 + 4
    assert found["ends"]["rank 1"] == found["ends"]["rank 0"]
