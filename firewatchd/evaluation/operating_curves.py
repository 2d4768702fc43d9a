"""Fires detected against false alarms per hour, as the decision threshold moves."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from firewatchd.core.results import HAZARDS
from firewatchd.evaluation.clip_scores import ClipResult, scan_clip, sum_hours
from firewatchd.evaluation.confidence_bounds import compute_proportion_bounds, compute_rate_bounds
from firewatchd.evaluation.parallel import parallel_map
from firewatchd.evaluation.scanner import Scanner

THRESHOLD_OFFSETS = (-3.0, -2.0, -1.0, 0.0, 1.0, 2.0, 3.0)
"""Added to the logit of the threshold that the camera's `sensitivity` selects."""
ALL_LIGHTS = "all"


@dataclass(frozen=True, slots=True)
class OperatingPoint:
    threshold_offset: float
    detected_count: int
    fire_count: int
    false_alarm_count: int
    hours: float
    """Of fire-free video."""

    @property
    def recall(self) -> float:
        return self.detected_count / self.fire_count

    @property
    def recall_bounds(self) -> tuple[float, float]:
        return compute_proportion_bounds(self.detected_count, self.fire_count)

    @property
    def false_alarm_rate(self) -> float:
        return self.false_alarm_count / self.hours

    @property
    def false_alarm_rate_bounds(self) -> tuple[float, float]:
        return compute_rate_bounds(self.false_alarm_count, self.hours)


def compute_operating_curves(
    scanner: Scanner, results: Sequence[ClipResult]
) -> dict[tuple[str, str], list[OperatingPoint]]:
    """Returns a curve for each (hazard, light) that has both fires and fire-free clips.

    `results` are the scans by `scanner`. Each clip is scanned again at a few other thresholds.
    The light is the clips' `light` column, or ALL_LIGHTS.
    """
    if len({result.clip.is_positive for result in results}) < 2:
        return {}
    alarm_counts = parallel_map(partial(_count_alarming_offsets, scanner), results)
    rows = list(zip(results, alarm_counts, strict=True))
    lights = sorted({result.clip.columns.get("light", "") for result in results} - {""})
    curves: dict[tuple[str, str], list[OperatingPoint]] = {}
    for hazard in HAZARDS:
        for light in (ALL_LIGHTS, *lights):
            group = [row for row in rows if light in (ALL_LIGHTS, row[0].clip.columns.get("light"))]
            fires = [counts[hazard] for result, counts in group if result.clip.label == hazard]
            negatives = [
                (result, counts) for result, counts in group if not result.clip.is_positive
            ]
            if fires and (hours := sum_hours([result for result, _ in negatives])):
                curves[hazard, light] = [
                    OperatingPoint(
                        offset,
                        sum(count > index for count in fires),
                        len(fires),
                        sum(counts[hazard] > index for _, counts in negatives),
                        hours,
                    )
                    for index, offset in enumerate(THRESHOLD_OFFSETS)
                ]
    return curves


def _count_alarming_offsets(scanner: Scanner, result: ClipResult) -> dict[str, int]:
    """Returns, by hazard, at how many of the lowest THRESHOLD_OFFSETS the clip alarms.

    The search takes a clip that alarms at one threshold to alarm at every lower one. An alarm of
    either hazard detects a fire.
    """
    clip, scans = result.clip, {0.0: result}

    def is_silent(hazard: str, offset: float) -> bool:
        if offset not in scans:
            confirmation = replace(scanner.parameters.confirmation, threshold_offset=offset)
            parameters = replace(scanner.parameters, confirmation=confirmation)
            scans[offset] = scan_clip(replace(scanner, parameters=parameters), clip)
        alarms = scans[offset].counted_alarms
        return not any(clip.is_positive or alarm.hazard == hazard for _, alarm in alarms)

    def count_offsets(hazard: str) -> int:
        # Most clips give one answer at every threshold, which a single scan shows.
        if is_silent(hazard, 0.0):
            if is_silent(hazard, THRESHOLD_OFFSETS[0]):
                return 0
        elif not is_silent(hazard, THRESHOLD_OFFSETS[-1]):
            return len(THRESHOLD_OFFSETS)
        return bisect_left(THRESHOLD_OFFSETS, True, key=partial(is_silent, hazard))

    return {hazard: count_offsets(hazard) for hazard in HAZARDS}
