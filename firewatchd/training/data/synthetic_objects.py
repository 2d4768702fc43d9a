"""Procedural objects for augmentation: lights and fog as negatives, thin plumes as positives.

Every function draws into a square (size, size, 3) BGR canvas, in place.
"""

from random import Random

import cv2
import numpy as np
from numpy.typing import NDArray

from firewatchd.core.frame import Pixels, Region
from firewatchd.datasets.camera_simulation import sample_log_uniform

LIGHT_TINTS = [(1, 1, 1), (0.25, 0.6, 1), (0.5, 0.8, 1), (0.15, 0.2, 1), (1, 0.9, 0.7)]
"""BGR gains: white, sodium, tungsten, tail light and LED."""
MIN_PLUME_CONTRAST = 18
"""In gray levels, as the mean over the plume. A textured background needs more."""


def draw_light(canvas: Pixels, rng: Random) -> None:
    """Adds a lamp, a pair of headlights, a lit panel, or the streak of an insect or of tape."""
    canvas_size = len(canvas)
    radius = round(sample_log_uniform(rng, 2, canvas_size / 14))
    half_size = min(5 * radius, canvas_size // 2 - 1)
    mask = _draw_light_mask(radius, half_size, rng)
    core_kernel = 2 * round(radius * rng.uniform(0.1, 0.5)) + 1
    halo_kernel = 2 * round(radius * rng.uniform(0.6, 1.5)) + 1
    halo = cv2.blur(cv2.blur(mask, (halo_kernel,) * 2), (halo_kernel,) * 2)
    intensity = cv2.addWeighted(cv2.blur(mask, (core_kernel,) * 2), 0.5, halo, 0.5, 0)
    gain = rng.uniform(1.2, 5)
    channels = [
        cv2.convertScaleAbs(intensity, alpha=gain * tint) for tint in rng.choice(LIGHT_TINTS)
    ]
    x, y = (rng.randrange(canvas_size - len(mask)) for _ in range(2))
    background = canvas[y : y + len(mask), x : x + len(mask)]
    background[:] = cv2.add(background, cv2.merge(channels))


def draw_plume(canvas: Pixels, rng: Random) -> Region | None:
    """Adds translucent smoke that rises and widens from a point.

    Returns its xyxy box, or None if it would be invisible and was not drawn.
    """
    canvas_size = len(canvas)
    height = round(sample_log_uniform(rng, 0.16, 0.7) * canvas_size)
    width = round(height * rng.uniform(0.5, 1.2))
    altitude = np.linspace(1, 0, height, dtype=np.float32)[:, None]
    lateral = np.linspace(-1, 1, width, dtype=np.float32)
    wind = rng.uniform(-0.45, 0.45)
    axis = wind * (2 * altitude ** rng.uniform(1, 2) - 1)
    turbulence = (_generate_fractal_noise((width, height), rng) - 0.5) * (0.2 + altitude)
    spread = 0.04 + altitude * rng.uniform(0.2, 0.42)
    density = np.exp(-(((lateral - axis + turbulence) / spread) ** 2))
    density *= np.minimum((1 - altitude) * 3, 1) * np.minimum(altitude * 25, 1)
    density *= np.minimum((1 - np.abs(lateral)) * 5, 1)
    texture = _generate_fractal_noise((width, height), rng)
    alpha = np.clip(density * texture * rng.uniform(1, 2.6), 0, 0.92).astype(np.float32)

    x, y = rng.randrange(canvas_size - width), rng.randrange(canvas_size - height)
    background = canvas[y : y + height, x : x + width]
    # White smoke is no brighter than the light on the scene allows.
    white_level = min(float(canvas[::8, ::8].mean()) + rng.uniform(50, 130), 245)
    level = white_level if rng.random() < 0.75 else rng.uniform(20, 70)
    blended = _blend_gray(background, level * (0.85 + 0.3 * texture), alpha, rng)
    is_visible = alpha > 0.12
    min_contrast = max(MIN_PLUME_CONTRAST, 0.6 * background[::4, ::4].std())
    if not is_visible.any() or cv2.absdiff(blended, background)[is_visible].mean() < min_contrast:
        return None
    background[:] = blended
    left, top, box_width, box_height = cv2.boundingRect(is_visible.astype(np.uint8))
    return x + left, y + top, x + left + box_width, y + top + box_height


def draw_fog(canvas: Pixels, rng: Random) -> None:
    """Adds uneven haze that thickens toward the top. It has a plume's texture, but no source."""
    canvas_size = len(canvas)
    distance = np.linspace(1, rng.uniform(0, 0.8), canvas_size, dtype=np.float32)[:, None]
    texture = _generate_fractal_noise((canvas_size, canvas_size), rng)
    alpha = distance * (0.75 + 0.4 * (texture - 0.5)) * rng.uniform(0.3, 0.9)
    level = min(float(canvas[::8, ::8].mean()) + rng.uniform(30, 100), 235)
    canvas[:] = _blend_gray(canvas, np.full_like(alpha, level), alpha, rng)


def _blend_gray(
    background: Pixels, levels: NDArray[np.float32], alpha: NDArray[np.float32], rng: Random
) -> Pixels:
    blue_cast = rng.uniform(-0.05, 0.08)
    gains = 1 + blue_cast, 1, 1 - blue_cast
    foreground = cv2.merge([cv2.convertScaleAbs(levels, alpha=gain) for gain in gains])
    return cv2.blendLinear(foreground, background, alpha, 1 - alpha)


def _generate_fractal_noise(size_wh: tuple[int, int], rng: Random) -> NDArray[np.float32]:
    """Returns (height, width) noise of four octaves, with a mean of 0.5."""
    generator = np.random.default_rng(rng.getrandbits(32))
    noise = np.zeros((2, 2), np.float32)
    for cell_count, amplitude in ((4, 0.45), (8, 0.3), (16, 0.17), (32, 0.08)):
        noise = cv2.resize(noise, (cell_count, cell_count), interpolation=cv2.INTER_CUBIC)
        noise += amplitude * generator.random((cell_count, cell_count), np.float32)
    return cv2.resize(noise, size_wh)


def _draw_light_mask(radius: int, half_size: int, rng: Random) -> Pixels:
    mask = np.zeros((2 * half_size, 2 * half_size), np.uint8)
    center = half_size, half_size
    axes = radius, max(round(radius * rng.uniform(0.5, 1)), 1)
    shape = rng.choice(["lamp", "lamp", "star", "pair", "panel", "streak"])
    if shape == "pair":
        for offset in (-2 * radius, 2 * radius):
            cv2.ellipse(
                mask, (half_size + offset, half_size), axes, 0, 0, 360, 255, -1, cv2.LINE_AA
            )
    elif shape == "panel":
        panel_wh = 2 * radius, radius * sample_log_uniform(rng, 0.4, 4)
        vertices = cv2.boxPoints((center, panel_wh, rng.gauss(0, 12)))
        cv2.fillConvexPoly(mask, vertices.astype(np.int32), 255, cv2.LINE_AA)
    elif shape == "streak":
        vertices = np.array([[rng.gauss(half_size, radius) for _ in range(2)] for _ in range(3)])
        cv2.polylines(mask, [vertices.astype(np.int32)], False, 255, radius // 3 + 1, cv2.LINE_AA)
    else:
        angle = rng.uniform(0, 180)
        cv2.ellipse(mask, center, axes, angle, 0, 360, 255, -1, cv2.LINE_AA)
        for ray_index in range(rng.randint(1, 4) if shape == "star" else 0):
            cv2.ellipse(mask, center, (3 * radius, 1), angle + 45 * ray_index, 0, 360, 200, -1)
    return mask
