import os
import signal
import socket
import threading
from contextlib import contextmanager
from functools import partial
from operator import call

import pytest
from distributed import LocalCluster

import comet_sim
from comet_sim.explore import cluster as dask_pool
from comet_sim.explore.workers import Lost, open_pool
from comet_sim.readers import shipped
from tests.explore.explorer_cases import gemm_problem, gemm_template, run_cli, written

DIES = partial(os._exit, 1)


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
