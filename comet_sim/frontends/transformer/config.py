"""Reads a Hugging Face `config.json`."""

import json
from collections.abc import Mapping
from pathlib import Path

from comet_sim.errors import InputError, Place, located
from comet_sim.formats.dtypes import read_dtype
from comet_sim.formats.values import Table, Value, brief
from comet_sim.formats.yamlfile import from_data, read_text
from comet_sim.frontends.transformer.families import ACTIVATIONS, FAMILIES, SPELLINGS, Family
from comet_sim.spec.dtype import DTYPES, DType
from comet_sim.spec.transformer import Experts, Latent, Layer, Transformer, Types

MOST_LAYERS, MOST_EXPERTS, MOST_SIZE = 10_000, 65_536, 2**24
TYPE_SETTINGS = ("dtype", "weight_dtype", "up_dtype", "kv_dtype")
# Models are served at 16 bits unless their file says otherwise.
_USUAL_DTYPE = "bfloat16"
# Four bits an element, and a byte of scale for every 32.
_MXFP4 = DType(4.25, "float4")


def read_config(path: str, types: Mapping[str, DType], warnings: list[str]) -> Transformer:
    """`types` has those of `TYPE_SETTINGS` that are set. They replace the file's."""
    data = _data(path)
    kind = data.get("model_type")
    if not isinstance(kind, str):
        cause = "this is not a Hugging Face configuration, since it has no `model_type`"
        raise InputError(cause, Place(path), "Give the model's config.json.")
    family = FAMILIES.get(kind.strip().casefold())
    if family is None:
        cause = f"models of the type {brief(kind)} are not supported"
        raise InputError(cause, Place(path), f"The known types are: {', '.join(FAMILIES)}.")
    for key, others in SPELLINGS.items():
        if stated := [data[name] for name in (key, *others) if data.get(name) is not None]:
            data[key] = stated[0]
    config = from_data({**family.defaults, **data}, path).called("the configuration").table([])
    for key in family.needs:
        _required(config, key)
    name = Path(path).absolute().parent.name if Path(path).stem == "config" else Path(path).stem
    return _transformer(config, family, name, _types(config, types, warnings))


def _data(path: str) -> dict[str, object]:
    try:
        data = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        cut = error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
        cause = f"this is not valid JSON: {'the file is cut short' if cut else error.msg}"
        raise InputError(cause, Place(path, error.lineno), "Fetch or save it again.") from None
    except (RecursionError, ValueError):
        raise InputError(
            "the JSON is nested too deeply or a number is too long", Place(path)
        ) from None
    if not isinstance(data, dict):
        remedy = "If it is a recorded NoC trace, use `comet-sim replay`."
        raise InputError("the file does not hold keys with values", Place(path), remedy)
    return data


def _required(config: Table, key: str) -> Value:
    if found := config.get(key):
        return found
    names = " or ".join((key, *SPELLINGS.get(key, ())))
    raise config.value.error(f"the configuration lacks {names}", "Add it from the model's card.")


def _size(config: Table, key: str, default: int | None = None, most: int = MOST_SIZE) -> int:
    if default is not None and key not in config:
        return default
    return _required(config, key).integer(1, most)


def _transformer(config: Table, family: Family, name: str, types: Types) -> Transformer:
    width, heads = _size(config, "hidden_size"), _size(config, "num_attention_heads")
    kv_heads = heads if family.latent else _size(config, "num_key_value_heads", heads)
    if heads % kv_heads:
        raise config.value.error(
            f"num_key_value_heads is {kv_heads}, which does not divide the {heads} heads"
        )
    head_size, rotary_size, value_size = _head_sizes(config, family, width, heads)
    latent = None
    if family.latent:
        latent = Latent(config.integer("q_lora_rank", 0), _size(config, "kv_lora_rank"))
    if config.flag("add_cross_attention", False):
        raise config.value.error("layers of cross-attention are not supported")
    biases = set(family.biases)
    biases.update(family.attention_biases if config.flag("attention_bias", False) else ())
    biases.update(["mlp"] if config.flag("mlp_bias", False) else ())
    hidden = _size(config, "intermediate_size", None if family.gated else 4 * width)
    positions = config.integer("max_position_embeddings", 0)
    return Transformer(
        name=name,
        family=config.text("model_type").casefold(),
        layers=_layers(config, family),
        width=width,
        hidden=hidden,
        vocabulary=_size(config, "vocab_size"),
        heads=heads,
        kv_heads=kv_heads,
        head_size=head_size,
        rotary_size=rotary_size,
        value_size=value_size,
        latent=latent,
        experts=_experts(config, hidden) if family.routed else None,
        decoder=family.decoder,
        tied_head=config.flag("tie_word_embeddings", False),
        norm=family.norm,
        activation=ACTIVATIONS[config.choice("hidden_act", ACTIVATIONS, "silu")],
        gated=family.gated,
        biases=frozenset(biases),
        head_norms=family.head_norms,
        result_norms=family.result_norms,
        sinks=family.sinks,
        score_cap=config.number("attn_logit_softcapping", 0),
        learned_positions=0 if family.rotary else positions + config.integer("type_vocab_size", 0),
        most_positions=positions,
        types=types,
        place=config.place,
    )


