"""The alarm state of a node. All methods run on the supervisor's event loop.

Each change is passed to the journal first, and to the subscribers second.
"""

import logging
import math
import re
import secrets
from collections import deque
from collections.abc import Callable, Collection, Iterable
from types import MappingProxyType
from typing import Any

from firewatchd.alarms.camera_state import CameraAlarmState
from firewatchd.alarms.command_handler import CommandHandler
from firewatchd.alarms.evidence import EVENT_ID_PATTERN, EvidenceStore
from firewatchd.alarms.faults import NodeFaultTracker
from firewatchd.alarms.journal.loader import OpenConditions
from firewatchd.alarms.journal.store import Journal
from firewatchd.alarms.outbox import MQTT_DESTINATION, Outbox
from firewatchd.alarms.payloads import Event, format_timestamp, generate_event_id
from firewatchd.alarms.persisted_state import Latch, PersistedCameraState
from firewatchd.alarms.snapshot import NodeSnapshot, StandbyMode, StateChange
from firewatchd.alarms.status import StatusTracker
from firewatchd.alarms.timers import Clocks
from firewatchd.config.camera import CameraConfig
from firewatchd.config.node import NodeConfig
from firewatchd.core.health import ComponentHealth
from firewatchd.core.results import FrameResult, Hazard

log = logging.getLogger(__name__)

HEARTBEAT_TIMEOUT_SECONDS = 8.0
"""The analysis workers send a heartbeat about once a second."""
STATISTICS_INTERVAL_SECONDS = 5.0
STALL_SECONDS = 2.5
"""A longer gap between two ticks shows that the event loop was stalled."""
STALL_DRAIN_SECONDS = 1.0
"""The input that was queued during a stall has been read after this long."""
_EMPTY = PersistedCameraState()

Subscriber = Callable[[StateChange], None]


