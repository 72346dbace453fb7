"""Hugging Face configurations, against the counts of the models that PyTorch built from them."""

import csv
import json
from pathlib import Path

import pytest

from comet_sim.errors import InputError
from comet_sim.formats.shipped import models
from comet_sim.loading.describe import describe
from comet_sim.loading.inputs import Inputs
from tests.configs import DEEPSEEK, GEMMA, LLAMA, MIXTRAL, written
from tests.reference import reference

_LINES = Path(__file__).with_name("counts.csv").read_text(encoding="utf-8").splitlines()
COUNTS = {row.pop("config").removesuffix(".json"): row for row in csv.DictReader(_LINES)}
_KEYS = (
    *("model_type", "num_hidden_layers", "hidden_size", "intermediate_size"),
    *("num_attention_heads", "num_key_value_heads", "vocab_size"),
)
# The families of which no model ships.
SIZES = {
    "gemma2-2b": (("gemma2", 26, 2304, 9216, 8, 4, 256000), {"head_dim": 256}),
    "mistral-7b": (("mistral", 32, 4096, 14336, 32, 8, 32000), {}),
    "phi3-mini": (("phi3", 32, 3072, 8192, 32, 32, 32064), {}),
    "qwen2-7b": (("qwen2", 28, 3584, 18944, 28, 4, 152064), {}),
    "smollm2-135m": (("llama", 30, 576, 1536, 9, 3, 49152), {"tie_word_embeddings": True}),
    "roberta-base": (
        ("roberta", 12, 768, 3072, 12, 12, 50265),
        {"max_position_embeddings": 514, "type_vocab_size": 1},
    ),
}


def shown(source, **constants):
    return describe(str(source), None, Inputs(overrides=constants))


def assert_counts(found, name):
    assert {key: str(found[key]) for key in COUNTS[name]} == COUNTS[name]


@pytest.mark.parametrize("name", sorted(COUNTS.keys() & models().keys()))
def test_a_shipped_model_has_the_published_counts(name):
    assert_counts(shown(name), name)


@pytest.mark.parametrize("name", SIZES)
def test_the_counts_of_the_other_families(tmp_path, name):
    sizes, others = SIZES[name]
    assert_counts(shown(written(tmp_path, dict(zip(_KEYS, sizes, strict=True)) | others)), name)


@pytest.mark.parametrize("name", COUNTS)
def test_the_counts_of_the_publishers_own_files(name):
    assert_counts(shown(reference(f"models/{name}.json")), name)


@pytest.mark.parametrize(
    ("config", "layers"),
    [
        (GEMMA, {"sliding dense layer": 2, "dense layer": 2}),
        (GEMMA | {"layer_types": ["sliding_attention"] * 4}, {"sliding dense layer": 4}),
        (LLAMA | {"model_type": "mistral", "sliding_window": None}, {"dense layer": 4}),
        (LLAMA | {"model_type": "qwen2", "sliding_window": 8}, {"dense layer": 4}),
        (
            LLAMA
            | {"model_type": "qwen2", "sliding_window": 8}
            | {"use_sliding_window": True, "max_window_layers": 3},
            {"dense layer": 3, "sliding dense layer": 1},
        ),
        (DEEPSEEK | {"model_type": "kimi_k2"}, {"dense layer": 1, "expert layer": 3}),
        (
            MIXTRAL
            | {"model_type": "qwen3_moe", "moe_intermediate_size": 8}
            | {"decoder_sparse_step": 2, "mlp_only_layers": [3]},
            {"dense layer": 3, "expert layer": 1},
        ),
    ],
)
def test_the_kinds_of_layer(tmp_path, config, layers):
    assert shown(written(tmp_path, config))["layers"] == layers


# LLAMA has 4 x (64 x 128 + 64 x 64 + 3 x 64 x 128) weights in its layers' products, and beside them
# two tables of 256 x 64 and nine gains of 64.
IN_LAYERS, OTHERS = 147_456, 33_344


@pytest.mark.parametrize(
    ("keys", "constants", "size_bytes"),
    [
        ({}, {}, 2 * (IN_LAYERS + OTHERS)),
        ({"torch_dtype": "float32"}, {}, 4 * (IN_LAYERS + OTHERS)),
        ({"dtype": "float32"}, {"weight_dtype": "int4"}, (IN_LAYERS + OTHERS) // 2),
        ({"quantization_config": {"quant_method": "fp8"}}, {}, IN_LAYERS + 2 * OTHERS),
        ({"quantization_config": {"quant_method": "awq", "bits": 4}}, {}, 73_728 + 2 * OTHERS),
        ({"quantization_config": {"quant_method": "fp8"}}, {"dtype": "fp16"}, 361_600),
    ],
)
def test_types_come_from_the_file_unless_they_are_set(tmp_path, keys, constants, size_bytes):
    assert shown(written(tmp_path, LLAMA | keys), **constants)["weight_bytes"] == size_bytes


def test_a_file_as_an_editor_saves_it(tmp_path):
    text = json.dumps(LLAMA | {"hidden_size": "64", "model_type": "Llama"}, indent="\t")
    path = tmp_path / "CONFIG.JSON"
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert shown(path)["parameters"] == IN_LAYERS + OTHERS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps(LLAMA)[:-20], "cut short"),
        ('{"hidden_size": 64,', "cut short"),
        ('{"name": "a package", "version": 1}', "no `model_type`"),
        ("[" * 100_000, "nested too deeply"),
        (json.dumps(LLAMA | {"model_type": "qwen3_5"}), "'qwen3_5' are not supported"),
        (json.dumps(LLAMA | {"hidden_size": None}), "lacks hidden_size"),
        (json.dumps(LLAMA | {"vocab_size": -1}), "vocab_size must be at least 1"),
        (json.dumps(LLAMA | {"num_key_value_heads": 3}), "does not divide the 4 heads"),
        (json.dumps(MIXTRAL | {"num_experts_per_tok": 9}), "must be at most 8"),
        (json.dumps(GEMMA | {"layer_types": ["linear_attention"] * 4}), "linear_attention"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    (path := tmp_path / "config.json").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=cause) as caught:
        shown(path)
    assert caught.value.place.file == str(path)
