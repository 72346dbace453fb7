import comet_sim
from comet_sim.studies.sweep.crossovers import crossovers
from tests.report.runs import scenario_document


def rows(**times):
    return [
        {"design": name, "M": size, "status": "ok", "time_us": time, "energy_pj": 1, "mapping": ""}
        for name, own in times.items()
        for size, time in zip((1, 2, 3), own, strict=True)
    ]


def test_a_sweep_says_where_bandwidth_overtakes_latency():
    # near takes 10 + bytes / 8 cycles, and wide 100 + bytes / 64: they cross at 823 bytes.
    document = scenario_document({"src": 0, "dst": 1, "bytes": "SIZE"}) | {"const": {"SIZE": 1}}
    designs = {
        "near": {"set": {"network.link_bw": 8}},
        "wide": {"set": {"network.hop_latency": 94}},
    }
    sizes = {"SIZE": [4096, 64, 1024, 512]}
    found = comet_sim.sweep(comet_sim.load(document), designs=designs, vary=sizes, workers=1)
    (only,) = found.to_dict()["crossovers"]
    assert (only["winner"], only["loser"], only["between"]) == ("wide", "near", [512, 1024])
    assert "wide overtakes near in time between SIZE=512 and 1024" in str(found)


def test_a_tie_is_no_crossover_and_changes_of_the_leader_come_first():
    assert crossovers(["design", "M"], rows(a=(1, 2, 3), b=(2, 2, 4))) == []
    found = crossovers(["design", "M"], rows(a=(5, 5, 5), b=(6, 5, 4), c=(3, 3, 3), d=(4, 4, 1)))
    assert [(x["winner"], x["loser"], x["between"], x["leads"]) for x in found] == [
        ("d", "c", [2, 3], True),
        ("b", "a", [1, 3], False),
    ]


def test_the_builders_change_of_dataflow_is_a_crossover():
    points = rows(a=(1, 2, 3))
    for row, dataflow in zip(points, ("rows", "rows", "split-k"), strict=True):
        row["mapping"] = f"mapping from the heuristic, dataflow {dataflow}"
    (only,) = crossovers(["M"], points)
    assert (only["winner"], only["loser"], only["between"]) == ("split-k", "rows", [2, 3])
