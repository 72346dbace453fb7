import itertools
import pickle
import random
import shutil

import pytest
import yaml

import comet_sim
from benchmarks.common import is_regular
from comet_sim.loading.loader import loader_of
from comet_sim.plan.build import plan
from tests.formats.samples import FILES, GONE, changed, placeless, refusal
from tests.reference import HAS_COMETS_EXAMPLES, ROOT, comet_cases


def read(job):
    return placeless((job.hardware.levels, job.hardware.connections, job.workloads))


def test_files_in_any_order_equal_one_dictionary():
    expected = read(comet_sim.load(changed()))
    for files in itertools.permutations(FILES):
        job = comet_sim.load(*files)
        assert (read(job), job.warnings) == (expected, ())


@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_the_letter_case_of_keys_changes_nothing(case):
    def recased(data):
        if isinstance(data, dict):
            return {case(key): recased(value) for key, value in data.items()}
        return [recased(item) for item in data] if isinstance(data, list) else data

    job = comet_sim.load(recased(changed()))
    assert comet_sim.simulate(job).cycles == comet_sim.simulate(comet_sim.load(changed())).cycles


def test_the_order_of_keys_changes_nothing():
    shuffle = random.Random(1).sample

    def shuffled(data):
        if isinstance(data, dict):
            return {key: shuffled(data[key]) for key in shuffle(list(data), len(data))}
        return [shuffled(item) for item in data] if isinstance(data, list) else data

    expected = comet_sim.simulate(comet_sim.load(changed())).to_dict()
    for _ in range(3):
        data = shuffled(changed())
        data["MemoryTypes"].reverse()
        assert comet_sim.simulate(comet_sim.load(data)).to_dict() == expected


def test_an_error_names_its_file_and_line(tmp_path):
    lines = FILES[2].read_text().splitlines()
    at = next(n for n, line in enumerate(lines) if "child: GEMMEngine" in line)
    lines[at] = lines[at].replace("GEMMEngine", "GEMMEngin")
    (tmp_path / "m.yaml").write_text("\n".join(lines))
    error = refusal(*FILES[:2], tmp_path / "m.yaml")
    assert str(error).startswith(f"{tmp_path / 'm.yaml'}:{at + 1}: unknown level 'GEMMEngin'\n")
    assert error.remedy.startswith("Did you mean GEMMEngine?")


def test_a_changed_file_is_read_again(tmp_path):
    for rate in (25, 30):
        (tmp_path / "a.yaml").write_text(FILES[0].read_text().replace("bw: 25", f"bw: {rate}"))
        assert comet_sim.load(tmp_path / "a.yaml").hardware.memory("DRAM").child_read_bw == rate


@pytest.mark.parametrize(
    ("sources", "options", "cause"),
    [
        (FILES[1:], {}, "no input describes the hardware"),
        ((FILES[0], FILES[2]), {}, "no input describes a problem"),
        ((changed({"Hierarchy": GONE, "Heirarchy": 1}),), {}, "(see 'Heirarchy' at <dict 1>)"),
        (FILES, {"arch": "cloud"}, "'ComputeTiles' is given twice"),
        ((*FILES, {"const": {"M": 1}}), {}, "'M' is given twice"),
        ((*FILES, {"format": 2}), {}, "has format 2"),
        ((*FILES, "model.mlir"), {}, "other work is given beside it"),
        ((list(FILES),), {}, "not a list"),
        (("nowhere.yaml",), {}, "nowhere.yaml: cannot read the file"),
        ((), {"arch": "egde"}, "Did you mean edge?"),
        ((), {"arch": "chip.ttsys/"}, "neither a file nor"),
        ((), {"arch": "edge", "workload": "gem"}, "Did you mean gemm?"),
        ((), {"arch": "edge", "workload": "gemm", "constants": {"Q": 1}}, "'Q'"),
        ((), {"arch": "cloud", "chips": "16x17"}, "65,536"),
    ],
)
def test_inputs_that_do_not_add_up_are_refused(sources, options, cause):
    assert cause in str(refusal(*sources, **options))


def test_an_option_with_nothing_to_act_on_gets_a_warning():
    job = comet_sim.load(*FILES, fuse=False, tuned="table.yaml")
    assert [warning.split()[0] for warning in job.warnings] == ["--no-fuse", "--tuned"]


def test_a_shipped_workload_takes_constants_from_files_and_from_set():
    sizes = {"const": {"M": 32, "N": 48}}
    job = comet_sim.load(sizes, arch="edge", workload="GEMM", constants={"n": 64, "K": 16})
    assert job.workloads[0].problem.sizes == {"M": 32, "N": 64, "K": 16}
    assert (job.warnings, len(job.notes)) == ((), 1)


def test_a_shipped_workload_is_the_same_by_its_path():
    sizes = {"tokens": 32, "heads": 2}
    by_name = comet_sim.load(arch="edge", workload="attention", constants=sizes)
    by_path = comet_sim.load(FILES[0], ROOT / "workloads" / "attention.yaml", constants=sizes)
    assert read(by_path) == read(by_name)


