"""Requests to small models, against arithmetic on their sizes."""

import json

import numpy as np
import pytest

import comet_sim
from comet_sim.cli.main import main
from comet_sim.loading.transformer.lengths import sample_lengths
from comet_sim.spec.transformer import Request
from tests.configs import BERT, DEEPSEEK, GEMMA, LLAMA, MIXTRAL, written

# Four cores, since mapping for more would only take longer.
SMALL = {"GB.meshX": 1, "GB.meshY": 1} | {
    f"{level}.mesh{axis}": 2 for level in ("IB", "WB", "OB") for axis in "XY"
}
REQUEST = {"batch": 4, "prompt": 16, "generate": 3}


@pytest.fixture
def load(tmp_path):
    def loaded(config, chips=1, **constants):
        constants = SMALL | REQUEST | constants
        return comet_sim.load(
            written(tmp_path, config), arch="edge", chips=chips, constants=constants
        )

    return loaded


@pytest.fixture
def run(load):
    return lambda *args, **constants: comet_sim.simulate(load(*args, **constants)).to_dict()


def macs(mlp):
    """Of `REQUEST`: 18 tokens of each sequence pass, and the head runs for 3."""
    weights, keys_seen = 64 * 128 + 64 * 64 + mlp, 18 * 19 // 2
    return 4 * (4 * (18 * weights + keys_seen * 2 * 64) + 3 * 64 * 256)


DENSE_MACS, ROUTED_MACS = macs(3 * 64 * 128), macs(64 * 8 + 2 * 3 * 64 * 128)


def link_bytes(found):
    return sum(link["bytes"] for link in found["links"].values() if link["group"] == "chip links")


def test_the_figures_of_a_request(run):
    found = run(LLAMA)
    model, seconds = found["model"], found["time_us"] / 1e6
    assert found["macs"] == DENSE_MACS
    assert model["kv_cache_bytes"] == 4 * 18 * 4 * 64 * 2
    whole_ms = model["time_to_first_token_ms"] + 2 * model["time_per_token_ms"]
    assert whole_ms == pytest.approx(seconds * 1e3)
    assert model["tokens_per_second"] == pytest.approx(12 / seconds)
    assert model["joules_per_token"] == pytest.approx(found["energy_pj"] / 12e12)
    rows = {(row["phase"], row["name"]): row for row in model["layers"]}
    assert [row["runs"] for row in rows.values()] == [4, 1, 8, 2]
    in_rows = sum(row["runs"] * row["time_us"] for row in rows.values())
    assert in_rows == pytest.approx(found["time_us"], rel=0.001)
    # Each of the three passes reads the layers' weights and the head.
    assert found["traffic_bytes"]["DRAM"]["read"] > 3 * 2 * (147_456 + 64 * 256)
    alone = run(LLAMA, generate=1)["model"]
    assert alone["time_per_token_ms"] is None
    assert alone["time_to_first_token_ms"] == pytest.approx(model["time_to_first_token_ms"], 1e-3)


def test_the_host_adds_its_time_to_every_token(run):
    assert run(LLAMA, host_us=10)["time_us"] == pytest.approx(run(LLAMA)["time_us"] + 30, abs=0.01)


def test_tensor_parallelism_sums_twice_a_layer(run):
    found = run(LLAMA, 2, tp=2)
    assert found["macs"] == DENSE_MACS
    # Between two chips an allreduce sends its tensor once each way, and an allgather half of it.
    assert link_bytes(found) == pytest.approx(4 * 2 * (4 * 2 * 2 * 18 * 64 + 3 * 256))


def test_a_pipeline_of_one_sequence_is_no_quicker_than_one_chip(run):
    alone, piped = run(LLAMA, batch=1), run(LLAMA, 2, batch=1, pp=2)
    sends = (row for row in piped["model"]["layers"] if row["name"] == "pipeline")
    sending_us = sum(row["runs"] * row["time_us"] for row in sends)
    assert piped["time_us"] == pytest.approx(alone["time_us"] + sending_us, rel=0.002)
    assert link_bytes(piped) == pytest.approx(18 * 64 * 2)


def test_a_pipeline_fills_and_drains(run):
    found = run(LLAMA, 2, batch=2, generate=1, pp=2)
    step_us = {name: step["time_us"] for name, step in found["model"]["steps"].items()}
    layer, head = (row["time_us"] for row in found["model"]["layers"][:2])
    # Two microbatches through two stages of two layers take three turns. The second stage, with the
    # head, is the slower, and sets the pace of two of them.
    expected_us = 3 * 2 * layer + 2 * head + 2 * step_us["prefill send"]
    assert found["time_us"] == pytest.approx(expected_us, rel=0.005)
    assert found["macs"] == 2 * (4 * (16 * 36_864 + 136 * 128) + 64 * 256)


def test_experts_get_their_tokens_between_two_alltoalls(run):
    found = run(MIXTRAL | {"num_experts_per_tok": 8}, 2, ep=2)
    assert found["macs"] == macs(64 * 8 + 8 * 3 * 64 * 128)
    # Every token goes to the four experts of the other chip, and comes back.
    assert link_bytes(found) == pytest.approx(4 * 18 * 4 * 2 * 4 * 64 * 2)


