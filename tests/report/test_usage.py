import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import comet_sim
from comet_sim.program.instructions import Give, Occupy, Stream, Take
from tests.analytic.mappings import document, load
from tests.formats.samples import FILES
from tests.report.runs import DRAM, FAR, NEAR, move, pipeline, run_bodies, scenario, work


def test_a_unit_s_time_is_split_by_what_it_waited_for():
    # The fill takes 80 / 8 + 3 cycles. The unit then works 13..33, waits for the other unit's
    # signal until 50, and works 50..60; the other one ends the run at 100.
    fill = move(DRAM, [FAR], 80, arrived=((0,),))
    second = [Take((0,)), work(20, 1), Take((1,), "space"), work(10, 1)]
    found = run_bodies([fill], second, [work(50), Give((1,)), work(50)], signals=2).to_dict()
    assert found["units"]["PE[1]"] == {
        "busy": 30,
        "waiting_for_data": 13,
        "waiting_for_collective": 0,
        "waiting_for_space": 17,
        "idle": 40,
    }
    assert found["utilization"] == {"PE": pytest.approx((100 + 30) / 200)}
    assert found["links"] == {
        "Buf network 0->1": {"group": "Buf network", "utilization": 0.1, "bytes": 80}
    }


def test_a_unit_starved_by_its_stream_is_waiting_and_the_port_is_the_bottleneck():
    # 6,400 bytes through a port of 64 take 100 cycles, of which 10 are arithmetic.
    task = work(10, streams=(Stream(NEAR, "A", False, 8 * 6400),))
    found = run_bodies([task]).to_dict()
    assert found["units"]["PE[0]"]["busy"] == 10
    assert found["units"]["PE[0]"]["waiting_for_data"] == 90
    assert found["bottleneck"]["kind"] == "port"
    assert found["bottleneck"]["group"] == "Buf"
    assert found["bottleneck"]["utilization"] == pytest.approx(1)


def test_peak_buffer_use_is_that_of_the_fullest_instance():
    near = [Occupy(NEAR, 800), work(5), Occupy(NEAR, 1600), work(5), Occupy(NEAR, -2400)]
    found = run_bodies(near, [Occupy(FAR, 80), work(1, 1)]).to_dict()
    assert found["buffers"] == {"Buf": {"peak_bytes": 300, "capacity_bytes": 1024}}


def test_ends_are_arrivals_and_leave_out_traffic_that_was_cut_off():
    noise = {"name": "noise", "src": 3, "dst": 2, "bytes": 64}
    found = scenario(("a", 0, 1, 640, 5), background=[noise]).to_dict()
    assert found["ends"] == {"a": 5 + 10 + 4 + 6}
    assert found["groups"]["a"]["start"] == 5
    assert found["groups"]["noise"]["end"] is None


def numbers(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from numbers(item)
    elif isinstance(value, int | float):
        yield value


@given(
    st.lists(st.integers(1, 40), min_size=1, max_size=2), st.integers(1, 400), st.integers(1, 60)
)
def test_nothing_is_negative_and_every_split_adds_up(counts, fill_bytes, cycles):
    found = pipeline(counts, fill_bytes, cycles).to_dict()
    json.dumps(found, allow_nan=False)
    assert min(numbers(found)) >= 0
    for split in (*found["units"].values(), found["critical_path"]):
        assert sum(split.values()) == pytest.approx(found["cycles"], abs=0.011)
    for way in ("level", "operation", "tensor"):
        assert sum(found[f"energy_by_{way}"].values()) == pytest.approx(found["energy_pj"])
    for resource in (*found["ports"].values(), *found["links"].values()):
        assert resource["utilization"] <= 1 + 1e-6


def test_with_free_memory_and_links_nothing_stalls():
    def free(node):
        if isinstance(node, list):
            return [free(item) for item in node]
        if not isinstance(node, dict):
            return node
        found = {key: 10**7 if key.endswith("bw") else free(value) for key, value in node.items()}
        return found | {key: 0 for key in ("hop_latency", "queuing_delay") if key in found}

    written = document(dram={"M": 10}, clusters={"M": 4}, cores={"N": 4}, leaf={"K": 8})
    found = comet_sim.simulate(load(written, free(yaml.safe_load(FILES[0].read_text())))).to_dict()
    # Each core runs 10 x 8 primitives that stream 64 rows through arrays of 32 x 32.
    busy = 10 * 8 * (2 * 32 + 32 + 64 - 2)
    assert found["unit_cycles"]["GEMMEngine"]["busy"] == busy
    assert busy <= found["cycles"] <= busy + 1
