import csv
import json
import signal
import subprocess
import sys
from functools import partial

import pytest
import yaml

import comet_sim
from comet_sim.formats import shipped
from comet_sim.loading.loader import loader_of
from comet_sim.studies.sweep import points
from comet_sim.views.plots.canvas import rendered
from tests.small_jobs import built, gemm_problem, gemm_template, run_cli, written

SMALL = {"M": 2, "N": 8, "K": 4}
INPUTS = ["--arch", "edge", "--workload", "gemm", *(f"--set={k}={v}" for k, v in SMALL.items())]
# Sweeps in two processes, and is killed outright once two points have ended.
KILLED = """
import os, signal, sys
from comet_sim.cli import main, progress

def show(bar, words, done):
    if words.startswith("2 of"):
        os.kill(os.getpid(), signal.SIGKILL)

progress.TickingBar.show = show
main.main(sys.argv[1:])
"""


@pytest.fixture(scope="module")
def job():
    return built("gemm", **SMALL)


@pytest.fixture
def unplotted(monkeypatch):
    """A plot takes longer than these sweeps do."""
    monkeypatch.setattr("comet_sim.views.plots.sweep.plot", lambda *_: None)
    monkeypatch.setattr("comet_sim.views.plots.canvas.rendered", lambda *_: b"")


