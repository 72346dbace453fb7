"""Prefill and decoding: how often each runs its pass, and how long a pipeline keeps it waiting."""

from collections.abc import Callable, Mapping
from math import inf
from typing import NamedTuple

from comet_sim.frontends.transformer.memory import footprint
from comet_sim.frontends.transformer.passes import HEAD, PIPELINE, Batching, Pass, Step
from comet_sim.frontends.transformer.sizes import stages
from comet_sim.loading.transformer.settings import Asked
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.transformer import Split

# A pipeline takes prompts a few at a time, so that it fills sooner, but at least so many tokens.
_PIPELINED_TOKENS = 4096


class Phase(NamedTuple):
    name: str
    one: Pass
    passes: int
    # The tokens that it makes for each sequence.
    tokens: int


def phases(asked: Asked, hardware: Hardware, split: Split, macs_per_byte: float) -> list[Phase]:
    model, request = asked.model, asked.request
    whole = Batching.of(request.batch, split)
    few = whole._replace(sequences=_prefilled_at_once(asked, hardware, split, whole.sequences))
    prefill = Pass(model, request, split, few, False, macs_per_byte)
    found = [Phase("prefill", prefill, whole.sequences // few.sequences, 1)]
    if steps := request.generate - 1:
        decode = Pass(model, request, split, whole, True, macs_per_byte)
        found.append(Phase("decode", decode, steps, steps))
    return found


def _prefilled_at_once(asked: Asked, hardware: Hardware, split: Split, sequences: int) -> int:
    """All of a microbatch's prompts, unless their activations do not fit or a pipeline waits."""
    room_bytes = hardware.root_bytes or inf
    counts = [
        count
        for count in range(1, sequences + 1)
        if sequences % count == 0
        and sum(footprint(asked.model, asked.request, split, count)) <= room_bytes
    ]
    enough = (n for n in counts if split.pp > 1 and n * asked.request.prompt >= _PIPELINED_TOKENS)
    return next(enough, counts[-1])


def part_cycles(one: Pass, cycles: Callable[[Step], float]) -> dict[str, float]:
    """The time of one of each kind of layer, and of the other parts of a pass."""
    found = dict.fromkeys(one.counts, 0.0)
    for step in one.steps():
        own = cycles(step)
        for part in step.parts:
            found[part] += own
    return found


def working_cycles(phase: Phase, parts: Mapping[str, float]) -> float:
    """The time for which one microbatch is worked on or sent."""
    return phase.passes * sum(parts[name] * count for name, count in phase.one.counts.items())


def waiting_cycles(phase: Phase, parts: Mapping[str, float]) -> float:
    """The rest of the phase's time: the pipeline fills, drains, and waits for its slowest stage.

    In prefill the microbatches follow one another at the pace of that stage. In decoding each also
    waits for its own last token.
    """
    one = phase.one
    each = [sum(parts[layer.name] for layer in own) for own in stages(one.model, one.split.pp)]
    each[-1] += parts[HEAD]
    through = sum(each) + (len(each) - 1) * parts[PIPELINE]
    pace, microbatches = max(each) + parts[PIPELINE], one.batching.microbatches
    if one.decoding:
        total = phase.passes * max(through, microbatches * pace)
    else:
        total = through + (phase.passes * microbatches - 1) * pace
    return max(0.0, total - working_cycles(phase, parts))
