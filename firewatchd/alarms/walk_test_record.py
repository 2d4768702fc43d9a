"""The commissioning record: each camera's latest walk test, and the test fires it detected."""

from collections.abc import Collection
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from firewatchd.alarms.journal.database import read_events
from firewatchd.alarms.payloads import Event


class WalkTestRecord(BaseModel):
    """Times are RFC 3339, in UTC."""

    camera: str
    result: Literal["detected", "not detected", "not tested"] = "not tested"
    started: str | None = None
    ended: str | None = None
    """None while the test runs."""
    started_by: str | None = None
    reason: str | None = None
    events: list[Event] = []
    """The `walk_test_alarm` and `fault` events during the test."""


def read_walk_test_records(
    state_dir: Path, camera_ids: Collection[str], since: str | None = None
) -> list[WalkTestRecord]:
    """Returns a record for each of `camera_ids`, of its latest walk test after `since`."""
    records = {camera_id: WalkTestRecord(camera=camera_id) for camera_id in camera_ids}
    event_types = ("walk_test_start", "walk_test_end", "walk_test_alarm", "fault")
    for event in read_events(state_dir, types=event_types, since=since):
        if not (record := records.get(event.camera or "")):
            continue
        is_running = record.started and not record.ended
        if event.type == "walk_test_start":
            # A second command during a test extends that test.
            if not is_running:
                records[record.camera] = WalkTestRecord(
                    camera=record.camera,
                    result="not detected",
                    started=event.ts,
                    started_by=event.sender,
                    reason=event.reason,
                )
        elif is_running and event.type == "walk_test_end":
            record.ended = event.ts
        elif is_running:
            record.events.append(event)
            if event.type == "walk_test_alarm":
                record.result = "detected"
    return list(records.values())
