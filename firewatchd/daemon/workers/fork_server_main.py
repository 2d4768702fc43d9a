"""The process that forks every worker, so that they share one copy of NumPy, OpenCV and FFmpeg.

multiprocessing's forkserver would import the command line again in each worker.
"""

import ctypes
import faulthandler
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NoReturn

import cv2

from firewatchd.daemon.ipc.channel import Channel
from firewatchd.daemon.ipc.worker_messages import LogMessage, WorkerKind, WorkerStarted
from firewatchd.daemon.workers.analysis_worker import run_analysis_worker
from firewatchd.daemon.workers.capture_worker import run_capture_worker
from firewatchd.daemon.workers.inference_worker import run_inference_worker

EntryPoint = Callable[[Channel], None]
"""A worker's main function. It takes its channel to the supervisor."""

ENTRY_POINTS: Mapping[WorkerKind, EntryPoint] = {
    WorkerKind.CAPTURE: run_capture_worker,
    WorkerKind.ANALYSIS: run_analysis_worker,
    WorkerKind.INFERENCE: run_inference_worker,
}
PR_SET_PDEATHSIG, PR_SET_NAME = 1, 15


class _SupervisorLogHandler(logging.Handler):
    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel = channel

    def emit(self, record: logging.LogRecord) -> None:
        self._channel.send(LogMessage(record.levelno, self.format(record)))


def _initialize_process(name: str, parent_pid: int) -> None:
    """Sets the name that `ps` shows, and has the kernel kill this process with its parent."""
    prctl = ctypes.CDLL(None).prctl
    prctl(PR_SET_NAME, name.encode())
    prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent_pid:
        os._exit(1)


def _run_worker(entry_point: EntryPoint, channel: Channel) -> NoReturn:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        channel.send(WorkerStarted(os.getpid()))
        logging.getLogger().addHandler(_SupervisorLogHandler(channel))
        logging.getLogger("firewatchd").setLevel(logging.DEBUG)
        logging.captureWarnings(True)
        with suppress(EOFError):
            entry_point(channel)
    except BaseException:
        logging.exception("the process failed")
    finally:
        os._exit(0)


def run_fork_server(entry_points: Mapping[WorkerKind, EntryPoint] = ENTRY_POINTS) -> None:
    """Serves `ForkWorker` requests. `sys.argv` holds the channel's fd and the supervisor's pid."""
    fd, supervisor_pid = map(int, sys.argv[1:])
    _initialize_process("fw-forkserver", supervisor_pid)
    # The supervisor handles SIGINT and SIGHUP for all. Ignoring SIGCHLD reaps the workers.
    for signal_number in (signal.SIGINT, signal.SIGHUP, signal.SIGCHLD):
        signal.signal(signal_number, signal.SIG_IGN)
    os.umask(0o077)
    faulthandler.enable()
    cv2.setNumThreads(0)  # Its pool costs more CPU than it saves on images this small.
    gc.collect()
    gc.freeze()  # Or each worker's collector would write to, and so copy, every shared page.
    requests, server_pid = Channel(fd), os.getpid()
    with suppress(EOFError):
        while True:
            for request in requests.receive():
                channel = Channel(requests.take_fd())
                if os.fork() == 0:
                    requests.close()
                    _initialize_process(request.kind, server_pid)
                    _run_worker(entry_points[request.kind], channel)
                channel.close()


if __name__ == "__main__":
    run_fork_server()
