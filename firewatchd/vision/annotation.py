"""Draws detections' boxes and captions on an image."""

from collections.abc import Iterable

import cv2

from firewatchd.core.frame import Pixels
from firewatchd.core.results import HazardDetection

STAGE_COLORS = {"alarm": (40, 40, 235), "prealarm": (0, 175, 255)}


def draw_detections(bgr: Pixels, detections: Iterable[HazardDetection]) -> Pixels:
    """Returns an annotated copy of `bgr`. Each outline is drawn just outside its box."""
    bgr = bgr.copy()
    scale = max(bgr.shape[1] / 1280, 0.4)
    thickness = max(round(2.5 * scale), 1)
    for detection in detections:
        x1, y1, x2, y2 = detection.box
        color, gap = STAGE_COLORS[detection.stage], 2 * thickness
        cv2.rectangle(bgr, (x1 - gap, y1 - gap), (x2 + gap, y2 + gap), color, thickness)
        caption = f"{detection.hazard} {detection.confidence:.2f}"
        (width, height), _ = cv2.getTextSize(caption, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
        x, y = max(min(x1 - gap, bgr.shape[1] - width), 0), max(y1 - gap, height + gap)
        cv2.rectangle(bgr, (x, y - height - gap), (x + width, y), color, -1)
        white = (255, 255, 255)
        cv2.putText(
            bgr, caption, (x, y - thickness), cv2.FONT_HERSHEY_SIMPLEX, scale, white, 1, cv2.LINE_AA
        )
    return bgr
