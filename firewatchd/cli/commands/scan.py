import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from firewatchd.cli import scan_options

if TYPE_CHECKING:
    from firewatchd.evaluation.scan_result import ScanResult

ROW_FORMAT = "{:<7} {:>7} {:>10}  {:<23} {}"


def command(
    paths: Annotated[list[Path], Argument(help="Videos, images or directories of them.")],
    as_json: Annotated[bool, Option("--json", help="One JSON object for each file.")] = False,
    save: Annotated[Path | None, Option(help="Write annotated copies to this directory.")] = None,
    min_confidence: Annotated[
        float | None, Option(min=0, max=1, help="Images: report every detection down to this.")
    ] = None,
    start_time: Annotated[
        str | None, Option(metavar="RFC3339", help="When the recording began, for schedules.")
    ] = None,
    engine: scan_options.EngineOption = None,
    sensitivity: scan_options.SensitivityOption = None,
    model: scan_options.ModelOption = None,
    config: scan_options.ConfigOption = None,
    camera: scan_options.CameraOption = None,
) -> None:
    """Detects fire in files, as the daemon would."""
    from firewatchd.datasets.media_files import list_media_files
    from firewatchd.evaluation.annotated_output import AnnotatedOutput
    from firewatchd.evaluation.parallel import get_core_count, parallel_map

    scanner = scan_options.create_scanner(engine, sensitivity, model, config, camera, start_time)
    files = list(list_media_files(paths, excluded_directory=save))
    threads_per_video = max(get_core_count() // len(files), 1)
    scanner = replace(scanner, min_confidence=min_confidence, threads_per_video=threads_per_video)
    scan_file = (
        AnnotatedOutput(scanner, save, paths, files).scan_and_save if save else scanner.scan_file
    )
    if not as_json:
        print(ROW_FORMAT.format("found", "at", "confidence", "box", "file"))
    has_errors = False
    for result in parallel_map(scan_file, files):
        if result.error:
            has_errors = True
            print(f"{result.path}: {result.error}", file=sys.stderr)
        print(json.dumps(result.to_json()) if as_json else _format_rows(result), flush=True)
    raise Exit(has_errors)


def _format_rows(result: ScanResult) -> str:
    rows: list[tuple[str, ...]] = [
        (
            detection.hazard,
            "" if result.kind == "image" else f"{t:.1f} s",
            f"{detection.confidence:.2f}",
            str(detection.box),
        )
        for t, detection in result.detections
    ]
    rows += [("fault", f"{t:.1f} s", "", reason) for reason, t in result.faults.items()]
    if result.error or not rows:
        rows.append(("error" if result.error else "nothing", "", "", ""))
    return "\n".join(ROW_FORMAT.format(*row, result.path) for row in rows)
