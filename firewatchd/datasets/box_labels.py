"""Labels candidate boxes from an image's ground truth."""

import numpy as np
from numpy.typing import NDArray

from firewatchd.core.detections import Boxes, compute_box_areas, compute_intersections, compute_iou


def label_boxes(boxes: Boxes, fire_boxes: Boxes) -> NDArray[np.int8]:
    """Returns 1 for a fire or a large part of one, -1 for a box that overlaps none, else 0."""
    intersection_areas = compute_intersections(boxes, fire_boxes).sum(1)
    covered_ratio = intersection_areas / np.maximum(compute_box_areas(boxes), 1)
    best_iou = compute_iou(boxes, fire_boxes).max(1, initial=0)
    is_positive = (best_iou > 0.4) | ((covered_ratio > 0.6) & (best_iou > 0.05))
    return is_positive.astype(np.int8) - (covered_ratio == 0)
