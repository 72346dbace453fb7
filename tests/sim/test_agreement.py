"""A default run reports what an exact one does."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import comet_sim
from benchmarks.gemms import gemm
from tests.lowering.mapping.factors import loops, spreads
from tests.sim.agreement import both, disagreements


def agreed(job):
    """The default run's figures, once they have been held against those of an exact run."""
    found, exact = (result.to_dict() for result in both(job))
    assert disagreements(found, exact) == {}
    return found


def stream(source, target, size, repeat=None, **more):
    return {"src": source, "dst": target, "bytes": size, **more} | (
        {"repeat": repeat} if repeat else {}
    )


def on_line(*transfers, hop_latency=1, **more):
    network = {"topology": "line", "nodes": 4, "link_bw": 32, "hop_latency": hop_latency}
    return comet_sim.load({"scenario": {"network": network, "transfers": [*transfers], **more}})


def tenants(*shapes, dram_bw=25):
    workloads = [
        {"name": f"w{at}", "workload": "gemm", "clusters": clusters}
        | {"const": dict(zip("MNK", sizes, strict=True))}
        for at, (sizes, clusters) in enumerate(shapes)
    ]
    documents = {"scenario": {"workloads": workloads}}
    return comet_sim.load(documents, arch="edge", constants={"DRAM.bw": dram_bw})


@pytest.mark.parametrize("repeat", [200, 10**9])
def test_a_paced_stream_waits_for_its_clock(repeat):
    found = comet_sim.simulate(
        on_line(stream(0, 1, 1024, repeat, period=1000)), network="shared"
    ).to_dict()
    # Only the last transfer is on the path: 1,024 bytes at 32 a cycle, and one hop.
    latency = (repeat - 1) * 1000 + 1
    assert found["critical_path"] == pytest.approx(
        {"compute": 0, "transfer": 32, "latency": latency, "contention": 0}
    )
    assert found["bottleneck"]["kind"] == "latency"


def test_two_skips_in_one_instant_stop_short_of_a_stream_that_starts_later():
    job = on_line(
        stream(1, 2, 4096, 1000, start=5000), stream(3, 0, 1024, 1000), stream(1, 0, 1024, 500)
    )
    # The first stream takes 128,000 cycles alone. It has half of its port from cycle 5,000 until
    # the third ends at 32,000, which costs it 13,500.
    assert agreed(job)["cycles"] == pytest.approx(5000 + 128_000 + 13_500 + 1, rel=0.002)


def test_tenants_that_share_units_wait_as_in_an_exact_run():
    everywhere = [0, 1, 2, 3]
    agreed(tenants(((512, 2048, 256), everywhere), ((1024, 1024, 512), everywhere)))


def test_four_tenants_on_the_same_units_have_no_negative_time():
    found = comet_sim.simulate(tenants(*[((2048, 2048, 2048), [0, 1, 2, 3])] * 4)).to_dict()
    for times in found["units"].values():
        assert min(times.values()) >= 0
        assert sum(times.values()) == pytest.approx(found["cycles"])


def test_background_traffic_sends_no_more_than_a_link_carries():
    job = on_line(
        stream(0, 2, 2_000_000),
        stream(1, 3, 1024, 1000),
        stream(2, 3, 4096, 500, start=999, period=70),
        background=[stream(0, 3, 500)],
    )
    assert max(link["utilization"] for link in agreed(job)["links"].values()) <= 1


def test_a_long_flow_remembers_its_limit_across_a_skipped_span():
    found = agreed(on_line(stream(3, 0, 2_000_000), stream(2, 1, 1024, 1000)))
    assert found["bottleneck"]["name"] == "node network 2->1"


def test_a_billion_rounds_beside_background_traffic_are_skipped():
    job = on_line(stream(0, 2, 4096, 10**9), background=[stream(1, 3, 500)])
    # Each has half of link 1->2.
    assert comet_sim.simulate(job).cycles == pytest.approx(10**9 * 4096 / 16, rel=0.002)


def test_an_inner_loop_skipped_beside_the_path_takes_nothing_from_it():
    job = gemm((16, 64, 130), dram={"N": 60}, gb={"N": 6}, cores={"N": 2}, figures={"DRAM.bw": 8})
    # 720 tiles of 64 x 130 bytes come from DRAM, one after another.
    assert agreed(job)["critical_path"]["transfer"] == pytest.approx(720 * 64 * 130 / 8, rel=0.01)


