"""SemaFire-YOLO's three enhancement filters, and their selection from image statistics."""

from collections.abc import Collection
from typing import Literal

import cv2
import numpy as np

from firewatchd.core.frame import Pixels

FilterName = Literal["clahe", "unsharp", "bilateral"]

DARK_MAX_MEAN = 60
"""In gray levels, as are the next two."""
LOW_CONTRAST_MAX_STD = 25
NOISY_MIN_STD = 5
BLURRED_MAX_DETAIL_RATIO = 0.2
"""The ratio of high-frequency to mid-frequency energy."""
_NOISE_KERNEL = np.outer((1, -2, 1), (1, -2, 1)).astype(np.float32)
_MEDIAN_RESPONSE = 6 * 0.6745
"""The kernel's median absolute response to Gaussian noise with a standard deviation of 1."""


def select_filters_from_statistics(bgr: Pixels) -> tuple[FilterName, ...]:
    """Selects CLAHE if `bgr` is dark, unsharp masking if it is blurred, denoising if noisy."""
    gray = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY).astype(np.float32)
    smoothed = cv2.GaussianBlur(gray, (0, 0), 1)
    fine, coarse = (gray - smoothed).std(), (gray - cv2.GaussianBlur(smoothed, (0, 0), 3)).std()
    noise_std = (
        np.median(np.abs(cv2.filter2D(gray, -1, _NOISE_KERNEL)[::2, ::2])) / _MEDIAN_RESPONSE
    )
    is_needed: dict[FilterName, np.bool_] = {
        "clahe": gray.mean() < DARK_MAX_MEAN,
        "unsharp": gray.std() < LOW_CONTRAST_MAX_STD or fine < BLURRED_MAX_DETAIL_RATIO * coarse,
        "bilateral": noise_std > NOISY_MIN_STD,
    }
    return tuple(name for name, is_selected in is_needed.items() if is_selected)


def apply_filters(bgr: Pixels, filters: Collection[FilterName]) -> Pixels:
    """Applies the filters in the paper's order, with its parameters."""
    if "clahe" in filters:  # On lightness alone, so that a flame keeps its hue.
        lab = cv2.cvtColor(bgr, cv2.COLOR_BGR2LAB)
        lab[..., 0] = cv2.createCLAHE(2.0, (8, 8)).apply(lab[..., 0])
        bgr = cv2.cvtColor(lab, cv2.COLOR_LAB2BGR)
    if "unsharp" in filters:
        bgr = cv2.addWeighted(bgr, 2, cv2.GaussianBlur(bgr, (0, 0), 1.0), -1, 0)
    if "bilateral" in filters:
        bgr = cv2.bilateralFilter(bgr, 9, 75, 75)
    return bgr
