"""The classifiers' input: a candidate with its surroundings, and their edge maps."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from firewatchd.core.frame import Frame, Pixels, Region

CROP_SIZE = 96
CROP_PADDING_FACTOR = 1.6
"""A crop's side over its box's side. The surroundings show a lamp's post or a vest's wearer."""
MIN_CROP_REGION_SIZE = 32
MIN_CROP_ASPECT_RATIO = 0.7
SEMANTIC_CROP_SIZE = 224
SEMANTIC_PADDING_FACTOR = 2.2
MIN_SEMANTIC_CROP_RATIO = 0.12
"""Of the image's longer side. A smaller region shows too little to tell what an object is."""
MAX_SEMANTIC_CONTEXT_SIZE = 128
"""In pixels. That ratio asks for no more, or a small flame of a large image would vanish in it."""


def fit_region(center_xy: ArrayLike, size_wh: ArrayLike, image_wh: tuple[int, int]) -> Region:
    """Returns a region of `size_wh` around `center_xy`, shifted or shrunk to fit the image."""
    size = np.clip(np.asarray(size_wh).round(), 2, image_wh)
    top_left = np.clip(np.rint(center_xy - size / 2), 0, image_wh - size)
    x1, y1, x2, y2 = map(int, (*top_left, *(top_left + size)))
    return x1, y1, x2, y2


def compute_box_region(xyxy: np.ndarray, image_wh: tuple[int, int]) -> Region:
    """Returns the region of the (4,) box `xyxy`, without padding."""
    return fit_region((xyxy[:2] + xyxy[2:]) / 2, xyxy[2:] - xyxy[:2], image_wh)


def compute_crop_region(xyxy: np.ndarray, image_wh: tuple[int, int]) -> Region:
    """Returns the padded region around the (4,) box `xyxy`."""
    size_wh = (xyxy[2:] - xyxy[:2]) * CROP_PADDING_FACTOR
    size_wh = np.maximum(size_wh, max(size_wh.max() * MIN_CROP_ASPECT_RATIO, MIN_CROP_REGION_SIZE))
    return fit_region((xyxy[:2] + xyxy[2:]) / 2, size_wh, image_wh)


def compute_semantic_region(xyxy: np.ndarray, image_wh: tuple[int, int]) -> Region:
    """Returns the square around the (4,) box `xyxy`, as far as the image has room for it."""
    side = SEMANTIC_PADDING_FACTOR * (xyxy[2:] - xyxy[:2]).max()
    side = max(side, min(MIN_SEMANTIC_CROP_RATIO * max(image_wh), MAX_SEMANTIC_CONTEXT_SIZE))
    return fit_region((xyxy[:2] + xyxy[2:]) / 2, (side, side), image_wh)


@dataclass(frozen=True, slots=True)
class CropFormat:
    """How a model's input is cut around a box."""

    compute_region: Callable[[np.ndarray, tuple[int, int]], Region]
    size_wh: tuple[int, int]


CLASSIFIER_FORMAT = CropFormat(compute_crop_region, (CROP_SIZE, CROP_SIZE))
SEMANTIC_FORMAT = CropFormat(compute_semantic_region, (SEMANTIC_CROP_SIZE, SEMANTIC_CROP_SIZE))


def extract_crop(frame: Frame, xyxy: np.ndarray) -> Pixels:
    """Returns the (4,) box `xyxy` with its surroundings, as (CROP_SIZE, CROP_SIZE, 3) BGR."""
    return frame.to_bgr(compute_crop_region(xyxy, frame.resolution_wh), (CROP_SIZE, CROP_SIZE))


def add_edge_channels(bgr: Pixels) -> Pixels:
    """Returns six channels: B, G, R, gray, Sobel, and Laplacian plus Canny."""
    gray = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    blurred = cv2.GaussianBlur(gray, (3, 3), 0)
    gradient_x, gradient_y = map(cv2.convertScaleAbs, cv2.spatialGradient(blurred))
    sobel = cv2.addWeighted(gradient_x, 0.5, gradient_y, 0.5, 0)
    laplacian = cv2.convertScaleAbs(cv2.Laplacian(blurred, cv2.CV_16S), alpha=4)
    return np.dstack([bgr, gray, sobel, cv2.add(laplacian, cv2.Canny(blurred, 50, 150))])