def table(folder):
    with (folder / "sweep.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_each_point_is_what_a_run_of_it_gives(job):
    found = comet_sim.sweep(job, vary={"M": [1, 64], "DRAM.bw": [1, 2.5]}, workers=1)
    assert [(r["M"], r["DRAM.bw"]) for r in found.rows] == [(1, 1), (1, 2.5), (64, 1), (64, 2.5)]
    for row in found.rows:
        alone = comet_sim.simulate(built("gemm", **SMALL | {k: row[k] for k in found.axes}))
        assert (row["cycles"], row["energy_pj"]) == (alone.cycles, alone.energy_pj)
        # The M x 8 results have 16 bits.
        assert (row["macs"], row["root_write_bytes"]) == (row["M"] * 8 * 4, row["M"] * 8 * 2)
    for panel, key in zip(found.plot().axes, ("time_us", "energy_pj"), strict=True):
        drawn = {xy for line in panel.lines for xy in zip(*line.get_data(), strict=True)}
        assert drawn == {(row["DRAM.bw"], row[key]) for row in found.rows}


def test_designs_in_a_file_are_crossed_with_workloads(capsys, tmp_path):
    designs = {
        "wide": {"arch": "mine.yaml", "set": {"GB.link_bw": 64}},
        "narrow": {"arch": "edge", "set": {"GB.meshX": 4, "GB.meshY": 4, "GB.link_bw": 1}},
    }
    workloads = {
        "small": {"workload": "gemm", "set": SMALL},
        "long": {"workload": "gemm", "set": SMALL | {"N": 512}},
    }
    (tmp_path / "mine.yaml").write_bytes((shipped.folder("hw_models") / "edge.yaml").read_bytes())
    path = written(tmp_path / "study.yaml", {"sweep": {"designs": designs, "workloads": workloads}})
    status, text, _ = run_cli(capsys, "sweep", path, "--out", tmp_path, "--workers", 1)
    rows = table(tmp_path)
    names = [(design, workload) for design in designs for workload in workloads]
    assert (status, [(row["design"], row["workload"]) for row in rows]) == (0, names)
    for row in rows:
        constants = designs[row["design"]]["set"] | workloads[row["workload"]]["set"]
        cycles = comet_sim.simulate(built("gemm", **constants)).cycles
        assert (int(row["cycles"]), f"{cycles:,}" in text) == (cycles, True)
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")


def test_a_killed_sweep_is_taken_up_where_it_stopped(capsys, tmp_path, job, unplotted):
    words = ["sweep", *INPUTS, "--vary", "M=1,2,3,4,5", "--out", str(tmp_path)]
    # The workers hold its pipes, so this also waits for them to follow it.
    killed = subprocess.run(
        [sys.executable, "-c", KILLED, *words, "--workers=2"], capture_output=True, timeout=100
    )
    assert killed.returncode == -signal.SIGKILL
    status, found, _ = run_cli(capsys, *words, "--workers=1", "--json")
    assert (status, found["reused"]) == (0, 2)
    assert found["rows"] == comet_sim.sweep(job, vary={"M": range(1, 6)}, workers=1).rows


def test_a_saved_point_is_reused_only_while_it_is_whole_and_its_inputs_stand(
    tmp_path, job, unplotted
):
    def swept(job, *values):
        return comet_sim.sweep(job, vary={"M": values}, out=tmp_path, workers=1)

    first = swept(job, 1, 2)
    assert swept(job, 3, 2, 1).reused == 2
    assert swept(built("gemm", **SMALL | {"DRAM.bw": 1}), 1, 2).reused == 0
    (tmp_path / "points" / f"{first.rows[0]['point']}.json").write_text('{"format": 1, "sta')
    again = swept(job, 1, 2)
    assert (again.reused, again.rows) == (1, first.rows)


def test_failing_points_are_recorded_and_tried_again(monkeypatch, tmp_path, job, unplotted):
    def simulate(job):
        return 1 / 0 if loader_of(job).constants["M"] == 3 else comet_sim.simulate(job)

    given = {"vary": {"M": [3, 0, 1], "DRAM.bw": [0, 25]}, "out": tmp_path, "workers": 1}
    with monkeypatch.context() as patch:
        patch.setattr(points, "simulate", simulate)
        comet_sim.sweep(job, **given)
    rows = table(tmp_path)
    assert [row["status"] for row in rows] == ["failed"] * 5 + ["ok"]
    assert "bw must be above 0" in rows[0]["error"]
    assert (rows[1]["cycles"], "ZeroDivisionError" in rows[1]["error"]) == ("", True)
    again = comet_sim.sweep(job, **given)
    assert (again.reused, again.rows[1]["status"], again.to_dict()["failed"]) == (1, "ok", 4)


def test_names_stay_text_in_the_table_and_the_plot(job):
    names = ['=HYPERLINK("x")', "+1", "-1+2", "@SUM(A1)", "\t=1", 'a,"b"', r"$\nothing$"]
    found = comet_sim.sweep(job, designs=dict.fromkeys(names, "edge"), workers=1)
    cells = [row["design"] for row in csv.DictReader(found.to_csv().splitlines())]
    assert cells[:4] == ["'" + name for name in names[:4]]
    assert cells[4][0] == "'"
    assert cells[5:] == names[5:]
    assert rendered(found.plot(), "png")


def test_a_search_gives_each_point_its_own_mapping(tmp_path, unplotted):
    constants = {"M_clusters": 1, "M_GB": 4, "M_pe": 1, "N_GB": 1, "N_pe": 1, "ORDER": "MN"}
    job = comet_sim.load(
        gemm_problem(4, 1, 64), gemm_template(64), arch="edge", constants=constants
    )
    given = {"vary": {"DRAM.bw": [1, 25]}, "workers": 1}
    searched = comet_sim.sweep(job, search={"seed": 1}, out=tmp_path, **given)
    for row, fixed in zip(searched.rows, comet_sim.sweep(job, **given).rows, strict=True):
        path, figures = tmp_path / "points" / f"{row['point']}.yaml", {"DRAM.bw": row["DRAM.bw"]}
        again = comet_sim.simulate(comet_sim.load(path, arch="edge", constants=figures))
        assert again.cycles == row["cycles"] < fixed["cycles"]


def test_a_file_as_windows_saves_it_gives_the_same_table(capsys, tmp_path, job, unplotted):
    path = tmp_path / "sweep.yaml"
    path.write_bytes(b'\xef\xbb\xbfSweep:\r\n  Vary:\r\n    M: ["1", 02]  # rows\r\n')
    _, found, _ = run_cli(capsys, "sweep", *INPUTS, path, "--out", tmp_path, "--json")
    plain = comet_sim.sweep(job, vary={"M": [1, 2]}, workers=1)
    assert found["rows"] == json.loads(json.dumps(plain.rows))


@pytest.mark.parametrize(
    ("words", "sweep", "said"),
    [
        ([], None, "nothing to sweep over"),
        (["--vary", "M"], None, "cannot read --vary"),
        (["--vary", "M=1", "--vary", "m=2"], None, "varied twice"),
        (["--vary", "M=1,1"], None, "twice"),
        (["--vary", "rows=1,2"], None, "unknown constant"),
        (["--vary", "M=1", "--seed", "1"], None, "Add --search"),
        ([], {"vary": {"M": []}}, "sweep.yaml:3: M has no values"),
        ([], {"designs": {"mine": "absent.yaml"}}, "absent.yaml"),
        ([], {"vary": {name: list(range(1, 23)) for name in "MNK"}}, "10,648 points"),
    ],
)
def test_bad_input_is_refused_and_leaves_the_earlier_table(capsys, tmp_path, words, sweep, said):
    (tmp_path / "sweep.csv").write_text("earlier")
    (path := tmp_path / "sweep.yaml").write_text(yaml.safe_dump({"sweep": sweep}))
    files = [path] if sweep else []
    status, _, error = run_cli(capsys, "sweep", *INPUTS, *files, *words, "--out", tmp_path)
    assert (status, said in error) == (2, True)
    assert (tmp_path / "sweep.csv").read_text() == "earlier"


def test_a_reused_point_builds_no_mapping_until_its_file_changes(monkeypatch, tmp_path, unplotted):
    tuned = written(tmp_path / "tuned.yaml", {"tuned": []})
    job = comet_sim.load(arch="edge", workload="gemm", constants=SMALL, tuned=tuned)
    swept = partial(comet_sim.sweep, job, vary={"M": [1, 2]}, out=tmp_path, workers=1)
    first = swept()
    with monkeypatch.context() as patch:
        patch.setattr(type(loader_of(job)), "job", lambda _: pytest.fail("a mapping was built"))
        again = swept()
    assert (again.reused, again.rows) == (2, first.rows)
    written(tuned, {"format": 1, "tuned": []})
    assert swept().reused == 0


def test_a_scenarios_file_is_part_of_a_points_name(tmp_path):
    scenario = {"scenario": {"workloads": [{"name": "a", "files": ["a.yaml"]}]}}
    path, names = written(tmp_path / "scenario.yaml", scenario), []
    for rows in (2, 16, 2):
        written(tmp_path / "a.yaml", gemm_problem(rows, 2, 2))
        names.append(points.name_of(loader_of(comet_sim.load(path, arch="edge")), None))
    assert names[0] == names[2] != names[1]


def test_a_long_sweep_starts_at_once_and_an_interrupt_keeps_its_rows(monkeypatch, tmp_path, job):
    planned = []

    def name_of(*given):
        planned.append(given)
        if len(planned) == 3:
            raise KeyboardInterrupt
        return points.name_of(*given)

    monkeypatch.setattr("comet_sim.studies.sweep.run.name_of", name_of)
    (tmp_path / "sweep.png").write_text("of an earlier sweep")
    hundred = range(1, 101)
    with pytest.raises(KeyboardInterrupt):
        comet_sim.sweep(job, vary={"M": hundred, "N": hundred}, out=tmp_path, workers=1)
    assert [(row["N"], row["status"]) for row in table(tmp_path)] == [("1", "ok"), ("2", "ok")]
    assert not (tmp_path / "sweep.png").exists()


def test_a_wrong_best_mapping_fails_the_search_and_the_point(
    capsys, monkeypatch, tmp_path, unplotted
):
    wrong = comet_sim.Verdict(False, "whole", "", tensor="C", finding="C is 0.", cause="")
    monkeypatch.setattr("comet_sim.mapper.search.run.quick_verdict", lambda job: wrong)
    words = ["--arch=edge", written(tmp_path / "a.yaml", gemm_problem(1, 2, 1)), "--workers=1"]
    assert run_cli(capsys, "search", *words)[0] == 1
    swept = run_cli(capsys, "sweep", *words, "--search", "--vary=DRAM.bw=1", "--out", tmp_path)
    (row,) = table(tmp_path)
    assert (swept[0], row["status"], "fails `verify`" in row["error"]) == (1, "failed", True)
