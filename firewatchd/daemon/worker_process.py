"""One worker process across its restarts: started, monitored, and killed if it hangs."""

import asyncio
import logging
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from firewatchd.config.secrets import redact_secrets
from firewatchd.core.backoff import Backoff
from firewatchd.daemon.fork_server import ForkServer
from firewatchd.daemon.ipc.async_channel import AsyncChannel
from firewatchd.daemon.ipc.worker_messages import (
    LogMessage,
    ModelsLoading,
    StopWorker,
    WorkerKind,
    WorkerStarted,
)

HANG_TIMEOUT_SECONDS = 8
START_TIMEOUT_SECONDS = 60
RESTART_DELAY_SECONDS = (0.25, 8.0)
"""The first and the longest delay."""
STABLE_LIFETIME_SECONDS = 20.0
"""A worker that ran this long is restarted after the first delay again."""
STOP_TIMEOUT_SECONDS = 3.0
"""Enough to finish an evidence file."""

log = logging.getLogger(__name__)


class WorkerProcess:
    def __init__(
        self,
        fork_server: ForkServer,
        kind: WorkerKind,
        log_label: str,
        handle_message: Callable[[object], None],
        handle_exit: Callable[[str], None],
        *,
        auto_restart: bool = True,
    ) -> None:
        """`handle_message` gets each process's messages, from `WorkerStarted` on.

        `handle_exit` gets a predicate such as "exited" or "hung", unless `stop` ended the process.
        """
        self._fork_server, self._kind, self._log_label = fork_server, kind, log_label
        self._handle_message, self._handle_exit = handle_message, handle_exit
        self._auto_restart = auto_restart
        self._channel: AsyncChannel | None = None
        self._backoff = Backoff(*RESTART_DELAY_SECONDS)
        self._restart_timer: asyncio.TimerHandle | None = None
        self._started_at = 0.0
        self._remaining_seconds = 0
        self._has_stopped = asyncio.Event()
        self._is_stopping = False
        self.pid: int | None = None
        self._start_process()

    @property
    def is_running(self) -> bool:
        return self.pid is not None and not self._is_stopping

    def send(self, message: object, fd: int | None = None) -> None:
        """Takes over `fd`. Drops the message unless the worker runs: a restart resends all."""
        if self._channel and self.is_running:
            self._channel.send(message, fd)
        elif fd is not None:
            os.close(fd)

    def check_liveness(self) -> None:
        """Call it once a second. Counting calls, not time, survives a pause of the supervisor."""
        self._remaining_seconds -= 1
        if self._channel and self._remaining_seconds < 0:
            if self.pid is None:
                self._fork_server.kill()
            self._kill_process()
            self._finish_process("hung")

    async def stop(self) -> None:
        if self._restart_timer:
            self._restart_timer.cancel()
        self.send(StopWorker())
        self._is_stopping = True
        try:
            if self.pid is not None:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._has_stopped.wait(), STOP_TIMEOUT_SECONDS)
        finally:
            self._kill_process()
            self._finish_process("stopped")

    def _start_process(self) -> None:
        self._started_at, self._remaining_seconds = time.monotonic(), START_TIMEOUT_SECONDS
        try:
            fd = self._fork_server.fork_worker(self._kind)
            self._channel = AsyncChannel(fd, self._receive_message)
        except OSError as error:
            cause = f"cannot start ({error.strerror})"
            asyncio.get_running_loop().call_soon(self._finish_process, cause)

    def _receive_message(self, message: object) -> None:
        match message:
            case None:
                self._finish_process("exited")
            case LogMessage(level, text):
                log.log(level, "%s: %s", self._log_label, redact_secrets(text))
            case ModelsLoading(timeout_seconds):
                self._remaining_seconds = timeout_seconds
            case WorkerStarted(pid):
                self.pid, self._remaining_seconds = pid, START_TIMEOUT_SECONDS
                self._handle_message(message)
            case _:
                self._remaining_seconds = HANG_TIMEOUT_SECONDS
                self._handle_message(message)

    def _kill_process(self) -> None:
        # The pid cannot have been reused: the worker's end of the channel is still open.
        if self.pid is not None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)

    def _finish_process(self, cause: str) -> None:
        if self._channel:
            self._channel.close()
        self._channel = self.pid = None
        if self._is_stopping:
            self._has_stopped.set()
            return
        if self._auto_restart:
            if time.monotonic() - self._started_at > STABLE_LIFETIME_SECONDS:
                self._backoff.reset()
            log.warning("%s: the worker %s; restarting it", self._log_label, cause)
            loop = asyncio.get_running_loop()
            self._restart_timer = loop.call_later(self._backoff.next_delay(), self._start_process)
        self._handle_exit(cause)