def _head_sizes(config: Table, family: Family, width: int, heads: int) -> tuple[int, int, int]:
    """Of queries and keys, of their rotated part, and of values."""
    if family.latent:
        rotary = _size(config, "qk_rope_head_dim")
        return _size(config, "qk_nope_head_dim") + rotary, rotary, _size(config, "v_head_dim")
    if "head_dim" not in config and width % heads:
        cause = f"{heads} heads do not divide the hidden_size of {width}, and there is no head_dim"
        raise config.value.error(cause)
    size, key = _size(config, "head_dim", width // heads), "partial_rotary_factor"
    share = config.get(key) or config.table("rope_parameters").get(key)
    return size, int(size * (share.number(0, 1) if share else 1)) * family.rotary, size


def _experts(config: Table, hidden: int) -> Experts:
    total = _size(config, "num_experts", most=MOST_EXPERTS)
    hidden = _size(config, "moe_intermediate_size", hidden)
    shared = config.integer("n_shared_experts", 0, most=MOST_EXPERTS)
    return Experts(total, _size(config, "num_experts_per_tok", most=total), hidden, shared * hidden)


def _layers(config: Table, family: Family) -> tuple[Layer, ...]:
    count = _size(config, "num_hidden_layers", most=MOST_LAYERS)
    slides = family.sliding != "none" and config.flag("use_sliding_window", True)
    window = config.integer("sliding_window", 0) if slides else 0
    if listed := config.items("layer_types"):
        if len(listed) != count:
            cause = f"layer_types lists {len(listed)} layers, but num_hidden_layers is {count}"
            raise config.value.error(cause)
        kinds = ("full_attention", "sliding_attention")
        sliding = [each.choice(kinds, "type of layer") == kinds[1] for each in listed]
    else:
        first = config.integer("max_window_layers") if family.sliding == "late" else 0
        sliding = [i >= first and (family.sliding != "even" or i % 2 == 0) for i in range(count)]
    dense = {each.integer() for each in config.items("mlp_only_layers")}
    first_routed = config.integer("first_k_dense_replace", 0)
    # Qwen's step counts the layers from 1, and DeepSeek's from 0.
    step, frequency = _size(config, "decoder_sparse_step", 1), _size(config, "moe_layer_freq", 1)
    routed = (
        i >= first_routed and i not in dense and (i + 1) % step == i % frequency == 0
        for i in range(count)
    )
    return tuple(
        Layer(window * slide, family.routed and route)
        for slide, route in zip(sliding, routed, strict=True)
    )


def _types(config: Table, given: Mapping[str, DType], warnings: list[str]) -> Types:
    usual = given.get("dtype") or read_dtype(
        config.get("dtype") or config.value.holding(_USUAL_DTYPE)
    )
    types = Types(*[usual] * len(Types._fields))
    if weights := given.get("weight_dtype"):
        types = Types(usual, usual, weights, weights, weights, weights, usual)
    elif "dtype" not in given and "quantization_config" in config:
        types = _quantized(config.table("quantization_config"), types, warnings)
    return types._replace(
        cache=given.get("kv_dtype", usual), up_weights=given.get("up_dtype", types.up_weights)
    )


def _quantized(scheme: Table, types: Types, warnings: list[str]) -> Types:
    """Quantized checkpoints keep their embeddings, head, routers and norms as they were."""
    method = scheme.text("quant_method", "").casefold()
    if method == "mxfp4":
        return types._replace(up_weights=_MXFP4, down_weights=_MXFP4)
    bits = 4 * scheme.flag("load_in_4bit", False) or 8 * scheme.flag("load_in_8bit", False)
    if method in ("fp8", "fbgemm_fp8"):
        types = types._replace(operands=(weights := DTYPES["float8"]))
    elif (name := f"int{scheme.integer('bits', bits)}") in DTYPES:
        weights = DTYPES[name]
    else:
        text = f"the quantization {brief(method)} is unknown and ignored; use --set weight_dtype="
        warnings.append(located(text, scheme.place))
        return types
    return types._replace(attention_weights=weights, up_weights=weights, down_weights=weights)
