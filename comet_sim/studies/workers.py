"""Runs independent tasks in this process, in local processes, or on a Dask cluster."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from itertools import islice

from comet_sim.errors import InputError
from comet_sim.run.pool import TASKS_A_WORKER, Answer, Lost, Pool, Task

MAX_WORKERS = 1024

_LOG = logging.getLogger("comet_sim")


@contextmanager
def open_pool(
    workers: int | None = None,
    scheduler: str | None = None,
    notice: Callable[[str], None] = _LOG.warning,
) -> Iterator[Pool]:
    """The cluster at `scheduler`, or else `workers` processes: by default one a core.

    `notice` is given what the user should hear while the tasks run.
    """
    if workers is not None and scheduler is not None:
        raise InputError("a cluster has its own workers", remedy="Give workers or a scheduler.")
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"workers must be from 1 to {MAX_WORKERS}, but is {workers}")
    if scheduler is not None:
        from comet_sim.studies.cluster import open_cluster

        with open_cluster(scheduler, notice) as cluster:
            yield cluster
    elif workers == 1:
        yield _Here()
    else:
        local = _Processes(workers)
        try:
            yield local
        finally:
            local.executor.shutdown(cancel_futures=True)


class _Here:
    """Runs the tasks in this process, one after another."""

    shares_disk = True

    def run(
        self, function: Callable[[Task], Answer], tasks: Iterable[Task]
    ) -> Iterator[tuple[int, Answer | Lost]]:
        return enumerate(map(function, tasks))


class _Processes:
    """Runs the tasks in local processes, and survives the death of any of them."""

    shares_disk = True

    def __init__(self, workers: int | None) -> None:
        if getattr(multiprocessing.current_process(), "_inheriting", False):
            # This is itself a worker, still importing a script that has no `__main__` guard. It
            # leaves quietly, and the process that started it gives the one error.
            raise SystemExit(1)
        self.workers = workers
        self.count = workers or os.cpu_count() or 1
        self.executor = self._started()

    def _started(self) -> ProcessPoolExecutor:
        """Tries an empty task first, so that no real one is blamed if workers cannot start."""
        executor = ProcessPoolExecutor(self.workers, initializer=_follow_parent)
        try:
            executor.submit(int).result()
        except (BrokenProcessPool, EOFError, ConnectionError):
            executor.shutdown()
            cause = "the worker processes ended while starting, as they do when the script that"
            cause += " they import has no `__main__` guard"
            remedy = 'Put its work under `if __name__ == "__main__":`, or pass workers=1.'
            raise InputError(cause, remedy=remedy) from None
        return executor

    def run(
        self, function: Callable[[Task], Answer], tasks: Iterable[Task]
    ) -> Iterator[tuple[int, Answer | Lost]]:
        coming = enumerate(tasks)
        in_hand: dict[int, Task] = {}
        while True:
            yield from self._attempt(function, in_hand, coming)
            if not in_hand:
                return
            # One death fails every task in hand. Tasks start in order, so the culprit is among
            # the first that are left: those run alone, to tell which it is.
            for index in list(in_hand)[: self.count]:
                alone = {index: in_hand.pop(index)}
                yield from self._attempt(function, alone, iter(()))
                if alone:
                    yield index, Lost()

    def _attempt(
        self,
        function: Callable[[Task], Answer],
        in_hand: dict[int, Task],
        coming: Iterator[tuple[int, Task]],
    ) -> Iterator[tuple[int, Answer]]:
        """Runs tasks until all have ended or a worker dies. Unfinished ones stay in `in_hand`."""
        futures: dict[Future[Answer], int] = {}
        try:
            for index, task in in_hand.items():
                futures[self.executor.submit(function, task)] = index
            while True:
                for index, task in islice(coming, TASKS_A_WORKER * self.count - len(futures)):
                    in_hand[index] = task
                    futures[self.executor.submit(function, task)] = index
                if not futures:
                    return
                for future in wait(futures, return_when=FIRST_COMPLETED).done:
                    answer, index = future.result(), futures.pop(future)
                    del in_hand[index]
                    yield index, answer
        except BrokenProcessPool:
            self.executor.shutdown()
            self.executor = self._started()


def _follow_parent() -> None:
    """Makes a worker end with the process that started it, even one that was killed."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
