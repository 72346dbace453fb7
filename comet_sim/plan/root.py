"""What has to be in one chip's root memory at once, and the refusal if that is too much."""

from collections.abc import Iterable

from comet_sim.errors import InputError, Place
from comet_sim.plan.build import plan
from comet_sim.plan.fit import size_texts
from comet_sim.plan.held import fullest, held_in_root
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Workload

_MOST_NAMED = 4


def root_need(hardware: Hardware, workload: Workload) -> int:
    """The most bytes that a workload holds at once, or 0 if the root memory has no stated size."""
    if not hardware.root_bytes:
        return 0
    held = held_in_root(hardware, workload, plan(hardware, workload).statements)
    return check_root(hardware, fullest(held).items(), workload.problem.place)


def check_root(
    hardware: Hardware, sizes: Iterable[tuple[str, int]], place: Place, remedy: str = ""
) -> int:
    """The total of `sizes`, the (name, bytes) of tensors held together, if it fits."""
    largest = sorted(sizes, key=lambda item: -item[1])
    total = sum(size for _, size in largest)
    if not 0 < hardware.root_bytes < total:
        return total
    named, root = largest[:_MOST_NAMED], hardware.root
    need, room, *each = size_texts(total, hardware.root_bytes, *(size for _, size in named))
    parts = ", ".join(f"{name} {text}" for (name, _), text in zip(named, each, strict=True))
    if len(largest) > len(named):
        parts += f" and {len(largest) - len(named)} more"
    where = f"each chip's {root}" if hardware.chips > 1 else root
    raise InputError(
        f"the work needs {need} of {where} at once, but {root} holds {room}",
        place,
        f"{parts}. {remedy or 'Use smaller sizes or fewer bits, or spread it over more chips'}, "
        f"or raise {root}.depth.",
    )
