import json
import os
import subprocess
import sys

import pytest

from comet_sim.cli.main import COMMANDS, main
from tests.formats.samples import FILES

SAMPLE = [str(file) for file in FILES]


def in_a_process(*words, **environment):
    command = [sys.executable, *words]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: comet-sim {command}")


def test_an_unknown_command_is_bad_input():
    with pytest.raises(SystemExit, match="2"):
        main(["simulate"])


def test_files_and_flags_may_be_mixed_and_json_is_alone_on_standard_output(capsys):
    status = main(["run", SAMPLE[0], "--json", SAMPLE[1], "--set", "Q=1", SAMPLE[2]])
    out, err = capsys.readouterr()
    assert (status, json.loads(out)["macs"]) == (0, 64 * 64 * 128)
    assert err.startswith("warning: --set Q: nothing uses the constant Q")


@pytest.mark.parametrize(
    ("words", "text"),
    [
        (["--set", "M"], "Write --set NAME=VALUE"),
        (["--set", "M="], "M must be a whole number"),
        (["--bind", "p=first"], "not a whole number"),
        (["--chips", "two"], "--chips must be a whole number"),
        (["--set", "\x1b[2J.bw=1"], r"--set \x1b[2J.bw: "),
    ],
)
def test_bad_input_gives_status_2_and_a_message(words, text, capsys):
    status = main(["run", *SAMPLE, "--json", *words])
    out, err = capsys.readouterr()
    assert (status, out) == (2, "")
    assert text in err
    assert "\x1b" not in err


@pytest.mark.parametrize(
    ("right", "slip", "error"),
    [("depth: 8", "depht: 8", "the tiles at"), ("link_transfers", "link_tranfers", "not linked")],
)
def test_an_error_is_followed_by_the_slip_that_caused_it(right, slip, error, tmp_path, capsys):
    (tmp_path / "a.yaml").write_text(FILES[0].read_text().replace(right, slip))
    assert main(["run", str(tmp_path / "a.yaml"), *SAMPLE[1:], "--set", "IB.width=512"]) == 2
    first, *_, last = capsys.readouterr().err.splitlines()
    assert error in first
    assert f"unknown key '{slip.removesuffix(': 8')}'" in last


def test_the_result_does_not_depend_on_the_hash_seed():
    words = ("-m", "comet_sim", "run", *SAMPLE, "--json")
    assert len({in_a_process(*words, PYTHONHASHSEED=seed) for seed in ("1", "2")}) == 1


def test_estimate_imports_nothing_heavy():
    heavy = ("numpy", "matplotlib", "simpy", "jinja2", "xdsl", "dask")
    code = (
        f"import sys; from comet_sim.cli.main import main; main(['estimate', *{SAMPLE}]);"
        f"print([name for name in {heavy} if name in sys.modules])"
    )
    assert in_a_process("-c", code).splitlines()[-1] == "[]"
