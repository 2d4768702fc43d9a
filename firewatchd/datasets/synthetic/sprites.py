"""Animated sprites, and the matte that cuts one out of real footage."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from firewatchd.core.frame import Pixels
from firewatchd.datasets.synthetic.patches import PATCH_SIZE, get_looped_frame

Field = NDArray[np.float32]
Sprite = Callable[[float], Field]
"""Maps seconds to a (PATCH_SIZE, PATCH_SIZE, 4) image: premultiplied BGR from 0 to 255, and alpha
from 0 to 1. The subject spans the central half."""

GRID_X, GRID_Y = np.meshgrid(*[np.linspace(-1, 1, PATCH_SIZE, dtype=np.float32)] * 2)
GRID_RADIUS = np.hypot(GRID_X, GRID_Y)
FEATHER = ((1 - GRID_RADIUS) / 0.3).clip(0, 1)
"""An opacity that hides the edge of a patch."""


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def create_frame_rng(seed: int, t: float) -> np.random.Generator:
    """Returns a generator that depends only on `seed` and the millisecond of `t`."""
    return np.random.default_rng([seed, abs(round(t * 1000))])


def create_noise(rng: np.random.Generator, cell_count: int) -> Field:
    """Returns (PATCH_SIZE, PATCH_SIZE) smooth noise of about unit deviation that tiles."""
    cells = np.tile(rng.standard_normal((cell_count, cell_count), np.float32), (3, 3))
    noise = cv2.resize(cells, (3 * PATCH_SIZE,) * 2, interpolation=cv2.INTER_CUBIC)
    return noise[PATCH_SIZE:-PATCH_SIZE, PATCH_SIZE:-PATCH_SIZE].copy()


def sample_noise(noise: Field, x: Field, y: Field) -> Field:
    """Returns `noise` at the coordinates `x` and `y`, in which one tile is 2 wide."""
    x, y = ((axis * (PATCH_SIZE / 2)).astype(np.float32) for axis in (x, y))
    x, y = (axis - axis.flat[0] // PATCH_SIZE * PATCH_SIZE for axis in (x, y))
    return cv2.remap(noise, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def colorize(alpha: Field, bgr: np.ndarray) -> Field:
    """Returns the sprite image of one color. Where `alpha` exceeds 1, it saturates to white."""
    channels = [np.minimum(alpha * float(level), 255) for level in bgr]
    return cv2.merge([*channels, np.minimum(alpha, 1)])


def create_footage_sprite(frames: Pixels, rng: np.random.Generator, use_matte: bool) -> Sprite:
    """Returns a patch's `frames` as a sprite: what is bright and warm, or else all of it.

    Fires and negatives pass through the same matte, so its artifacts do not reveal the label.
    """
    start_seconds = rng.uniform(0, 4)
    first_heat = _compute_heat(frames[::4].reshape(-1, PATCH_SIZE, 3))
    high = float(np.percentile(first_heat[::2, ::2], 98.5))
    low = max(high * rng.uniform(0.6, 0.85), min(float(np.median(first_heat)) + 15, high - 10))

    def render(t: float) -> Field:
        bgr = get_looped_frame(frames, start_seconds + t)
        alpha = FEATHER
        if use_matte:
            alpha = alpha * ((_compute_heat(bgr) - low) / (0.7 * (high - low) + 1)).clip(0, 1)
        return cv2.merge([*(channel * alpha for channel in cv2.split(bgr)), alpha])

    return render


def has_flickering_matte(frames: Pixels) -> bool:
    """Whether the matte of a flame's patch isolates something that visibly changes.

    A distant blaze, or a flame before a bright wall, would be pasted as a static object.
    """
    sprite = create_footage_sprite(frames, np.random.default_rng(0), use_matte=True)
    mattes = np.array([cv2.blur(sprite(t / 5)[..., 3], (4, 4)) for t in range(15)])
    change = np.median(abs(np.diff(mattes, axis=0)).mean((1, 2)))
    return bool(0.025 < mattes.mean() < 0.2 and change > 0.24 * mattes.mean())


def _compute_heat(bgr: Pixels) -> Field:
    blue, green, red = cv2.split(bgr.astype(np.float32))
    return red + 0.3 * (green - blue)
