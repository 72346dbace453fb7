import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial
from operator import call
from pathlib import Path

import pytest
from distributed import LocalCluster

import comet_sim
from comet_sim.formats import shipped
from comet_sim.run.pool import TASKS_A_WORKER, ClusterLostError, Lost
from comet_sim.studies import cluster as dask_pool
from comet_sim.studies.workers import open_pool
from tests.small_jobs import gemm_problem, gemm_template, run_cli, written

DIES = partial(os._exit, 1)
WITH_OURS = os.environ | {"PYTHONPATH": str(Path(comet_sim.__file__).parents[1])}
HIDE_OURS = """
class Hider:
    def find_spec(name, *_):
        if name == "comet_sim":
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, Hider)
"""
DASK_NODE = """
import asyncio, sys
from distributed import Scheduler, Worker
{first}
async def serve():
    node = await {node} host="127.0.0.1", dashboard=False, dashboard_address="127.0.0.1:0")
    print(node.address, flush=True)
    await node.finished()
asyncio.run(serve())
"""


def local_cluster(count, folder):
    return LocalCluster(
        n_workers=count,
        threads_per_worker=1,
        host="127.0.0.1",
        # Even with no dashboard the scheduler serves HTTP, by default on a fixed port.
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "allowed_failures": 1},
        local_directory=str(folder),
    )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with local_cluster(2, tmp_path_factory.mktemp("dask")) as started:
        yield started


@pytest.fixture
def elsewhere(cluster, monkeypatch, tmp_path):
    """Inputs by relative paths, in a folder that is not the workers': they cannot open them."""
    cluster.wait_for_workers(2, timeout=60)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_bytes((shipped.folder("hw_models") / "edge.yaml").read_bytes())
    written(tmp_path / "problem.yaml", gemm_problem(8, 2, 64))
    written(tmp_path / "template.yaml", gemm_template(64))
    return tmp_path


@pytest.fixture(scope="module")
def first_pids(cluster):
    return {nanny.pid for nanny in cluster.workers.values()}


@contextmanager
def losing_a_worker(cluster, pids):
    """Kills one of `pids` while it has a task. One that is just restarting may never come back."""
    ended, killed = threading.Event(), []

    def watch():
        while not killed and not ended.wait(0.001):
            for worker in list(cluster.scheduler.workers.values()):
                if worker.pid in pids and worker.processing and not killed:
                    os.kill(worker.pid, signal.SIGKILL)
                    killed.append(worker.pid)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
    assert killed


def test_a_cluster_that_loses_a_worker_gives_the_same_sweep(capsys, cluster, first_pids, elsewhere):
    words = ["sweep", "problem.yaml", "--arch=mine.yaml", "--vary=DRAM.bw=1,2,4,8,16", "--json"]
    _, here, _ = run_cli(capsys, *words, "--workers=1", "--out=here")
    with losing_a_worker(cluster, first_pids):
        status, there, _ = run_cli(capsys, *words, "--scheduler", cluster.scheduler_address)
    assert (status, there["failed"], there) == (0, 0, here)


def test_a_cluster_that_loses_a_worker_gives_the_same_search(cluster, first_pids, elsewhere):
    job = comet_sim.load("problem.yaml", arch="mine.yaml")
    search = partial(comet_sim.search, job, template="template.yaml", seconds=200)
    with losing_a_worker(cluster, first_pids):
        there = search(scheduler=cluster.scheduler_address)
    assert there.to_dict() == search(workers=1).to_dict()


def test_a_tuned_table_reaches_the_workers(capsys, cluster, elsewhere):
    written(elsewhere / "problem.yaml", gemm_problem(1, 2, 1))
    words = ["problem.yaml", "--arch=mine.yaml", "--tuned=table.yaml", "--json"]
    words += ["--scheduler", cluster.scheduler_address]
    _, found, _ = run_cli(capsys, "search", *words)
    _, swept, _ = run_cli(capsys, "sweep", *words, "--vary=arch=mine.yaml")
    (row,) = swept["rows"]
    assert (row["cycles"], "table.yaml" in row["mapping"]) == (found["best"]["cycles"], True)


def test_a_task_that_kills_every_dask_worker_is_given_up(cluster):
    with open_pool(scheduler=cluster.scheduler_address) as pool:
        assert dict(pool.run(call, [DIES])) == {0: Lost()}


def test_a_task_that_kills_its_process_costs_no_other():
    tasks = [partial(abs, -1), DIES, *(partial(abs, -n) for n in (3, 4, 5)), DIES]
    with open_pool(workers=2) as pool:
        assert dict(pool.run(call, tasks)) == {0: 1, 1: Lost(), 2: 3, 3: 4, 4: 5, 5: Lost()}


