"""Measures what each stage contributes: the detection benchmark, with one stage off at a time.

python -m benchmarks.ablation DATA [--only CHECK...] [--variant TEXT]

Each cell has the fires detected and the false alarms.
"""

from concurrent.futures import ProcessPoolExecutor
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from statistics import median

from benchmarks.detection import create_parser, list_checks, score_clip
from benchmarks.markdown import print_row, print_table
from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.inference.decision_model import DecisionModel
from firewatchd.pipeline.parameters import DEFAULT_PARAMETERS

DEFAULT_CHECKS = ["real", "hard", "gray", "saturated", "small", "rendered", "nuisances"]


@dataclass(frozen=True)
class PartialDecision:
    """Decides with the weights for a missing stage, whose field of `Evidence` is `field_name`."""

    model: DecisionModel
    field_name: str

    def compute_logit(self, evidence):
        return self.model.compute_logit(replace(evidence, **{self.field_name: None}))


def change_parameters(section, scanner, **changes):
    changed_section = replace(getattr(DEFAULT_PARAMETERS, section), **changes)
    return replace(scanner, parameters=replace(scanner.parameters, **{section: changed_section}))


def change_settings(scanner, **changes):
    return replace(scanner, settings=DetectionSettings(engine=scanner.settings.engine, **changes))


def remove_stage(field_name, scanner):
    models = copy(scanner.models)
    models.get_decision_model = partial(
        PartialDecision, scanner.models.get_decision_model(), field_name
    )
    return replace(scanner, models=models)


VARIANTS = {
    "Defaults": None,
    "No semantic score in the decision": partial(remove_stage, "semantic_logit"),
    "No motion score in the decision": partial(remove_stage, "motion_logit"),
    "`verify: false`": partial(change_settings, verify=False),
    "No prefilter ROIs": partial(change_parameters, "cnn", roi_count=0),
    "No tiles": partial(change_parameters, "cnn", uses_tiles=False),
    "No saturated-blob cue": partial(change_parameters, "proposals", saturated_blobs=False),
    "No view-change cue": partial(change_parameters, "proposals", view_changes=False),
    "No lookback": partial(change_parameters, "sampling", lookback_seconds=0),
    "`sensitivity: low`": partial(change_settings, sensitivity="low"),
    "`sensitivity: high`": partial(change_settings, sensitivity="high"),
}


def format_cell(results):
    parts = []
    for is_positive, noun in (True, ""), (False, " false"):
        group = [result for result in results if result.clip.is_positive == is_positive]
        if group:
            parts.append(f"{sum(bool(result.counted_alarms) for result in group)}{noun}")
    return ", ".join(parts)


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--variant", default="", help="run the variants whose name has this text")
    parser.set_defaults(only=DEFAULT_CHECKS)
    arguments = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        checks = list_checks(arguments, pool)
        print_table(["Variant", *(f"`{check.name}`" for check in checks), "Median delay"])
        for name in [each for each in VARIANTS if arguments.variant in each]:
            pending = [
                pool.map(
                    partial(
                        score_clip, arguments.cache, check.engine, change_scanner=VARIANTS[name]
                    ),
                    clips,
                )
                for check, clips in checks.items()
            ]
            groups = list(map(list, pending))
            delays = [
                result.delay_seconds
                for results in groups
                for result in results
                if result.clip.is_positive and result.counted_alarms
            ]
            print_row([name, *map(format_cell, groups), f"{median(delays or [0]):.1f} s"])


if __name__ == "__main__":
    main()
