"""The first stage of a full scan, without a model: foreground (GMM) and flame color (HSI).

It orders the work and never vetoes: the GMM absorbs a steady fire, and HSI does not detect smoke.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from firewatchd.core.frame import Frame, Pixels
from firewatchd.vision.change_map import ChangeMap

THUMBNAIL_SIZE = 480
"""The longer side. A flame of 1% of the width still has five pixels."""
MIN_THUMBNAIL_SIDE = 32
MAX_INFRARED_CHROMA = 1.2
"""The mean chroma that luma does not explain, in chroma levels."""
MAX_COLOR_CAST = 4.0
"""Toward any color but purple. Sodium light and a clear sky are monochrome too."""


def _create_ramp(low: float, high: float) -> Pixels:
    """Returns a lookup table that rises from 0 at the level `low` to 255 at `high`."""
    return np.interp(np.arange(256), (low, high), (0, 255)).astype(np.uint8)


_POOLING_KERNEL = np.ones((2, 2), np.uint8)
_INTENSITY_RAMP = _create_ramp(120, 230)
_SATURATION_RAMP = _create_ramp(20, 90)
_WHITE_CORE_RAMP = _create_ramp(200, 300)
_BRIGHTNESS_RAMP = _create_ramp(110, 250)


@dataclass(frozen=True, slots=True)
class PrefilterResult:
    """Images of the thumbnail's size."""

    bgr: Pixels
    gray: Pixels
    flame_score: Pixels
    """Each pixel's similarity to a flame, from 0 to 255."""
    foreground: Pixels
    """255 where the background model does not explain `flame_score`."""
    is_infrared: bool
    changes: ChangeMap
    """The prefilter's own, which its next frame updates."""


def compute_flame_color_score(bgr: Pixels) -> Pixels:
    """Scores the HSI rule from 0 to 255: saturated and intense red to yellow, or a white core.

    Those hues have R >= G >= B. There, intensity follows R and saturation follows R - B.
    """
    blue, green, red = cv2.split(bgr)
    hue_error = cv2.add(cv2.subtract(green, red), cv2.subtract(blue, green))
    intensity = cv2.LUT(red, _INTENSITY_RAMP)
    saturation = cv2.LUT(cv2.subtract(red, blue), _SATURATION_RAMP)
    color_score = cv2.addWeighted(cv2.min(intensity, saturation), 1, hue_error, -8, 0)
    return cv2.max(color_score, cv2.LUT(cv2.min(red, green), _WHITE_CORE_RAMP))


def is_infrared(bgr: Pixels) -> bool:
    """Whether an image is monochrome, with or without a purple cast."""
    luma, red, blue = cv2.split(cv2.cvtColor(bgr[::6, ::6], cv2.COLOR_BGR2YCrCb))
    luma_bins = luma.ravel() >> 4
    bin_sizes = np.maximum(np.bincount(luma_bins), 1)
    residual = 0.0
    for chroma in (red.ravel(), blue.ravel()):
        bin_means = np.bincount(luma_bins, chroma) / bin_sizes
        residual += np.abs(chroma - bin_means[luma_bins]).mean() / 2
    purple_cast = min(red.mean(), blue.mean()) - 128
    max_residual = MAX_INFRARED_CHROMA + 0.15 * max(purple_cast, 0)
    return bool(residual < max_residual and purple_cast > -MAX_COLOR_CAST)


class Prefilter:
    """Holds one camera's background model."""

    def __init__(self) -> None:
        self._background = cv2.createBackgroundSubtractorMOG2(30, 25, detectShadows=False)
        self._background.setNMixtures(2)
        self._background.setVarMin(30)
        self.changes = ChangeMap()
        self._size_wh: tuple[int, int] | None = None

    def process_frame(self, frame: Frame) -> PrefilterResult:
        scale = THUMBNAIL_SIZE / max(frame.resolution_wh)
        width, height = (max(round(n * scale), MIN_THUMBNAIL_SIDE) for n in frame.resolution_wh)
        # A substream may have another aspect ratio, and the backgrounds must serve both streams.
        if not self._size_wh or (width > height) != (self._size_wh[0] > self._size_wh[1]):
            self._size_wh = width, height
        bgr = frame.to_bgr(size_wh=self._size_wh)
        gray, is_monochrome = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), is_infrared(bgr)
        # A gray room in daylight passes for infrared, so the color rule applies there too.
        flame_score = compute_flame_color_score(bgr)
        if is_monochrome:
            flame_score = cv2.max(flame_score, cv2.LUT(gray, _BRIGHTNESS_RAMP))
        # The GMM runs on the maxima of 2 x 2 pixels, at a quarter of the cost.
        pooled = cv2.dilate(flame_score, _POOLING_KERNEL, anchor=(0, 0))[::2, ::2]
        foreground = self._background.apply(np.ascontiguousarray(pooled))
        foreground = cv2.resize(foreground, self._size_wh, interpolation=cv2.INTER_NEAREST)
        self.changes.update(gray, flame_score, frame.t)
        return PrefilterResult(bgr, gray, flame_score, foreground, is_monochrome, self.changes)
