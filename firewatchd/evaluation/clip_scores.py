"""Scores the pipeline on the clips of a `clips.csv`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from firewatchd.core.detections import compute_intersections
from firewatchd.core.errors import UsageError, UserError
from firewatchd.core.results import FrameResult, HazardDetection
from firewatchd.datasets.clip_dataset import LabeledClip
from firewatchd.evaluation.confidence_bounds import compute_rate_bounds
from firewatchd.evaluation.parallel import parallel_map
from firewatchd.evaluation.scan_result import ScanResult
from firewatchd.evaluation.scanner import Scanner

Alarm = tuple[float, HazardDetection]
"""A detection at the alarm stage, with its stream time in seconds."""


@dataclass(frozen=True, slots=True)
class ClipResult:
    clip: LabeledClip
    scan_result: ScanResult
    counted_alarms: Sequence[Alarm]
    """The alarms that detect the clip's fire or, if it has none, its false alarms."""

    @property
    def delay_seconds(self) -> float | None:
        """The time from the onset to the first counted alarm."""
        return min((t - self.clip.onset_seconds for t, _ in self.counted_alarms), default=None)

    @property
    def is_misclassified(self) -> bool:
        return self.clip.is_positive != bool(self.counted_alarms)


def read_fire_box(clip: LabeledClip) -> np.ndarray | None:
    """Returns the clip's `box` column as xyxy fractions of the image, or None if it is empty."""
    if not (text := clip.columns.get("box")):
        return None
    try:
        x1, y1, x2, y2 = map(float, text.split())
        if 0 <= x1 < x2 <= 1 and 0 <= y1 < y2 <= 1:
            return np.array([x1, y1, x2, y2])
    except ValueError:
        pass
    raise UsageError(
        f'clips.csv: box "{text}" of {clip.path.name}: expected x1 y1 x2 y2, separated by spaces, '
        "as fractions of the image from 0 to 1"
    )


def overlaps_fire(box: ArrayLike, resolution_wh: tuple[int, int], fire_box: np.ndarray) -> bool:
    """Whether the xyxy `box`, in pixels, touches the `fire_box` of `read_fire_box`."""
    return bool(
        compute_intersections(np.divide(box, resolution_wh * 2)[None], fire_box[None]).any()
    )


def scan_clip(scanner: Scanner, clip: LabeledClip) -> ClipResult:
    """Raises UserError if the clip is unreadable or a model failed: neither gives a valid score."""
    fire_box = read_fire_box(clip) if clip.is_positive else None
    overlapping: list[Alarm] = []

    def collect_overlapping_alarms(result: FrameResult) -> None:
        if fire_box is None:
            return
        for detection in result.detections:
            if detection.stage == "alarm" and overlaps_fire(
                detection.box, result.resolution_wh, fire_box
            ):
                overlapping.append((result.t, detection))

    scan_result = scanner.scan_file(clip.path, collect_overlapping_alarms)
    if scan_result.kind == "error":
        raise UserError(f"{clip.path}: {scan_result.error}")
    alarms = scan_result.detections if fire_box is None else overlapping
    if clip.is_positive:
        alarms = [(t, detection) for t, detection in alarms if t >= clip.onset_seconds]
    return ClipResult(clip, scan_result, alarms)


def sum_hours(results: Sequence[ClipResult]) -> float:
    return sum(result.scan_result.seconds for result in results) / 3600


class ClipScores:
    """Scans `clips` on every core."""

    def __init__(self, scanner: Scanner, clips: Sequence[LabeledClip]) -> None:
        self.results = list(parallel_map(partial(scan_clip, scanner), clips))
        self.positives = [result for result in self.results if result.clip.is_positive]
        self.negatives = [result for result in self.results if not result.clip.is_positive]

    def get_delays(self, label: str) -> list[float]:
        """Returns the delays, in seconds, of the detected clips that have `label`."""
        return [
            result.delay_seconds
            for result in self.results
            if result.clip.label == label and result.delay_seconds is not None
        ]

    def compute_summary(self) -> dict[str, Any]:
        """Returns the fields of `eval --json`."""
        false_alarm_count = sum(result.is_misclassified for result in self.negatives)
        hours, delays = sum_hours(self.negatives), self.get_delays("flame")
        median, tail = np.percentile(delays, [50, 90]).round(1).tolist() if delays else (None, None)
        return {
            "fires": len(self.positives),
            "caught": sum(not result.is_misclassified for result in self.positives),
            "quiet clips": len(self.negatives),
            "false alarms": false_alarm_count,
            "false alarms an hour, at most (95%)": (
                round(compute_rate_bounds(false_alarm_count, hours)[1], 1) if hours else None
            ),
            "flame delay, median": median,
            "flame delay, 9 in 10": tail,
            "wrong": [result.clip.path.name for result in self.results if result.is_misclassified],
        }

    def group_by_nuisance(self) -> dict[str, list[ClipResult]]:
        """Returns the fire-free clips by their `nuisance` column, where it is not empty."""
        groups: dict[str, list[ClipResult]] = {}
        for result in self.negatives:
            if nuisance := result.clip.columns.get("nuisance"):
                groups.setdefault(nuisance, []).append(result)
        return groups
