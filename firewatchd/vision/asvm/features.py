"""The 26 features of a candidate: 6 of HSI color, 10 of LBP texture and 10 of Haar energy."""

from collections.abc import Sequence

import cv2
import numpy as np
import pywt
from numpy.typing import NDArray

from firewatchd.core.frame import Pixels
from firewatchd.vision.asvm.superpixels import SUPERPIXEL_IMAGE_SIZE, select_flame_superpixels
from firewatchd.vision.rbf import Floats

FEATURE_COUNT = 26
PATCH_SIZE = 2 * SUPERPIXEL_IMAGE_SIZE
"""The superpixels are found at the size of the wavelet bands."""
NOISE_ENERGY = 4.0
_HAAR = pywt.Wavelet("haar")
_NEIGHBOR_OFFSETS = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))
_UNIFORM_CODES = np.array(
    [c.bit_count() if (c ^ (c >> 1 | c << 7 & 255)).bit_count() <= 2 else 9 for c in range(256)]
)
"""LBP(8, 1): a code's count of ones if they are adjacent, and otherwise 9."""


def extract_features(crops: Sequence[Pixels]) -> Floats:
    """Returns (n, FEATURE_COUNT) features over the flame superpixels of one or more crops."""
    count = len(crops)
    stack_wh = PATCH_SIZE, PATCH_SIZE * count
    stack = cv2.resize(np.vstack(list(crops)), stack_wh, interpolation=cv2.INTER_AREA)
    half_stack = cv2.resize(stack, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    is_flame = select_flame_superpixels(half_stack)
    flame_weights, background_weights = _normalize_rows(is_flame), _normalize_rows(~is_flame + 1e-3)
    upsampled = flame_weights.reshape(-1, SUPERPIXEL_IMAGE_SIZE).repeat(2, 0).repeat(2, 1)
    pixel_weights = upsampled.reshape(count, -1) / 4
    planes = convert_to_hsi(stack)
    mean, variance = _compute_moments(planes, pixel_weights)
    intensity = planes[2]
    texture = _compute_lbp_histograms(intensity, pixel_weights)
    energies = _compute_wavelet_energies(intensity, flame_weights, background_weights)
    return np.hstack([mean, np.sqrt(variance), texture, energies], dtype=np.float32)


def convert_to_hsi(bgr: Pixels) -> Floats:
    """Returns (3, height, width). Hue is in radians from red, clipped at magenta and green."""
    blue, green, red = cv2.split(bgr.astype(np.float32))
    intensity = (blue + green + red) / 3
    saturation = 1 - cv2.min(blue, cv2.min(green, red)) / (intensity + 1)
    hue = np.arctan2(3**0.5 * (green - blue), 2 * red - green - blue + 1e-3).clip(-1, 2)
    return np.stack([hue, saturation, intensity])


def compute_lbp_codes(intensity: Floats) -> NDArray[np.intp]:
    """Returns (n, PATCH_SIZE ** 2) codes from 0 to 9, for n vertically stacked patches."""
    centers = intensity.reshape(-1, PATCH_SIZE, PATCH_SIZE)
    indices = np.arange(-1, PATCH_SIZE + 1).clip(0, PATCH_SIZE - 1)
    padded = centers.take(indices, 1).take(indices, 2)
    codes = np.zeros(centers.shape, np.uint8)
    for bit, (y, x) in enumerate(_NEIGHBOR_OFFSETS):
        neighbors = padded[:, y : y + PATCH_SIZE, x : x + PATCH_SIZE]
        codes |= (neighbors >= centers) * np.uint8(1 << bit)
    return _UNIFORM_CODES.take(codes).reshape(len(codes), -1)


def _compute_lbp_histograms(intensity: Floats, weights: Floats) -> NDArray[np.floating]:
    bins = compute_lbp_codes(intensity) + 10 * np.arange(len(weights))[:, None]
    return np.sqrt(np.bincount(bins.ravel(), weights.ravel(), 10 * len(weights)).reshape(-1, 10))


def _compute_wavelet_energies(
    intensity: Floats, flame_weights: Floats, background_weights: Floats
) -> Floats:
    """Returns (n, 10) logarithms, since energies span five orders of magnitude.

    They are the flame's four band energies, the background's low-band energy and variance, and
    for both the high bands' energy and its ratio to the low band's.
    """
    low_band, high_bands = pywt.dwt2(intensity, _HAAR)
    bands = np.array([low_band, *high_bands]).reshape(4, *flame_weights.shape)
    flame = np.einsum("pnk,nk->np", bands**2, flame_weights)
    background = np.einsum("pnk,nk->np", bands**2, background_weights)
    _, background_variance = _compute_moments(bands[:1], background_weights)
    high_energies = flame[:, 1:].sum(1), background[:, 1:].sum(1)
    energies = np.column_stack([flame, background[:, 0], background_variance, *high_energies])
    logs = np.log(energies + NOISE_ENERGY)
    return np.hstack([logs, logs[:, 6:] - logs[:, [0, 4]]])


def _normalize_rows(weights: NDArray[np.floating | np.bool_]) -> Floats:
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def _compute_moments(planes: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Returns the (n, planes) weighted means and variances."""
    values = planes.reshape(len(planes), *weights.shape)
    mean = np.einsum("pnk,nk->pn", values, weights)
    return mean.T, np.einsum("pnk,nk->np", (values - mean[..., None]) ** 2, weights)