class NodeState:
    """Outputs read it with `get_snapshot` and `subscribe`."""

    def __init__(self, config: NodeConfig, journal: Journal, clocks: Clocks | None = None) -> None:
        self.config = config
        self.boot_id = secrets.token_hex(8)
        self.outbox = Outbox(journal)
        self.lost_peers = set(journal.contents.lost_peers)
        self.failed_destinations = set(journal.contents.failed_destinations)
        """Like `lost_peers`, the names that await a `*_restored` event. Outputs update both."""
        self._clocks = clocks or Clocks()
        self.clock = self._clocks.get_monotonic_time
        self._journal = journal
        self._cameras: dict[str, CameraAlarmState] = {}
        """The configured cameras, and removed ones with a latched alarm."""
        self._statuses = StatusTracker(self.boot_id)
        self._pending_events: list[Event] = []
        self._pending_changes: deque[StateChange] = deque()
        self._subscribers: list[Subscriber] = []
        self._saved_states = dict(journal.contents.states)
        self._alarm_cameras = dict(journal.contents.alarm_cameras)
        self._reset_alarm_ids = set(journal.contents.reset_alarm_ids)
        self._open_conditions = dict(journal.contents.open_conditions)
        open_faults = self._open_conditions.pop(None, OpenConditions()).faults
        self._faults = NodeFaultTracker(open_faults, self._emit_event, self.clock())
        self._command_handler = CommandHandler(
            self._cameras, self._alarm_cameras, journal, self._pending_events.append
        )
        self._heartbeat_count, self._heartbeat_at = 0, -math.inf
        self._last_tick_at = self._statistics_saved_at = self.clock()
        self._stall_ended_at = -math.inf
        self._has_clock_synchronized = self._clocks.is_synchronized()
        self.apply_config(config)

    @property
    def evidence(self) -> EvidenceStore:
        return EvidenceStore(self.config)

    @property
    def is_progressing(self) -> bool:
        return self.clock() - self._heartbeat_at < HEARTBEAT_TIMEOUT_SECONDS

    @property
    def has_just_stalled(self) -> bool:
        """Whether a request that is read now may have waited for a stalled event loop."""
        now = self.clock()
        is_draining = now - self._stall_ended_at < STALL_DRAIN_SECONDS
        return is_draining or now - self._last_tick_at > STALL_SECONDS

    def get_snapshot(self) -> NodeSnapshot:
        cameras = {
            camera_id: self._statuses.create_camera_snapshot(camera, self.clock())
            for camera_id, camera in self._cameras.items()
        }
        return NodeSnapshot(
            config=self.config,
            boot_id=self.boot_id,
            status=self._statuses.node,
            cameras=MappingProxyType(cameras),
            faults=MappingProxyType(dict(self._faults.active_faults)),
            is_progressing=self.is_progressing,
            heartbeat_count=self._heartbeat_count,
        )

    def get_camera_settings(self) -> dict[str, CameraConfig | None]:
        """Returns each configured camera's settings in force; None if its stream is closed."""
        return {each: self._cameras[each].settings for each in self.config.cameras}

    def subscribe(self, subscriber: Subscriber) -> Callable[[], None]:
        """Calls `subscriber` after each change. Returns the function that unsubscribes it."""
        self._subscribers.append(subscriber)
        return lambda: self._subscribers.remove(subscriber)

    def apply_config(self, config: NodeConfig) -> None:
        self.config = config
        latched_ids = [each for each, state in self._saved_states.items() if state.latch]
        open_ids = filter(None, self._open_conditions)
        for camera_id in (*config.cameras, *config.invalid_cameras, *latched_ids, *open_ids):
            self._get_or_create_camera(camera_id)
        for camera_id, camera in self._cameras.items():
            camera.apply_config(
                config.cameras.get(camera_id), config.invalid_cameras.get(camera_id)
            )
        self._commit_and_notify(self._cameras.values(), force_notification=True)

    def handle_frame_result(self, camera_id: str, result: FrameResult) -> None:
        if (camera := self._cameras.get(camera_id)) and camera.config:
            camera.handle_frame_result(result)
            self._commit_and_notify([camera])

    def handle_health(self, camera_id: str, reports: Iterable[ComponentHealth]) -> None:
        if (camera := self._cameras.get(camera_id)) and camera.handle_health(reports):
            self._commit_and_notify([camera])

    def record_heartbeat(self) -> None:
        """Records that every analysis worker has completed a loop iteration."""
        self._heartbeat_count, self._heartbeat_at = self._heartbeat_count + 1, self.clock()

    def set_provider(self, provider: str, camera_ids: Collection[str] | None = None) -> None:
        """Sets the ONNX Runtime provider of `camera_ids` (None: of every camera)."""
        cameras = [
            camera
            for camera in self._cameras.values()
            if camera_ids is None or camera.id in camera_ids
        ]
        for camera in cameras:
            camera.provider = provider
        self._commit_and_notify(cameras)

    def set_fault(self, reason: str, detail: str | None) -> None:
        """Raises a fault of the node itself, or clears it if `detail` is None."""
        if self._faults.set_fault(reason, detail):
            self._commit_and_notify([], force_notification=True)

    def set_standby_mode(self, camera_id: str, mode: StandbyMode) -> None:
        camera = self._cameras.get(camera_id)
        if camera and camera.config and camera.config.standby_for and mode != camera.standby_mode:
            camera.set_standby_mode(mode)
            self._commit_and_notify([camera], force_notification=True)

    def record_event(self, event_type: str, camera_id: str | None = None, **fields: Any) -> None:
        """Saves and publishes an event that changes no state."""
        if camera_id in self._cameras:
            self._cameras[camera_id].emit_event(event_type, **fields)
        else:
            self._emit_event(event_type, camera_id, **fields)
        self._commit_and_notify([])

    def adopt_alarm(
        self,
        camera_id: str,
        alarm_id: str | None,
        hazards: Iterable[Hazard] = (),
        zone: str | None = None,
        since: str | None = None,
    ) -> bool:
        """Latches an alarm that the broker retains, and raises `journal_lost`.

        Returns False, with no change, if the camera is latched or `alarm_id` was reset.
        """
        if not (alarm_id and re.fullmatch(EVENT_ID_PATTERN, alarm_id)):
            alarm_id = generate_event_id()
        latch = Latch(
            id=alarm_id, hazards=tuple(hazards), zone=zone, since=since or format_timestamp()
        )
        return self._adopt_latch(camera_id, latch, "the broker")

    def submit_command(
        self, camera_id: str | None, text: str, sender: str, expires_at: float | None = None
    ) -> list[Event]:
        """Executes `text` on one camera (None: on all), and returns the resulting events.

        Raises CommandRejectedError if the command is invalid, exceeds the rate limit, or arrives
        after `expires_at`, a time on `clock`.
        """
        try:
            self._command_handler.handle_command(camera_id, text, sender, self.clock(), expires_at)
            if not self._pending_events:
                detail = f"{' '.join(text.split())}: nothing to do"
                self._emit_event("ignored", camera_id, sender=sender, detail=detail)
            return list(self._pending_events)
        finally:
            if self._pending_events:
                self._commit_and_notify(self._cameras.values())

    def handle_tick(self) -> None:
        """Applies timeouts and schedules. Call it about twice a second."""
        now = self.clock()
        elapsed_seconds, self._last_tick_at = now - self._last_tick_at, now
        if elapsed_seconds > STALL_SECONDS:
            self._stall_ended_at = now
        mqtt_cursor = self.outbox.open_cursor(MQTT_DESTINATION)
        if not self.config.mqtt and (events := mqtt_cursor.peek()):
            mqtt_cursor.acknowledge(events[-1].id)
        is_broker_usable = not self._faults.active_faults.keys() & {"broker", "no_echo"}
        for camera in self._cameras.values():
            event_ids = camera.latch.event_ids if camera.latch else ()
            is_delivered = is_broker_usable and not any(each in mqtt_cursor for each in event_ids)
            camera.handle_tick(elapsed_seconds, is_delivered)
        if now - self._statistics_saved_at >= STATISTICS_INTERVAL_SECONDS:
            self._save_statistics()
        self._faults.restore_previous_faults(now)
        has_changed = self._apply_external_changes()
        if not self._has_clock_synchronized and self._clocks.is_synchronized():
            self._has_clock_synchronized = has_changed = True
        self._commit_and_notify(self._cameras.values(), force_notification=has_changed)

    def stop(self) -> None:
        """Sets every camera's fault, for the last status that outputs publish."""
        self._statuses.is_stopped = True
        self._save_statistics()
        self._emit_event("stopped")
        self._commit_and_notify(self._cameras.values())

    def _emit_event(self, event_type: str, camera_id: str | None = None, **fields: Any) -> None:
        self._pending_events.append(Event.create(event_type, camera_id, **fields))

    def _get_or_create_camera(self, camera_id: str) -> CameraAlarmState:
        if camera_id not in self._cameras:
            self._cameras[camera_id] = CameraAlarmState(
                camera_id,
                self._saved_states.get(camera_id, _EMPTY),
                self._open_conditions.pop(camera_id, OpenConditions()),
                self._clocks,
                self._pending_events.append,
            )
        return self._cameras[camera_id]

    def _adopt_latch(self, camera_id: str, latch: Latch, source: str) -> bool:
        camera = self._cameras.get(camera_id)
        if latch.id in self._reset_alarm_ids or (camera and camera.latch):
            return False
        camera = self._get_or_create_camera(camera_id)
        camera.adopt_latch(latch, f"{source} holds this alarm, and the journal has no reset of it.")
        self._journal.report_loss(f"the journal lacked an alarm that {source} holds")
        self._commit_and_notify([camera])
        return True

    def _apply_external_changes(self) -> bool:
        """Returns whether another process has added events to the journal."""
        has_events = False
        for changes in self._journal.take_external_changes():
            self.outbox.append_events(changes.events)
            has_events |= bool(changes.events)
            if changes.loss_cause:
                self._journal.report_loss(changes.loss_cause)
            for camera_id, latch in changes.latches.items():
                self._adopt_latch(camera_id, latch, "the file in state_dir")
        return has_events

    def _save_statistics(self) -> None:
        self._statistics_saved_at = self.clock()
        for camera in self._cameras.values():
            if increments := camera.dry_run.take_counters():
                self._journal.add_statistics(camera.id, increments)

    def _commit_and_notify(
        self, cameras: Iterable[CameraAlarmState], force_notification: bool = False
    ) -> None:
        cameras = list(cameras)
        is_synchronized = self._has_clock_synchronized or self.config.trust_clock
        for camera in cameras:
            camera.apply_schedule(self.config, is_synchronized)
        force_notification |= self._faults.set_fault("disk", self._journal.failure)
        force_notification |= self._faults.set_fault("journal_lost", self._journal.loss)
        events = self._commit_changes(cameras)
        changed_ids = tuple(camera.id for camera in cameras if self._update_status(camera))
        if changed_ids or events or force_notification:
            self._statuses.update_node(self._faults.active_faults, is_synchronized)
            self._notify_subscribers(StateChange(self.get_snapshot(), changed_ids, events))

    def _commit_changes(self, cameras: list[CameraAlarmState]) -> tuple[Event, ...]:
        states = {
            camera.id: state
            for camera in cameras
            if (state := camera.get_persisted_state()) != self._saved_states.get(camera.id, _EMPTY)
        }
        events = tuple(self._pending_events)
        self._pending_events.clear()
        self._saved_states |= states
        for event in events:
            if event.type in ("alarm", "alarm_adopted", "monitor_alarm") and event.camera:
                self._alarm_cameras[event.alarm_id or event.id] = event.camera
            elif event.type == "reset" and event.alarm_id:
                self._reset_alarm_ids.add(event.alarm_id)
        if events or states:
            self._journal.write(events, states)
            self.outbox.append_events(events)
        return events

    def _update_status(self, camera: CameraAlarmState) -> bool:
        """Returns whether the status changed. Forgets a removed camera once it has no alarm."""
        if camera.config or camera.config_error or camera.latch:
            return self._statuses.update_camera(camera)
        del self._cameras[camera.id]
        return self._statuses.remove_camera(camera.id)

    def _notify_subscribers(self, change: StateChange) -> None:
        """A change that a subscriber causes is queued, so that all see the changes in order."""
        self._pending_changes.append(change)
        if len(self._pending_changes) > 1:
            return
        while self._pending_changes:
            for subscriber in list(self._subscribers):
                try:
                    subscriber(self._pending_changes[0])
                except Exception:
                    log.exception("a subscriber failed; the other outputs are not affected")
            self._pending_changes.popleft()
