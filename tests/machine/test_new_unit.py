"""The recipe for a compute unit in CONTRIBUTING.md, followed on a copy of the package."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.reference import ROOT

GEMM = ("--workload", "gemm", "--set", "M=64", "--set", "N=128", "--set", "K=32")
MACS = 64 * 128 * 32


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    """Runs comet-sim on `edge` with cubes of side 8 in place of its arrays."""
    copy = tmp_path_factory.mktemp("checkout")
    for folder in ("comet_sim", "hw_models", "workloads"):
        shutil.copytree(ROOT / folder, copy / folder)
    guide = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8")
    recipe = guide[guide.index("## Add a kind of compute unit") :]
    source, line = re.findall(r"```\w+\n(.*?)```", recipe, re.DOTALL)[:2]
    units = copy / "comet_sim" / "machine" / "units"
    (units / "cube.py").write_text(source)
    table = units / "__init__.py"
    table.write_text(table.read_text().replace("_CLASSES = {\n", "_CLASSES = {\n" + line))
    edge = (copy / "hw_models" / "edge.yaml").read_text().replace("SystolicArray", "Cube")
    edge = re.sub(r"array_rows:.*?num_sa_cols: \d+", "side: 8", edge, flags=re.DOTALL)
    (copy / "hw_models" / "cubes.yaml").write_text(edge)

    def run(*arguments):
        return subprocess.run(
            [sys.executable, "-m", "comet_sim", *arguments, "--arch", "cubes", "--json"],
            cwd=copy,
            env=os.environ | {"PYTHONPATH": str(copy)},
            capture_output=True,
            text=True,
            check=False,
        )

    return run


def figures(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_show_has_the_units_own_figures(command):
    shown = figures(command("show", "--set", "Cube.side=4"))
    assert shown["units"]["GEMMEngine"] == {
        "model": "Cube",
        "shape": "of side 4",
        "instances": 16,
        "macs_per_cycle": 4**3,
    }


def test_a_built_mapping_runs_at_the_units_rate_and_price(command):
    found = figures(command("run", *GEMM))
    assert found["macs"] == MACS
    assert found["cycles"] >= MACS / (16 * 8**3)
    dearer = figures(command("run", *GEMM, "--set", "Cube.product_energy_pj=2.5"))
    assert dearer["energy_pj"] - found["energy_pj"] == pytest.approx(MACS * (2.5 - 0.5))
    slow = figures(command("run", *GEMM, "--set", "Cube.side=1"))
    assert slow["cycles"] >= MACS / 16 > found["cycles"]


def test_a_built_mapping_passes_verify(command):
    done = command("verify", *GEMM)
    assert done.returncode == 0, done.stdout + done.stderr


def test_comets_model_refuses_the_kind(command):
    done = command("estimate", *GEMM)
    assert done.returncode != 0
    assert "cannot price GEMMEngine, a compute unit of the kind Cube" in done.stderr
