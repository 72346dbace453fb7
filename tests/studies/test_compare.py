import json

import pytest
import yaml

import comet_sim
from comet_sim.cli.main import main
from comet_sim.report.compare.ranking import rank
from tests.analytic.mappings import READ_BOUND, WORKED, collective, document, load


@pytest.fixture(scope="module")
def read_bound():
    return comet_sim.compare(load(document(**READ_BOUND)))


def test_an_estimate_below_the_bound_is_called_impossible_with_its_cause(read_bound):
    impossible, cause = read_bound.findings[:2]
    # 8 MiB of A and 8 KiB of B, at 25 bytes a cycle.
    for words in ("impossible", "DRAM", "8,396,800 bytes", "335,872 cycles", "104,370"):
        assert words in impossible
    assert "read stalls at DRAM" in cause


def test_the_steps_are_the_runs_that_a_user_can_repeat():
    job = load(document(**WORKED), DRAM__bw=500)
    steps = comet_sim.compare(job).steps
    runs = [comet_sim.simulate(job, network=n).cycles for n in ("formula", "ideal", "shared")]
    assert [step.cycles for step in steps] == [comet_sim.estimate(job).root_cycles, *runs]
    assert steps[0].cycles + sum(step.change_cycles for step in steps) == runs[-1]
    assert len(set(runs)) == 3


@pytest.mark.parametrize("table", ["nodes", "levels"])
def test_each_column_adds_up_to_its_total(table):
    written = document(clusters={"K": 4}, gb={"M": 3}, after=collective("allreduce", "GB"))
    comparison = comet_sim.compare(load(written, static_power_mw=40))
    found = comparison.to_dict()
    assert not [warning for warning in found["warnings"] if "closed-form" in warning]
    for side in ("estimated", "simulated"):
        whole = found[side]
        moved = sum(size for both in whole["traffic_bytes"].values() for size in both.values())
        sums = {key: sum(row[side][key] for row in found[table]) for key in found[table][0][side]}
        assert sums["cycles"] == pytest.approx(whole["cycles"], abs=1)
        assert (sums["traffic_bytes"], sums["energy_pj"]) == pytest.approx(
            (moved, whole["energy_pj"])
        )


@pytest.mark.parametrize(
    ("written", "figures", "words"),
    [
        ({"primitive": (16, 16, 16), "steps": (64, 64, 64)}, {}, "110 cycles of arithmetic"),
        (
            {
                "primitive": (4, 4, 4),
                "steps": (64, 64, 64),
                "clusters": {"M": 4},
                "cores": {"N": 4},
            },
            {},
            "more than 100%",
        ),
        ({"dram": {"M": 3, "K": 4}}, {}, f"read back, {3 * 3 * 8192:,} bytes"),
        ({"clusters": {"K": 4}, "after": collective("allreduce", "GB")}, {}, "1 x 7,700"),
        (READ_BOUND, {"DRAM__bw": 64, "GB__queuing_delay": 8}, "Contention for links"),
        ({}, {"GEMMEngine__mac_energy_pj": 5}, "does not read this unit's `mac_energy_pj`"),
    ],
)
def test_a_finding_appears_only_where_its_assumption_fails(written, figures, words):
    assert words in " ".join(comet_sim.compare(load(document(**written), **figures)).findings)
    assert words not in " ".join(comet_sim.compare(load(document())).findings)


def test_ranks_and_their_changes():
    def totals(printed, root, simulated):
        return {"cycles": printed, "root_cycles": root, "simulated": simulated}

    a, b, c, d = rank(
        {
            "a": totals(100, 100, 100),
            "b": totals(50, 200, 125),
            "c": totals(400, 400, 400),
            "d": {"simulated": 25},
        }
    )
    assert [standing.speedup for standing in b.standings.values()] == [2, 0.5, 0.8]
    assert [standing.rank for standing in b.standings.values()] == [1, 2, 3]
    assert a.overtakes == {"cycles": ("b",), "root_cycles": ()}
    assert [entrant.rank_changed for entrant in (a, b, c, d)] == [True, True, False, False]
    assert d.standings == {"simulated": (25, 4, 1)}


def write(folder, **documents):
    for name, content in documents.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(content))
    return [str(folder / f"{name}.yaml") for name in documents]


def test_the_command_prints_tables_and_writes_the_chart(tmp_path, capsys):
    files = write(tmp_path, gemm=document())
    assert main(["compare", *files, "--arch", "edge", "--out", str(tmp_path / "out")]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["+", "real", "dependencies", "(formula)", "1,034", "-228"] in rows
    assert (tmp_path / "out" / "waterfall.png").read_bytes().startswith(b"\x89PNG")
    saved = json.loads((tmp_path / "out" / "compare.json").read_text())
    assert (saved["format"], saved["estimated"]["root_cycles"]) == (1, 1262)


def test_the_waterfall_has_a_bar_for_each_step(read_bound):
    comet, formula, ideal, shared = (step.cycles for step in read_bound.steps)
    bars = [
        (bar.get_y(), bar.get_y() + bar.get_height())
        for bar in read_bound.waterfall().axes[0].patches
    ]
    assert bars == [(0, comet), (comet, formula), (formula, ideal), (ideal, shared), (0, shared)]


@pytest.mark.parametrize("problem_after_each", [False, True])
def test_each_marks_a_conclusion_that_does_not_survive(tmp_path, capsys, problem_after_each):
    # COMET charges 7,700 cycles for the all-reduce, and so prefers to leave three clusters idle.
    alone = document((8, 64, 64), gb={"K": 4}, leaf={"M": 8})
    split = document(
        (8, 64, 64), clusters={"K": 4}, leaf={"M": 8}, after=collective("allreduce", "GB")
    )
    problem, *mappings = write(
        tmp_path,
        problem={"problem": alone["problem"]},
        alone={"mapping": alone["mapping"]},
        split={"mapping": split["mapping"]},
    )
    words = ["--each", problem, *mappings] if problem_after_each else [problem, "--each", *mappings]
    assert main(["compare", "--arch", "edge", *words]) == 0
    printed = capsys.readouterr().out
    last_cells = [line.split()[-2:] for line in printed.splitlines()[1:3]]
    assert last_cells == [["2", "*"], ["1", "*"]]
    assert "less time than alone.yaml, but not by COMET's printed total or root" in printed


def test_each_needs_two_mappings_and_names_the_bad_one(tmp_path, capsys):
    good, bad = write(tmp_path, good=document(), bad={"mapping": document()["mapping"]})
    assert main(["compare", "--arch", "edge", "--each", good]) == 2
    assert "two or more" in capsys.readouterr().err
    assert main(["compare", "--arch", "edge", "--each", good, bad]) == 2
    assert "bad.yaml" in capsys.readouterr().err


def test_jobs_to_rank_need_names():
    with pytest.raises(comet_sim.InputError, match="not a list"):
        comet_sim.compare([load(document())] * 2)


@pytest.mark.parametrize(("priced", "words"), [(0, "none"), (1, "only one")])
def test_a_ranking_says_when_comet_priced_too_few_to_compare(priced, words):
    padded = document()
    padded["problem"]["instance"]["M"] -= 1
    padded["mapping"]["pad"] = ["M"]
    jobs = {"first": load(document() if priced else padded), "second": load(padded)}
    printed = str(comet_sim.compare(jobs))
    assert f"Nothing was compared: COMET can price {words} of these mappings." in printed
    assert "reverses" not in printed