@pytest.mark.parametrize("count", [60, 1500])
def test_a_unit_waits_for_space_once_slower_writes_have_filled_its_buffer(count):
    agreed(gemm((16, 64, 126), dram={"M": count}, figures={"DRAM.bw": 4}))


def test_streams_that_end_together_give_one_path():
    # 1,000 x 1,024 bytes one way, and 200 x (4,096 + 1,024) the other.
    both_ways = stream(0, 1, 1024, 1000), stream(3, 2, 4096, 200, period=70)
    assert agreed(on_line(*both_ways, stream(3, 2, 1024, 200), hop_latency=0))["cycles"] == 32_000


@pytest.mark.parametrize(("kind", "nodes"), [("alltoall", [1, 5, 0]), ("allgather", [4, 2, 5])])
def test_flows_that_end_together_give_one_bottleneck(kind, nodes):
    network = {"topology": "line", "nodes": 6, "link_bw": 32, "hop_latency": 0}
    exchange = {"type": kind, "nodes": nodes, "bytes": 3000, "repeat": 50}
    agreed(comet_sim.load({"scenario": {"network": network, "collectives": [exchange]}}))


def test_a_unit_that_only_waits_through_a_skipped_loop_is_not_idle(tmp_path):
    tuned = tmp_path / "tuned.yaml"
    operations = "[GEMM, ROWMAX, SUB, EXP, ROWSUM, DIV]"
    tuned.write_text(
        "tuned:\n  - arch: edge\n    sizes: M=64 N=64 K=8192\n    stages:\n"
        f"      - {{operations: {operations}, temporal: {{DRAM: K=64, GB: M=2}}}}\n"
    )
    sizes = {"M": 64, "N": 64, "K": 8192}
    found = agreed(
        comet_sim.load(arch="edge", workload="gemm-softmax", constants=sizes, tuned=tuned)
    )
    # The softmax has its first row only in the last of the 64 rounds.
    assert found["units"]["SE[0]"]["waiting_for_data"] > 0.8 * found["cycles"]


def test_a_loop_is_not_skipped_while_the_waits_of_its_units_creep():
    workloads = [
        {"name": name, "workload": "gemm-softmax", "clusters": clusters, "const": sizes}
        for name, clusters, sizes in [
            ("a", [0, 1], {"M": 8192, "N": 1024, "K": 256}),
            ("b", [0, 1, 2, 3], {"M": 1024, "N": 2048, "K": 256}),
        ]
    ]
    agreed(comet_sim.load({"scenario": {"workloads": workloads}}, arch="edge"))


def test_a_path_that_takes_several_periods_to_repeat_is_followed_through_them_all():
    agreed(tenants(((1024, 1024, 512), [0]), dram_bw=200))


def streams(repeats, periods):
    return st.builds(
        lambda pair, size, repeat, more: stream(*pair, size, repeat, **more),
        st.lists(st.integers(0, 3), min_size=2, max_size=2, unique=True),
        st.sampled_from([500, 1024, 3139, 4096]),
        st.sampled_from(repeats),
        st.fixed_dictionaries({"start": st.sampled_from([0, 999, 5000])}, optional=periods),
    )


@settings(max_examples=50)
@given(
    st.lists(
        streams([30, 200, 500], {"period": st.sampled_from([70, 200])}), min_size=1, max_size=4
    ),
    st.lists(streams([None], {"period": st.sampled_from([200, 1000])}), max_size=1),
    st.sampled_from([0, 1, 20]),
    st.booleans(),
)
def test_traffic_agrees(transfers, background, hop_latency, with_collective):
    sums = [{"type": "allreduce", "nodes": [0, 3, 1], "bytes": 3000, "repeat": 40}]
    more = {"background": background, "collectives": sums * with_collective}
    agreed(on_line(*transfers, hop_latency=hop_latency, **more))


shapes = st.tuples(*map(st.sampled_from, ([512, 4096], [512, 2048], [64, 256])))
places = st.sampled_from([[0, 1, 2, 3], [0, 1], [2, 3]])


@settings(max_examples=8)
@given(st.lists(st.tuples(shapes, places), min_size=2, max_size=3), st.sampled_from([25, 200]))
def test_tenants_agree(listed, dram_bw):
    agreed(tenants(*listed, dram_bw=dram_bw))


@settings(max_examples=15)
@given(loops(1, 1, 2, 7), spreads, loops(1, 1, 1, 5), spreads, st.sampled_from([1, 4, 25]))
def test_mappings_agree(dram, clusters, gb, cores, dram_bw):
    agreed(gemm(dram=dram, clusters=clusters, gb=gb, cores=cores, figures={"DRAM.bw": dram_bw}))
