import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import comet_sim
from comet_sim.trace import store
from tests.report.runs import pipeline, run_bodies

# Written once by the first version, from `pipeline([30, 40])`. Never write it again.
FORMAT_1 = Path(__file__).with_name("format-1.npz")


def reopened(result, path):
    store.save(path, result.report.trace, result.report.setting)
    return comet_sim.load_result(path)


@pytest.mark.parametrize("run", [lambda: pipeline([9, 20]), lambda: run_bodies([])])
def test_a_saved_run_gives_the_same_figures(tmp_path, run):
    result = run()
    loaded = reopened(result, tmp_path / "trace.npz")
    assert loaded.to_dict() == result.to_dict()
    assert loaded.report.trace.tasks == result.report.trace.tasks
    assert loaded.report.setting == result.report.setting
    assert pickle.loads(pickle.dumps(loaded)).cycles == result.cycles


def test_a_run_saved_in_format_1_still_opens():
    result = comet_sim.load_result(FORMAT_1)
    found = result.to_dict()
    # Two cores each do 30 x 40 tasks of 30 MACs on fills of 80 bytes, and 30 drains of 160.
    assert found["macs"] == 2 * 1200 * 30
    assert found["traffic_bytes"]["DRAM"] == {"read": 2 * 1200 * 80, "write": 2 * 30 * 160}
    assert found["energy_by_level"]["DRAM"] == 2 * 1200 * 80 * 2 + 2 * 30 * 160 * 3
    assert "PE[1]" in [text.get_text() for text in result.gantt(20_000, 20_300).texts]


def test_columns_count_every_execution():
    columns = pipeline([500]).columns()
    chosen = (columns["name"] == "work") & (columns["where"] == "PE[1]")
    assert columns["repeats"][chosen].sum() == 500
    assert set(columns["cycles"][chosen]) == {30}
    assert len({len(column) for column in columns.values()}) == 1


def changed(arrays, edit):
    described = json.loads(arrays["json"].tobytes())
    edit(described)
    return {"json": np.frombuffer(json.dumps(described).encode(), np.uint8)}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda _: {"format": np.array(3)}, "saved in format 3"),
        (lambda _: {"rows.task": np.array([{}], object)}, "damaged"),
        (lambda old: {"rows.end": old["rows.end"][:-1]}, "damaged"),
        (lambda old: {"rows.cause": np.arange(len(old["rows.cause"]))}, "damaged"),
        (lambda old: changed(old, lambda described: described.pop("labels")), "damaged"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, damage, message):
    reopened(pipeline([3]), tmp_path / "trace.npz")
    arrays = dict(np.load(tmp_path / "trace.npz"))
    np.savez(tmp_path / "trace.npz", **arrays | damage(arrays))
    with pytest.raises(comet_sim.InputError, match=message):
        comet_sim.load_result(tmp_path)


def test_what_is_no_saved_run_is_refused(tmp_path):
    with pytest.raises(comet_sim.InputError, match="no saved run"):
        comet_sim.load_result(tmp_path)
    reopened(pipeline([3]), tmp_path / "trace.npz")
    (tmp_path / "trace.npz").write_bytes((tmp_path / "trace.npz").read_bytes()[:500])
    with pytest.raises(comet_sim.InputError, match="not a saved run"):
        comet_sim.load_result(tmp_path)
