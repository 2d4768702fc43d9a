"""Formats events as text lines and as CSV."""

import csv
import json
from collections.abc import Iterable, Sequence
from datetime import datetime, tzinfo
from typing import TextIO

from firewatchd.alarms.payloads import Event

_EVENT_COLUMNS = [name for name in Event.model_fields if name != "replayed"]


def describe_event(event: Event) -> str:
    """Returns one line with the event's fields, except its time, camera and type."""
    parts = (
        event.mask or event.profile or event.peer,
        event.hazard,
        event.confidence is not None and f"{event.confidence:.2f}",
        event.zone and f"in {event.zone}",
        event.description and f"(looks like {event.description})",
        event.live and "live",
        event.reason and f"({event.reason})",
        event.detail,
        event.until and f"until {event.until}",
        (event.type == "alarm" or event.snapshot) and f"id {event.id}",
        event.alarm_id and f"of alarm {event.alarm_id}",
        event.sender and f"by {event.sender}",
    )
    return " ".join(" ".join(str(part) for part in parts if part).split())


def format_local_time(timestamp: str | None, zone_info: tzinfo | None) -> str:
    """Returns an RFC 3339 `timestamp` as `YYYY-MM-DD HH:MM:SS` (`zone_info` None: system zone)."""
    if not timestamp:
        return ""
    return f"{datetime.fromisoformat(timestamp).astimezone(zone_info):%Y-%m-%d %H:%M:%S}"


def _format_cell(value: object) -> object:
    if isinstance(value, dict | list):
        return json.dumps(value)
    # A spreadsheet evaluates text that starts like a formula.
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def write_csv_rows(columns: Sequence[str], rows: Iterable[Iterable[object]], file: TextIO) -> None:
    """Writes CSV in which no cell is a formula. Lists and dictionaries become JSON."""
    writer = csv.writer(file)
    writer.writerow(columns)
    writer.writerows(map(_format_cell, row) for row in rows)


def write_csv(events: Iterable[Event], file: TextIO) -> None:
    """Writes one row for each event."""
    records = (event.model_dump(mode="json") for event in events)
    rows = ([record[column] for column in _EVENT_COLUMNS] for record in records)
    write_csv_rows(_EVENT_COLUMNS, rows, file)
