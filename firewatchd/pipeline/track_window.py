"""The fixed image region through which a track's crops are taken, so the background holds still."""

import numpy as np

from firewatchd.core.frame import Region

WINDOW_CROP_SIZE = 48
"""Side of a window crop, in pixels."""
CONTEXT_RATIO = 2.0
"""Side of a new window divided by the side of its box."""
MIN_WINDOW_SIZE = 20
MIN_ASPECT_RATIO = 0.7
MAX_CENTER_OFFSET = 0.2
"""Offset from the window's center, as a fraction of its side, at which the window is replaced."""
MAX_SCALE_CHANGE = 1.7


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
