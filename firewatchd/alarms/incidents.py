"""Groups the journal's events into incidents: one row from an alarm to its reset, and so on."""

from collections.abc import Collection, Iterable
from datetime import tzinfo
from pathlib import Path
from typing import Literal, TextIO, get_args

from pydantic import BaseModel

from firewatchd.alarms.export import format_local_time, write_csv_rows
from firewatchd.alarms.journal.database import read_events
from firewatchd.alarms.payloads import Event
from firewatchd.core.results import Hazard

IncidentKind = Literal[
    "alarm", "monitor_alarm", "walk_test_alarm", "fault", "disable", "mask", "walk_test", "outage"
]

_EVENT_TYPES: dict[str, tuple[str, ...]] = {
    "alarm": (
        *("alarm", "alarm_adopted", "escalation", "acknowledge", "false_alarm", "reset"),
        "backup_restored",
    ),
    "monitor_alarm": ("monitor_alarm", "false_alarm"),
    "walk_test_alarm": ("walk_test_alarm",),
    "fault": ("fault", "restore"),
    "disable": ("disable", "enable"),
    "mask": ("mask_start", "mask_end"),
    "walk_test": ("walk_test_start", "walk_test_end"),
    "outage": ("started", "stopped"),
}
_TIME_COLUMNS = ("started", "ended", "acknowledged_at")


class Incident(BaseModel):
    """Times are RFC 3339, in UTC."""

    id: str
    """The id of the first event."""
    kind: IncidentKind
    camera: str | None
    camera_name: str | None = None
    """The display name at the time."""
    started: str
    ended: str | None = None
    """None while it lasts."""
    hazard: Hazard | None = None
    zone: str | None = None
    confidence: float | None = None
    reason: str | None = None
    """A fault's reason, an operator's reason, or for an outage `crash` or `stopped`."""
    detail: str | None = None
    started_by: str | None = None
    acknowledged_by: str | None = None
    acknowledged_at: str | None = None
    ended_by: str | None = None
    is_false: bool = False
    evidence_ids: list[str] = []
    """The events that have a snapshot and a clip."""
    description: str | None = None
    """What the semantic verifier saw."""


class _IncidentBuilder:
    """Consumes events, oldest first."""

    def __init__(self) -> None:
        self.incidents: dict[str, Incident] = {}
        self._open_incidents: dict[tuple[object, ...], Incident] = {}
        self._last_start: Event | None = None

    def add_event(self, event: Event) -> None:
        match event.type:
            case "alarm" | "alarm_adopted":
                self._start_alarm(event)
            case "escalation" | "acknowledge" | "false_alarm" | "reset":
                if alarm := self.incidents.get(event.alarm_id or ""):
                    _update_alarm(alarm, event)
            case "backup_restored":
                for alarm_id in getattr(event, "dropped_alarm_ids", ()):
                    if alarm := self.incidents.get(alarm_id):
                        alarm.ended, alarm.ended_by = event.ts, "restore"
            case "monitor_alarm" | "walk_test_alarm" as kind:
                self._create_incident(kind, event).ended = event.ts
            case "fault":
                self._start_fault(event)
            case "restore":
                self._end_incident(_get_fault_key(event), event)
            case "disable":
                self._start_incident(("disable", event.camera), "disable", event)
            case "enable":
                self._end_incident(("disable", event.camera), event)
            case "walk_test_start":
                self._start_incident(("walk_test", event.camera), "walk_test", event)
            case "walk_test_end":
                self._end_incident(("walk_test", event.camera), event)
            case "mask_start":
                self._start_incident(_get_mask_key(event), "mask", event).detail = event.mask
            case "mask_end":
                self._end_incident(_get_mask_key(event), event)
            case "stopped":
                self._start_incident(("outage",), "outage", event).reason = "stopped"
            case "started":
                self._handle_daemon_start(event)

    def _create_incident(self, kind: IncidentKind, event: Event, id: str | None = None) -> Incident:
        incident = self.incidents[id or event.id] = Incident(
            id=id or event.id,
            kind=kind,
            camera=event.camera,
            camera_name=event.camera_name,
            started=event.ts,
            hazard=event.hazard,
            zone=event.zone,
            confidence=event.confidence,
            description=event.description,
            reason=event.reason,
            detail=event.detail,
            started_by=event.sender,
            evidence_ids=[event.id] if event.snapshot else [],
        )
        return incident

    def _start_incident(
        self, key: tuple[object, ...], kind: IncidentKind, event: Event
    ) -> Incident:
        self._end_incident(key, event)
        incident = self._open_incidents[key] = self._create_incident(kind, event)
        return incident

    def _end_incident(self, key: tuple[object, ...], event: Event) -> None:
        if incident := self._open_incidents.pop(key, None):
            incident.ended, incident.ended_by = event.ts, event.sender

    def _start_alarm(self, event: Event) -> None:
        if alarm := self.incidents.get(event.alarm_id or ""):
            alarm.ended = alarm.ended_by = None
        else:
            self._create_incident("alarm", event, event.alarm_id)

    def _start_fault(self, event: Event) -> None:
        """A restart repeats the event of a fault that continues."""
        key = _get_fault_key(event)
        if key not in self._open_incidents or self._open_incidents[key].reason != event.reason:
            self._start_incident(key, "fault", event)

    def _handle_daemon_start(self, event: Event) -> None:
        if self._last_start and ("outage",) not in self._open_incidents:
            outage = self._start_incident(("outage",), "outage", event)
            outage.reason, outage.started = "crash", event.last_seen or event.ts
            outage.detail = "the daemon ended without a clean stop: a crash or a power failure."
        self._end_incident(("outage",), event)
        self._last_start = event


