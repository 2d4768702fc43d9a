"""POST /api/command: the role that a command needs, and its deadline."""

import socket
import struct
import time
from contextlib import suppress

from aiohttp import web

from firewatchd.alarms.commands import CommandRejectedError, parse_command
from firewatchd.alarms.node_state import NodeState
from firewatchd.config.field_types import ConfigModel
from firewatchd.console.authentication import describe_sender, require_role
from firewatchd.console.validation import parse_body

MAX_QUEUE_SECONDS = 5.0
"""A request that waited longer for a stalled daemon has expired, whatever its `expires_at`."""

_TCP_INFO = struct.Struct("52xI")
"""Linux's `struct tcp_info` up to `tcpi_last_data_recv`, in milliseconds."""


class _CommandRequest(ConfigModel):
    camera: str | None = None
    command: str
    expires_at: float | None = None
    """Unix time on the daemon's clock."""


def _requires_installer(text: str) -> bool:
    """Operators handle alarms and permits, and may end whatever reduces protection."""
    with suppress(CommandRejectedError):  # `submit_command` rejects and journals it.
        command = parse_command(text)
        return command.is_live or command.verb in ("walk_test", "accept_view")
    return False


def _get_remaining_seconds(request: web.Request, expires_at: float | None) -> float:
    """Returns the time until the command expires, which is negative once it has."""
    if request.transport is None or request.transport.is_closing():
        return -1.0  # The client has given up, and has reported a failure.
    connection = request.transport.get_extra_info("socket")
    tcp_info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
    (queued_milliseconds,) = _TCP_INFO.unpack(tcp_info)
    remaining_seconds = MAX_QUEUE_SECONDS - queued_milliseconds / 1000
    if expires_at is None:
        return remaining_seconds
    return min(remaining_seconds, expires_at - time.time())


class CommandRoutes:
    def __init__(self, node_state: NodeState) -> None:
        self._node_state = node_state

    def get_routes(self) -> list[web.RouteDef]:
        return [web.post("/api/command", self._submit_command)]

    async def _submit_command(self, request: web.Request) -> web.Response:
        require_role(request, "operator")
        body = parse_body(await request.read(), _CommandRequest)
        if _requires_installer(body.command):
            require_role(request, "installer")
        expires_at = self._node_state.clock() + _get_remaining_seconds(request, body.expires_at)
        events = self._node_state.submit_command(
            body.camera, body.command, describe_sender(request), expires_at
        )
        return web.json_response([event.model_dump(exclude_unset=True) for event in events])
