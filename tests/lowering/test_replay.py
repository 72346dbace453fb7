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

    assert cycles(reader((3, 1), (1, 1)) + reader((4, 1), (2, 1))) == ROUND_TRIP + 200


def test_a_read_from_dram_takes_one_channel(replay):
    _, report = replay([call(0, peer=(0, 1), size=2**20), *barrier(1, 2)])
    assert report["traffic_bytes"]["DRAM"]["read"] == 2**20
    assert report["cycles"] == pytest.approx(2**20 / (265 / 12), rel=0.01)


@pytest.mark.parametrize(("gap", "last_starts"), [(10, 3 * 100), (150, 3 * 150)])
def test_writes_leave_in_order_while_their_processor_goes_on(cycles, gap, last_starts):
    events = [call(number * gap, "WRITE_") for number in range(4)]
    events += barrier(3 * gap + 1, 10**6, "WRITE")
    # The late start of the first write, one hop, is made up for by a longer gap.
    assert cycles(events) == pytest.approx(last_starts + 100 + ROUND_TRIP, abs=10 * (gap > 100))


def test_a_read_barrier_does_not_wait_for_writes(replay):
    events = [call(0, "WRITE_", size=32_000), *barrier(1, 2), call(3, size=32_000)]
    _, report = replay(events + barrier(4, 5))
    assert report["cycles"] == 1 + BARRIER + 1 + ROUND_TRIP + 1000


def test_a_multicast_is_read_once_and_written_to_the_rectangle_but_its_sender(replay):
    corners = {"mcast_start_x": 1, "mcast_start_y": 1, "mcast_end_x": 6, "mcast_end_y": 2}
    _, report = replay([call(0, "WRITE_MULTICAST") | corners, *barrier(1, 2, "WRITE")])
    # Column 5 holds no cores.
    assert report["traffic_bytes"]["L1"] == {"read": 3200, "write": (5 * 2 - 1) * 3200}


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
        ([call(0), call(1, "SEMAPHORE_INC")], "event 2 has the type 'SEMAPHORE_INC', which is not"),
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
