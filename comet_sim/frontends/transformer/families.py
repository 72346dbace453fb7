"""The families of models that can be read, each as what sets it apart from Llama."""

from collections.abc import Mapping
from typing import Literal, NamedTuple


class Family(NamedTuple):
    # The values of keys that a file may leave out.
    defaults: Mapping[str, object] = {}
    # The keys that it must have, although other families' files need not.
    needs: tuple[str, ...] = ("num_key_value_heads",)
    # The products that always have a bias, and those that have one if `attention_bias` is true.
    biases: tuple[str, ...] = ()
    attention_biases: tuple[str, ...] = ("qkv", "out")
    # Which layers have the sliding window, in a file without `layer_types`: none, all, every other
    # one, or those from `max_window_layers` on.
    sliding: Literal["none", "all", "even", "late"] = "none"
    routed: bool = False
    latent: bool = False
    rotary: bool = True
    # The rest are as in `Transformer`.
    decoder: bool = True
    norm: Literal["rms", "layer"] = "rms"
    gated: bool = True
    head_norms: bool = False
    result_norms: bool = False
    sinks: bool = False


_QWEN = {"use_sliding_window": False, "max_window_layers": 28}
_GPT2 = Family(
    {"tie_word_embeddings": True, "hidden_act": "gelu"},
    needs=("max_position_embeddings",),
    biases=("qkv", "out", "mlp"),
    rotary=False,
    norm="layer",
    gated=False,
)
_BERT = _GPT2._replace(
    defaults={"hidden_act": "gelu", "type_vocab_size": 2},
    needs=("max_position_embeddings", "intermediate_size"),
    decoder=False,
)
_DEEPSEEK = Family(
    needs=("moe_intermediate_size", "first_k_dense_replace", "n_shared_experts"),
    routed=True,
    latent=True,
)

# By `model_type`.
FAMILIES: Mapping[str, Family] = {
    "llama": Family(needs=()),
    "mistral": Family({"sliding_window": 4096}, sliding="all"),
    "qwen2": Family(_QWEN, biases=("qkv",), attention_biases=(), sliding="late"),
    "qwen3": Family({**_QWEN, "head_dim": 128}, sliding="late", head_norms=True),
    "gemma2": Family(
        {
            "tie_word_embeddings": True,
            "hidden_act": "gelu",
            "sliding_window": 4096,
            "attn_logit_softcapping": 50,
        },
        needs=("num_key_value_heads", "head_dim"),
        sliding="even",
        result_norms=True,
    ),
    "phi3": Family(needs=(), attention_biases=(), sliding="all"),
    "gpt2": _GPT2,
    "bert": _BERT,
    "roberta": _BERT,
    "mixtral": Family(sliding="all", routed=True),
    "qwen3_moe": Family(
        _QWEN,
        needs=("num_key_value_heads", "moe_intermediate_size"),
        sliding="all",
        routed=True,
        head_norms=True,
    ),
    "gpt_oss": Family(
        {"attention_bias": True, "sliding_window": 128},
        needs=("num_key_value_heads", "head_dim"),
        biases=("mlp", "router"),
        sliding="even",
        routed=True,
        sinks=True,
    ),
    "deepseek_v3": _DEEPSEEK,
    "kimi_k2": _DEEPSEEK,
}

# For the name under which a key is looked up, its others: GPT-2's, and those of later versions.
SPELLINGS: Mapping[str, tuple[str, ...]] = {
    "hidden_size": ("n_embd",),
    "num_hidden_layers": ("n_layer",),
    "num_attention_heads": ("n_head",),
    "intermediate_size": ("n_inner",),
    "max_position_embeddings": ("n_positions", "n_ctx"),
    "hidden_act": ("hidden_activation", "activation_function"),
    "num_experts": ("num_local_experts", "n_routed_experts"),
    "num_experts_per_tok": ("experts_per_token",),
    "dtype": ("torch_dtype",),
}

# For each `hidden_act`, the function of `spec.formula` that costs the same.
ACTIVATIONS: Mapping[str, str] = {
    **dict.fromkeys(("silu", "swish", "quick_gelu"), "silu"),
    **dict.fromkeys(("gelu", "gelu_new", "gelu_fast", "gelu_pytorch_tanh", "gelu_python"), "gelu"),
    **{name: name for name in ("relu", "tanh", "sigmoid")},
}
