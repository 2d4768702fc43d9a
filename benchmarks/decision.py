"""Scores a change of the decision in seconds, on recorded tracks of the detection benchmark.

python -m benchmarks.decision DATA [--weights FILE] [--offsets LOGIT...] [--only CHECK...]

The first run records the tracks. Later ones replay them with the current weights, thresholds and
confirmation policy. The result is an estimate, since a decision also selects the frames that are
decoded: report the figures of `benchmarks.detection`.
"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.decision_traces import load_traces, replay_traces
from benchmarks.detection import create_parser, list_checks, load_models
from benchmarks.markdown import print_row, print_table
from firewatchd.inference.decision_model import DecisionModel
from firewatchd.pipeline.confirmation_parameters import ConfirmationParameters


def replay_clip(arguments, engine, clip):
    """Returns whether `clip` alarms, for each of `arguments.offsets`."""
    models, path = load_models(arguments.cache), arguments.weights
    decision = DecisionModel.load(path) if path else models.get_decision_model()
    traces = load_traces(arguments.cache, models, engine, clip)
    return [
        bool(replay_traces(traces, decision, ConfirmationParameters(threshold_offset=offset)))
        for offset in arguments.offsets
    ]


def format_cell(clips, alarm_flags):
    wrong = [
        c for c, has_alarm in zip(clips, alarm_flags, strict=True) if c.is_positive != has_alarm
    ]
    missed_count = sum(clip.is_positive for clip in wrong)
    return f"{missed_count} missed, {len(wrong) - missed_count} false"


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--weights", type=Path, help="a decision.npz to use for the bundled one")
    parser.add_argument(
        "--offsets", nargs="+", type=float, default=[-0.5, 0, 0.5], help="added to the thresholds"
    )
    arguments = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        checks = list_checks(arguments, pool)
        print_table(["Clips", *(f"Offset {offset:+}" for offset in arguments.offsets)])
        for check, clips in checks.items():
            rows = pool.map(partial(replay_clip, arguments, check.engine), clips)
            columns = zip(*rows, strict=True)
            print_row([check.title, *(format_cell(clips, column) for column in columns)])


if __name__ == "__main__":
    main()
