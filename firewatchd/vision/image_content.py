"""Whether one image shows a scene at all. These checks need no reference view."""

from enum import Enum, auto

import cv2
import numpy as np
from numpy.typing import NDArray

from firewatchd.core.frame import Pixels
from firewatchd.vision.scene_signature import SceneSignature, compute_cell_means

MIN_EDGE_FRACTION = 0.02
DARK_LEVEL = 30
MAX_BLACK_LEVEL = 48
"""At night, some cameras render black at up to this gray level."""
GLARE_LEVEL, MAX_GLARE_FRACTION = 240, 0.6
MIN_CELL_EDGE_FRACTION = 0.1
"""A grid cell with fewer edge pixels is empty."""
MAX_EMPTY_CELL_FRACTION = 0.63
MIN_SURFACE_TEXTURE = 0.6
"""In gray levels. Asphalt or a floor has this much fine texture; an object on the lens has not."""
UNIFORM_TOLERANCE = 3
"""Gray levels around the most frequent one that count as the same."""
MAX_UNIFORM_FRACTION = 0.62
CARD_UNIFORM_FRACTION = 0.85
FALLOFF_LEVELS, MIN_FALLOFF_FRACTION = 24, 0.4
"""At night, light fades into the black: this share of the rest is within these levels of it."""
MIN_LIT_BORDER_FRACTION = 0.15
"""A black obstruction leaves part of the image's border lit. A lamp or fire at night does not."""
MIN_TEXT_ASPECT_RATIO, MIN_TEXT_WIDTH_FRACTION = 2.5, 0.1
FLAT_GRADIENT, MAX_FLAT_FRACTION = 4, 0.66
MIN_CELL_VARIATION, MIN_GRADIENT_PEAK_RATIO = 0.28, 3.6
"""A scene's detail is uneven, and has a few strong contours. That of a cloth is stationary."""
FOLIAGE_GRADIENT, MIN_FOLIAGE_CELL_VARIATION = 80, 0.15
"""Foliage is almost stationary too, but has a higher median gradient than a cloth on the lens."""


class ImageContent(Enum):
    SCENE = auto()
    GLARE = auto()
    DARK = auto()
    BLANK = auto()
    """No detail at all."""
    CARD = auto()
    """Text or graphics on a uniform background."""
    OBSTRUCTED = auto()
    """Most of the image has no detail. A real view can be like this."""
    TEXTURE = auto()
    """One texture or noise all over. A real view can be like this."""


def classify_image_content(signature: SceneSignature) -> ImageContent:
    gray = signature.gray
    histogram = np.bincount(gray.ravel(), minlength=256) / gray.size
    is_dark = cv2.mean(gray)[0] < DARK_LEVEL
    if histogram[GLARE_LEVEL + 1 :].sum() > MAX_GLARE_FRACTION:
        return ImageContent.GLARE
    if signature.edge_fraction < MIN_EDGE_FRACTION:
        return ImageContent.DARK if is_dark else ImageContent.BLANK
    level_fractions = np.convolve(histogram, np.ones(2 * UNIFORM_TOLERANCE + 1), "same")
    level = int(level_fractions.argmax())
    uniform_fraction = level_fractions[level]
    if uniform_fraction > MAX_UNIFORM_FRACTION:
        is_card = uniform_fraction > CARD_UNIFORM_FRACTION
        if level > MAX_BLACK_LEVEL:
            return ImageContent.CARD if is_card else ImageContent.OBSTRUCTED
        falloff = histogram[level + UNIFORM_TOLERANCE + 1 : level + FALLOFF_LEVELS + 1].sum()
        if falloff < MIN_FALLOFF_FRACTION * (1 - uniform_fraction):
            is_lit = gray > level + UNIFORM_TOLERANCE
            if is_card and _has_text_line(is_lit):
                return ImageContent.CARD
            if _has_black_obstruction(is_lit):
                return ImageContent.OBSTRUCTED
    if _is_mostly_empty(signature):
        return ImageContent.OBSTRUCTED
    return ImageContent.TEXTURE if _is_stationary(signature) else ImageContent.SCENE


def _has_text_line(is_lit: NDArray[np.bool]) -> bool:
    """Whether the largest group of lit pixels is much wider than it is high."""
    joined: Pixels = cv2.dilate(is_lit.astype(np.uint8), np.ones((1, 7), np.uint8))
    statistics = cv2.connectedComponentsWithStats(joined)[2][1:]
    if not len(statistics):
        return False
    _, _, width, height, _ = statistics[statistics[:, cv2.CC_STAT_AREA].argmax()]
    min_width = max(MIN_TEXT_ASPECT_RATIO * height, MIN_TEXT_WIDTH_FRACTION * is_lit.shape[1])
    return bool(width >= min_width)


def _has_black_obstruction(is_lit: NDArray[np.bool]) -> bool:
    border = np.concatenate([is_lit[0], is_lit[-1], is_lit[:, 0], is_lit[:, -1]])
    if border.mean() < MIN_LIT_BORDER_FRACTION or (compute_cell_means(is_lit) < 0.02).mean() < 0.5:
        return False
    columns = np.flatnonzero(is_lit.any(axis=0))
    left_margin, right_margin = columns[0], is_lit.shape[1] - 1 - columns[-1]
    is_pillarbox = left_margin > 4 and abs(left_margin - right_margin) <= 4
    return not is_pillarbox


def _is_mostly_empty(signature: SceneSignature) -> bool:
    """Whether most of the image is lit and has no detail, or is flat like color bars."""
    is_lit = signature.gray > MAX_BLACK_LEVEL
    if is_lit.mean() > 0.5 and (signature.gradient <= FLAT_GRADIENT).mean() > MAX_FLAT_FRACTION:
        return True
    is_empty = compute_cell_means(signature.edge_mask) < MIN_CELL_EDGE_FRACTION
    is_empty &= compute_cell_means(is_lit) > 0.5
    if is_empty.mean() <= MAX_EMPTY_CELL_FRACTION:
        return False
    gray = signature.gray.astype(np.float32)
    texture = compute_cell_means(np.abs(gray - cv2.GaussianBlur(gray, (0, 0), 1.5)))
    return bool((is_empty & (texture < MIN_SURFACE_TEXTURE)).mean() > MAX_EMPTY_CELL_FRACTION)


def _is_stationary(signature: SceneSignature) -> bool:
    # The top and bottom rows may hold the camera's text overlay.
    cells = compute_cell_means(signature.gradient)[1:-1]
    variation = cells.std() / (cells.mean() + 1e-6)
    if variation >= MIN_CELL_VARIATION:
        return False
    margin = signature.gray.shape[0] // 7
    median, peak = np.percentile(signature.gradient[margin:-margin], (50, 99.5))
    is_foliage = median > FOLIAGE_GRADIENT and variation >= MIN_FOLIAGE_CELL_VARIATION
    return bool(peak < MIN_GRADIENT_PEAK_RATIO * median and not is_foliage)
