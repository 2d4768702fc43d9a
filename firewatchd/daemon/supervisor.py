"""The daemon's main process: connects the workers to the node state, and that to the outputs.

`run_daemon(config, path)` is all of `firewatchd run`. To embed it, `await Supervisor(...).run()`
and end it with `.stop()`.
"""

import asyncio
import logging
import os
import signal
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import uvloop

from firewatchd.alarms.journal.database import WRITTEN_NOTE
from firewatchd.alarms.journal.store import Journal
from firewatchd.alarms.node_state import NodeState
from firewatchd.alarms.payloads import Event
from firewatchd.alarms.snapshot import StateChange
from firewatchd.alarms.state_lock import lock_state_directory
from firewatchd.config.loader import load_config
from firewatchd.config.node import NodeConfig
from firewatchd.core.errors import UsageError, UserError
from firewatchd.core.health import ComponentHealth
from firewatchd.core.results import FrameResult
from firewatchd.daemon.control_socket import ControlServer
from firewatchd.daemon.evidence_pruner import EvidencePruner
from firewatchd.daemon.logs import configure_logging, log_events, log_initial_state
from firewatchd.daemon.output_manager import OutputManager
from firewatchd.daemon.systemd import SystemdNotifier
from firewatchd.daemon.worker_listener import WorkerListener
from firewatchd.daemon.worker_manager import WorkerManager

log = logging.getLogger(__name__)

TICK_INTERVAL_SECONDS = 0.5
OUTPUT_RETRY_INTERVAL_SECONDS = 10.0

type WorkerManagerFactory = Callable[[NodeConfig, WorkerListener], WorkerManager]


