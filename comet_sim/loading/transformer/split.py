"""Chooses how a model is split over the chips, or says why it cannot be."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from math import inf, prod

from comet_sim.errors import InputError
from comet_sim.frontends.transformer.memory import footprint
from comet_sim.loading.transformer.settings import Asked
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.transformer import Split, Transformer
from comet_sim.views.readable import size

# How far a refusal looks for a number of chips that would do.
_MOST_CHIPS = 4096


def choose_split(asked: Asked, hardware: Hardware, cycles: Callable[[Split], float]) -> Split:
    """Of the splits that use every chip and fit, the one with the fewest `cycles`."""
    _check_degrees(asked.model, asked.degrees, hardware.chips)
    allowed = list(_splits(asked.model, hardware.chips, asked.degrees))
    if not allowed:
        raise _no_split(asked, hardware.chips)
    room_bytes = hardware.root_bytes or inf
    fitting = [each for each in allowed if _need(asked, each) <= room_bytes]
    if not fitting:
        raise _too_large(asked, hardware, allowed)
    return min(fitting, key=cycles) if fitting[1:] else fitting[0]


def _need(asked: Asked, split: Split, batch: int = 0) -> int:
    request = asked.request._replace(batch=batch or asked.request.batch)
    return sum(footprint(asked.model, request, split))


def _obstacle(model: Transformer, name: str, degree: int) -> str:
    """Why the model does not allow this degree of tp, pp or ep, or "" if it does."""
    if name == "tp" and model.heads % degree:
        return f"does not divide the {model.heads} heads"
    if name == "tp" and model.kv_heads % degree and degree % model.kv_heads:
        return f"neither divides the {model.kv_heads} heads of keys and values nor is a multiple"
    if name == "pp" and degree > len(model.layers):
        return f"is more stages than the {len(model.layers)} layers"
    if name == "ep" and degree > 1 and not any(layer.routed for layer in model.layers):
        return "spreads experts, but this model has none"
    if name == "ep" and model.experts and model.experts.total % degree:
        return f"does not divide the {model.experts.total} experts"
    return ""


def _check_degrees(model: Transformer, degrees: Mapping[str, int], chips: int) -> None:
    for name, degree in degrees.items():
        if reason := _obstacle(model, name, degree):
            others = [str(n) for n in _divisors(chips) if not _obstacle(model, name, n)]
            remedy = f"On {_chips(chips)}, {name} can be {', '.join(others)}."
            raise InputError(f"{name}={degree} {reason}", model.place, remedy)


def _splits(model: Transformer, chips: int, degrees: Mapping[str, int]) -> Iterator[Split]:
    for pp in _divisors(chips):
        for ep in _divisors(chips // pp):
            split = Split(chips // pp // ep, pp, ep)
            named = split._asdict().items()
            if all(degrees.get(k, n) == n and not _obstacle(model, k, n) for k, n in named):
                yield split


def _divisors(count: int) -> list[int]:
    return [n for n in range(1, count + 1) if count % n == 0]


def _chips(count: int) -> str:
    return "1 chip" if count == 1 else f"{count:,} chips"


def _no_split(asked: Asked, chips: int) -> InputError:
    model, degrees = asked.model, asked.degrees
    cause = f"no split of this model uses exactly {_chips(chips)}"
    if degrees:
        cause += " with " + ", ".join(f"{name}={degree}" for name, degree in degrees.items())
    rules = [
        f"tp must divide the {model.heads} heads",
        f"pp can be at most {len(model.layers)}",
        f"ep must divide the {model.experts.total} experts" if model.experts else "ep is 1",
    ]
    remedy = f"tp x pp x ep must be the number of chips; {', '.join(rules)}."
    remedy += f" Try --chips {prod(degrees.values())}." if degrees else ""
    return InputError(cause, model.place, remedy)


def _too_large(asked: Asked, hardware: Hardware, allowed: list[Split]) -> InputError:
    model, request, room_bytes = asked.model, asked.request, hardware.root_bytes
    split = min(allowed, key=lambda each: _need(asked, each))
    held = footprint(model, request, split)
    each = f" on each of {_chips(hardware.chips)} ({split})" if hardware.chips > 1 else ""
    cause = (
        f"the model does not fit: it needs {size(sum(held))}{each}, but {hardware.root} holds "
        f"{size(room_bytes)} (weights {size(held.weight_bytes)}, cache "
        f"{size(held.kv_cache_bytes)}, activations {size(held.activation_bytes)})"
    )

    def fits(chips: int) -> bool:
        return any(_need(asked, each) <= room_bytes for each in _splits(model, chips, {}))

    ways = []
    # No chip can hold less than an even share of the weights and the cache.
    least = max(1, sum(footprint(model, request, Split())[:2]) // room_bytes)
    if fewest := next(filter(fits, range(least, _MOST_CHIPS + 1)), 0):
        free = f", with {' and '.join(asked.degrees)} left out" if asked.degrees else ""
        ways.append(f"The fewest chips that hold it are {fewest}{free}.")
    batches = range(1, request.batch)
    if largest := bisect_left(
        batches, True, key=lambda batch: all(_need(asked, s, batch) > room_bytes for s in allowed)
    ):
        ways.append(f"The largest batch that fits on {_chips(hardware.chips)} is {largest}.")
    ways.append("A narrower weight_dtype or kv_dtype needs less.")
    return InputError(cause, model.place, " ".join(ways))
