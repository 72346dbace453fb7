"""The interface of a pool of workers. `studies/workers.py` opens one.

A task carries all that it needs and returns all that it makes, so workers need share no disk.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol, TypeVar

from comet_sim.errors import InputError

Task = TypeVar("Task")
Answer = TypeVar("Answer")

# This many tasks are submitted for each worker, so that none waits for its next.
TASKS_A_WORKER = 4


class ClusterLostError(InputError):
    """The Dask scheduler, or the last of its workers, went away in the middle of a run."""


class Lost(NamedTuple):
    """The answer to a task that kills its worker whenever it is tried."""

    reason: str = "its worker process died, perhaps for lack of memory"


class Pool(Protocol):
    """Workers that run independent tasks."""

    # Whether its workers can open the files that this process can.
    shares_disk: bool

    def run(
        self, function: Callable[[Task], Answer], tasks: Iterable[Task]
    ) -> Iterator[tuple[int, Answer | Lost]]:
        """Yields each task's index and answer as it ends. `tasks` is read only a little ahead."""
