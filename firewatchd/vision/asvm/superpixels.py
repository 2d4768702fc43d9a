"""Selects the superpixels of a crop that belong to the candidate."""

import cv2
import numpy as np
from numpy.typing import NDArray
from skimage.segmentation import slic

from firewatchd.core.frame import Pixels
from firewatchd.vision.prefilter import compute_flame_color_score

SUPERPIXEL_IMAGE_SIZE = 16
SUPERPIXELS_PER_CROP = 16
COMPACTNESS = 0.25
ITERATION_COUNT = 3
MIN_SCORE_RATIO = 0.6
"""Of the score of a crop's best superpixel."""

_WINDOW = np.hanning(SUPERPIXEL_IMAGE_SIZE + 2)[1:-1]
_CENTRALITY = np.outer(_WINDOW, _WINDOW).ravel()


def select_flame_superpixels(stack: Pixels) -> NDArray[np.bool_]:
    """Returns an (n, SUPERPIXEL_IMAGE_SIZE ** 2) mask for n vertically stacked BGR crops."""
    size = SUPERPIXEL_IMAGE_SIZE
    crop_count = len(stack) // size
    # SLIC's cost is mostly per call, so all crops share one. It scales by the range of its input,
    # and two more channels both fix that range and keep each superpixel inside its own crop.
    parity = (np.arange(crop_count) % 2 * 255).astype(np.uint8).repeat(size**2).reshape(-1, size)
    labels = slic(
        cv2.merge([stack, parity, ~parity]).astype(np.float32),
        SUPERPIXELS_PER_CROP * crop_count,
        COMPACTNESS,
        ITERATION_COUNT,
        convert2lab=False,
        enforce_connectivity=False,
    ).ravel()
    sizes = np.maximum(np.bincount(labels), 1)
    pixel_scores = np.maximum(compute_flame_color_score(stack), stack[..., 2] // 3).ravel()
    mean_scores = np.bincount(labels, pixel_scores) / sizes
    centrality = np.minimum(4 * np.bincount(labels, np.tile(_CENTRALITY, crop_count)) / sizes, 1)
    scores = (mean_scores * centrality)[labels].reshape(crop_count, -1)
    return scores >= MIN_SCORE_RATIO * scores.max(1, keepdims=True)
