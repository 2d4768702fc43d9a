"""Real footage as a camera in night mode would have shown it."""

import cv2
import numpy as np

from firewatchd.core.frame import Pixels

_FLAME_OPACITY = np.interp(np.arange(256), (70, 170), (0, 255)).astype(np.uint8)


def convert_to_gray(bgr: Pixels) -> Pixels:
    return cv2.cvtColor(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)


def saturate_warm_regions(bgr: Pixels) -> Pixels:
    """Returns a darker, gray image in which all that is bright and warm is white, with a halo.

    Lamps and orange clothes saturate as flames do, so the effect does not reveal the label.
    """
    blue, _, red = cv2.split(bgr)
    gray = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    warmth = cv2.add(cv2.subtract(red, blue), cv2.convertScaleAbs(cv2.subtract(gray, 215), alpha=5))
    core = cv2.LUT(
        cv2.min(warmth, cv2.convertScaleAbs(cv2.subtract(red, 150), alpha=3)), _FLAME_OPACITY
    )
    kernel = (max(bgr.shape[1] // 80, 1) * 2 + 1,) * 2
    light = cv2.addWeighted(core, 1, cv2.blur(cv2.blur(core, kernel), kernel), 0.6, 0)
    return cv2.cvtColor(cv2.addWeighted(gray, 0.6, light, 1, 0), cv2.COLOR_GRAY2BGR)
