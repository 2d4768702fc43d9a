"""Measures whether the crops of one region show a flame's flicker or one rigid object."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import cv2
import numpy as np

from firewatchd.core.frame import Pixels, resize_image
from firewatchd.vision.prefilter import compute_flame_color_score
from firewatchd.vision.rbf import Floats

PATCH_SIZE = 48
NEIGHBOR_COUNT = 3
"""How many of the most similar patches each one is aligned with."""
NOISE_LEVEL = 2.0
"""In gray levels."""
MIN_FLICKER = 0.18
"""Crops with less show one rigid object."""
FLAME_FLICKER, FLICKER_PER_LOGIT, MAX_FLAME_FLICKER = 0.55, 0.3, 0.5
MIN_FLAME_LOGIT = -1.5
_ECC_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 6, 1e-3)
_CENTER_WEIGHTS = cv2.createHanningWindow((PATCH_SIZE, PATCH_SIZE), cv2.CV_32F)


class FlickerPatch:
    """One BGR crop, prepared for comparison."""

    def __init__(self, crop: Pixels) -> None:
        self._bgr = resize_image(crop, (PATCH_SIZE, PATCH_SIZE))
        # The red channel is clipped inside a flame. The green one keeps its texture.
        self._plane = self._bgr[..., 1].astype(np.float32)

    @cached_property
    def _standardized(self) -> Floats:
        mean, deviation = (moment.item() for moment in cv2.meanStdDev(self._plane))
        return (self._plane.ravel() - mean) / (deviation + NOISE_LEVEL)

    def compute_residual(
        self, others: Sequence[FlickerPatch], neighbor_count: int = NEIGHBOR_COUNT
    ) -> float | None:
        """Returns the fraction of the flame-colored detail that no aligned other patch explains.

        Returns None if `others` has no patch that differs from this one.
        """
        distances = [cv2.norm(self._standardized, other._standardized) for other in others]
        # A looped or stalled stream repeats a frame, which is no evidence of a rigid object.
        neighbors = [others[index] for index in np.argsort(distances) if distances[index] > 0]
        if not neighbors:
            return None
        flame_score = compute_flame_color_score(self._bgr).astype(np.float32)
        weights = (cv2.GaussianBlur(flame_score, (0, 0), 1.5) + 2) * _CENTER_WEIGHTS
        weights /= weights.sum()
        detail = _apply_band_pass(self._plane)
        aligned = (_align(other._plane, self._plane) for other in neighbors[:neighbor_count])
        return min(_fit_residual(detail, _apply_band_pass(plane), weights) for plane in aligned)


def measure_flicker(crops: Pixels) -> float:
    """Returns the median residual of (n, height, width, 3) BGR `crops` of one region.

    It is 0 for an object that moves, blinks or is occluded, and 1 for one that never repeats.
    """
    patches = [FlickerPatch(crop) for crop in crops]
    return float(np.median([patch.compute_residual(patches) or 0 for patch in patches]))


def is_probable_flame(logit: float, flicker: float) -> bool:
    """Whether `flicker` shows a flame. A higher classifier `logit` needs less of it."""
    min_flicker = np.clip(FLAME_FLICKER - FLICKER_PER_LOGIT * logit, MIN_FLICKER, MAX_FLAME_FLICKER)
    return bool(logit > MIN_FLAME_LOGIT and flicker >= min_flicker)


def _align(plane: Floats, target: Floats) -> Floats:
    warp = np.eye(2, 3, dtype=np.float32)
    with suppress(cv2.error):  # Patches that are too different to align are compared as they are.
        _, warp = cv2.findTransformECC(
            target, plane, warp.copy(), cv2.MOTION_AFFINE, _ECC_CRITERIA, None, 5
        )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(plane, warp, plane.shape, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _apply_band_pass(plane: Floats) -> Floats:
    return cv2.GaussianBlur(plane, (5, 5), 0.8) - cv2.GaussianBlur(plane, (15, 15), 3)


def _fit_residual(target: Floats, other: Floats, weights: Floats) -> float:
    """Returns the relative residual of the weighted least-squares fit of `other` to `target`."""
    target_energy = float(np.vdot(target * target, weights))
    other_energy = float(np.vdot(other * other, weights))
    correlation = float(np.vdot(target * other, weights))
    explained_energy = max(correlation, 0) ** 2 / (other_energy + 1e-6)
    return (max(target_energy - explained_energy, 0) / (target_energy + NOISE_LEVEL**2)) ** 0.5
