import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from firewatchd.cli import scan_options


def command(
    datasets: Annotated[
        list[Path], Argument(help="YOLO data sets, or directories with a clips.csv.")
    ],
    as_json: Annotated[bool, Option("--json", help="One JSON object for each data set.")] = False,
    report: Annotated[
        Path | None, Option(help="Write an HTML page of curves, delays and errors.")
    ] = None,
    split: scan_options.SplitOption = None,
    engine: scan_options.EngineOption = None,
    sensitivity: scan_options.SensitivityOption = None,
    model: scan_options.ModelOption = None,
    config: scan_options.ConfigOption = None,
    camera: scan_options.CameraOption = None,
) -> None:
    """Score the pipeline on labeled images or clips."""
    from firewatchd.datasets.clip_dataset import CLIP_LIST_NAME, read_clip_dataset
    from firewatchd.evaluation.clip_scores import ClipScores
    from firewatchd.evaluation.image_scores import ImageScores
    from firewatchd.evaluation.report import write_report

    scanner = scan_options.create_scanner(engine, sensitivity, model, config, camera)
    scores: dict[Path, ImageScores | ClipScores] = {}
    for path in datasets:
        if (path / CLIP_LIST_NAME).exists():
            scores[path] = ClipScores(scanner, read_clip_dataset(path))
        else:
            scores[path] = ImageScores(scanner, path, split)
        summary = scores[path].compute_summary()
        if as_json:
            print(json.dumps({"folder": str(path)} | summary), flush=True)
            continue
        print(path)
        for name, value in summary.items():
            if value not in (None, []):
                print(f"  {name:<37}{', '.join(value) if isinstance(value, list) else value}")
    if report:
        write_report(report, scanner, scores)
