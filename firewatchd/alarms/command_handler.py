"""Checks commands, and executes them on the cameras that they address."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping

from firewatchd.alarms.camera_state import CameraAlarmState
from firewatchd.alarms.commands import Command, CommandRejectedError, parse_command
from firewatchd.alarms.journal.store import Journal
from firewatchd.alarms.payloads import Event
from firewatchd.core.token_bucket import TokenBucket

BURST_SIZE = 20
COMMANDS_PER_SECOND = 2.0
"""With BURST_SIZE, the rate limit of each camera and of the node."""
_RATE_LIMIT_EVENT_INTERVAL_SECONDS = 10.0


class CommandHandler:
    """Passes at least one event to `emit_event` for each command within the rate limit.

    `alarm_cameras` maps the id of each past alarm to its camera.
    """

    def __init__(
        self,
        cameras: Mapping[str, CameraAlarmState],
        alarm_cameras: Mapping[str, str],
        journal: Journal,
        emit_event: Callable[[Event], None],
    ) -> None:
        self._cameras = cameras
        self._alarm_cameras = alarm_cameras
        self._journal = journal
        self._emit_event = emit_event
        self._rate_limits: dict[str | None, TokenBucket] = defaultdict(
            lambda: TokenBucket(BURST_SIZE, COMMANDS_PER_SECOND)
        )
        self._rate_limit_event_at = -math.inf

    def handle_command(
        self, camera_id: str | None, text: str, sender: str, now: float, expires_at: float | None
    ) -> None:
        """Raises CommandRejectedError, before any change of state, for an invalid command."""
        known_id = camera_id if camera_id in self._cameras else None
        self._enforce_rate_limit(known_id, sender, now)
        try:
            if expires_at is not None and now > expires_at:
                raise CommandRejectedError("the command expired before it arrived. Send it again")
            if camera_id != known_id:
                raise CommandRejectedError("there is no camera with that id")
            self._execute_command(parse_command(text), camera_id, sender)
        except CommandRejectedError as error:
            self._emit_event(Event.create("refused", known_id, sender=sender, detail=str(error)))
            raise

    def _enforce_rate_limit(self, camera_id: str | None, sender: str, now: float) -> None:
        if self._rate_limits[camera_id].try_acquire(now):
            return
        message = f"too many commands: {BURST_SIZE} at once, then {COMMANDS_PER_SECOND:g} a second"
        if now - self._rate_limit_event_at > _RATE_LIMIT_EVENT_INTERVAL_SECONDS:
            self._rate_limit_event_at = now
            self._emit_event(Event.create("refused", camera_id, sender=sender, detail=message))
        raise CommandRejectedError(message)

    def _execute_command(self, command: Command, camera_id: str | None, sender: str) -> None:
        cameras = list(self._cameras.values()) if camera_id is None else [self._cameras[camera_id]]
        if command.verb in ("mask", "unmask"):
            _execute_permit_command(command, cameras, sender)
            return
        if command.alarm_id:
            cameras = [camera for camera in cameras if _names_latched_alarm(command, camera)]
            if not cameras and command.verb == "false_alarm":
                self._mark_past_alarm_false(command.alarm_id, camera_id, sender)
        elif command.verb == "reset" and camera_id is None and self._journal.loss:
            self._journal.acknowledge_loss()
            self._emit_event(Event.create("reset", sender=sender))
        for camera in cameras:
            _execute_camera_command(command, camera, sender)

    def _mark_past_alarm_false(self, alarm_id: str, camera_id: str | None, sender: str) -> None:
        alarm_camera_id = self._alarm_cameras.get(alarm_id)
        if alarm_camera_id and camera_id in (None, alarm_camera_id):
            event = Event.create("false_alarm", alarm_camera_id, alarm_id=alarm_id, sender=sender)
            self._emit_event(event)


def _names_latched_alarm(command: Command, camera: CameraAlarmState) -> bool:
    """An escalation's id also names its alarm, but a false escalation is no false alarm."""
    if not camera.latch:
        return False
    if command.verb == "false_alarm":
        return command.alarm_id == camera.latch.id
    return command.alarm_id in camera.latch.event_ids


def _execute_camera_command(command: Command, camera: CameraAlarmState, sender: str) -> None:
    match command.verb:
        case "reset":
            camera.reset_alarm(sender)
        case "acknowledge":
            camera.acknowledge_alarm(sender)
        case "false_alarm" if camera.latch:
            camera.emit_event("false_alarm", alarm_id=camera.latch.id, sender=sender)
            camera.reset_alarm(sender)
        case "test":
            camera.start_test(command.is_live, sender)
        case "accept_view" if camera.config:
            camera.accept_view(sender)
        case "disable":
            camera.overrides.disable_camera(command.seconds, command.reason, sender)
        case "enable":
            camera.overrides.enable_camera(sender)
        case "walk_test" if camera.config:
            camera.overrides.start_walk_test(command.seconds, command.reason, sender)
        case "end_walk_test":
            camera.overrides.end_walk_test(sender)


def _execute_permit_command(command: Command, cameras: list[CameraAlarmState], sender: str) -> None:
    """Applies `mask` or `unmask` to each of `cameras` that has a mask of that name."""
    mask_names = {camera: list(camera.config.masks) for camera in cameras if camera.config}
    has_match = False
    for camera, names in mask_names.items():
        similar_names = [name for name in names if name.lower() == command.mask_name.lower()]
        if command.mask_name in names:
            name = command.mask_name
        elif len(similar_names) == 1:
            name = similar_names[0]
        else:
            continue
        has_match = True
        if command.verb == "mask":
            camera.overrides.start_permit(name, command.seconds, command.reason, sender)
        else:
            camera.overrides.end_permit(name, sender)
    if not has_match:
        known_names = sorted({name for names in mask_names.values() for name in names})
        raise CommandRejectedError(
            f'there is no mask "{command.mask_name}". '
            f"The configured masks are: {', '.join(known_names[:20]) or 'none'}"
        )
