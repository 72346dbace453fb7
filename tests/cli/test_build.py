import json

import pytest
import yaml

from comet_sim.cli.main import main
from tests.mapper.builder.cases import operation
from tests.small_jobs import problem

GEMM = ["--arch", "edge", "--workload", "gemm", "--set", "M=8", "--set", "N=16", "--set", "K=4"]


def answer(capsys, *words):
    capsys.readouterr()
    assert main([*map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("hardware", "workload", "constants"),
    [
        ("--arch edge", "gemm-softmax", "M=3 N=1021 K=16 dataflow=distributed"),
        ("--arch edge", "attention", "heads=2 tokens=67 head_size=8 causal=true dataflow=flash"),
        ("--arch edge", "transformer-layer", "heads=2 tokens=1 context=9 head_size=4"),
        ("--arch wormhole --chips 1x2", "gemm", "M=4 N=8 K=64"),
    ],
)
def test_a_written_mapping_reads_back_to_the_same_result(
    capsys, tmp_path, hardware, workload, constants
):
    path, sets = tmp_path / "mapping.yaml", [f"--set={item}" for item in constants.split()]
    inputs = [*hardware.split(), "--workload", workload, *sets]
    assert main(["build", *inputs, "--out", str(path)]) == 0
    assert f"comet-sim run {path} {hardware}" in capsys.readouterr().out
    direct, again = answer(capsys, "run", *inputs), answer(capsys, "run", path, *hardware.split())
    for key in ("cycles", "energy_pj", "macs", "traffic_bytes", "warnings"):
        assert again[key] == direct[key]


def test_the_json_of_a_flash_mapping_runs_although_its_maximum_starts_at_minus_infinity(
    capsys, tmp_path
):
    inputs = ["--arch=edge", "--workload=attention", "--set=dataflow=flash", "--set=tokens=32"]
    built, path = answer(capsys, "build", *inputs), tmp_path / "flash.yaml"
    assert "-inf" in [
        op["carry"]["initial"] for op in built["problem"]["operations"] if "carry" in op
    ]
    path.write_text(json.dumps({key: built[key] for key in ("format", "problem", "mapping")}))
    assert main(["verify", str(path), "--arch=edge"]) == 0


def test_the_screen_gets_a_file_that_says_who_answered(capsys):
    assert main(["build", *GEMM]) == 0
    text = capsys.readouterr().out
    assert text.startswith("# Built for edge: mapping from the heuristic")
    assert list(yaml.safe_load(text)) == ["format", "problem", "mapping"]
    assert answer(capsys, "build", *GEMM)["source"] == "heuristic"


def test_factors_overshoot_only_under_remainder(capsys, tmp_path):
    built = answer(capsys, "build", *GEMM, "--set", "N=8191", "--set", "K=64")
    assert built["mapping"].pop("remainder") == ["N"]
    path = tmp_path / "mapping.yaml"
    path.write_text(yaml.safe_dump({key: built[key] for key in ("problem", "mapping")}))
    assert main(["run", str(path), "--arch", "edge"]) == 2
    assert "pad" in capsys.readouterr().err


def test_it_neither_overwrites_its_input_nor_builds_from_a_mapping(capsys, tmp_path):
    stated, built = tmp_path / "problem.yaml", tmp_path / "built.yaml"
    text = yaml.safe_dump(problem({"M": 64}, "A", "B", operation("EXP", "exp(A)", A="M", B="M")))
    stated.write_text(text)
    assert main(["build", str(stated), "--arch", "edge", "--out", str(stated)]) == 2
    assert stated.read_text() == text
    assert main(["build", str(stated), "--arch", "edge", "--out", str(built)]) == 0
    assert main(["build", str(built), "--arch", "edge"]) == 2
    assert "nothing to build" in capsys.readouterr().err


def test_constraints_are_not_ignored_in_silence(capsys, tmp_path):
    pins = tmp_path / "pins.yaml"
    pins.write_text("mapping_constraints: [{target: DRAM, type: spatial, factors: [N=2]}]")
    (warning,) = answer(capsys, "build", *GEMM, pins)["warnings"]
    assert "pins.yaml:1: constraints are ignored" in warning
