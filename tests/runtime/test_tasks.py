"""Work on a real dask cluster, which these tests start on loopback, equals the serial result."""

import socket
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor

import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, KilledWorker, LocalCluster
from distributed.comm import CommClosedError
from linear_models import line, lines

import popdyn
from popdyn.runtime import tasks


@pytest.fixture(scope="module")
def client():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def fitted():
    return popdyn.FOCE().fit(line(), lines())


class Sabotaged(Executor):
    """Kills one of the cluster's own workers while it holds the work's third task."""

    def __init__(self, client, marker):
        self.client, self.marker, self.count = client, marker, 0
        self.executor = client.get_executor(pure=False)

    def submit(self, function, *arguments):
        self.count += 1
        marker, doomed = self.marker, self.count == 3

        def task():
            if doomed and not marker.exists():
                marker.touch()
                psutil.Process().kill()
            return function(*arguments)

        return self.executor.submit(task)


def bootstrap(fit, executor):
    return popdyn.bootstrap(fit, 12, seed=1, executor=executor).estimates


def profile(fit, executor):
    return popdyn.profile(fit, executor=executor).curves


def starts(fit, executor):
    found = popdyn.FOCE(starts=5).fit(line(), fit.data, executor)
    return pd.concat([found.estimates, pd.DataFrame({"starts": found.record["starts"]})])


JOBS = [bootstrap, profile, starts]


@pytest.mark.parametrize("job", JOBS)
def test_results_equal_the_serial_ones_also_when_a_worker_is_killed(client, fitted, job, tmp_path):
    serial = job(fitted, None)
    with tasks.scheduler(client.scheduler.address) as executor:
        pd.testing.assert_frame_equal(job(fitted, executor), serial, check_exact=True)
    found = job(fitted, Sabotaged(client, tmp_path / "killed"))
    pd.testing.assert_frame_equal(found, serial, check_exact=True)
    assert (tmp_path / "killed").exists()


def test_batches_on_threads_equal_single_refits(fitted):
    with ThreadPoolExecutor(2) as executor:
        found = popdyn.bootstrap(fitted, 105, seed=1, executor=executor)
    assert np.array_equal(found.estimates, popdyn.bootstrap(fitted, 105, seed=1).estimates)


@pytest.mark.parametrize(
    "fault", [BrokenExecutor(), KilledWorker("task", None, 3), CommClosedError(), TimeoutError()]
)
def test_a_pool_that_breaks_loses_no_finished_task(fault):
    class Breaking(Executor):
        def submit(self, function, *arguments):
            future = Future()
            if arguments[-1] < 0:
                future.set_exception(fault)
            else:
                future.set_result(function(*arguments))
            return future

    found = tasks.until_stopped(float, [(-1,), (2,), (-1,), (3,)], Breaking(), "work")
    assert found == ({1: 2, 3: 3}, "the executor's failure")
    with pytest.raises(BrokenExecutor):
        tasks.until_stopped(float, [(-1,)], Breaking(), "work")


def test_a_pool_that_takes_no_more_tasks_loses_none_either():
    class Closing(ThreadPoolExecutor):
        def submit(self, function, *arguments):
            if arguments[-1] == 3:
                self.shutdown()
            return super().submit(function, *arguments)

    found = tasks.until_stopped(float, [(1,), (2,), (3,)], Closing(1), "work")
    assert found == ({0: 1, 1: 2}, "the executor's failure")


def test_a_tasks_own_error_is_raised_as_it_is(client):
    with pytest.raises(ValueError, match="could not convert"):
        tasks.until_stopped(float, [(1,), ("x",)], client.get_executor(pure=False), "work")


def test_an_unreachable_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(tasks, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with (
            pytest.raises(popdyn.ModelError, match=f"No dask scheduler answers at '{address}'"),
            tasks.scheduler(address),
        ):
            pass
