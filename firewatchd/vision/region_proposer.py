"""Selects the small regions of a frame that get inference at the camera's own resolution."""

import cv2
import numpy as np
from numpy.typing import NDArray

from firewatchd.core.detections import Boxes
from firewatchd.core.frame import Pixels
from firewatchd.vision.change_map import CELL_SIZE, compute_cell_maxima
from firewatchd.vision.prefilter import PrefilterResult

MIN_CONTRAST = 24
FOREGROUND_GAIN = 3.0
PRIORITY_RECOVERY_SECONDS = 30.0
"""A cell that was selected regains its full priority over this time."""
REFRESH_SECONDS = 60.0
"""A cell that has not changed since it was selected waits this long."""
CONTRAST_DECAY = 0.85
"""The weight of the past in a cell's moving average of contrast."""
_LINE_KERNELS = np.ones((1, 11), np.uint8), np.ones((15, 1), np.uint8)
"""A bright structure that either one fits into is an edge or a person, and not a small flame."""


class RegionProposer:
    """Rotates among the small bright or flame-colored regions, with new ones first."""

    def __init__(self) -> None:
        self._selected_t = np.zeros((0, 0))
        self._mean_contrast = np.zeros((0, 0), np.float32)

    def propose_centers(
        self,
        prefiltered: PrefilterResult,
        t: float,
        count: int,
        excluded_boxes: Boxes,
        unmasked: Pixels | None = None,
        routine_count: int | None = None,
    ) -> NDArray[np.float32]:
        """Returns up to (count, 2) xy centers outside `excluded_boxes`, in image fractions.

        `unmasked` is 0 where the thumbnail is masked. `routine_count` limits the centers that
        have no novel change.
        """
        priorities = self._update_priorities(prefiltered, t, unmasked)
        is_unchanged = prefiltered.changes.changed_t <= self._selected_t
        priorities[is_unchanged & (t - self._selected_t < REFRESH_SECONDS)] = 0
        is_routine = prefiltered.changes.novel_until_t < t
        routine_budget = count if routine_count is None else routine_count
        grid_wh = np.array(prefiltered.gray.shape[::-1]) / CELL_SIZE
        for x1, y1, x2, y2 in (excluded_boxes * np.tile(grid_wh, 2)).astype(int):
            priorities[y1 : y2 + 1, x1 : x2 + 1] = 0

        centers: list[tuple[float, float]] = []
        while len(centers) < count:
            if routine_budget <= 0:
                priorities[is_routine] = 0
            y, x = np.unravel_index(priorities.argmax(), priorities.shape)
            if priorities[y, x] <= MIN_CONTRAST:
                break
            routine_budget -= int(is_routine[y, x])
            neighborhood = np.s_[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2]
            priorities[neighborhood], self._selected_t[neighborhood] = 0, t
            centers.append((x + 0.5, y + 0.5))
        return (np.reshape(centers, (-1, 2)) / grid_wh).astype(np.float32)

    def _update_priorities(
        self, prefiltered: PrefilterResult, t: float, unmasked: Pixels | None
    ) -> NDArray[np.floating]:
        # A pale flame fails the color rule, but is still brighter than its surroundings.
        score = cv2.max(prefiltered.flame_score, prefiltered.gray // 2)
        top_hats = [cv2.morphologyEx(score, cv2.MORPH_TOPHAT, kernel) for kernel in _LINE_KERNELS]
        peaks = cv2.min(*top_hats)
        if unmasked is not None:
            peaks = cv2.min(peaks, unmasked)
        contrast = compute_cell_maxima(peaks)
        foreground_contrast = compute_cell_maxima(cv2.min(peaks, prefiltered.foreground))
        if contrast.shape != self._selected_t.shape:
            self._selected_t = np.full(contrast.shape, t - REFRESH_SECONDS, float)
            self._mean_contrast = contrast
        # Cells of a road are often bright. Novelty favors a cell that usually is not.
        novelty = np.maximum(contrast - self._mean_contrast - MIN_CONTRAST / 2, 0)
        self._mean_contrast = CONTRAST_DECAY * self._mean_contrast + (1 - CONTRAST_DECAY) * contrast
        recovery = np.clip((t - self._selected_t) / PRIORITY_RECOVERY_SECONDS, 0, 1)
        priorities = (contrast + FOREGROUND_GAIN * foreground_contrast) * recovery
        priorities += FOREGROUND_GAIN * novelty * recovery**0.5
        priorities[contrast < MIN_CONTRAST] = 0
        return priorities