def test_all_three_together_do_the_same_work(run):
    found = run(MIXTRAL, 8, tp=2, pp=2, ep=2, skew=1)
    assert found["macs"] == ROUTED_MACS
    assert "tp=2, pp=2, ep=2" in found["notes"][0]


def test_a_window_bounds_the_work_and_the_cache(run):
    found = run(GEMMA)
    # Two layers see 8 keys at most: 36 + 10 x 8 in all, in place of 171.
    assert found["macs"] == DENSE_MACS - 4 * 2 * (171 - 116) * 128
    assert found["model"]["kv_cache_bytes"] == 4 * 2 * (18 + 8) * 64 * 2


@pytest.mark.parametrize(
    ("config", "constants"),
    [(GEMMA | {"model_type": "qwen3"}, {}), (GEMMA, {}), (DEEPSEEK, {}), (BERT, {"generate": 1})],
    ids=["head norms", "window and cap", "latent and experts", "encoder"],
)
def test_each_kind_of_layer_computes_its_formulas(load, config, constants):
    verdict = comet_sim.verify(load(config, **constants))
    assert (verdict.passed, verdict.scope) == (True, "whole")


def test_interpolation_agrees_with_every_step(run):
    few, every = (run(LLAMA, generate=300, interpolate=flag) for flag in (True, False))
    assert few["cycles"] == pytest.approx(every["cycles"], rel=0.01)
    assert few["macs"] == pytest.approx(every["macs"], abs=20)


@pytest.mark.parametrize("window", [0, 3000])
def test_a_bend_in_the_time_gets_more_samples(window):
    def cycles(keys):
        return max(1000, keys)

    samples = sample_lengths(Request(1, 100, 4001), window, cycles, 30)
    keys = np.minimum(np.arange(101, 4101), window or 9999)
    assert (samples.keys, sum(samples.steps.values())) == (keys.sum(), pytest.approx(4000))
    lengths, paged = list(samples.steps), -(-keys // 32) * 32
    line = np.interp(paged, lengths, list(map(cycles, lengths)))
    assert len(lengths) < 12
    assert np.abs(line - np.maximum(1000, paged)).max() < 60


@pytest.mark.parametrize(
    ("config", "chips", "constants", "cause"),
    [
        (LLAMA, 3, {"tp": 3}, "tp=3 does not divide the 4 heads"),
        (LLAMA, 8, {"pp": 8}, "more stages than the 4 layers"),
        (LLAMA, 2, {"ep": 2}, "this model has none"),
        (MIXTRAL, 3, {"ep": 3}, "does not divide the 8 experts"),
        (LLAMA, 1, {"tp": 2}, "exactly 1 chip with tp=2"),
        (LLAMA, 7, {}, "no split of this model uses exactly 7 chips"),
        (BERT, 1, {}, "bert is an encoder"),
        (LLAMA, 1, {"promt": 3}, "Did you mean prompt"),
        (LLAMA, 1, {"batch": 0}, "batch must be at least 1"),
    ],
)
def test_a_request_that_cannot_be_is_refused(load, config, chips, constants, cause):
    with pytest.raises(comet_sim.InputError, match=cause):
        load(config, chips, **constants)


def test_a_model_that_does_not_fit_is_told_what_would():
    with pytest.raises(comet_sim.InputError, match="needs 132 GiB, but HBM holds 80 GiB") as caught:
        comet_sim.load(arch="h100", workload="llama-3.1-70b")
    assert "The fewest chips that hold it are 2." in str(caught.value)
    # The weights leave 65.04 GiB, one prompt's activations take 0.78, and a sequence's cache 1.
    request = {"batch": 100, "prompt": 8192, "generate": 1}
    with pytest.raises(comet_sim.InputError, match="largest batch that fits on 1 chip is 64"):
        comet_sim.load(arch="h100", workload="llama-3.1-8b", constants=request)


def test_a_saved_run_keeps_the_models_figures(load, tmp_path):
    result = comet_sim.simulate(load(LLAMA))
    result.save(tmp_path / "out")
    assert comet_sim.load_result(tmp_path / "out").to_dict()["model"] == result.to_dict()["model"]
    assert "decode dense layer" in str(result)
    assert any(
        text.get_text().startswith("\N{MULTIPLICATION SIGN}8") for text in result.gantt().texts
    )


def test_a_sweep_has_the_models_figures_as_columns(run, tmp_path, capsys):
    expected = run(LLAMA)["model"]["tokens_per_second"]
    sets = [f"--set={name}={value}" for name, value in (SMALL | REQUEST).items()]
    words = ["--arch=edge", "--vary=tp=1,3", "--workers=1", f"--out={tmp_path}/out", "--json"]
    assert main(["sweep", str(written(tmp_path, LLAMA)), *sets, *words]) == 0
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert [row["tokens_per_second"] for row in rows] == [expected, None]
