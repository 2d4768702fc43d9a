"""Scores the pipeline on a YOLO data set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from firewatchd.core.detections import FLAME, Detections, compute_iou
from firewatchd.core.errors import UserError
from firewatchd.core.results import HAZARDS, HazardDetection
from firewatchd.datasets.yolo_dataset import LabeledImage, read_yolo_dataset
from firewatchd.evaluation.average_precision import (
    PrecisionRecallCurve,
    compute_precision_recall_curve,
)
from firewatchd.evaluation.parallel import parallel_map
from firewatchd.evaluation.scan_result import ScanResult
from firewatchd.evaluation.scanner import Scanner

MIN_CURVE_CONFIDENCE = 0.01
MAX_SMALL_AREA = 32**2
"""COCO's limit for a small object, in square pixels."""
COCO_IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10).tolist()
WIDTH_BAND_EDGES = (0, 0.03, 0.06, 0.12, 0.25, 0.5, 1.0)
"""Flame widths, as fractions of the image width."""
MIN_RECALL_IOU = 0.25


@dataclass(frozen=True, slots=True)
class ImageResult:
    image: LabeledImage
    scan_result: ScanResult

    @property
    def ground_truth(self) -> Detections:
        """In pixels."""
        return self.image.ground_truth.transform_boxes(self.scan_result.size_wh)

    @property
    def detections(self) -> list[HazardDetection]:
        return [detection for _, detection in self.scan_result.detections]

    @property
    def alarm_detections(self) -> list[HazardDetection]:
        return [detection for detection in self.detections if detection.stage == "alarm"]

    @property
    def is_positive(self) -> bool:
        """Whether the image has a labeled flame."""
        return FLAME in self.image.ground_truth.hazard

    @property
    def is_negative(self) -> bool:
        """Whether the image has neither a labeled flame nor labeled smoke."""
        return not len(self.image.ground_truth)

    @property
    def is_flame_reported(self) -> bool:
        return any(detection.hazard == "flame" for detection in self.alarm_detections)

    @property
    def is_misclassified(self) -> bool:
        return self.is_negative if self.is_flame_reported else self.is_positive


class ImageScores:
    """Scans every image of the data set at `path`. Raises UserError if one is unreadable."""

    def __init__(self, scanner: Scanner, path: Path, split: str | None = None) -> None:
        scanner = replace(scanner, min_confidence=MIN_CURVE_CONFIDENCE)

        def scan_image(image: LabeledImage) -> ImageResult:
            scan_result = scanner.scan_file(image.path)
            if scan_result.kind == "error":
                raise UserError(f"{image.path}: {scan_result.error}")
            return ImageResult(image, scan_result)

        images = read_yolo_dataset(path, split, default_split="val")
        self.results = list(parallel_map(scan_image, images))
        self._pairs = [
            (_to_arrays(result.detections), result.ground_truth) for result in self.results
        ]

    def compute_curves(
        self, min_iou: float = 0.5, max_area: float = np.inf
    ) -> dict[str, PrecisionRecallCurve]:
        """Returns a curve for each hazard that has a labeled box of up to `max_area` pixels."""
        return {
            HAZARDS[hazard]: curve
            for hazard in sorted(self.results[0].image.labeled_hazards)
            if (curve := compute_precision_recall_curve(self._pairs, hazard, min_iou, max_area))
        }

    def compute_recall_by_width(self) -> dict[str, float | None]:
        """Returns the percentage of flames that a reported box overlaps, by band of width."""
        widths: list[float] = []
        is_detected: list[bool] = []
        for result in self.results:
            flames = result.ground_truth.xyxy[result.ground_truth.hazard == FLAME]
            reported = _to_arrays(result.alarm_detections)
            widths.extend((flames[:, 2] - flames[:, 0]) / result.scan_result.size_wh[0])
            overlaps = compute_iou(flames, reported.xyxy[reported.hazard == FLAME])
            is_detected.extend(overlaps.max(1, initial=0) > MIN_RECALL_IOU)
        bands = np.digitize(widths, WIDTH_BAND_EDGES[1:-1])
        return {
            f"{low:.0%}-{WIDTH_BAND_EDGES[band + 1]:.0%}": _compute_mean_percent(
                np.array(is_detected)[bands == band].tolist()
            )
            for band, low in enumerate(WIDTH_BAND_EDGES[:-1])
        }

    def compute_summary(self) -> dict[str, Any]:
        """Returns the fields of `eval --json`. Scores are percentages."""
        positives = [result for result in self.results if result.is_positive]
        negatives = [result for result in self.results if result.is_negative]
        return {
            "images": len(self.results),
            "mAP50": self._compute_mean_ap([0.5]),
            **{
                f"AP50 {hazard}": _compute_mean_percent([curve.compute_average_precision()])
                for hazard, curve in self.compute_curves().items()
            },
            "mAP50-95": self._compute_mean_ap(COCO_IOU_THRESHOLDS),
            "AP small": self._compute_mean_ap(COCO_IOU_THRESHOLDS, MAX_SMALL_AREA),
            "image recall": _compute_reported_percent(positives),
            "false positives": _compute_reported_percent(negatives),
        }

    def _compute_mean_ap(
        self, iou_thresholds: Sequence[float], max_area: float = np.inf
    ) -> float | None:
        return _compute_mean_percent(
            [
                curve.compute_average_precision()
                for min_iou in iou_thresholds
                for curve in self.compute_curves(min_iou, max_area).values()
            ]
        )


def _to_arrays(detections: Sequence[HazardDetection]) -> Detections:
    return Detections.from_arrays(
        [detection.box for detection in detections],
        [detection.confidence for detection in detections],
        [HAZARDS.index(detection.hazard) for detection in detections],
    )


def _compute_reported_percent(results: Sequence[ImageResult]) -> float | None:
    return _compute_mean_percent([result.is_flame_reported for result in results])


def _compute_mean_percent(values: Sequence[float]) -> float | None:
    return round(100 * float(np.mean(values)), 1) if values else None
