"""Scores the pipeline on real and derived clips, and names each miss and false alarm.

python -m benchmarks.detection DATA [--half tune|test] [--only CHECK...]

DATA holds clips/tune, clips/test, clips/hard-tune and clips/hard-test, and long/tune and long/test
unless --long names their parent. Each has a clips.csv. The test half is for reporting only.
"""

import argparse
import shutil
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from statistics import median

from benchmarks.contact_sheet import write_contact_sheet
from benchmarks.detection_checks import CHECKS, ClipLibrary
from benchmarks.markdown import print_row, print_table
from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.errors import UserError
from firewatchd.evaluation.clip_scores import scan_clip, sum_hours
from firewatchd.evaluation.scanner import Scanner
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.inference.output_cache import CachingBackend


@cache
def load_models(cache_directory):
    return ModelRegistry(backends=[CachingBackend(cache_directory / "outputs")])


def score_clip(cache_directory, engine, clip, change_scanner=None):
    scanner = Scanner(load_models(cache_directory), DetectionSettings(engine=engine))
    return scan_clip(change_scanner(scanner) if change_scanner else scanner, clip)


def describe_error(result):
    hazards = " and ".join(alarm.hazard for _, alarm in result.counted_alarms)
    return f"{result.clip.path.stem} ({hazards or 'missed'})"


def format_scores(results):
    """Returns the cells after a row's title."""
    fires = [result for result in results if result.clip.is_positive]
    negatives = [result for result in results if not result.clip.is_positive]
    delays = [result.delay_seconds for result in fires if result.counted_alarms]
    false_count = sum(result.is_misclassified for result in negatives)
    return [
        f"{len(delays)} of {len(fires)}" if fires else None,
        f"{median(delays):.1f} s" if delays else None,
        f"{false_count} of {len(negatives)} ({60 * sum_hours(negatives):.0f} min)"
        if negatives
        else None,
        ", ".join(describe_error(result) for result in results if result.is_misclassified),
    ]


def create_parser(description):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = [check.name for check in CHECKS]
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    parser.add_argument("--half", choices=["tune", "test"], default="tune")
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="CHECK")
    parser.add_argument("--long", type=Path, help="the parent of the long clips' tune and test")
    parser.add_argument("--cache", type=Path, default=Path("runs/detection"))
    return parser


def list_checks(arguments, pool):
    """Returns the clips of each selected check."""
    data_directory = arguments.data_directory
    library = ClipLibrary(
        data_directory, arguments.long or data_directory / "long", arguments.cache
    )
    checks = [check for check in CHECKS if check.name in arguments.only]
    try:
        clips = pool.map(partial(library.list_clips, half=arguments.half), checks)
        return dict(zip(checks, clips, strict=True))
    except UserError as error:
        raise SystemExit(str(error)) from None


def main():
    arguments = create_parser(__doc__).parse_args()
    sheet_directory = arguments.cache / "sheets" / arguments.half
    with ProcessPoolExecutor() as pool:
        pending = {
            check: pool.map(partial(score_clip, arguments.cache, check.engine), clips)
            for check, clips in list_checks(arguments, pool).items()
        }
        print_table(["Clips", "Fires detected", "Median delay", "False alarms", "Wrong"])
        for check, iterator in pending.items():
            results = list(iterator)
            print_row([check.title, *format_scores(results)])
            shutil.rmtree(directory := sheet_directory / check.name, ignore_errors=True)
            for result in results:
                if result.is_misclassified:
                    write_contact_sheet(result, directory / f"{result.clip.path.stem}.png")
    print(f"\nContact sheets: {sheet_directory}")


if __name__ == "__main__":
    main()
