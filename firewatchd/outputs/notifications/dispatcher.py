"""Runs one `Destination` for each configured notification and webhook."""

import asyncio
import hashlib
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from firewatchd.alarms.node_state import NodeState
from firewatchd.alarms.payloads import Event
from firewatchd.alarms.snapshot import StateChange
from firewatchd.config.node import NodeConfig
from firewatchd.config.notifications import DestinationConfig
from firewatchd.core.output_status import DestinationStatus
from firewatchd.outputs.daemon_thread import run_in_daemon_thread
from firewatchd.outputs.notifications.destination import Destination

IMAGE_TIMEOUT_SECONDS = 2.5
"""After this long, a message is sent without its image."""
_IMAGE_POLL_SECONDS = 0.05


@dataclass(frozen=True, slots=True)
class DestinationSpec:
    cursor_id: str
    name: str
    config: DestinationConfig


def list_destinations(config: NodeConfig) -> list[DestinationSpec]:
    """Gives each destination a name and a cursor id that hold no secret."""
    specs = []
    occurrence_counts: Counter[str] = Counter()
    for section in ("notifications", "webhooks"):
        for index, destination in enumerate(getattr(config, section)):
            url = destination.url.get_secret_value()
            digest = hashlib.sha256((destination.name or url).encode()).hexdigest()[:16]
            key = f"{section}-{digest}"
            occurrence_counts[key] += 1
            name = destination.name or f"{section}[{index}] ({url.partition('://')[0]})"
            specs.append(DestinationSpec(f"{key}-{occurrence_counts[key]}", name, destination))
    return specs


class NotificationDispatcher:
    """`get_preview(camera)` returns the current JPEG of a camera, which a `test` event sends."""

    def __init__(
        self, node_state: NodeState, get_preview: Callable[[str], Awaitable[bytes | None]]
    ) -> None:
        self._node_state, self._get_preview = node_state, get_preview
        self._running: dict[str, tuple[Destination, asyncio.Task[None]]] = {}
        node_state.subscribe(self._handle_state_change)

    def apply_config(self) -> None:
        """Restarts only the destinations that changed, and forgets the cursors of removed ones."""
        specs = {spec.cursor_id: spec for spec in list_destinations(self._node_state.config)}
        for cursor_id, (destination, task) in list(self._running.items()):
            spec = specs.get(cursor_id)
            if not spec or spec.config != destination.config or task.done():
                task.cancel()
                del self._running[cursor_id]
        for cursor_id, spec in specs.items():
            if cursor_id not in self._running:
                destination = Destination(
                    self._node_state, spec.config, cursor_id, spec.name, self._load_image
                )
                task = asyncio.create_task(destination.run_forever())
                self._running[cursor_id] = destination, task
            self._running[cursor_id][0].name = spec.name
        self._node_state.outbox.retain_destinations(specs)

    def get_statuses(self) -> tuple[DestinationStatus, ...]:
        return tuple(destination.get_status() for destination, _ in self._running.values())

    async def stop(self, timeout_seconds: float = 2.0) -> None:
        """Lets working destinations finish. What remains is sent after the next start."""
        deadline = time.monotonic() + timeout_seconds
        while time.monotonic() < deadline and any(
            status.pending_count and not status.error for status in self.get_statuses()
        ):
            await asyncio.sleep(0.05)
        for _, task in self._running.values():
            task.cancel()
        self._running.clear()

    def _handle_state_change(self, change: StateChange) -> None:
        if change.events:
            for destination, _ in self._running.values():
                destination.notify_new_events(change.events)

    async def _load_image(self, event: Event) -> bytes | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(IMAGE_TIMEOUT_SECONDS):
                if event.snapshot:
                    return await self._read_snapshot(event)
                if event.type == "test" and event.camera:
                    return await self._get_preview(event.camera)
        return None

    async def _read_snapshot(self, event: Event) -> bytes | None:
        """A worker writes the snapshot shortly after the event, so a recent one is awaited."""
        path = self._node_state.config.state_dir / str(event.snapshot)
        age_seconds = time.time() - datetime.fromisoformat(event.ts).timestamp()
        while True:
            with suppress(OSError):
                return await run_in_daemon_thread(path.read_bytes)
            if age_seconds > 2 * IMAGE_TIMEOUT_SECONDS:
                return None
            await asyncio.sleep(_IMAGE_POLL_SECONDS)
