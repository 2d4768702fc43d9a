"""The fixed image region through which a track's crops are taken, so the background holds still."""

import cv2
import numpy as np

from firewatchd.core.frame import Pixels, Region, resize_image
from firewatchd.vision.crops import compute_box_region

WINDOW_CROP_SIZE = 48
"""Side of a window crop, in pixels."""
CONTEXT_RATIO = 2.0
"""Side of a new window divided by the side of its box."""
MIN_WINDOW_SIZE = 20
MIN_ASPECT_RATIO = 0.7
MAX_CENTER_OFFSET = 0.2
"""Offset from the window's center, as a fraction of its side, at which the window is replaced."""
MAX_SCALE_CHANGE = 1.7
STATIC_GRID_WH, MAX_STATIC_DIFFERENCE = (16, 16), 2.0
"""A box is static if its cells have changed by fewer gray levels than this, on average."""


def is_static(box: np.ndarray, luma: Pixels, previous_luma: Pixels | None) -> bool:
    """Whether the (4,) xyxy `box` shows the same in both frames, so that it keeps its window.

    An engine's box jumps among the parts of a still picture. A window that followed it would
    make the picture seem to change.
    """
    if previous_luma is None:
        return False
    x1, y1, x2, y2 = compute_box_region(box, luma.shape[1::-1])
    grids = (resize_image(each[y1:y2, x1:x2], STATIC_GRID_WH) for each in (luma, previous_luma))
    return bool(cv2.absdiff(*grids).mean() < MAX_STATIC_DIFFERENCE)


def select_window(
    previous_window: Region | None, box: np.ndarray, resolution_wh: tuple[int, int]
) -> Region:
    """Returns `previous_window` while it still frames the xyxy `box`, else a new window on it."""
    size = (box[2:] - box[:2]) * CONTEXT_RATIO
    size = np.maximum(size, max(size.max() * MIN_ASPECT_RATIO, MIN_WINDOW_SIZE))
    size = np.minimum(size.round(), resolution_wh)
    corner = np.clip(np.rint((box[:2] + box[2:] - size) / 2), 0, resolution_wh - size)
    if previous_window is not None:
        previous_start, previous_end = np.reshape(previous_window, (2, 2))
        previous_size = previous_end - previous_start
        offset = abs(corner + size / 2 - (previous_start + previous_end) / 2) / previous_size
        scale_change = abs(np.log(size / previous_size)).max()
        if (
            (previous_end <= resolution_wh).all()
            and offset.max() <= MAX_CENTER_OFFSET
            and scale_change <= np.log(MAX_SCALE_CHANGE)
        ):
            return previous_window
    x1, y1, x2, y2 = map(int, (*corner, *(corner + size)))
    return x1, y1, x2, y2