def test_a_scheduler_that_is_absent_or_has_no_workers_is_refused(monkeypatch, tmp_path):
    job = comet_sim.load(gemm_problem(1, 1, 1), arch="edge")
    with local_cluster(0, tmp_path) as empty:
        monkeypatch.setattr(dask_pool, "CONNECT_SECONDS", 1)
        with pytest.raises(comet_sim.InputError, match="has no workers"):
            comet_sim.search(job, scheduler=empty.scheduler_address)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(dask_pool, "CONNECT_SECONDS", 0.1)
        with pytest.raises(comet_sim.InputError, match="no Dask scheduler at"):
            comet_sim.search(job, scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")


def test_tasks_are_drawn_only_a_little_ahead():
    numbers = iter(range(10_000))
    with open_pool(workers=2) as pool:
        next(pool.run(abs, numbers))
    assert next(numbers) <= 2 * TASKS_A_WORKER


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_script_without_a_main_guard_gets_one_error(method, tmp_path):
    script = tmp_path / "study.py"
    script.write_text(
        "import multiprocessing\n"
        "from comet_sim.studies.workers import open_pool\n"
        f"multiprocessing.set_start_method({method!r}, force=True)\n"
        "with open_pool(workers=2) as pool:\n"
        "    print(list(pool.run(abs, [1, 2, 3])))\n"
    )
    done = subprocess.run(
        [sys.executable, script], capture_output=True, text=True, env=WITH_OURS, timeout=100
    )
    assert (done.returncode, done.stdout, done.stderr.count("Traceback")) == (1, "", 1)
    assert "has no `__main__` guard" in done.stderr


@pytest.fixture
def dask_process(tmp_path):
    """Starts a scheduler, or a worker for an address, after some code. Gives it and its address."""
    started = []

    def start(scheduler=None, first=""):
        node = f"Worker({scheduler!r}, nthreads=1," if scheduler else "Scheduler(port=0,"
        process = subprocess.Popen(
            [sys.executable, "-c", DASK_NODE.format(first=first, node=node)],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            cwd=tmp_path,
            env=WITH_OURS | {"DASK_TEMPORARY_DIRECTORY": str(tmp_path)},
        )
        started.append(process)
        return process, process.stdout.readline().strip()

    yield start
    for process in started:
        process.kill()
        process.communicate()


def sweep_on(capsys, address, out):
    problem = written(out / "problem.yaml", gemm_problem(8, 2, 64))
    vary = "--vary=DRAM.bw=" + ",".join(map(str, range(1, 41)))
    status, _, error = run_cli(
        capsys, "sweep", problem, "--arch=edge", vary, "--scheduler", address, "--out", out
    )
    return status, error.splitlines()


def test_a_scheduler_without_comet_sim_is_refused(capsys, dask_process, tmp_path):
    _, address = dask_process(first=HIDE_OURS)
    status, (cause, _) = sweep_on(capsys, address, tmp_path)
    assert status == 2
    assert cause == f"the Dask scheduler at {address} does not have comet-sim installed"


def test_a_worker_of_another_version_is_refused(capsys, dask_process, tmp_path):
    _, address = dask_process()
    _, worker = dask_process(address, "import comet_sim.studies.version as w; del w.code_digest")
    status, (cause, _) = sweep_on(capsys, address, tmp_path)
    assert (status, cause) == (2, f"the Dask worker at {worker} has another version of comet-sim")


def test_a_worker_that_joins_late_without_comet_sim_is_refused(dask_process):
    _, address = dask_process()
    first, _ = dask_process(address)
    with open_pool(scheduler=address) as pool:
        first.kill()
        _, late = dask_process(address, HIDE_OURS)
        with pytest.raises(comet_sim.InputError, match=f"{late} does not have comet-sim"):
            list(pool.run(abs, [1]))


@pytest.mark.parametrize("victim", ["worker", "scheduler"])
def test_a_lost_cluster_ends_a_sweep_with_its_points_saved(
    victim, capsys, dask_process, monkeypatch, tmp_path
):
    scheduler, address = dask_process()
    worker, _ = dask_process(address)

    def show(bar, words, done):
        if words.startswith("2 of"):
            monkeypatch.setattr(dask_pool, "CONNECT_SECONDS", 1)
            monkeypatch.setattr(dask_pool, "PATIENCE_SECONDS", 1)
            (worker if victim == "worker" else scheduler).kill()

    monkeypatch.setattr("comet_sim.cli.progress.TickingBar.show", show)
    monkeypatch.setattr(dask_pool, "POLL_SECONDS", 0.1)
    status, (*notices, cause, remedy) = sweep_on(capsys, address, tmp_path)
    if victim == "worker":
        (notice,) = notices
        assert "the last Dask worker has died; waiting 1 s" in notice
        assert cause == "the last Dask worker died, and no other came in 1 s"
    else:
        assert (notices, cause) == (
            [],
            f"the connection to the Dask scheduler at {address} was lost",
        )
    saved = len(list((tmp_path / "points").iterdir()))
    assert (status, saved >= 2, f"{saved} of 40 points are saved" in remedy) == (2, True, True)
    assert len((tmp_path / "sweep.csv").read_text().splitlines()) == 1 + saved


def test_a_search_that_loses_its_cluster_keeps_its_best(capsys, monkeypatch, tmp_path):
    def lost(climb):
        raise ClusterLostError("the last Dask worker died")

    monkeypatch.setattr("comet_sim.mapper.search.climb.Climb.simulate_comet_pick", lost)
    problem = written(tmp_path / "problem.yaml", gemm_problem(1, 2, 1))
    words = [problem, "--arch=edge", "--workers=1", "--tuned", tmp_path / "tuned.yaml"]
    status, text, error = run_cli(capsys, "search", *words)
    assert (status, "cluster was lost" in text, "worker died" in error) == (2, True, True)
    assert (tmp_path / "tuned.yaml").exists()
