"""Starts the configured outputs, and restarts only those that a reload changes."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from firewatchd.alarms.node_state import NodeState
from firewatchd.core.errors import UserError
from firewatchd.core.output_status import OutputsStatus
from firewatchd.daemon.worker_manager import WorkerManager
from firewatchd.outputs.mqtt.output import FAULT_REASONS, MqttOutput
from firewatchd.outputs.notifications.dispatcher import NotificationDispatcher
from firewatchd.outputs.peers.peer_supervisor import PeerSupervisor

if TYPE_CHECKING:
    from firewatchd.console.server import DaemonServices

log = logging.getLogger(__name__)

_SECTIONS = ("mqtt", "modbus", "bacnet", "console")
_PANEL_SERVER_SECTIONS = ("modbus", "bacnet")
"""A panel or a BMS depends on these, so a failure to start is a fault of the node."""


class Output(Protocol):
    async def start(self) -> None: ...

    async def stop(self) -> None: ...


class OutputManager:
    """An output that cannot start, as when its port is in use, affects nothing else."""

    def __init__(
        self,
        node_state: NodeState,
        workers: WorkerManager,
        config_path: Path,
        reload_config: Callable[[], Awaitable[str | None]],
    ) -> None:
        self._node_state, self._workers = node_state, workers
        self._config_path, self._reload_config = config_path, reload_config
        self._notifications = NotificationDispatcher(
            node_state, partial(workers.get_preview, captioned=True)
        )
        self._peers = PeerSupervisor(node_state, workers.accept_view)
        self._running: dict[str, tuple[object, Output]] = {}
        """The settings and the output of each configuration section."""
        self._start_errors: dict[str, str | None] = {}

    async def apply_config(self) -> None:
        """Follows `node_state.config`, and retries the outputs that failed to start."""
        self._notifications.apply_config()
        self._peers.apply_config()
        for section in _SECTIONS:
            settings = getattr(self._node_state.config, section)
            if section in self._running and self._running[section][0] != settings:
                await self._running.pop(section)[1].stop()
            if section not in self._running:
                error = await self._start_output(section, settings) if settings else None
                self._report_start_error(section, error)
        if not self._node_state.config.mqtt:
            for reason in FAULT_REASONS:
                self._node_state.set_fault(reason, None)

    async def stop(self) -> None:
        self._peers.stop()
        stops = [output.stop() for _, output in self._running.values()]
        self._running.clear()
        await asyncio.gather(*stops, self._notifications.stop())

    def get_status(self) -> OutputsStatus:
        return OutputsStatus(self._peers.get_statuses(), self._notifications.get_statuses())

    def publish_snapshot(self, camera: str, path: Path) -> None:
        """Takes a JPEG that a worker has just saved for an alarm."""
        for _, output in self._running.values():
            if isinstance(output, MqttOutput):
                output.publish_snapshot(camera, path)

    async def _start_output(self, section: str, settings: Any) -> str | None:
        """Returns the error message if the output cannot start."""
        try:
            output = self._create_output(section, settings)
            await output.start()
        except (UserError, OSError) as error:
            return str(error)
        except Exception as error:
            log.debug("%s failed to start", section, exc_info=True)
            return f"the {section} output cannot start ({error!r})."
        self._running[section] = settings, output
        return None

    def _create_output(self, section: str, settings: Any) -> Output:
        # Imported on demand: an unused server would cost memory and start-up time.
        if section == "modbus":
            from firewatchd.outputs.modbus import ModbusOutput

            return ModbusOutput(self._node_state, settings)
        if section == "bacnet":
            from firewatchd.outputs.bacnet.output import BacnetOutput

            return BacnetOutput(self._node_state, settings)
        if section == "console":
            from firewatchd.console.server import ConsoleServer

            return ConsoleServer(self._node_state, settings, self._console_services)
        return MqttOutput(self._node_state, settings)

    @cached_property
    def _console_services(self) -> DaemonServices:
        """Created once, so that counters continue when the console moves to another port."""
        from prometheus_client import generate_latest

        from firewatchd.console.server import DaemonServices
        from firewatchd.outputs.metrics import create_registry, list_problems

        registry = create_registry(self._node_state, self.get_status)
        return DaemonServices(
            config_path=self._config_path,
            get_preview=self._workers.get_preview,
            reload_config=self._reload_config,
            render_metrics=partial(generate_latest, registry),
            list_problems=partial(list_problems, self._node_state),
            get_outputs_status=self.get_status,
        )

    def _report_start_error(self, section: str, error: str | None) -> None:
        if section in _PANEL_SERVER_SECTIONS:
            self._node_state.set_fault(section, error)
        elif error and error != self._start_errors.get(section):
            log.error("%s: %s", section, error)
        self._start_errors[section] = error
