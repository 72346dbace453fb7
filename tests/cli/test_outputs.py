"""What commands do with their standard streams and with an earlier run's files."""

import os
import pty
import select
import subprocess
import sys

import pytest

from comet_sim.cli.main import main
from comet_sim.errors import InputError
from tests.small_jobs import gemm_problem, gemm_template, run_cli, written

TINY = ["--arch=edge", "--workload=gemm", "--set=M=1", "--set=N=2", "--set=K=1"]
COMMAND = [sys.executable, "-m", "comet_sim"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("words", ["--help", "show --json"])
@pytest.mark.parametrize(
    ("redirection", "why"), [(">/dev/full", "No space left on device"), (">&-", "it is closed")]
)
def test_a_full_or_closed_output_gives_one_line(words, redirection, why):
    shell = ["sh", "-c", f'"$@" {words} {redirection}', "sh", *COMMAND]
    done = subprocess.run(shell, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (2, f"cannot write to standard output: {why}\n")


def test_a_search_keeps_its_files_when_its_reader_has_gone(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    words = ["search", *TINY, "--workers=1", "--out", tmp_path, "--tuned", tmp_path / "tuned.yaml"]
    done = subprocess.run([*COMMAND, *words], stdout=writer, stderr=writer)
    os.close(writer)
    assert done.returncode == 141
    assert {"mapping.yaml", "front.png", "report.json", "tuned.yaml"} <= set(os.listdir(tmp_path))


@pytest.mark.parametrize("command", ["search", "sweep"])
def test_the_bar_is_drawn_and_redrawn_while_the_inputs_are_still_being_read(command, monkeypatch):
    screen, terminal = pty.openpty()
    seen = bytearray()

    def read_loader(args):
        while seen.count(b" s, ") < 2 and select.select([screen], [], [], 20)[0]:
            seen.extend(os.read(screen, 1000))
        raise InputError("enough")

    with open(terminal, "w") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        patch.setattr(f"comet_sim.cli.{command}.read_loader", read_loader)
        main([command, *TINY])
    os.close(screen)
    assert seen.count(b" s, ") >= 2


def test_a_rerun_leaves_no_picture_of_the_earlier_run(capsys, tmp_path):
    def pictures():
        return {path.name for path in tmp_path.iterdir() if path.suffix in (".png", ".svg", ".pdf")}

    # No run was saved here before, so this one is the user's.
    (tmp_path / "view.png").touch()
    run_cli(capsys, "run", *TINY, "--out", tmp_path, "--picture=svg")
    assert pictures() == {"view.png", "gantt.png", "gantt.svg"}
    for name in ("waterfall.png", "front.png", "mine.png"):
        (tmp_path / name).touch()
    run_cli(capsys, "run", *TINY, "--out", tmp_path)
    assert pictures() == {"gantt.png", "mine.png"}


def test_a_search_does_not_overwrite_its_template(capsys, tmp_path):
    path = written(tmp_path / "mapping.yaml", gemm_problem(8, 2, 64) | gemm_template(64))
    before = path.read_text()
    status, _, error = run_cli(capsys, "search", "--arch=edge", path, "--out", tmp_path)
    assert (status, "one of the inputs" in error, path.read_text()) == (2, True, before)
