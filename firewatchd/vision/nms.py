"""Non-maximum suppression and box voting: one box for each fire."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from firewatchd.core.detections import Detections, compute_ios, compute_iou

MAX_BOX_COUNT = 300
NMS_IOU_THRESHOLD = 0.45
TILE_MERGE_IOS_THRESHOLD = 0.6


def decode_predictions(
    xyxy: NDArray[np.float32], scores: NDArray[np.float32], min_confidence: float
) -> Detections:
    """Applies NMS and box voting to (points, hazards, 4) boxes with (points, hazards) scores."""
    points, hazards = np.nonzero(scores >= min_confidence)
    detections = Detections(xyxy[points, hazards], scores[points, hazards], hazards)
    return _apply_box_voting(detections.sort_by_confidence()[:MAX_BOX_COUNT])[0]


def merge_scales(passes: list[Detections]) -> Detections:
    """Merges `passes` over one image. A confidence is the mean over all passes, a miss being 0."""
    detections = Detections.concatenate(passes)
    order = np.argsort(-detections.confidence, kind="stable")
    detections = detections[order]
    pass_indices = np.repeat(np.arange(len(passes)), [len(each) for each in passes])[order]
    voted, is_member = _apply_box_voting(detections)
    confidence_by_pass = [
        (is_member * detections.confidence * (pass_indices == index)).max(1, initial=0)
        for index in range(len(passes))
    ]
    return replace(voted, confidence=np.mean(confidence_by_pass, 0, dtype=np.float32))


def merge_tiles(parts: list[Detections]) -> Detections:
    """Applies NMS by intersection over the smaller box, since a tile boundary cuts fires."""
    detections = Detections.concatenate(parts).sort_by_confidence()[:MAX_BOX_COUNT]
    is_nested = compute_ios(detections.xyxy, detections.xyxy) > TILE_MERGE_IOS_THRESHOLD
    return detections[select_by_greedy_nms(is_nested & _compare_hazards(detections))]


def select_by_greedy_nms(overlaps: NDArray[np.bool_]) -> list[int]:
    """Returns the indices to keep, for the (n, n) `overlaps` of boxes in descending priority."""
    is_suppressed = np.zeros(len(overlaps), bool)
    kept = []
    for index, row in enumerate(overlaps):
        if not is_suppressed[index]:
            kept.append(index)
            is_suppressed |= row
    return kept


def _compare_hazards(detections: Detections) -> NDArray[np.bool_]:
    return detections.hazard[:, None] == detections.hazard


def _apply_box_voting(detections: Detections) -> tuple[Detections, NDArray[np.bool_]]:
    """Returns each group's weighted mean box, and the (groups, n) membership of sorted boxes."""
    if not len(detections):
        return detections, np.zeros((0, 0), bool)
    overlaps = compute_iou(detections.xyxy, detections.xyxy) > NMS_IOU_THRESHOLD
    overlaps &= _compare_hazards(detections)
    np.fill_diagonal(overlaps, True)
    kept = select_by_greedy_nms(overlaps)
    # A box votes once: weaker groups would otherwise move onto the best one, and duplicate it.
    is_member = overlaps[kept] & (overlaps[kept].cumsum(0) == 1)
    weights = is_member * detections.confidence**2
    xyxy = weights @ detections.xyxy / np.maximum(weights.sum(1, keepdims=True), 1e-12)
    voted = Detections.from_arrays(xyxy, detections.confidence[kept], detections.hazard[kept])
    return voted, is_member
