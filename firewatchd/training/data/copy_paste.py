"""Copy-paste augmentation with small flames and hard negatives.

Hard negatives are extracted and blended exactly as flames are, so that blending artifacts carry no
information about the label.
"""

from random import Random

import cv2
import numpy as np
from numpy.typing import NDArray

from firewatchd.core.detections import FLAME
from firewatchd.core.frame import Pixels, Region, resize_image
from firewatchd.datasets.camera_simulation import compute_flame_score, sample_log_uniform
from firewatchd.datasets.yolo_dataset import LabeledImage

PATCH_MARGIN = 0.12
"""The margin around the object, as a fraction of the patch's side."""
MIN_PATCH_WIDTH = 6
PALE_FRACTION = 0.35
"""Of the patches: desaturated and translucent, as a flame is in daylight or fog."""
MIN_MEAN_DIFFERENCE = 8
"""In gray levels. A patch that changes the background by less is invisible, and is not pasted."""
SALIENCY_MAP_SIZE = 48


def sample_salient_point(bgr: Pixels, rng: Random) -> tuple[float, float]:
    """Returns a normalized xy, sampled by the local contrast of the flame score."""
    size = SALIENCY_MAP_SIZE
    score = compute_flame_score(cv2.resize(bgr, (size, size))).astype(np.float32)
    weights = np.maximum(score - cv2.blur(score, (9, 9)), 0).ravel() ** 2 + 1
    cumulative = np.cumsum(weights, dtype=np.float64)
    row, column = divmod(int(np.searchsorted(cumulative, rng.random() * cumulative[-1])), size)
    return (column + 0.5) / size, (row + 0.5) / size


def extract_patch(bgr: Pixels, image: LabeledImage, rng: Random) -> Pixels | None:
    """Returns one flame of `image` or, if it has none, a salient region as a hard negative.

    Returns None if the sampled region is too small, too elongated or, for a flame, too dim.
    """
    image_wh = np.array(bgr.shape[1::-1])
    flame_boxes = image.ground_truth.xyxy[image.ground_truth.hazard == FLAME]
    if len(flame_boxes):
        box = flame_boxes[rng.randrange(len(flame_boxes))]
        center, box_wh = (box[:2] + box[2:]) / 2 * image_wh, (box[2:] - box[:2]) * image_wh
    else:
        center = sample_salient_point(bgr, rng) * image_wh
        box_wh = sample_log_uniform(rng, 16, 120) * np.array([1, sample_log_uniform(rng, 0.6, 1.8)])
    if box_wh.min() < 14 or not 0.4 < box_wh[1] / box_wh[0] < 3:
        return None
    half_wh = box_wh / (2 - 4 * PATCH_MARGIN)
    x1, y1 = np.maximum(center - half_wh, 0).astype(int)
    x2, y2 = (center + half_wh).astype(int)
    patch = bgr[y1:y2, x1:x2]
    is_dim = compute_flame_score(cv2.resize(patch, (16, 16))).mean() < 25
    return None if is_dim and len(flame_boxes) else patch


def paste_patch(canvas: Pixels, patch: Pixels, rng: Random) -> Region | None:
    """Blends `patch` into the square `canvas` in place, at a random position and size.

    Returns the object's xyxy box, or None if it would be invisible and was not pasted.
    """
    canvas_size = len(canvas)
    width = round(sample_log_uniform(rng, MIN_PATCH_WIDTH, canvas_size / 5))
    aspect_ratio = patch.shape[0] / patch.shape[1] * rng.uniform(0.8, 1.3)
    height = min(max(round(width * aspect_ratio), MIN_PATCH_WIDTH), canvas_size // 2)
    patch = resize_image(patch, (width, height))
    x, y = rng.randrange(canvas_size - width), rng.randrange(canvas_size - height)
    background = canvas[y : y + height, x : x + width]

    feather = rng.choice([0.02, PATCH_MARGIN, 2 * PATCH_MARGIN])
    alpha = np.outer(_create_ramp(height, feather), _create_ramp(width, feather))
    if rng.random() < 0.8:
        alpha *= compute_flame_score(patch) / np.float32(255)
    if rng.random() < PALE_FRACTION:
        whiteness = rng.uniform(0.1, 0.5)
        patch = cv2.convertScaleAbs(
            patch, alpha=1 - whiteness, beta=whiteness * rng.uniform(200, 255)
        )
        alpha *= rng.uniform(0.65, 1)
    if rng.random() < 0.25:
        patch = cv2.max(patch, background)
    blended = cv2.blendLinear(patch, background, alpha, 1 - alpha)
    if cv2.absdiff(blended, background).mean() < MIN_MEAN_DIFFERENCE or background.mean() > 225:
        return None
    background[:] = blended
    margin_x, margin_y = round(width * PATCH_MARGIN), round(height * PATCH_MARGIN)
    return x + margin_x, y + margin_y, x + width - margin_x, y + height - margin_y


def _create_ramp(length: int, feather: float) -> NDArray[np.float32]:
    """Returns (length,) opacities that rise from 0 to 1 over `feather * length` at both ends."""
    positions = np.arange(length, dtype=np.float32)
    return np.minimum((np.minimum(positions, positions[::-1]) + 0.5) / (feather * length), 1)
