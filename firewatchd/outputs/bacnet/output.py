"""Runs the BACnet device on a thread of its own, so that it cannot delay another output."""

import asyncio
import logging
import socket
from collections.abc import Callable

from firewatchd.alarms.node_state import NodeState
from firewatchd.alarms.snapshot import NodeSnapshot, StateChange
from firewatchd.config.outputs import BacnetConfig
from firewatchd.core.errors import UserError
from firewatchd.outputs.bacnet.points import compute_points
from firewatchd.outputs.daemon_thread import run_in_daemon_thread

log = logging.getLogger(__name__)

_FLUSH_SECONDS = 0.2
"""Lets the last COV notifications leave before the socket closes."""
_STOP_TIMEOUT_SECONDS = 2.0


class BacnetOutput:
    def __init__(self, node_state: NodeState, config: BacnetConfig) -> None:
        self._node_state, self._config = node_state, config
        self._snapshots: asyncio.Queue[NodeSnapshot | None] = asyncio.Queue()
        """Belongs to the BACnet loop. None stops it."""
        self._bacnet_loop: asyncio.AbstractEventLoop
        self._thread_result: asyncio.Future[None]
        self._unsubscribe: Callable[[], None]

    async def start(self) -> None:
        udp_socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            udp_socket.bind((self._config.host, self._config.port))
        except OSError as error:
            udp_socket.close()
            raise UserError(
                f"BACnet cannot listen on {self._config.listen} ({error.strerror}). Check that "
                "the address is this machine's, and that the UDP port is free."
            ) from None
        self._bacnet_loop = asyncio.new_event_loop()
        self._snapshots.put_nowait(self._node_state.get_snapshot())
        self._unsubscribe = self._node_state.subscribe(self._handle_state_change)
        node = self._node_state.config.node

        def run_loop() -> None:
            with udp_socket, asyncio.Runner(loop_factory=lambda: self._bacnet_loop) as runner:
                runner.run(self._serve_device(node, udp_socket))

        self._thread_result = run_in_daemon_thread(run_loop)
        self._thread_result.add_done_callback(self._report_crash)

    async def stop(self) -> None:
        self._unsubscribe()
        self._send_snapshot(None)
        await asyncio.wait([self._thread_result], timeout=_STOP_TIMEOUT_SECONDS)

    def _handle_state_change(self, change: StateChange) -> None:
        self._send_snapshot(change.snapshot)

    def _send_snapshot(self, snapshot: NodeSnapshot | None) -> None:
        if not self._bacnet_loop.is_closed():
            self._bacnet_loop.call_soon_threadsafe(self._snapshots.put_nowait, snapshot)

    def _report_crash(self, thread_result: asyncio.Future[None]) -> None:
        if error := thread_result.exception():
            log.error("the BACnet device failed", exc_info=error)
            self._node_state.set_fault("bacnet", "the BACnet device failed. Restart the daemon.")

    async def _serve_device(self, node: str, udp_socket: socket.socket) -> None:
        from firewatchd.outputs.bacnet.device import BacnetDevice

        device = BacnetDevice(self._config, node, udp_socket)
        try:
            while snapshot := await self._snapshots.get():
                device.update_points(compute_points(snapshot))
                await asyncio.sleep(0)  # Sends this change's notifications before the next.
            await asyncio.sleep(_FLUSH_SECONDS)
        finally:
            device.close()
