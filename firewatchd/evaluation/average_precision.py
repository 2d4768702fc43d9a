"""Precision-recall curves and average precision, by the COCO protocol."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from firewatchd.core.detections import Detections, compute_box_areas, compute_iou

MAX_DETECTIONS_PER_IMAGE = 100


@dataclass(frozen=True, slots=True)
class PrecisionRecallCurve:
    """One point for each detection, from the most confident down."""

    confidence: NDArray[np.float64]
    precision: NDArray[np.float64]
    recall: NDArray[np.float64]

    def compute_average_precision(self) -> float:
        """Returns the mean interpolated precision at 101 recall levels."""
        envelope = np.append(np.maximum.accumulate(self.precision[::-1])[::-1], 0)
        return float(envelope[np.searchsorted(self.recall, np.linspace(0, 1, 101))].mean())

    def find_best_threshold(self) -> float:
        """Returns the confidence at which F1 peaks."""
        f1 = self.precision * self.recall / np.maximum(self.precision + self.recall, 1e-9)
        return float(self.confidence[f1.argmax()]) if f1.any() else 0.5


def compute_precision_recall_curve(
    images: Sequence[tuple[Detections, Detections]],
    hazard: int,
    min_iou: float = 0.5,
    max_area: float = np.inf,
) -> PrecisionRecallCurve | None:
    """Returns the curve of one hazard, or None if the ground truth has no box that counts.

    Args:
        images: A (detections, ground truth) pair for each image.
        hazard: An index into HAZARDS.
        min_iou: The overlap from which a detection matches a ground-truth box.
        max_area: A larger box is ignored, with the detection that matches it. In square pixels.
    """
    confidences, is_true_positive, positive_count = [], [], 0
    for detections, ground_truth in images:
        detections = detections[detections.hazard == hazard].sort_by_confidence()
        detections = detections[:MAX_DETECTIONS_PER_IMAGE]
        true_boxes = ground_truth.xyxy[ground_truth.hazard == hazard]
        is_counted = compute_box_areas(true_boxes) <= max_area
        positive_count += int(is_counted.sum())
        is_unmatched = np.ones(len(true_boxes), bool)
        areas, ious = compute_box_areas(detections.xyxy), compute_iou(detections.xyxy, true_boxes)
        for confidence, area, overlaps in zip(detections.confidence, areas, ious, strict=True):
            is_candidate = is_unmatched & (overlaps >= min_iou)
            if is_matched := bool(is_candidate.any()):
                # A counted box takes precedence over an ignored one.
                match_index = (is_candidate * (overlaps + is_counted)).argmax()
                is_unmatched[match_index] = False
            if is_counted[match_index] if is_matched else area <= max_area:
                confidences.append(confidence)
                is_true_positive.append(is_matched)
    if not positive_count:
        return None
    order = np.argsort(-np.array(confidences), kind="stable")
    true_counts = np.cumsum(np.array(is_true_positive, float)[order])
    precision = true_counts / np.arange(1, len(order) + 1)
    return PrecisionRecallCurve(
        np.array(confidences)[order], precision, true_counts / positive_count
    )