def _get_fault_key(event: Event) -> tuple[object, ...]:
    """A camera has one fault at a time. The node has one for each reason."""
    return ("fault", event.camera, None if event.camera else event.reason)


def _get_mask_key(event: Event) -> tuple[object, ...]:
    return ("mask", event.camera, event.mask, event.sender == "schedule")


def _update_alarm(alarm: Incident, event: Event) -> None:
    match event.type:
        case "escalation":
            addition = f"also {event.hazard}" + (f" in {event.zone}" if event.zone else "")
            alarm.detail = "; ".join(filter(None, (alarm.detail, addition)))
            if event.snapshot:
                alarm.evidence_ids.append(event.id)
        case "acknowledge" if not alarm.acknowledged_at:
            alarm.acknowledged_at, alarm.acknowledged_by = event.ts, event.sender
        case "false_alarm":
            alarm.is_false = True
        case "reset":
            alarm.ended, alarm.ended_by = event.ts, event.sender


def read_incidents(
    state_dir: Path,
    *,
    camera: str | None = None,
    kinds: Collection[str] = (),
    since: str | None = None,
    until: str | None = None,
    limit: int | None = None,
) -> list[Incident]:
    """Returns the newest `limit` incidents that overlap `since` to `until`, oldest first.

    `camera` also keeps the node's outages, since they interrupt every camera. Empty `kinds` selects
    all kinds. Any thread may call this.
    """
    kinds = set(kinds or get_args(IncidentKind))
    event_types = {event_type for kind in kinds for event_type in _EVENT_TYPES.get(kind, ())}
    builder = _IncidentBuilder()
    for event in read_events(state_dir, types=event_types) if event_types else ():
        builder.add_event(event)
    incidents = [
        incident
        for incident in builder.incidents.values()
        if incident.kind in kinds
        and (camera in (None, incident.camera) or incident.kind == "outage")
        and not (since and incident.ended and incident.ended < since)
        and not (until and incident.started >= until)
    ]
    return incidents[-limit:] if limit else incidents


def write_incident_csv(
    incidents: Iterable[Incident], file: TextIO, zone_info: tzinfo | None
) -> None:
    """Writes one row for each incident, with times in `zone_info` (None: the system's zone)."""

    def format_row(incident: Incident) -> Iterable[object]:
        values = incident.model_dump()
        values |= {name: format_local_time(values[name], zone_info) for name in _TIME_COLUMNS}
        values["evidence_ids"] = " ".join(incident.evidence_ids)
        return values.values()

    write_csv_rows(list(Incident.model_fields), map(format_row, incidents), file)