class Supervisor:
    """Owns the node state, and is the workers' listener."""

    def __init__(
        self,
        config: NodeConfig,
        config_path: Path,
        create_workers: WorkerManagerFactory = WorkerManager,
    ) -> None:
        self._config_path = config_path
        self._notifier = SystemdNotifier()
        self._journal = Journal(config.state_dir)
        self.node_state = NodeState(config, self._journal)
        self._workers = create_workers(config, self)
        self._outputs = OutputManager(
            self.node_state, self._workers, config_path, self.reload_and_wait
        )
        self._pruner = EvidencePruner(self.node_state)
        self._are_workers_ready = False
        self._stop_requested = asyncio.Event()
        self._reload_requested = asyncio.Event()
        self._reload_waiters: list[asyncio.Future[str | None]] = []
        self._reload_failure: str | None = None

    def stop(self) -> None:
        self._stop_requested.set()

    def reload(self) -> None:
        self._reload_requested.set()

    async def reload_and_wait(self) -> str | None:
        """Reloads the configuration. Returns why that failed, or None."""
        waiter = asyncio.get_running_loop().create_future()
        self._reload_waiters.append(waiter)
        self.reload()
        return await asyncio.shield(waiter)

    async def run(self) -> None:
        node_state = self.node_state
        log_initial_state(node_state.get_snapshot())
        node_state.subscribe(log_events)
        node_state.subscribe(self._handle_change)
        node_state.record_event("started", last_seen=self._journal.contents.notes.get(WRITTEN_NOTE))
        coroutines = (
            self._stop_requested.wait(),
            self._run_tick_loop(),
            self._run_configuration_loop(),
            self._pruner.run(),
            ControlServer(node_state).run(),
        )
        tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
        try:
            finished_tasks, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in finished_tasks:
                task.result()
        finally:
            self._stop_requested.set()
            self._are_workers_ready = False
            self._notifier.notify_stopping()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            try:
                node_state.stop()
                await self._outputs.stop()
                await self._workers.stop()
            finally:
                self._journal.close()

    def handle_frame_result(self, camera_id: str, result: FrameResult) -> None:
        if not self._stop_requested.is_set():
            self.node_state.handle_frame_result(camera_id, result)

    def handle_health(self, camera_id: str, reports: Iterable[ComponentHealth]) -> None:
        if not self._stop_requested.is_set():
            self.node_state.handle_health(camera_id, reports)

    def record_heartbeat(self) -> None:
        if not self._stop_requested.is_set():
            self.node_state.record_heartbeat()
            self._notifier.notify_watchdog()

    def set_provider(self, name: str, camera_ids: Collection[str] | None = None) -> None:
        self.node_state.set_provider(name, camera_ids)

    def handle_file_saved(self, camera_id: str, path: Path) -> None:
        self._pruner.request_pruning()
        camera = self.node_state.get_snapshot().cameras.get(camera_id)
        if path.suffix == ".jpg" and camera and path.stem in camera.evidence_ids:
            self._outputs.publish_snapshot(camera_id, path)

    def _handle_change(self, change: StateChange) -> None:
        loop = asyncio.get_running_loop()
        for event in change.events:
            if event.camera and event.type == "false_alarm" and event.alarm_id:
                keep_sample = self.node_state.evidence.keep_sample
                loop.run_in_executor(None, keep_sample, event.camera, event.alarm_id)
            camera = change.snapshot.cameras.get(event.camera or "")
            if not (event.camera and camera and camera.settings):
                continue
            is_alarm_reset = event.type == "reset" and event.alarm_id
            if event.snapshot:
                # Deferred, so that the outputs publish the alarm first.
                loop.call_soon(self._record_evidence, event.camera, event, camera.frame_result)
            elif is_alarm_reset or event.type in ("enable", "walk_test_end"):
                self._workers.reset_tracks(event.camera)
            elif event.type == "accept_view":
                self._workers.accept_view(event.camera)

    def _record_evidence(self, camera_id: str, event: Event, result: FrameResult | None) -> None:
        evidence = self.node_state.evidence
        if result and event.type == "monitor_candidate":
            result = replace(result, detections=result.new_candidates)
        clip_path = evidence.get_clip_path(event.id) if event.clip else None
        snapshot_path = evidence.get_snapshot_path(event.id)
        self._workers.record_evidence(camera_id, snapshot_path, clip_path, result)

    def _synchronize_workers(self) -> None:
        """Opens or closes each camera, and sends it the settings in force."""
        if not self._are_workers_ready:
            return
        for camera_id, settings in self.node_state.get_camera_settings().items():
            if settings:
                self._workers.update_settings(camera_id, settings)
                self._workers.start_camera(camera_id)
            else:
                self._workers.stop_camera(camera_id)

    async def _run_tick_loop(self) -> None:
        while True:
            self.node_state.handle_tick()
            self._synchronize_workers()
            self._notifier.notify_status(self._format_status())
            await asyncio.sleep(TICK_INTERVAL_SECONDS)

    def _format_status(self) -> str:
        """Returns the line that `systemctl status` shows."""
        snapshot = self.node_state.get_snapshot()
        status = snapshot.status
        standby_count = sum(
            camera.status.state == "standby" for camera in snapshot.cameras.values()
        )
        monitored_count = status.cameras - status.fault_count - standby_count
        parts = (
            f"Monitoring {monitored_count} of {status.cameras} cameras.",
            standby_count and f"{standby_count} on standby.",
            status.alarm and f"ALARM on {status.alarm_count}.",
            *([fault.detail for fault in snapshot.faults.values()] or [status.fault_detail or ""]),
            self._reload_failure and f"Reload failed: {self._reload_failure}",
        )
        return " ".join(str(part) for part in parts if part)

    async def _run_configuration_loop(self) -> None:
        """Starts the outputs and workers, applies reloads, and retries outputs that failed."""
        await self._outputs.apply_config()
        await self._workers.start()
        self._are_workers_ready = True
        self._synchronize_workers()
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._reload_requested.wait(), OUTPUT_RETRY_INTERVAL_SECONDS)
            if self._reload_requested.is_set():
                self._reload_requested.clear()
                waiters, self._reload_waiters = self._reload_waiters, []
                self._notifier.notify_reloading()
                await self._reload_config()
                self._notifier.notify_reloaded()
                for waiter in waiters:
                    waiter.set_result(self._reload_failure)
            await self._outputs.apply_config()

    async def _reload_config(self) -> None:
        old_config = self.node_state.config
        try:
            config = await asyncio.to_thread(_load_new_config, self._config_path, old_config)
        except Exception as error:
            cause = error if isinstance(error, UserError) else repr(error)
            self._reload_failure = f"{cause}. The running configuration stays in force."
            self.node_state.record_event("reload_failed", detail=self._reload_failure)
            return
        self._reload_failure = None
        configure_logging(config.log_level)
        self._are_workers_ready = False
        self.node_state.apply_config(config)
        await self._workers.apply_config(config)
        self._are_workers_ready = True
        self._synchronize_workers()
        self._pruner.request_pruning()
        changed_ids = sorted(
            camera_id
            for camera_id in old_config.cameras.keys() | config.cameras.keys()
            if old_config.cameras.get(camera_id) != config.cameras.get(camera_id)
        )
        detail = f"changed cameras: {', '.join(changed_ids) or 'none'}"
        self.node_state.record_event("reload", detail=detail)


def _load_new_config(path: Path, old_config: NodeConfig) -> NodeConfig:
    """Raises UsageError for any error, except in a camera's file that was invalid already."""
    config = load_config(path, skip_invalid_cameras=True)
    if new_invalid_ids := config.invalid_cameras.keys() - old_config.invalid_cameras.keys():
        raise UsageError(
            "\n".join(config.invalid_cameras[each] for each in sorted(new_invalid_ids))
        )
    for key in ("node", "state_dir"):
        if getattr(config, key) != getattr(old_config, key):
            raise UsageError(f'{path}: a change of "{key}" needs a restart')
    return config


def run_daemon(
    config: NodeConfig, config_path: Path, create_workers: WorkerManagerFactory = WorkerManager
) -> None:
    """Runs until SIGTERM or SIGINT. SIGHUP reloads `config_path`."""

    async def run_supervisor() -> None:
        supervisor = Supervisor(config, config_path, create_workers)
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, supervisor.stop)
        loop.add_signal_handler(signal.SIGINT, supervisor.stop)
        loop.add_signal_handler(signal.SIGHUP, supervisor.reload)
        await supervisor.run()

    os.umask(0o077)
    configure_logging(config.log_level)
    with lock_state_directory(config.state_dir, "Give each node its own"):
        uvloop.run(run_supervisor())
