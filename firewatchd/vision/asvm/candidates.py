"""The regions of a thumbnail that have a flame's color or, in infrared, its brightness."""

import cv2
import numpy as np

from firewatchd.core.detections import Boxes, Scores
from firewatchd.core.frame import Pixels
from firewatchd.vision.prefilter import compute_flame_color_score

MIN_AREA = 12
"""In thumbnail pixels."""
MIN_FLAME_SCORE = 170
MIN_INFRARED_LEVEL = 200
CLIPPED_LEVEL = 240
"""A camera that exposes for the room shows a flame as white."""
MIN_VIVIDNESS, VIVIDNESS_RATIO = 40, 0.6
"""The saturation threshold is this fraction of the peak, which separates a flame from its glow."""
WHITE_PRIORITY = 0.1
"""Lamps and sky are white far more often than flames are."""
_DILATION_KERNEL = np.ones((3, 3), np.uint8)


def compute_flame_mask(bgr: Pixels, infrared: bool) -> Pixels:
    """Returns 255 where a pixel passes the HSI rule or is white."""
    white = cv2.inRange(bgr, (MIN_INFRARED_LEVEL if infrared else CLIPPED_LEVEL,) * 3, (255,) * 3)
    return cv2.compare(compute_flame_color_score(bgr), MIN_FLAME_SCORE, cv2.CMP_GE) | white


def find_candidates(
    bgr: Pixels, infrared: bool, unmasked: Pixels | None = None
) -> tuple[Boxes, Scores]:
    """Returns (n, 4) boxes, which may be nested, and their (n,) priorities.

    Pixels where `unmasked` is 0 do not raise the saturation threshold.
    """
    blue, green, red = cv2.split(bgr)
    # Saturation times intensity, for a hue from red to yellow; dull and pure red count less.
    vividness = cv2.min(cv2.subtract(red, blue), cv2.addWeighted(red, 2.5, green, 0.5, -450))
    vividness = cv2.min(vividness, cv2.addWeighted(green, 3, blue, -3, 30))
    threshold = max(VIVIDNESS_RATIO * cv2.minMaxLoc(vividness, unmasked)[1], MIN_VIVIDNESS)
    boxes, priorities = [], []
    for binary in cv2.compare(vividness, threshold, cv2.CMP_GE), compute_flame_mask(bgr, infrared):
        dilated = cv2.dilate(binary, _DILATION_KERNEL)
        contours, _ = cv2.findContours(dilated, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        for contour in contours:
            if (area := cv2.contourArea(contour)) >= MIN_AREA:
                x, y, width, height = cv2.boundingRect(contour)
                peak = cv2.minMaxLoc(vividness[y : y + height, x : x + width])[1] / 255
                boxes.append((x, y, x + width, y + height))
                priorities.append((peak + WHITE_PRIORITY) ** 2 * area**0.25)
    return np.array(boxes, np.float32).reshape(-1, 4), np.array(priorities, np.float32)
