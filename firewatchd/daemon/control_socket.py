"""The Unix socket in `state_dir` through which `firewatchd command` reaches the daemon.

Each message is one line of JSON. The daemon sends a deadline on its own clock, the client returns
it with the command, and the daemon answers. A command that waited for a stalled daemon has thus
expired by the time that its client reports a timeout.
"""

import asyncio
import logging
import os
import socket
from collections.abc import Generator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, Field

from firewatchd.alarms.commands import CommandRejectedError
from firewatchd.alarms.node_state import NodeState
from firewatchd.alarms.payloads import Event
from firewatchd.core.errors import UserError
from firewatchd.core.state_paths import StatePaths

log = logging.getLogger(__name__)

COMMAND_LIFETIME_SECONDS = 8.0
CLIENT_TIMEOUT_SECONDS = 10.0
_REBIND_INTERVAL_SECONDS = 2.0


class _Request(BaseModel):
    camera: str | None
    text: str
    user: str = Field(max_length=64)
    expires_at: float


class _Response(BaseModel):
    events: list[Event] = []
    error: str | None = None


@contextmanager
def _open_short_address(path: Path) -> Generator[str]:
    """Yields an address of `path` that fits the 108 bytes of a socket address."""
    descriptor = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}/{path.name}"
    finally:
        os.close(descriptor)


class ControlServer:
    """The socket has mode 0600, so only the service's user and root can connect."""

    def __init__(self, node_state: NodeState) -> None:
        self._node_state = node_state
        self._path = node_state.config.state_paths.control_socket

    async def run(self) -> None:
        """Serves until cancelled. Binds again if the socket is replaced or could not be created."""
        has_logged_error = False
        while True:
            try:
                listener = await asyncio.to_thread(self._bind_socket)
            except OSError as error:
                if not has_logged_error:
                    log.error("`firewatchd command` is unavailable: %s: %s", self._path, error)
                has_logged_error = True
                await asyncio.sleep(_REBIND_INTERVAL_SECONDS)
                continue
            # The cleanup would stat the short address, whose descriptor is closed by now.
            server = await asyncio.start_unix_server(
                self._serve_client, sock=listener, cleanup_socket=False
            )
            with closing(server):
                while await asyncio.to_thread(self._is_bound):
                    await asyncio.sleep(_REBIND_INTERVAL_SECONDS)

    def _is_bound(self) -> bool:
        """Whether the file at the socket's path is still the one that `_bind_socket` created."""
        with suppress(OSError):
            return os.path.samestat(self._path.stat(), self._socket_status)
        return False

    def _bind_socket(self) -> socket.socket:
        self._path.unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        try:
            os.fchmod(listener.fileno(), 0o600)
            with _open_short_address(self._path) as address:
                listener.bind(address)
            listener.listen()
            self._socket_status = self._path.stat()
        except OSError:
            listener.close()
            raise
        return listener

    async def _serve_client(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with closing(writer), suppress(OSError, ValueError):
            writer.write(f"{self._node_state.clock() + COMMAND_LIFETIME_SECONDS}\n".encode())
            line = await asyncio.wait_for(reader.readline(), CLIENT_TIMEOUT_SECONDS)
            request = _Request.model_validate_json(line)
            try:
                events = self._node_state.submit_command(
                    request.camera, request.text, f"cli {request.user}", request.expires_at
                )
                response = _Response(events=events)
            except CommandRejectedError as error:
                response = _Response(error=str(error))
            writer.write(response.model_dump_json(exclude_unset=True).encode() + b"\n")
            await writer.drain()


def send_command(state_dir: Path, camera_id: str | None, text: str, user: str) -> list[Event]:
    """Sends `text` to the daemon that uses `state_dir`, and returns the resulting events."""
    path = StatePaths(state_dir).control_socket
    try:
        with socket.socket(socket.AF_UNIX) as client, _open_short_address(path) as address:
            client.settimeout(CLIENT_TIMEOUT_SECONDS)
            client.connect(address)
            with client.makefile("rb") as stream:
                expires_at = float(stream.readline())
                request = _Request(camera=camera_id, text=text, user=user, expires_at=expires_at)
                client.sendall(request.model_dump_json().encode() + b"\n")
                response = _Response.model_validate_json(stream.readline())
    except FileNotFoundError, ConnectionRefusedError:
        raise UserError(f"{path}: no daemon is running with this state_dir. Start it") from None
    except PermissionError:
        raise UserError(f"{path}: permission denied. Run this as root, or as its owner") from None
    except OSError, ValueError:
        raise UserError(
            f"{path}: the daemon did not answer, and will not execute the command later. "
            "Check `firewatchd events`, then send it again"
        ) from None
    if response.error:
        raise CommandRejectedError(response.error)
    return response.events
