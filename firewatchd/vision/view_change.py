"""Finds a lasting change of much of the view, as in a room that fills with flame or smoke."""

from dataclasses import dataclass

import cv2
import numpy as np

from firewatchd.core.frame import Frame, Pixels
from firewatchd.vision.proposal import Proposal

GRID_WH = (48, 27)
MIN_LEVEL_CHANGE = 16
"""Of a cell, in any color channel."""
MIN_CHANGED_RATIO = 0.15
"""The fraction of the cells that must differ from the reference in two consecutive scans."""
MIN_REMAINING_RATIO = 0.05
"""The same fraction in one frame, for a change that is already tracked."""


def reduce_to_grid(frame: Frame) -> Pixels:
    return frame.to_bgr(size_wh=GRID_WH)


@dataclass(frozen=True, slots=True)
class ViewReference:
    """An earlier view, against which changes are found."""

    grid: Pixels
    """From `reduce_to_grid`."""

    def find_changed_cells(self, grid: Pixels) -> np.ndarray:
        return cv2.absdiff(grid, self.grid).max(2) >= MIN_LEVEL_CHANGE

    def locate_region(self, frame: Frame, box: np.ndarray) -> Proposal | None:
        return bound_cells(self.find_changed_cells(reduce_to_grid(frame)), MIN_REMAINING_RATIO)


def bound_cells(is_changed: np.ndarray, min_ratio: float) -> Proposal | None:
    """Returns the box of nine in ten changed cells, or None if under `min_ratio` have changed."""
    if (ratio := float(is_changed.mean())) < min_ratio:
        return None
    low, high = np.percentile(np.argwhere(is_changed)[:, ::-1], [2.5, 97.5], axis=0)
    return Proposal(np.concatenate([low, high + 1]) / (GRID_WH * 2), ratio**0.5)
