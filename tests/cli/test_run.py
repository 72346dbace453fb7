import json
import os
import sys

import pytest
import yaml

from comet_sim.cli import progress
from comet_sim.cli.main import main
from comet_sim.trace import store
from tests.report.runs import scenario_document

FILES = ["gantt.png", "report.html", "report.json", "trace.json", "trace.npz"]


def written(folder, size):
    """Two transfers that share a link: twice size / 64 cycles, and 14 in flight."""
    path = folder / "input.yaml"
    path.write_text(yaml.safe_dump(scenario_document(("a", 0, 2, size), ("b", 1, 3, size))))
    return str(path)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    assert main(["run", written(folder, 6400), "--out", str(folder / "out"), "--picture=SVG"]) == 0
    return folder / "out"


@pytest.mark.parametrize(("network", "cycles"), [("shared", 214), ("IDEAL", 114)])
def test_json_is_all_that_standard_output_holds(tmp_path, capsys, network, cycles):
    assert main(["run", written(tmp_path, 6400), "--json", "--network", network]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["cycles"], found["ends"]) == (cycles, {"a": cycles, "b": cycles})


def test_hardware_alone_is_refused(capsys):
    assert main(["run", "--arch", "edge"]) == 2
    assert "nothing to simulate" in capsys.readouterr().err


def test_out_writes_every_file(saved):
    assert sorted(path.name for path in saved.iterdir()) == sorted([*FILES, "gantt.svg"])
    assert json.loads((saved / "report.json").read_text())["format"] == 1


def test_out_is_written_although_the_reader_has_gone(tmp_path, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        assert main(["run", written(tmp_path, 6400), "--out", str(tmp_path / "out")]) == 141
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == FILES


def test_an_interrupted_run_leaves_earlier_output_whole(saved, tmp_path, monkeypatch):
    def interrupted(path, *_):
        path.write_bytes(b"half")
        raise KeyboardInterrupt

    before = {path: path.read_bytes() for path in saved.iterdir()}
    monkeypatch.setattr(store, "save", interrupted)
    assert main(["run", written(tmp_path, 640), "--out", str(saved)]) == 130
    assert {path: path.read_bytes() for path in saved.iterdir()} == before


def test_an_output_place_that_is_a_file_is_refused_after_the_figures_are_printed(tmp_path, capsys):
    source = written(tmp_path, 6400)
    assert main(["run", source, "--out", source]) == 2
    printed = capsys.readouterr()
    assert "210 cycles" in printed.out
    assert "cannot write" in printed.err


def test_view_needs_only_the_trace(saved, tmp_path, capsys):
    (tmp_path / "trace.npz").write_bytes((saved / "trace.npz").read_bytes())
    assert (
        main(["view", str(tmp_path), "--start=20", "--end=1,000", "--units=node[1]", "--json"]) == 0
    )
    assert json.loads(capsys.readouterr().out) == json.loads((saved / "report.json").read_text())
    assert (tmp_path / "view.png").read_bytes().startswith(b"\x89PNG")
    assert main(["view", str(tmp_path), "--out", str(tmp_path / "a.PDF")]) == 0
    assert (tmp_path / "a.PDF").read_bytes().startswith(b"%PDF")
    assert main(["view", str(tmp_path), "--out", str(tmp_path / "a.gif")]) == 2


@pytest.mark.parametrize(
    ("exact", "seconds", "notices"), [(True, 900, 1), (True, 5, 0), (False, 900, 0)]
)
def test_a_very_long_exact_run_says_so_once(capsys, exact, seconds, notices):
    with progress.progress_bar(exact) as show:
        show(0.001, seconds)
        show(0.002, seconds)
    assert capsys.readouterr().err.count("about 15 min") == notices


def test_a_terminal_gets_a_bar_that_is_wiped_at_the_end(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    with progress.progress_bar(False) as show:
        show(0.5, 12)
    shown = capsys.readouterr().err
    assert shown.endswith(f"[{'#' * 15}{'.' * 15}] 50%, about 12 s left\r\x1b[K")


@pytest.mark.parametrize(
    ("words", "name", "text", "status", "hint"),
    [
        ("run --arch edge --workload gemm", "a.yaml", "mapping_constraints: [x]", 0, "`search`"),
        ("run --arch wormhole", "a.json", "[{}]", 2, "`comet-sim replay`"),
        ("build --arch edge", "a.mlir", "", 2, "`comet-sim run`"),
        ("run", "a.mlir", "", 2, "descriptor goes after --arch"),
    ],
)
def test_a_file_in_the_wrong_place_is_shown_the_right_one(
    capsys, tmp_path, words, name, text, status, hint
):
    (tmp_path / name).write_text(text)
    assert main([*words.split(), str(tmp_path / name)]) == status
    assert hint in capsys.readouterr().err
