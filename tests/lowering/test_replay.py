"""`comet-sim replay`, on traces written here."""

import json

import pytest

from comet_sim.cli.main import main

ORIGIN = 10**12
# Round figures: 32 B a cycle, 10 cycles a hop, and no other cost.
FIGURES = {"link_bw": 32, "response_bw": 32, "hop_latency": 10, "endpoint_latency": 0}
FIGURES |= {"issue_cycles": 0, "address_cycles": 0}
SETTINGS = [f"--set=Hierarchy.L1.{key}={value}" for key, value in (FIGURES | {"bw": 32}).items()]
# There and back within one row of the torus.
ROUND_TRIP = 10 * 10
BARRIER = 79


def event(time, kind=None, core=(1, 1), **keys):
    named = {"type": kind} if kind else {"zone": "KERNEL"}
    return (
        {"proc": "NCRISC", "sx": core[0], "sy": core[1], "timestamp": ORIGIN + time} | named | keys
    )


def call(time, kind="READ", core=(1, 1), peer=(2, 1), size=3200):
    return event(time, kind, core, dx=peer[0], dy=peer[1], num_bytes=size, noc="NOC_0")


def barrier(start, end, kind="READ", core=(1, 1)):
    return [event(start, f"{kind}_BARRIER_START", core), event(end, f"{kind}_BARRIER_END", core)]


@pytest.fixture
def replay(tmp_path, capsys):
    """The exit status, and the report or the error."""

    def run(events, *words):
        path = tmp_path / "trace.json"
        path.write_text(events if isinstance(events, str) else json.dumps(events), "utf-8")
        status = main(["replay", str(path), "--json", *(words or ["--arch=wormhole", *SETTINGS])])
        out, err = capsys.readouterr()
        return status, err if status else json.loads(out)

    return run


@pytest.fixture
def cycles(replay):
    return lambda events: replay(events)[1]["cycles"]


@pytest.mark.parametrize("recorded_wait", [1, 500, 10**6])
def test_a_barrier_ends_when_the_data_arrives_whatever_was_recorded(cycles, recorded_wait):
    resumed = 60 + recorded_wait
    events = [event(0), call(50), *barrier(60, resumed)]
    events += [call(resumed + 30), *barrier(resumed + 40, resumed + 45)]
    assert cycles(events) == 50 + (ROUND_TRIP + 100) + 30 + (ROUND_TRIP + 100)


def test_a_barrier_with_nothing_to_wait_for_costs_the_profilers_time(cycles):
    assert cycles([call(0), *barrier(1000, 5000)]) == 1000 + BARRIER


def test_reads_share_a_link(cycles):
    # Both cross the link from (2, 1) to (3, 1), and both requests take 8 hops.
    def reader(core, peer):
        return [call(0, core=core, peer=peer), *barrier(1, 2, core=core)]

    # The nearer data takes the link first, after 8 hops. The other follows, and has one hop to go.
    assert cycles(reader((3, 1), (1, 1)) + reader((4, 1), (2, 1))) == 80 + 200 + 10


def test_a_read_from_dram_takes_one_channel(replay):
    _, report = replay([call(0, peer=(0, 1), size=2**20), *barrier(1, 2)])
    assert report["traffic_bytes"]["DRAM"]["read"] == 2**20
    assert report["cycles"] == pytest.approx(2**20 / (265 / 12), rel=0.01)


@pytest.mark.parametrize(("gap", "last_starts"), [(10, 3 * 100), (150, 3 * 150)])
def test_writes_leave_in_order_while_their_processor_goes_on(cycles, gap, last_starts):
    events = [call(number * gap, "WRITE_") for number in range(4)]
    events += barrier(3 * gap + 1, 10**6, "WRITE")
    assert cycles(events) == last_starts + 100 + ROUND_TRIP


def test_a_read_barrier_does_not_wait_for_writes(replay):
    events = [call(0, "WRITE_", size=32_000), *barrier(1, 2), call(3, size=32_000)]
    _, report = replay(events + barrier(4, 5))
    assert report["cycles"] == 1 + BARRIER + 1 + ROUND_TRIP + 1000


def test_a_multicast_is_read_once_and_written_to_the_rectangle_but_its_sender(replay):
    corners = {"mcast_start_x": 1, "mcast_start_y": 1, "mcast_end_x": 6, "mcast_end_y": 2}
    _, report = replay([call(0, "WRITE_MULTICAST") | corners, *barrier(1, 2, "WRITE")])
    # Column 5 holds no cores.
    assert report["traffic_bytes"]["L1"] == {"read": 3200, "write": (5 * 2 - 1) * 3200}


@pytest.mark.parametrize("recorded_wait", [1, 10**5])
def test_a_wait_ends_when_its_own_core_sets_the_semaphore(cycles, recorded_wait):
    setting = 10 + recorded_wait + 40
    reader = [call(0), *barrier(10, 10 + recorded_wait), event(setting, "SEMAPHORE_SET")]
    writer = [event(0, "SEMAPHORE_WAIT"), call(setting + 60, "WRITE_")]
    events = reader + [each | {"proc": "BRISC"} for each in writer]
    assert cycles(events) == (ROUND_TRIP + 100) + 40 + 60 + (ROUND_TRIP + 100)


def test_a_wait_ends_when_every_increment_has_arrived(cycles):
    # The later increment follows a read of 1,000 cycles, although the recording has it early.
    slow = [call(0, core=(3, 1), size=32_000), *barrier(1, 2, core=(3, 1))]
    slow.append(call(2, "SEMAPHORE_INC", (3, 1), (4, 1), 0))
    quick = [call(5, "SEMAPHORE_INC", (4, 2), (4, 1), 0)]
    waiter = [event(0, "SEMAPHORE_WAIT", (4, 1)), call(10, "READ", (4, 1), (6, 1))]
    # One hop and 4 B for the increment, rounded up.
    assert cycles(slow + quick + waiter) == (ROUND_TRIP + 1000) + 10 + 1 + (ROUND_TRIP + 100)


