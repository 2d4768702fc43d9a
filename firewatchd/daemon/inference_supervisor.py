"""The supervisor's side of the inference worker, which runs only while a GPU may work."""

import logging
from pathlib import Path

from firewatchd.daemon.fork_server import ForkServer
from firewatchd.daemon.ipc.channel import create_fd_pair
from firewatchd.daemon.ipc.inference_messages import ConnectInference
from firewatchd.daemon.ipc.worker_messages import WorkerKind, WorkerStarted
from firewatchd.daemon.worker_process import WorkerProcess

log = logging.getLogger(__name__)


class InferenceSupervisor:
    def __init__(self, fork_server: ForkServer, cache_directory: Path) -> None:
        self._fork_server = fork_server
        self._message = ConnectInference(cache_directory)
        self._unsent_fds: list[int] = []
        self._process: WorkerProcess | None = None

    def connect_client(self, client: WorkerProcess) -> None:
        """Sends `client` a channel to the inference worker, which is started if necessary."""
        client_fd, server_fd = create_fd_pair()
        client.send(self._message, client_fd)
        self._unsent_fds.append(server_fd)
        self._process = self._process or WorkerProcess(
            self._fork_server,
            WorkerKind.INFERENCE,
            "inference",
            self._handle_message,
            self._handle_exit,
            auto_restart=False,
        )
        if self._process.is_running:
            self._send_fds(self._process)

    def check_liveness(self) -> None:
        if self._process:
            self._process.check_liveness()

    async def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            await process.stop()
            self._send_fds(process)

    def _send_fds(self, process: WorkerProcess) -> None:
        """A process that is not running closes them, which its clients see as a failure."""
        while self._unsent_fds:
            process.send(self._message, self._unsent_fds.pop())

    def _handle_message(self, message: object) -> None:
        if isinstance(message, WorkerStarted) and self._process:
            self._send_fds(self._process)

    def _handle_exit(self, cause: str) -> None:
        log.debug("inference: the worker %s", cause)
        process, self._process = self._process, None
        if process:
            self._send_fds(process)
