import numpy as np
import pytest

from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.report.load import load_over_time, occupancy_over_time
from tests.report.runs import NEAR, pipeline, scenario


def slowdowns(result):
    return {slow["name"]: slow for slow in result.to_dict()["slowdowns"]}


def test_a_transfer_is_slowed_by_the_traffic_that_it_met_and_no_other():
    # "short" shares link 1->2 with "long" for all of its 2 x 50 cycles; "later" meets nobody.
    found = slowdowns(
        scenario(("long", 0, 2, 6400), ("short", 1, 3, 3200), ("later", 1, 2, 640, 500))
    )
    assert found["short"]["slowdown"] == pytest.approx(2)
    assert found["long"]["slowdown"] == pytest.approx(1.5)
    assert found["long"]["lost_cycles"] == pytest.approx(50)
    assert found["long"]["limit"] == "node network 1->2"
    assert found["long"]["causes"] == [{"name": "short", "share": 1}]
    assert (found["later"]["slowdown"], found["later"]["limit"]) == (1, None)


def test_causes_are_weighed_by_their_bytes():
    others = ("big", 1, 3, 1920), ("small", 1, 3, 640, 100)
    causes = slowdowns(scenario(("victim", 0, 2, 64000), *others))["victim"]["causes"]
    assert [(cause["name"], round(cause["share"], 3)) for cause in causes] == [
        ("big", 0.75),
        ("small", 0.25),
    ]


def test_an_ideal_network_slows_nothing_on_its_links():
    result = scenario(("a", 0, 2, 6400), ("b", 1, 3, 6400), network="ideal")
    assert [slow["slowdown"] for slow in slowdowns(result).values()] == [1, 1]
    assert result.to_dict()["links"]["node network 1->2"]["utilization"] > 1


def test_load_over_time_recovers_the_rates_of_flows_that_share_a_link():
    # "long" has the link for 50 cycles, shares it for 100, and has it again for 50.
    report = scenario(("long", 0, 2, 9600), ("short", 1, 3, 3200, 50)).report
    link = [resource.name for resource in report.setting.resources].index("node network 1->2")
    load = load_over_time(report, report.trace.rows, link, np.arange(6) * 50.0 * TICKS_PER_CYCLE)
    shares = {"long": np.zeros(5), "short": np.zeros(5)}
    for task, at, share in zip(*load, strict=True):
        shares[report.trace.tasks[task].label.name][at] += share
    assert shares["long"] == pytest.approx([1, 0.5, 0.5, 1, 0], abs=0.01)
    assert shares["short"] == pytest.approx([0, 0.5, 0.5, 0, 0], abs=0.01)


def test_occupancy_over_time():
    # The near core's fills end at 20 and 40, and it frees their slots at 50 and 80.
    edges = np.array([0, 10, 20, 50, 80, 90.0]) * TICKS_PER_CYCLE
    held = occupancy_over_time(pipeline([2]).report.trace, NEAR, edges)
    assert held.tolist() == [80, 80, 160, 80, 0]
