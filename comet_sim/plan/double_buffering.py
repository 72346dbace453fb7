"""Which buffers of a memory get a second slot, so that one tile moves while another is in use."""

from collections.abc import Callable, Iterable
from typing import TypeVar

Candidate = TypeVar("Candidate")


def without_second_slot(
    candidates: Iterable[Candidate],
    slot_bits: Callable[[Candidate], int],
    fits: Callable[[list[Candidate]], bool],
) -> list[Candidate]:
    """Gives out second slots, to the smallest tiles first, and returns those left without.

    `fits` says whether the memory has room if just the given candidates have two slots. The plan
    answers from addresses, and the builder from an estimate.
    """
    doubled: list[Candidate] = []
    refused: list[Candidate] = []
    for candidate in sorted(candidates, key=slot_bits):
        (doubled if fits([*doubled, candidate]) else refused).append(candidate)
    return refused
