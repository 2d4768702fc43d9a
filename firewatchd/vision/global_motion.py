"""Estimates how far a shaking or panning camera has shifted the image."""

import cv2
import numpy as np

from firewatchd.core.frame import Frame, Pixels, resize_image

FLOW_IMAGE_WH = (240, 136)
MIN_POINT_COUNT = 10
INLIER_DISTANCE, INLIER_DISTANCE_RATIO = 0.7, 0.2
"""A point agrees with the median shift within this many pixels plus this fraction of the shift."""
_GRID_POINTS = np.mgrid[15:240:30, 14:136:27].reshape(2, -1).T.astype(np.float32)


class GlobalMotionEstimator:
    def __init__(self) -> None:
        self._previous: Pixels | None = None

    def estimate_shift(self, frame: Frame) -> np.ndarray:
        """Returns the (2,) xy shift in pixels since the previous call, or zeros if it is unknown.

        The shift is the median optical flow of a grid, so one moving object does not change it.
        """
        stride = max(frame.y.shape[1] // (2 * FLOW_IMAGE_WH[0]), 1)
        current = resize_image(frame.y[::stride, ::stride], FLOW_IMAGE_WH)
        previous, self._previous = self._previous, current
        if previous is None:
            return np.zeros(2)
        points, is_tracked, _ = cv2.calcOpticalFlowPyrLK(
            previous, current, _GRID_POINTS, None, winSize=(15, 15)
        )
        shifts = (points - _GRID_POINTS)[is_tracked.ravel() == 1]
        if len(shifts) < MIN_POINT_COUNT:
            return np.zeros(2)
        shift = np.median(shifts, 0)
        # A fire that fills the frame moves the points too, but in no common direction.
        max_distance = INLIER_DISTANCE + INLIER_DISTANCE_RATIO * np.hypot(*shift)
        if (np.hypot(*(shifts - shift).T) < max_distance).mean() < 0.5:
            return np.zeros(2)
        return shift * frame.resolution_wh / FLOW_IMAGE_WH