def test_a_workloads_mapping_and_constants_are_defaults():
    work = {key: changed()[key] for key in ("problem", "mapping", "const")}
    other = {"mapping": changed({"mapping.precision": 4})["mapping"], "const": {"M": 128}}
    (found,) = comet_sim.load(other, arch="edge", workload=work).workloads
    assert (found.problem.sizes["M"], found.mapping.entries[0].dtype.bits) == (128, 4)


def test_a_saved_mapping_brings_its_own_problem():
    saved = {key: changed({"problem.instance.N": 32})[key] for key in ("problem", "mapping")}
    constants = {"const": {"M_t": 2, "K_core": 2, "M_pe": 16, "ORDER": "MNK"}}
    assert "'problem' is given twice" in str(refusal(*FILES[:2], constants, saved))
    job = comet_sim.load(*FILES[:2], constants, saved | {"format": 1})
    assert job.workloads[0].problem.sizes["N"] == 32
    assert "problem.yaml:3: this problem is ignored" in job.warnings[0]


def test_a_loader_warns_without_building_a_mapping():
    loader = loader_of(comet_sim.load(*FILES[:2])).changed(constants={"dataflow": "rows", "Q": 1})
    assert [warning.split(":")[0] for warning in loader.warnings()] == ["--set Q"]


def test_a_job_is_made_again_with_changes_and_without_its_files(tmp_path):
    job = comet_sim.load(*(shutil.copy(file, tmp_path) for file in FILES), constants={"N": 32})
    for file in tmp_path.iterdir():
        file.unlink()
    loader = loader_of(pickle.loads(pickle.dumps(job)))
    assert read(loader.job()) == read(job)
    mapping = changed({"mapping.precision": 4})["mapping"]
    other = loader.changed(constants={"m": 16, "DRAM.bw": 9}, arch="cloud", mapping=mapping).job()
    assert other.workloads[0].problem.sizes == {"M": 16, "N": 32, "K": 128}
    assert other.workloads[0].mapping.entries[0].dtype.bits == 4
    assert (other.hardware.instances("GB"), other.hardware.memory("DRAM").child_read_bw) == (16, 9)


def test_a_scenario_loads_its_workloads_from_names_and_files(tmp_path):
    for file in FILES[1:]:
        shutil.copy(file, tmp_path)
    tenants = [
        {"name": "a", "workload": "gemm", "clusters": [0], "const": {"M": "ROWS", "N": 8, "K": 8}},
        {"name": "b", "files": ["problem.yaml", "mapping.yaml"], "clusters": [2, 3], "after": "a"},
    ]
    path = tmp_path / "two.yaml"
    path.write_text(yaml.safe_dump({"const": {"ROWS": 8}, "scenario": {"workloads": tenants}}))
    job = comet_sim.load(path, arch="edge", constants={"ROWS": 16, "K_core": 2, "unused": 1})
    found = [(w.name, w.clusters, w.after, w.problem.sizes["M"]) for w in job.workloads]
    assert found == [("a", (0,), (), 16), ("b", (2, 3), ("a",), 64)]
    assert ["nothing uses the constant unused" in warning for warning in job.warnings] == [True]
    (tmp_path / "mapping.yaml").unlink()
    assert refusal(path, arch="edge").place.file == str(path)


def test_every_export_is_there():
    assert all(getattr(comet_sim, name).__name__ == name for name in comet_sim.__all__)
    assert not hasattr(comet_sim, "nothing")


def test_every_regular_recorded_case_loads_with_only_true_warnings():
    cases = [case for case in comet_cases().values() if is_regular(case)]
    assert len(cases) == (640 if HAS_COMETS_EXAMPLES else 530)
    for case in cases:
        warnings = comet_sim.load(*case["files"], constants=case["const"]).warnings
        # COMET's own examples have a `Scale`, and one of them a `computewidth`.
        expected = case["mapping"].startswith("upstream") + case["arch"].startswith("upstream/ex")
        # These state more for their DRAM than its network carries.
        expected += any(
            name in case["arch"] for name in ("upstream/ex", "narrow_array", "noc_reduce")
        )
        assert len(warnings) == expected, case["id"]


def test_every_invalid_recorded_case_is_refused_with_place_cause_and_remedy():
    # These two fail only on a K that the operation does not range over, which the simulator drops.
    readable = ("invalid-009", "invalid-010")
    for name, case in comet_cases().items():
        if case["family"] == "invalid" and name not in readable:
            with pytest.raises(comet_sim.InputError) as caught:  # noqa: PT012
                job = comet_sim.load(*case["files"], constants=case["const"])
                plan(job.hardware, job.workloads[0])
            place = caught.value.place
            assert place.line or place.file.startswith("--set"), name
            assert caught.value.remedy, name
