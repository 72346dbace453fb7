"""The table of readers, and the list of work that they fill."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

import comet_sim
from comet_sim.loading import readers
from comet_sim.spec.job import Job
from comet_sim.spec.scenario import Computation, Item, Node, Scenario


def busy(name, cycles, after=()):
    return Scenario((Item(name, Computation((Node("DRAM", 0),), cycles), after=after),))


def test_a_new_kind_of_file_is_one_row(monkeypatch, tmp_path):
    def read(request):
        with open(request.path) as file:
            return Job(request.hardware, (busy("toy", int(file.read())),))

    monkeypatch.setitem(readers.READERS, "toy", readers.Reader(read, ".toy"))
    (path := tmp_path / "work.TOY").write_text("123")
    job = comet_sim.load(path, arch="edge", function="f")
    assert comet_sim.simulate(job).cycles == 123
    assert job.warnings == ("--function has no effect: it is only for a .mlir or .pto file",)


def test_one_piece_of_work_can_wait_for_another():
    job = replace(comet_sim.load(arch="edge"), work=(busy("b", 20, ("a",)), busy("a", 300)))
    assert comet_sim.simulate(job).cycles == 300 + 20


def test_work_of_an_unknown_kind_is_not_passed_over():
    job = replace(comet_sim.load(arch="edge"), work=(busy("a", 1), SimpleNamespace(kind="new")))
    with pytest.raises(KeyError, match="new"):
        comet_sim.simulate(job)
