"""Prints reports on the journal as text, JSON lines or CSV."""

import sys
from collections.abc import Iterable, Sequence
from typing import Literal

from firewatchd.alarms.export import describe_event, format_local_time, write_csv, write_csv_rows
from firewatchd.alarms.incidents import Incident, write_incident_csv
from firewatchd.alarms.monitor_report import CameraMonitorReport
from firewatchd.alarms.payloads import Event
from firewatchd.alarms.walk_test_record import WalkTestRecord
from firewatchd.config.node import NodeConfig

OutputFormat = Literal["text", "json", "csv"]


def print_events(events: Sequence[Event], output_format: OutputFormat = "text") -> None:
    if output_format == "csv":
        write_csv(events, sys.stdout)
    elif output_format == "json":
        for event in events:
            print(event.to_json())
    else:
        _print_table(
            (event.ts, event.camera or "-", f"{event.type:13}", describe_event(event))
            for event in events
        )


def print_incidents(
    incidents: Sequence[Incident], config: NodeConfig, output_format: OutputFormat
) -> None:
    if output_format == "csv":
        write_incident_csv(incidents, sys.stdout, config.zone_info)
    elif output_format == "json":
        for incident in incidents:
            print(incident.model_dump_json())
    else:
        _print_table(
            (
                format_local_time(incident.started, config.zone_info),
                format_local_time(incident.ended, config.zone_info) or "(not ended)",
                incident.camera or "-",
                incident.kind,
                _describe_incident(incident),
            )
            for incident in incidents
        )


def print_monitor_reports(
    reports: Sequence[CameraMonitorReport],
    config: NodeConfig,
    output_format: OutputFormat,
    list_images: bool = True,
) -> None:
    if output_format != "text":
        _export_records(reports, config, output_format)
        return

    def format_count(report: CameraMonitorReport, count: int) -> str:
        rate = report.compute_rate(count)
        return str(count) if rate is None else f"{count} ({rate:.2f}/h)"

    rows = [("camera", "monitored hours", "candidates", "pre-alarms", "would-be alarms")]
    for report in reports:
        counts = (report.candidates, report.prealarms, report.alarms)
        candidates, prealarms, alarms = (format_count(report, count) for count in counts)
        rows.append((report.camera, f"{report.hours:.2f}", candidates, prealarms, alarms))
    _print_table(rows)
    for report in reports:
        if list_images and report.events:
            print(f"\n{report.camera}:")
            _print_evidence(report.events, config)


def print_walk_test_records(
    records: Sequence[WalkTestRecord], config: NodeConfig, output_format: OutputFormat = "text"
) -> None:
    if output_format != "text":
        _export_records(records, config, output_format)
        return
    detected_count = sum(record.result == "detected" for record in records)
    print(
        f"Walk test of {config.node}: {detected_count} of {len(records)} cameras detected a fire."
    )
    for record in records:
        name = config.cameras[record.camera].name
        print(f"\n{record.camera}{f' ({name})' if name else ''}: {record.result}")
        if record.started:
            started = format_local_time(record.started, config.zone_info)
            ended = format_local_time(record.ended, config.zone_info) or "(not ended)"
            reason = f": {record.reason}" if record.reason else ""
            print(f"  {started} to {ended}, by {record.started_by}{reason}")
        _print_evidence(record.events, config)


def _describe_incident(incident: Incident) -> str:
    parts = (
        incident.is_false and "FALSE",
        incident.hazard,
        incident.zone and f"in {incident.zone}",
        incident.reason and f"({incident.reason})",
        incident.detail,
        incident.started_by and f"by {incident.started_by}",
        incident.acknowledged_by and f"acknowledged by {incident.acknowledged_by}",
        incident.ended_by and f"ended by {incident.ended_by}",
    )
    return " ".join(" ".join(str(part) for part in parts if part).split())


def _export_records(
    records: Sequence[CameraMonitorReport] | Sequence[WalkTestRecord],
    config: NodeConfig,
    output_format: OutputFormat,
) -> None:
    """In CSV, times are local, and the last column lists the snapshots in place of the events."""
    if output_format == "json":
        for record in records:
            print(record.model_dump_json())
        return
    rows = []
    for record in records:
        row = record.model_dump(exclude={"events"})
        row |= {
            name: format_local_time(row[name], config.zone_info)
            for name in row.keys() & {"started", "ended"}
        }
        row["snapshots"] = " ".join(event.snapshot for event in record.events if event.snapshot)
        rows.append(row)
    if rows:
        write_csv_rows(list(rows[0]), (row.values() for row in rows), sys.stdout)


def _print_evidence(events: Iterable[Event], config: NodeConfig) -> None:
    _print_table(
        (
            f"  {format_local_time(event.ts, config.zone_info)}",
            event.type,
            describe_event(event.model_copy(update={"snapshot": None})),
            str(config.state_dir / event.snapshot) if event.snapshot else "",
        )
        for event in events
    )


def _print_table(rows: Iterable[Sequence[str]]) -> None:
    """Prints aligned columns, and never wraps or truncates a cell."""
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())
