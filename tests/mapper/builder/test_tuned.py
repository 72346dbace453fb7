import pytest
import yaml

import comet_sim
from comet_sim.formats.builder_settings import read_settings
from comet_sim.loading.loader import loader_of
from comet_sim.mapper.builder.space import Space
from comet_sim.mapper.builder.tuned import write_entry
from tests.mapper.builder.cases import CASES, job_of

SHAPE = {"M": 16, "N": 64, "K": 32}
# Poor on purpose: one core does everything, and B is read again for each half of the rows.
TABLE = """\
tuned:
- arch: edge
  sizes: M=16 N=64 K=32
  stages:
  - operations: [GEMM]
    temporal: {DRAM: M=2 N=4}
"""
READ_BYTES = 16 * 32 + 2 * 32 * 64


@pytest.fixture
def table(tmp_path):
    (tmp_path / "tuned.yaml").write_text(TABLE)
    return tmp_path / "tuned.yaml"


def dram_reads(job):
    return comet_sim.simulate(job).to_dict()["traffic_bytes"]["DRAM"]["read"]


def space_of(job):
    return Space(job.hardware, loader_of(job).problem(), read_settings(loader_of(job).constants))


def test_one_entry_tunes_one_case_and_the_note_says_so(table):
    job = job_of("gemm", tuned=table, **SHAPE)
    assert f"from the tuned table {table}" in job.notes[0]
    assert dram_reads(job) == READ_BYTES


@pytest.mark.parametrize(
    "other",
    [{"M": 32}, {"arch": "cloud"}, {"chips": 2}, {"input_bits": 4}, {"dataflow": "split-k"}],
)
def test_any_other_case_goes_to_the_heuristic(table, other):
    assert "from the heuristic" in job_of("gemm", tuned=table, **SHAPE | other).notes[0]


def test_an_entry_reads_as_people_save_it(table):
    text = TABLE.upper().replace("M=2 N=4", "{m: '2', n: 4}").replace("\n", "  # mine\r\n")
    table.write_bytes(text.encode("utf-8-sig"))
    assert dram_reads(job_of("gemm", tuned=table, **SHAPE)) == READ_BYTES


def test_an_entry_that_no_longer_fits_is_passed_over_with_a_warning(table):
    job = job_of("gemm", tuned=table, **SHAPE, **{"WB.width": 8})
    assert "from the heuristic" in job.notes[0]
    assert "tuned.yaml:2: this entry is passed over" in job.warnings[0]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("M=2 N=4", "M=2 M=4", "tuned.yaml:6: DRAM gives M twice"),
        ("M=2 N=4", "M=0", "tuned.yaml:6: .*at least 1"),
        ("M=2 N=4", "M 2", "tuned.yaml:6: cannot read"),
        ("M=2 N=4", "Q=2", "tuned.yaml:6: .*dimension"),
        ("DRAM", "SRAM", "tuned.yaml:6: .*level"),
        ("temporal", "spatial", "need 8 instances, but DRAM has 4"),
        ("temporal: {DRAM: M=2", "spatial: {DRAM: K=2", "allows no spatial factor on K"),
        ("tuned:", "format: 2\ntuned:", "only 1 is known"),
        ("tuned:", "entries:", "no tuned table"),
    ],
)
def test_a_bad_table_is_refused_with_its_place(table, old, new, said):
    table.write_text(TABLE.replace(old, new))
    with pytest.raises(comet_sim.InputError, match=said):
        job_of("gemm", tuned=table, **SHAPE)


def test_a_written_entry_replaces_only_that_of_its_own_case(table):
    for dataflow in ("unfused", "auto", "auto"):
        space = space_of(job_of("gemm-softmax", dataflow=dataflow, **SHAPE))
        write_entry(table, space, space.best(dataflow)[0])
    entries = yaml.safe_load(table.read_text())["tuned"]
    assert [entry.get("dataflow") for entry in entries] == [None, "unfused", None]
    assert dram_reads(job_of("gemm", tuned=table, **SHAPE)) == READ_BYTES


@pytest.mark.parametrize("dataflow", ["flash", "unfused"])
def test_a_written_entry_gives_the_same_mapping_but_not_on_changed_hardware(table, dataflow):
    shape = {"heads": 2, "tokens": 67, "head_size": 8, "causal": True, "dataflow": dataflow}
    job = job_of("attention", **shape)
    write_entry(table, space_of(job), space_of(job).best(dataflow)[0])
    again = job_of("attention", tuned=table, **shape)
    assert "tuned table" in again.notes[0]
    assert comet_sim.simulate(again).cycles == comet_sim.simulate(job).cycles
    assert "heuristic" in job_of("attention", tuned=table, **shape, **{"DRAM.bw": 99}).notes[0]


@pytest.mark.parametrize(
    ("workload", "arch", "chips", "constants"),
    [
        ("gemm", "edge", None, {"M": 37, "N": 1021, "K": 300}),
        ("gemm-softmax", "cloud", None, {"M": 8, "N": 256, "K": 64, "dataflow": "distributed"}),
        ("attention", "edge", 2, {"heads": 2, "tokens": 26, "head_size": 4, "causal": True}),
        (
            "transformer-layer",
            "edge",
            None,
            {"heads": 4, "kv_heads": 2, "head_size": 8, "tokens": 16, "hidden": 48},
        ),
        ("gemm", "wormhole", 2, {"M": 64, "N": 96, "K": 2018}),
        ("swiglu", "edge", 3, {"M": 12, "N": 64, "K": 32}),
    ],
)
def test_a_table_that_the_first_release_wrote_answers(workload, arch, chips, constants):
    job = job_of(workload, arch, chips, CASES / "first-release" / "tuned.yaml", **constants)
    assert ("from the tuned table" in job.notes[0], job.warnings) == (True, ())
    assert comet_sim.verify(job)


@pytest.mark.parametrize(("name", "cycles"), [("gemm-padded", 13_408), ("flash", 975)])
def test_a_mapping_that_the_first_release_built_takes_the_time_that_it_took(name, cycles):
    job = comet_sim.load(CASES / "first-release" / f"{name}.yaml", arch="edge")
    assert comet_sim.simulate(job).cycles == pytest.approx(cycles, rel=0.01)


def test_an_entry_may_round_its_tile_up_and_deal_it(table):
    entry = "temporal: {DRAM: N=3}\n    tile: N=24\n    instances: DRAM=2"
    table.write_text(TABLE.replace("temporal: {DRAM: M=2 N=4}", entry))
    # Each of the two clusters that are dealt to keeps its own copy of A.
    assert dram_reads(job_of("gemm", tuned=table, **SHAPE)) == 2 * 16 * 32 + 32 * 64
    for old, new, said in (("N=24", "N=21", "from 22 to 64"), ("DRAM=2", "DRAM=5", "too many")):
        table.write_text(TABLE.replace("temporal: {DRAM: M=2 N=4}", entry.replace(old, new)))
        with pytest.raises(comet_sim.InputError, match=f"tuned.yaml:.*{said}"):
            job_of("gemm", tuned=table, **SHAPE)
