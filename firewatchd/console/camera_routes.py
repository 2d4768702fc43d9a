"""The node's live state, once or as server-sent events, and each camera's preview."""

import asyncio
import json
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from aiohttp import web

from firewatchd.alarms.node_state import NodeState, StateChange
from firewatchd.console.state_payload import build_state_payload
from firewatchd.core.output_status import OutputsStatus

MAX_MESSAGE_INTERVAL_SECONDS = 1.0
"""A client gets a message at least this often, so that it can detect a lost daemon."""
MIN_MESSAGE_INTERVAL_SECONDS = 0.2
PREVIEW_CACHE_SECONDS = 0.9
MAX_STREAM_CLIENTS = 32


class CameraRoutes:
    def __init__(
        self,
        node_state: NodeState,
        get_preview: Callable[[str], Awaitable[bytes | None]],
        get_outputs_status: Callable[[], OutputsStatus],
        is_authorized: Callable[[web.Request], bool],
    ) -> None:
        self._node_state = node_state
        self._encode_preview = get_preview
        self._get_outputs_status = get_outputs_status
        self._is_authorized = is_authorized
        self._preview_cache: dict[str, tuple[float, bytes]] = {}
        """By camera id: when the JPEG was encoded, and the JPEG."""
        self._client_wakeups: set[asyncio.Event] = set()
        self._is_closed = False

    def get_routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/state", self._get_state),
            web.get("/api/stream", self._stream_state, allow_head=False),
            web.get("/api/preview", self._get_preview),
        ]

    def close_streams(self) -> None:
        self._is_closed = True
        for wakeup in self._client_wakeups:
            wakeup.set()

    def _build_state(self) -> dict[str, Any]:
        return build_state_payload(self._node_state.get_snapshot(), self._get_outputs_status())

    async def _get_state(self, _: web.Request) -> web.Response:
        return web.json_response(self._build_state())

    async def _stream_state(self, request: web.Request) -> web.StreamResponse:
        if len(self._client_wakeups) >= MAX_STREAM_CLIENTS:
            raise web.HTTPServiceUnavailable(text=f"{MAX_STREAM_CLIENTS} pages are open already.")
        wakeup = asyncio.Event()
        # A page refetches when a marker changes. A new connection may have missed events.
        markers = dict.fromkeys(("last_event", "last_reload"), secrets.token_hex(4))

        def handle_change(change: StateChange) -> None:
            for event in change.events:
                markers["last_event"] = event.id
                if event.type in ("reload", "reload_failed"):
                    markers["last_reload"] = event.id
            wakeup.set()

        headers = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        response = web.StreamResponse(headers=headers)
        self._client_wakeups.add(wakeup)
        unsubscribe = self._node_state.subscribe(handle_change)
        try:
            with suppress(ConnectionError):
                await response.prepare(request)
                while not self._is_closed and self._is_authorized(request):
                    wakeup.clear()
                    message = json.dumps(self._build_state() | markers)
                    await response.write(f"data: {message}\n\n".encode())
                    with suppress(TimeoutError):
                        async with asyncio.timeout(MAX_MESSAGE_INTERVAL_SECONDS):
                            await asyncio.sleep(MIN_MESSAGE_INTERVAL_SECONDS)
                            await wakeup.wait()
        finally:
            unsubscribe()
            self._client_wakeups.discard(wakeup)
            if not self._client_wakeups:
                self._preview_cache.clear()
        return response

    async def _get_preview(self, request: web.Request) -> web.Response:
        camera_id, now = request.query.get("camera", ""), self._node_state.clock()
        encoded_at, jpeg = self._preview_cache.get(camera_id, (0.0, b""))
        if not jpeg or now - encoded_at > PREVIEW_CACHE_SECONDS:
            jpeg = await self._encode_preview(camera_id) or b""
            if not jpeg:
                return web.Response(status=204)
            self._preview_cache[camera_id] = now, jpeg
        return web.Response(body=jpeg, content_type="image/jpeg")