def test_a_wait_that_nothing_in_the_trace_ends_keeps_its_recorded_time(cycles):
    assert cycles([event(0, "SEMAPHORE_WAIT"), call(700)]) == 700 + ROUND_TRIP + 100


def test_a_flush_waits_until_writes_have_left_but_not_for_their_flight(cycles):
    events = [call(0, "WRITE_", size=32_000), event(1, "WRITE_FLUSH"), call(2, peer=(3, 1))]
    assert cycles(events) == 1000 + ROUND_TRIP + 100


@pytest.mark.parametrize(("stored", "given"), [(3200, 64), (0, 3200)])
def test_a_call_with_state_takes_the_stored_peer_and_size(replay, stored, given):
    events = [call(0, "READ_SET_STATE", size=stored), call(1, "WRITE_SET_STATE", peer=(0, 1))]
    _, report = replay([*events, call(5, "READ_WITH_STATE", peer=(-1, -1), size=given)])
    assert report["traffic_bytes"]["L1"] == {"read": 3200, "write": 3200}
    assert report["cycles"] == 5 + ROUND_TRIP + 100


def test_events_that_move_nothing_only_take_their_time(cycles):
    events = [call(0, size=0), event(10, "READ_SET_TRID"), event(20, "ATOMIC_BARRIER"), call(30)]
    assert cycles(events) == 30 + ROUND_TRIP + 100


def test_cores_in_rows_that_are_switched_off(cycles):
    assert cycles([call(0, core=(1, 10), peer=(2, 10)), call(0, core=(1, 11), peer=(2, 11))]) == (
        ROUND_TRIP + 100
    )


def test_a_third_tile_of_dram_is_reached_at_its_own_router(cycles):
    # (0, 1) is in the reader's row. (0, 0) is not, so the round trip takes 12 more hops.
    assert cycles([call(0, peer=(0, 0))]) - cycles([call(0, peer=(0, 1))]) == 12 * 10


def test_the_tiles_of_a_blackhole_controller_share_its_bandwidth(replay):
    def cycles(*tiles):
        reads = [call(0, core=(1, y), peer=at, size=2**20) for y, at in enumerate(tiles, 2)]
        return replay(reads, "--arch=blackhole")[1]["cycles"]

    assert cycles((0, 0), (0, 1)) == pytest.approx(2 * cycles((0, 0), (0, 2)), rel=0.03)


def test_multicasts_that_cross_hold_their_trees_in_turn(cycles):
    def multicast(core):
        row = {"mcast_start_x": 1, "mcast_start_y": 1, "mcast_end_x": 3, "mcast_end_y": 1}
        return [call(0, "WRITE_MULTICAST", core, size=8192) | row]

    # The first reserves two hops there and back, and sends for 256 cycles.
    alone = cycles(multicast((2, 1)))
    assert cycles(multicast((1, 1)) + multicast((2, 1))) == 2 * 2 * 10 + 256 + alone


def test_the_profilers_flush_changes_nothing(cycles):
    before, after = [event(0), call(50)], [call(400), *barrier(410, 900)]
    flush = [event(300, proc=""), event(0)]
    assert cycles(before + flush + after) == 400 + ROUND_TRIP + 100


def test_a_file_as_saved_on_windows(cycles):
    events = [
        {key.upper(): str(value) for key, value in e.items()} for e in [call(0), *barrier(1, 2)]
    ]
    assert cycles("\ufeff" + json.dumps(events, indent=1).replace("\n", "\r\n")) == ROUND_TRIP + 100


def test_every_truncation_is_refused(replay):
    text = json.dumps([call(0), *barrier(1, 2)])
    for length in range(0, len(text), 23):
        status, error = replay(text[:length])
        assert (status, "truncated" in error) == (2, True)


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        ("name,cycles\na,1\n", "no NoC trace"),
        ({"traceEvents": []}, "no array of events"),
        ([], "no array of events"),
        ([1], "event 1 is not an object"),
        ([{"name": "a", "ph": "X", "ts": 0}], "event 1 has no timestamp"),
        ([event(0)], "no read or write"),
        ([call(0), call(1, "FABRIC_UNICAST_WRITE")], "which is not modelled"),
        ([call(0), call(1, "REED")], "event 2 has the unknown type 'REED'"),
        ([call(0), call(1) | {"proc": ""}], "event 2 has a type but an empty proc"),
        ([call(0), barrier(1, 2)[0]], "event 2 starts a barrier that never ends"),
        ([call(0), barrier(1, 2)[1]], "event 2 ends a barrier that has not started"),
        ([call(5), call(1)], "event 2 comes before"),
        ([call(0, peer=(0, 2))], "router (0, 2), where wormhole has no core or memory port"),
        ([call(0, size=-1)], "num_bytes"),
        ([call(0) | {"noc": "NOC_2"}], "unknown noc"),
        ([call(0) | {"src_device_id": 0, "dst_device_id": 1}], "several chips"),
    ],
)
def test_what_cannot_be_replayed_is_refused(replay, events, cause):
    status, error = replay(events)
    assert status == 2
    assert cause in " ".join(error.split())


def test_hardware_without_planes_is_refused(replay):
    status, error = replay([call(0)], "--arch=edge")
    assert (status, "edge has no network with planes" in error) == (2, True)
