"""Whether a suspect keeps taking new shapes, as flame and smoke do and rigid things do not."""

from collections import deque

import cv2
import numpy as np

from firewatchd.core.frame import Frame, Pixels
from firewatchd.vision.crops import fit_region

PATCH_PX = 48
"""A box is reduced, by a whole factor, until it is no larger."""
MEMORY = 12
NOISE = 4.0
"""In gray levels. A flat patch has no shape, whatever its noise does."""


class ShapeChangeEstimator:
    def __init__(self) -> None:
        self._factor = 0
        self._surroundings: deque[Pixels] = deque(maxlen=MEMORY)

    def measure_change(self, frame: Frame, xyxy: np.ndarray) -> float | None:
        """Returns how much of the box's picture no earlier one explains, from 0 to 1.

        Shifts and changes of brightness are explained. None: there is nothing to compare with.
        """
        centre, sides = (xyxy[:2] + xyxy[2:]) / 2, np.maximum(xyxy[2:] - xyxy[:2], 8) * 1.2
        factor = int(np.sqrt(sides.prod()) // PATCH_PX) + 1
        if not self._factor / 2 <= factor <= self._factor * 2:
            self._factor = factor
            self._surroundings.clear()
        patch = self._cut(frame, centre, sides)
        spread = float(patch.std())
        fits = [
            cv2.matchTemplate(earlier, patch, cv2.TM_CCOEFF_NORMED).max()
            for earlier in self._surroundings
            if earlier.shape[0] >= patch.shape[0] and earlier.shape[1] >= patch.shape[1]
        ]
        self._surroundings.append(self._cut(frame, centre, sides * 1.7))
        if not fits:
            return None
        unexplained = spread * np.sqrt(1 - np.clip(max(fits), 0, 1) ** 2)
        return float(unexplained / (spread + NOISE))

    def _cut(self, frame: Frame, centre: np.ndarray, sides: np.ndarray) -> Pixels:
        """Cuts along one lattice, so that a still thing gives the same pixels each time."""
        factor, (width, height) = self._factor, frame.resolution_wh
        within = max(width // factor, 1), max(height // factor, 1)
        x1, y1, x2, y2 = fit_region(centre / factor, sides / factor, within)
        luma = frame.y[y1 * factor : y2 * factor, x1 * factor : x2 * factor]
        small = cv2.resize(luma, (x2 - x1, y2 - y1), interpolation=cv2.INTER_AREA)
        return cv2.GaussianBlur(small, (3, 3), 0)
