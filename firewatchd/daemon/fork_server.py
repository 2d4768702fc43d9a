"""The supervisor's handle on the process that forks the workers."""

import os
import subprocess
import sys
from pathlib import Path

from firewatchd.daemon.ipc.async_channel import AsyncChannel
from firewatchd.daemon.ipc.channel import create_fd_pair
from firewatchd.daemon.ipc.worker_messages import ForkWorker, WorkerKind

FORK_SERVER_MODULE = "firewatchd.daemon.workers.fork_server_main"
WORKER_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}


class ForkServer:
    """Runs `python -m module` when a worker is first needed, and again if it has exited."""

    def __init__(self, module: str = FORK_SERVER_MODULE) -> None:
        self._module = module
        self._process: subprocess.Popen[bytes] | None = None
        self._channel: AsyncChannel | None = None

    def fork_worker(self, kind: WorkerKind) -> int:
        """Returns the supervisor's end of the new worker's channel."""
        if not self._channel or not self._channel.is_open:
            self.kill()
            self._channel = self._start_process()
        supervisor_fd, worker_fd = create_fd_pair()
        self._channel.send(ForkWorker(kind), worker_fd)
        return supervisor_fd

    def kill(self) -> None:
        """Kills the fork server, and with it every worker."""
        if self._channel:
            self._channel.close()
        if self._process:
            self._process.kill()
            self._process.wait()

    def _start_process(self) -> AsyncChannel:
        supervisor_fd, server_fd = create_fd_pair()
        channel = AsyncChannel(supervisor_fd, lambda _: None)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-m", self._module, str(server_fd), str(os.getpid())],
                cwd=Path(__file__).parents[2],  # -m imports from here, not the user's directory.
                env=WORKER_ENVIRONMENT | os.environ,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[server_fd],
                start_new_session=True,
            )
        except OSError:
            channel.close()
            raise
        finally:
            os.close(server_fd)
        return channel
