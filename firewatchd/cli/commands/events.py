import sys
import time
from typing import Annotated

import typer

from firewatchd.cli.config_option import DEFAULT_CONFIG, ConfigFile
from firewatchd.core.errors import UsageError

DEFAULT_ROW_COUNT = 50


def command(
    config: ConfigFile = DEFAULT_CONFIG,
    camera: Annotated[
        str | None, typer.Option(metavar="ID", description="Only this camera.")
    ] = None,
    types: Annotated[
        list[str] | None,
        typer.Option(
            "--type", description="Only this event type, or kind of incident. Repeatable."
        ),
    ] = None,
    since: Annotated[
        str | None, typer.Option(description="Only the last 30m, 12h, 7d, ...")
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(
            ge=0,
            le=10**9,
            description=f"Only the newest N; 0 for all. Text shows {DEFAULT_ROW_COUNT}.",
        ),
    ] = None,
    incidents: Annotated[
        bool,
        typer.Option(
            "--incidents", description="One row from each start to its end, in local time."
        ),
    ] = False,
    monitor: Annotated[
        bool,
        typer.Option("--monitor", description="Rates and images of cameras with mode: monitor."),
    ] = False,
    walk_test: Annotated[
        bool, typer.Option("--walk-test", description="The commissioning record of each camera.")
    ] = False,
    json: Annotated[
        bool, typer.Option("--json", description="Export one JSON object a line.")
    ] = False,
    csv: Annotated[bool, typer.Option("--csv", description="Export CSV.")] = False,
) -> None:
    """Lists or exports the journal, oldest first. The daemon may be running."""
    from firewatchd.alarms.incidents import read_incidents
    from firewatchd.alarms.journal.database import read_events
    from firewatchd.alarms.monitor_report import read_monitor_report
    from firewatchd.alarms.payloads import format_timestamp
    from firewatchd.alarms.walk_test_record import read_walk_test_records
    from firewatchd.cli import journal_reports
    from firewatchd.config.field_types import parse_duration
    from firewatchd.config.loader import load_config

    if json and csv:
        raise UsageError("choose --json or --csv, not both")
    if incidents + monitor + walk_test > 1:
        raise UsageError("choose one of --incidents, --monitor and --walk-test")
    if (monitor or walk_test) and (types or limit is not None):
        raise UsageError("--type and --limit do not apply to --monitor or --walk-test")
    try:
        start = format_timestamp(max(0, time.time() - parse_duration(since))) if since else None
    except ValueError as error:
        raise UsageError(f"--since: {error}") from None
    output_format: journal_reports.OutputFormat = "json" if json else "csv" if csv else "text"
    if limit is None and output_format == "text":
        limit = DEFAULT_ROW_COUNT
    node_config = load_config(config, skip_invalid_cameras=True)
    state_dir = node_config.state_dir

    if walk_test:
        camera_ids = [each for each in node_config.cameras if camera in (None, each)]
        records = read_walk_test_records(state_dir, camera_ids, start)
        journal_reports.print_walk_test_records(records, node_config, output_format)
    elif monitor:
        reports = read_monitor_report(state_dir, camera=camera, since=start)
        journal_reports.print_monitor_reports(reports, node_config, output_format)
    elif incidents:
        rows = read_incidents(state_dir, camera=camera, kinds=types or (), since=start, limit=limit)
        journal_reports.print_incidents(rows, node_config, output_format)
    else:
        events = read_events(state_dir, camera=camera, types=types or (), since=start, limit=limit)
        journal_reports.print_events(events, output_format)
        if not events and output_format != "csv":
            print(f"No such events in {state_dir}.", file=sys.stderr)
        monitored = {key for key, each in node_config.cameras.items() if each.mode == "monitor"}
        if output_format == "text" and not types and monitored:
            reports = read_monitor_report(state_dir, camera=camera, since=start)
            if reports := [report for report in reports if report.camera in monitored]:
                print("\nMonitor mode (--monitor lists the images):")
                journal_reports.print_monitor_reports(reports, node_config, "text", False)
