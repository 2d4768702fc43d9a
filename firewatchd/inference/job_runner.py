"""Runs slow model calls: at once in a scan, and beside the frame loop in the daemon."""

import itertools
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import PriorityQueue
from typing import Any, Protocol


class JobRunner(Protocol):
    def submit_job[T](self, job: Callable[[], T], priority: float) -> Future[T]:
        """The future holds the result of `job`, or its exception."""


class InlineJobRunner:
    """Runs each job in the caller's thread, so results do not depend on timing."""

    def submit_job[T](self, job: Callable[[], T], priority: float) -> Future[T]:
        _run_job(job, future := Future[T]())
        return future


class BackgroundJobRunner:
    """Runs jobs on one thread: the highest priority first, and equal ones in their order."""

    def __init__(self) -> None:
        self._queue: PriorityQueue[tuple[float, int, Callable[[], Any], Future[Any]]]
        self._queue, self._sequence_numbers = PriorityQueue(), itertools.count()
        threading.Thread(target=self._run_jobs, name="semantic", daemon=True).start()

    def submit_job[T](self, job: Callable[[], T], priority: float) -> Future[T]:
        self._queue.put((-priority, next(self._sequence_numbers), job, future := Future[T]()))
        return future

    def _run_jobs(self) -> None:
        while True:
            _run_job(*self._queue.get()[2:])


def _run_job[T](job: Callable[[], T], future: Future[T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(job())
        except Exception as error:
            future.set_exception(error)
