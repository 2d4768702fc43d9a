"""Finds the detection that continues a box from an earlier frame."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from firewatchd.core.detections import Detections, compute_box_areas, compute_ios, compute_iou

SEARCH_MARGIN_RATIO = 0.25
"""The box is widened by this fraction of its size on each side."""
MIN_MATCH_IOS = 0.3
NESTED_IOS = 0.6
MAX_AREA_RATIO = 12.0
"""Keeps a lamp's track from taking over a large fire around it, and the reverse."""
FRAGMENT_AREA_RATIO = 2.5
FRAGMENT_UPDATE_RATE = 0.3
"""How far a box moves toward a nested detection that differs by FRAGMENT_AREA_RATIO or more."""


@dataclass(frozen=True, slots=True)
class Association:
    box: np.ndarray
    """(4,) the updated xyxy box."""
    confidence: float
    index: int
    """Of the detection."""
    is_shared: bool = False
    """Whether the box is only nested with that detection, which stays available to others."""


def associate_box(
    box: np.ndarray,
    hazard: int,
    detections: Detections,
    is_available: NDArray[np.bool_] | bool = True,
) -> Association | None:
    """Matches the (4,) xyxy `box` to the best of `detections` for which `is_available` holds.

    From frame to frame, a fire is one detection or several fragments. So a box that is nested
    with an unavailable detection is matched too, and stays where it is.
    """
    is_same_hazard = detections.hazard == hazard
    margin = np.tile(box[2:] - box[:2], 2) * SEARCH_MARGIN_RATIO * (-1, -1, 1, 1)
    is_nested = is_same_hazard & (compute_ios(box[None], detections.xyxy)[0] > NESTED_IOS)
    area_ratios = (compute_box_areas(detections.xyxy) + 1) / (compute_box_areas(box) + 1)
    area_ratios = np.maximum(area_ratios, 1 / area_ratios)
    is_near = compute_ios((box + margin)[None], detections.xyxy)[0] > MIN_MATCH_IOS
    is_eligible = is_same_hazard & is_available & is_near & (area_ratios < MAX_AREA_RATIO)
    if not is_eligible.any():
        if not is_nested.any():
            return None
        index = int((is_nested * detections.confidence).argmax())
        return Association(box, float(detections.confidence[index]), index, is_shared=True)
    affinities = detections.confidence + compute_iou(box[None], detections.xyxy)[0]
    index = int((is_eligible * affinities).argmax())
    is_fragment = is_nested[index] and area_ratios[index] > FRAGMENT_AREA_RATIO
    update_rate = FRAGMENT_UPDATE_RATE if is_fragment else 1
    updated_box = box + update_rate * (detections.xyxy[index] - box)
    return Association(updated_box, float(detections.confidence[index]), index)
