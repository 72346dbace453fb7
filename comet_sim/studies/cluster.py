"""A pool of workers on a Dask cluster, which may lose workers or its scheduler at any time."""

import logging
import pickle
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any

from comet_sim.errors import InputError
from comet_sim.run.pool import (
    TASKS_A_WORKER,
    Answer,
    ClusterLostError,
    Lost,
    Pool,
    Task,
)
from comet_sim.studies.version import code_digest

CONNECT_SECONDS = 10
# How long a run waits for a new worker after the last has died, or for a silent scheduler.
PATIENCE_SECONDS = 60.0
POLL_SECONDS = 1.0

_SAME_VERSION = "Install this version of comet-sim for the scheduler and every worker, and restart."


@contextmanager
def open_cluster(address: str, notice: Callable[[str], None]) -> Iterator[Pool]:
    try:
        import distributed
    except ImportError:
        remedy = "Install it with: pip install 'comet-sim[cluster]'"
        raise InputError("a scheduler needs Dask, which is not installed", remedy=remedy) from None
    with _quiet_client():
        try:
            client: Any = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError) as error:
            remedy = "Give the address that `dask scheduler` prints, such as tcp://127.0.0.1:8786."
            raise InputError(f"no Dask scheduler at {address!r}: {error}", remedy=remedy) from None
        try:
            cluster = _Cluster(client, address, notice)
            cluster.check_ready()
            yield cluster
        finally:
            with suppress(OSError):
                client.close(timeout=CONNECT_SECONDS)


@contextmanager
def _quiet_client() -> Iterator[None]:
    """Dask logs tracebacks and tables for the faults that this module reports in a line."""
    from distributed.versions import VersionMismatchWarning

    loggers = [logging.getLogger(f"distributed.{name}") for name in ("client", "batched")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


class _Cluster:
    shares_disk = False

    def __init__(self, client: Any, address: str, notice: Callable[[str], None]) -> None:
        self.client, self.address, self.notice = client, address, notice
        self.threads = 0
        self.polled_at = 0.0
        self.empty_since: float | None = None

    def check_ready(self) -> None:
        with self._connected():
            try:
                # Dask supports only a scheduler that has the same packages as its workers.
                found = self.client.run_on_scheduler(code_digest)
            except (ImportError, AttributeError) as error:
                found = error
            _check_version(f"the Dask scheduler at {self.address}", found)
            try:
                self.client.wait_for_workers(1, timeout=CONNECT_SECONDS)
            except TimeoutError:
                cause = f"the scheduler at {self.address} has no workers"
                remedy = f"Start some with: dask worker {self.address}"
                raise InputError(cause, remedy=remedy) from None
            self._check_workers()

    def run(
        self, function: Callable[[Task], Answer], tasks: Iterable[Task]
    ) -> Iterator[tuple[int, Answer | Lost]]:
        coming = enumerate(tasks)
        futures: dict[Any, int] = {}
        ended: SimpleQueue[Any] = SimpleQueue()
        while True:
            self._poll()
            room = max(0, TASKS_A_WORKER * max(1, self.threads) - len(futures))
            for index, task in islice(coming, room):
                call = _CallWhenLoaded(_call_if_same_version, code_digest(), function, task)
                with self._connected():
                    future = self.client.submit(pickle.loads, pickle.dumps(call), pure=False)
                    future.add_done_callback(ended.put)
                futures[future] = index
            if not futures:
                return
            try:
                future = ended.get(timeout=POLL_SECONDS)
            except Empty:
                continue
            try:
                answer = self._answer(future)
            except TimeoutError:
                # Its worker died holding the answer. The task runs again when there is another.
                future.add_done_callback(ended.put)
                continue
            yield futures.pop(future), answer

    def _answer(self, future: Any) -> Any:
        from distributed import KilledWorker

        if future.status == "error":
            with self._connected():
                error = future.exception()
                if isinstance(error, KilledWorker):
                    return Lost()
                # A worker that joined late may be unable to unpickle the task.
                self._check_workers()
            raise error

        # `future.result(timeout)` would wait for ever for an answer that is lost on the way.
        async def fetch() -> Any:
            return await future

        with self._connected(), suppress(TimeoutError):
            return self.client.sync(fetch, callback_timeout=CONNECT_SECONDS)
        raise TimeoutError

    def _poll(self) -> None:
        """Counts the workers now and then, and gives up if there have been none for too long."""
        now = time.monotonic()
        if now < self.polled_at + POLL_SECONDS:
            return
        self.polled_at = now
        with self._connected():
            self.threads = sum(self.client.nthreads(callback_timeout=PATIENCE_SECONDS).values())
        if self.threads:
            self.empty_since = None
        elif self.empty_since is None:
            self.empty_since = now
            self.notice(
                f"the last Dask worker has died; waiting {PATIENCE_SECONDS:g} s for another"
                f" (dask worker {self.address})"
            )
        elif now >= self.empty_since + PATIENCE_SECONDS:
            cause = f"the last Dask worker died, and no other came in {PATIENCE_SECONDS:g} s"
            raise ClusterLostError(cause, remedy=f"Start some with: dask worker {self.address}")

    def _check_workers(self) -> None:
        call = pickle.dumps(_CallWhenLoaded(code_digest))
        for worker, found in self.client.run(pickle.loads, call, on_error="return").items():
            # One that has just died is no reason to stop.
            if not isinstance(found, OSError):
                _check_version(f"the Dask worker at {worker}", found)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        """Gives one error for the many ways in which Dask shows that its scheduler has gone."""
        cause = f"the connection to the Dask scheduler at {self.address} was lost"
        lost = ClusterLostError(cause, remedy="Start it and its workers again.")
        if self.client.status != "running":
            raise lost
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError | CancelledError) or self.client.status != "running":
                raise lost from None
            raise


def _check_version(who: str, found: object) -> None:
    """`found` is what a call of `code_digest` gave or raised there."""
    if isinstance(found, ModuleNotFoundError) and found.name == "comet_sim":
        raise InputError(f"{who} does not have comet-sim installed", remedy=_SAME_VERSION)
    if found != code_digest():
        raise InputError(f"{who} has another version of comet-sim", remedy=_SAME_VERSION)


class _CallWhenLoaded:
    """A call that is made as it is unpickled, so that Dask handles only bytes and `pickle.loads`.

    A worker without our code then answers with an ImportError. If Dask itself failed to unpickle
    a task, the worker would shut down, and the task would be blamed for killing it.
    """

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self.function, self.arguments = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


def _call_if_same_version(digest: str, function: Callable[[Task], Answer], task: Task) -> Answer:
    """Runs on a worker, which may have joined after the others were checked."""
    _check_version("a Dask worker", digest)
    return function(task)
