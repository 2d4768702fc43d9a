import threading

import pytest

from firewatchd.inference.job_runner import BackgroundJobRunner

TIMEOUT_SECONDS = 30


def test_waiting_jobs_run_by_priority_and_a_cancelled_one_does_not():
    runner, release, order = BackgroundJobRunner(), threading.Event(), []
    runner.submit_job(release.wait, priority=9)
    futures = {
        name: runner.submit_job(lambda name=name: order.append(name), priority)
        for name, priority in [("view", 0), ("weak", 1), ("gone", 5), ("strong", 3), ("later", 1)]
    }
    futures["gone"].cancel()
    release.set()
    futures["view"].result(TIMEOUT_SECONDS)
    assert order == ["strong", "weak", "later", "view"]


def test_failed_job_leaves_the_thread_running():
    runner = BackgroundJobRunner()
    with pytest.raises(ZeroDivisionError):
        runner.submit_job(lambda: 1 / 0, priority=0).result(TIMEOUT_SECONDS)
    assert runner.submit_job(lambda: 2, priority=0).result(TIMEOUT_SECONDS) == 2
