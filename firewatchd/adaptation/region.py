"""The region and the size to which an adaptation from a false alarm is bounded."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from firewatchd.core.alarm_sample import NormalizedBox
from firewatchd.core.detections import Boxes, compute_box_areas, compute_intersections

MARGIN_RATIO = 0.3
"""Added to each side of the false alarm's box, as a fraction of its width or height."""
MIN_INSIDE_RATIO = 0.8
"""Of a candidate's area."""
MIN_AREA_RATIO, MAX_AREA_RATIO = 1 / 8, 2.0
"""A candidate's area over that of the false alarm's box."""


@dataclass(frozen=True, slots=True)
class AdaptedRegion:
    hazard: int
    box: NormalizedBox

    def match_boxes(self, hazards: NDArray[np.intp], boxes: Boxes) -> NDArray[np.bool_]:
        """Returns which of (n, 4) normalized `boxes` have this region's position and size."""
        box = np.array(self.box, np.float32)
        margin = (box[2:] - box[:2]) * MARGIN_RATIO
        padded_box = box + np.concatenate([-margin, margin])
        areas, own_area = compute_box_areas(boxes), compute_box_areas(box)
        inside_areas = compute_intersections(boxes, padded_box[None])[:, 0]
        return (
            (hazards == self.hazard)
            & (inside_areas >= MIN_INSIDE_RATIO * areas)
            & (areas >= MIN_AREA_RATIO * own_area)
            & (areas <= MAX_AREA_RATIO * own_area)
        )
