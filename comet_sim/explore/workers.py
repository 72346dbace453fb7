"""Runs independent tasks here, in local processes, or on a Dask cluster.

A task carries all that it needs and returns all that it makes, so workers share no disk.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

from comet_sim.errors import InputError

Task = TypeVar("Task")
Answer = TypeVar("Answer")

MAX_WORKERS = 1024
CONNECT_SECONDS = 10


class Lost(NamedTuple):
    """The answer to a task that kills its worker whenever it is tried."""

    reason: str = "its worker process died, perhaps for lack of memory"


class Pool(Protocol):
    def run(
        self, function: Callable[[Task], Answer], tasks: Sequence[Task]
    ) -> Iterator[tuple[int, Answer | Lost]]:
        """Each task's index and answer, in the order in which they end."""


@contextmanager
def open_pool(workers: int | None = None, scheduler: str | None = None) -> Iterator[Pool]:
    """The cluster at `scheduler`, or else `workers` processes: by default one a core."""
    if workers is not None and scheduler is not None:
        raise InputError("a cluster has its own workers", remedy="Give workers or a scheduler.")
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"workers must be from 1 to {MAX_WORKERS}, but is {workers}")
    if scheduler is not None:
        with _connect(scheduler) as client:
            yield _Cluster(client)
    elif workers == 1:
        yield _Here()
    else:
        local = _Processes(workers)
        try:
            yield local
        finally:
            local.executor.shutdown(cancel_futures=True)


class _Here:
    def run(
        self, function: Callable[[Task], Answer], tasks: Sequence[Task]
    ) -> Iterator[tuple[int, Answer | Lost]]:
        return enumerate(map(function, tasks))


class _Processes:
    def __init__(self, workers: int | None) -> None:
        self.workers = workers
        self.executor = ProcessPoolExecutor(workers, initializer=_follow_parent)

    def run(
        self, function: Callable[[Task], Answer], tasks: Sequence[Task]
    ) -> Iterator[tuple[int, Answer | Lost]]:
        left = dict(enumerate(tasks))
        while left:
            yield from self._attempt(function, left, list(left))
            # One death fails every task in hand. Tasks start in order, so the culprit is among
            # the first that are left: those run alone, to tell which it is.
            for index in list(left)[: self.workers or os.cpu_count()]:
                yield from self._attempt(function, left, [index])
                if index in left:
                    del left[index]
                    yield index, Lost()

    def _attempt(
        self, function: Callable[[Task], Answer], left: dict[int, Task], indices: list[int]
    ) -> Iterator[tuple[int, Answer]]:
        try:
            futures = {self.executor.submit(function, left[index]): index for index in indices}
            for future in as_completed(futures):
                answer = future.result()
                del left[futures[future]]
                yield futures[future], answer
        except BrokenProcessPool:
            self.executor.shutdown()
            self.executor = ProcessPoolExecutor(self.workers, initializer=_follow_parent)


def _follow_parent() -> None:
    """Makes a worker end with the process that started it, even one that was killed."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class _Cluster(NamedTuple):
    client: Any

    def run(
        self, function: Callable[[Task], Answer], tasks: Sequence[Task]
    ) -> Iterator[tuple[int, Answer | Lost]]:
        import distributed

        # Bound into a partial, a task is opaque: Dask would search its tuples for keys of its own.
        futures = {
            self.client.submit(partial(function, task), pure=False): index
            for index, task in enumerate(tasks)
        }
        for future in distributed.as_completed(futures, loop=self.client.loop):  # type: ignore[no-untyped-call]
            try:
                answer = future.result()
            except distributed.KilledWorker:
                answer = Lost()
            except distributed.CancelledError:
                raise InputError("the connection to the Dask scheduler was lost") from None
            yield futures[future], answer


def _connect(address: str) -> Any:
    try:
        import distributed
    except ImportError:
        remedy = "Install it with: pip install 'comet-sim[cluster]'"
        raise InputError("a scheduler needs Dask, which is not installed", remedy=remedy) from None
    try:
        client: Any = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        remedy = "Give the address that `dask scheduler` prints, such as tcp://127.0.0.1:8786."
        raise InputError(f"no Dask scheduler at {address!r}: {error}", remedy=remedy) from None
    try:
        client.wait_for_workers(1, timeout=CONNECT_SECONDS)
    except TimeoutError:
        client.close()
        remedy = f"Start some with: dask worker {address}"
        raise InputError(f"the scheduler at {address} has no workers", remedy=remedy) from None
    return client
