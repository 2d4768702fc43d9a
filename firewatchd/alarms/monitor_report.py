"""The statistics of cameras with `mode: monitor`."""

from collections import defaultdict
from pathlib import Path

from pydantic import BaseModel, computed_field

from firewatchd.alarms.journal.database import read_events, select_rows
from firewatchd.alarms.payloads import Event

MONITOR_EVENT_TYPES = ("monitor_candidate", "monitor_prealarm", "monitor_alarm")


class CameraMonitorReport(BaseModel, frozen=True):
    camera: str
    hours: float
    """The time in monitor mode without a fault."""
    candidates: int
    prealarms: int
    alarms: int
    """The alarms that the camera would have raised."""
    events: list[Event]
    """The detections that have an image, oldest first."""

    @computed_field
    def candidates_per_hour(self) -> float | None:
        return self.compute_rate(self.candidates)

    @computed_field
    def prealarms_per_hour(self) -> float | None:
        return self.compute_rate(self.prealarms)

    @computed_field
    def alarms_per_hour(self) -> float | None:
        return self.compute_rate(self.alarms)

    def compute_rate(self, count: int) -> float | None:
        """Returns `count` per monitored hour, or None if no time was monitored."""
        return round(count / self.hours, 3) if self.hours else None


def read_monitor_report(
    state_dir: Path,
    *,
    camera: str | None = None,
    since: str | None = None,
    until: str | None = None,
) -> list[CameraMonitorReport]:
    """Returns one report for each camera that was in monitor mode. Any thread may call this.

    The counters are stored by the hour, so `since` and `until` (RFC 3339, in UTC) are widened to
    whole hours.
    """
    since = since and f"{since[: len('YYYY-MM-DDTHH')]}:00:00.000Z"
    query = (
        "SELECT camera, name, sum(value) FROM statistics "
        "WHERE camera = coalesce(?, camera) AND hour >= coalesce(?, '') "
        "AND hour < coalesce(?, '9') GROUP BY camera, name"
    )
    counters: dict[str, dict[str, float]] = defaultdict(dict)
    for camera_id, name, value in select_rows(state_dir, "statistics", query, camera, since, until):
        counters[camera_id][name] = value
    events: dict[str, list[Event]] = defaultdict(list)
    for event in read_events(
        state_dir, camera=camera, types=MONITOR_EVENT_TYPES, since=since, until=until
    ):
        events[str(event.camera)].append(event)
    return [
        CameraMonitorReport(
            camera=camera_id,
            hours=counters[camera_id].get("seconds", 0) / 3600,
            candidates=int(counters[camera_id].get("candidates", 0)),
            prealarms=int(counters[camera_id].get("prealarms", 0)),
            alarms=int(counters[camera_id].get("alarms", 0)),
            events=events[camera_id],
        )
        for camera_id in sorted(counters.keys() | events.keys())
    ]
