"""Tells a frozen image from a static scene.

A sensor's noise changes every textured block from one keyframe to the next. An encoder that is
fed one image repeats some blocks exactly, although rate control requantizes the others.
"""

import math
from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from firewatchd.core.frame import Frame, Pixels, resize_image

THUMBNAIL_SIZE_WH = (120, 68)
OVERLAY_FRACTION = 0.12
"""The top and bottom of the image are ignored: a camera's clock runs on over a frozen image."""
BLOCK_SIZE = 8
BLOCK_GRID_SIZE_WH = (40, 18)
TEXTURED_BLOCK_FRACTION = 0.3
"""Only the most textured blocks are compared. An encoder removes the noise of flat ones."""


@dataclass(frozen=True, slots=True)
class FreezeParameters:
    min_motion_level: int = 16
    """The change of a thumbnail pixel, in gray levels, that requantization does not cause."""
    min_brightness_change: float = 0.75
    """The same for the mean of the whole image."""
    min_repeat_fraction: float = 0.05
    """The fraction of identical blocks that makes a pair of keyframes a repeat."""
    conclusive_repeat_fraction: float = 0.9
    repeat_window_seconds: float = 40.0
    """Two repeats in this time without any motion mean that the image is frozen."""
    min_intra_refresh_noise: float = 1.6
    """Intra refresh never repeats a block exactly. A lower mean difference counts as a repeat."""


class FreezeDetector:
    def __init__(self, parameters: FreezeParameters | None = None) -> None:
        self.is_frozen: bool | None = None
        """None until two frames have been compared."""
        self.motion_level = 0
        """The largest change of a thumbnail pixel between the last two frames, in gray levels."""
        self._parameters = parameters or FreezeParameters()
        self._thumbnail: Pixels | None = None
        self._blocks: Pixels | None = None
        self._resolution_wh = (0, 0)
        self._gop_index: int | None = None
        self._last_time = -math.inf
        self._repeat_times: deque[float] = deque(maxlen=2)

    @property
    def has_motion(self) -> bool:
        return self.motion_level >= self._parameters.min_motion_level

    def add_frame(self, frame: Frame, gray: Pixels) -> None:
        """Updates `is_frozen`. `gray` is `frame` at any size, and frames come in time order."""
        if frame.t <= self._last_time:
            return
        self._last_time = frame.t
        thumbnail = _crop_overlays(resize_image(gray, THUMBNAIL_SIZE_WH)).copy()
        previous_thumbnail, self._thumbnail = self._thumbnail, thumbnail
        has_changed = False
        if previous_thumbnail is not None:
            self.motion_level = round(cv2.norm(thumbnail, previous_thumbnail, cv2.NORM_INF))
            brightness_change = abs(cv2.mean(thumbnail)[0] - cv2.mean(previous_thumbnail)[0])
            has_changed = (
                self.has_motion or brightness_change >= self._parameters.min_brightness_change
            )
            if has_changed:
                self._repeat_times.clear()
            if has_changed or self.is_frozen is None:
                self.is_frozen = False
        is_same_gop = frame.gop_index is not None and frame.gop_index == self._gop_index
        if is_same_gop and not frame.is_keyframe:
            return
        previous_blocks, self._blocks = self._blocks, _sample_blocks(frame.y)
        is_comparable = frame.resolution_wh == self._resolution_wh
        self._gop_index, self._resolution_wh = frame.gop_index, frame.resolution_wh
        if previous_blocks is not None and is_comparable and not has_changed:
            self._compare_blocks(previous_blocks, self._blocks, frame)

    def _compare_blocks(self, previous_blocks: Pixels, blocks: Pixels, frame: Frame) -> None:
        parameters = self._parameters
        differences = _measure_block_differences(previous_blocks, blocks)
        repeat_fraction = np.count_nonzero(differences == 0) / len(differences)
        has_intra_refresh = frame.gop_index is None and not frame.is_keyframe
        if repeat_fraction >= parameters.min_repeat_fraction or (
            has_intra_refresh and differences.mean() < parameters.min_intra_refresh_noise
        ):
            self._repeat_times.append(frame.t)
        window_start = frame.t - parameters.repeat_window_seconds
        self.is_frozen = bool(repeat_fraction >= parameters.conclusive_repeat_fraction) or (
            len(self._repeat_times) == 2 and self._repeat_times[0] >= window_start
        )


def _crop_overlays(image: Pixels) -> Pixels:
    margin = round(OVERLAY_FRACTION * image.shape[0])
    return image[margin : image.shape[0] - margin]


def _sample_blocks(luma: Pixels) -> Pixels:
    """Returns a (block_count, BLOCK_SIZE ** 2) copy of evenly spread blocks at full resolution."""
    luma = _crop_overlays(luma)
    size = min(BLOCK_SIZE, *luma.shape)
    column_count, row_count = BLOCK_GRID_SIZE_WH
    step_y = max(luma.shape[0] // row_count, size)
    step_x = max(luma.shape[1] // column_count, size)
    blocks = np.lib.stride_tricks.sliding_window_view(luma, (size, size))[::step_y, ::step_x]
    return blocks.copy().reshape(-1, size * size)


def _measure_block_differences(previous_blocks: Pixels, blocks: Pixels) -> NDArray[np.float64]:
    """Returns the mean absolute difference of each of the most textured blocks."""
    contrasts = np.ptp(blocks, axis=1)
    # Pillarboxes and crushed shadows are flat, and are never among the textured blocks.
    candidate_count = np.count_nonzero(contrasts) or len(blocks)
    indices = np.argsort(contrasts)[-math.ceil(TEXTURED_BLOCK_FRACTION * candidate_count) :]
    return cv2.absdiff(previous_blocks[indices], blocks[indices]).mean(axis=1)
