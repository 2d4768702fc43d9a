"""When each part of a camera's image last changed, so that static regions need no inference."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from firewatchd.core.frame import Pixels

CELL_SIZE = 8
"""In thumbnail pixels."""
MIN_PEAK_CHANGE = 14
"""Of a cell's pixels, in gray levels. The smallest flame reaches it."""
MEAN_CHANGE_GAIN = 3.5
"""Weights a cell's mean change against its peak change. Thin smoke has no peak."""
USUAL_CHANGE_DECAY = 0.98
"""Per full scan, of the highest recent change in and around a cell."""
FLAME_SCORE_WEIGHT = 1.5
"""Weights a gain in flame score against a change of gray, so that a flame on a road is novel."""
NOVELTY_FACTOR = 1.5
NOVELTY_SECONDS = 5.0
"""How long a cell stays novel."""
_CELL_KERNEL = np.ones((CELL_SIZE, CELL_SIZE), np.uint8)
_NEIGHBOR_KERNEL = np.ones((3, 3), np.uint8)


def compute_cell_maxima(image: Pixels) -> NDArray[np.float32]:
    """Returns the maximum of each square cell of CELL_SIZE pixels."""
    dilated = cv2.dilate(image, _CELL_KERNEL, anchor=(0, 0))
    return dilated[::CELL_SIZE, ::CELL_SIZE].astype(np.float32)


class ChangeMap:
    """A cell is compared with its last changed state, so a slow change adds up until it counts.

    A change is novel if it is well above what the cell usually shows, as a road's is not.
    """

    def __init__(self) -> None:
        self.changed_t = self.novel_until_t = np.zeros((0, 0))
        """Stream times, by cell."""
        self._usual_change = np.zeros((0, 0), np.float32)
        self._reference = self._flame_score = np.zeros((0, 0), np.uint8)

    def update(self, gray: Pixels, flame_score: Pixels, t: float) -> None:
        """Adds the thumbnails of the full scan at stream time `t`."""
        previous_flame_score, self._flame_score = self._flame_score, flame_score
        if gray.shape != self._reference.shape:
            self._reference = gray.copy()
            self._usual_change = np.zeros_like(compute_cell_maxima(gray))
            self.changed_t = np.full(self._usual_change.shape, t, float)
            self.novel_until_t = self.changed_t + NOVELTY_SECONDS
            return
        difference = cv2.absdiff(gray, self._reference)
        means = cv2.blur(difference, _CELL_KERNEL.shape, anchor=(0, 0))[::CELL_SIZE, ::CELL_SIZE]
        change = np.maximum(compute_cell_maxima(difference), np.float32(MEAN_CHANGE_GAIN) * means)
        has_changed = change >= MIN_PEAK_CHANGE
        self.changed_t[has_changed] = t
        flame_gain = compute_cell_maxima(cv2.subtract(flame_score, previous_flame_score))
        change = np.maximum(change, FLAME_SCORE_WEIGHT * flame_gain) * has_changed
        is_novel = change >= NOVELTY_FACTOR * self._usual_change + MIN_PEAK_CHANGE
        self.novel_until_t[is_novel] = t + NOVELTY_SECONDS
        nearby_change = cv2.dilate(change, _NEIGHBOR_KERNEL)
        self._usual_change = np.maximum(USUAL_CHANGE_DECAY * self._usual_change, nearby_change)
        changed_pixels = has_changed.repeat(CELL_SIZE, 0).repeat(CELL_SIZE, 1)
        cv2.copyTo(
            gray, changed_pixels[: len(gray), : gray.shape[1]].view(np.uint8), self._reference
        )

    def get_changed_t(self, box: np.ndarray) -> float:
        """Returns the time of the last change in the (4,) xyxy `box`, in image fractions."""
        return float(self.changed_t[self._get_cells(box)].max(initial=-math.inf))

    def count_novel_cells(self, box: np.ndarray, t: float) -> int:
        """Counts the cells of the (4,) xyxy `box`, in image fractions, that are novel at `t`."""
        return int(np.count_nonzero(self.novel_until_t[self._get_cells(box)] >= t))

    def get_novel_ratio(self, box: np.ndarray, t: float) -> float:
        """Returns the fraction of the cells of `box` that `count_novel_cells` counts."""
        return self.count_novel_cells(box, t) / max(self.changed_t[self._get_cells(box)].size, 1)

    def _get_cells(self, box: np.ndarray) -> tuple[slice, slice]:
        height, width = self._reference.shape
        x1, y1, x2, y2 = (box.clip(0, 1) * (width, height, width, height) // CELL_SIZE).astype(int)
        return slice(y1, y2 + 1), slice(x1, x2 + 1)
