"""Simulates a CCTV camera: exposure, near-infrared imaging, sensor saturation, noise and JPEG.

Every function takes and returns (height, width, 3) BGR images, and draws its parameters from `rng`.
`flame_boxes` are (n, 4) xyxy boxes in pixels.
"""

import math
from functools import cache
from random import Random

import cv2
import numpy as np

from firewatchd.core.detections import Boxes
from firewatchd.core.frame import Pixels, resize_image

INFRARED_FRACTION, GRAYSCALE_FRACTION, OVEREXPOSED_FRACTION = 0.17, 0.12, 0.08
MAX_MEAN_EMISSION = 10
"""Of 255. Auto-exposure keeps a sky or a wall from saturating, so larger sources are dimmed."""
NOISE_TILE_SIZE = 512
DISTANT_VIEW_SIZES = (128, 200, 320, 480)
_LEVELS = np.arange(256) / 255
_LUMA_WEIGHTS = np.array([0.114, 0.587, 0.299])


def sample_log_uniform(rng: Random, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def compute_flame_score(bgr: Pixels) -> Pixels:
    """Returns (height, width) scores from 0 to 255: high where bright, and warm or white."""
    blue, green, red = cv2.split(bgr)
    brightness = cv2.addWeighted(red, 3.0, green, 0.6, -480)
    warmth = cv2.addWeighted(red, 4, blue, -4, -60)
    whiteness = cv2.addWeighted(green, 8, red, 0, -1720)
    return cv2.min(brightness, cv2.max(warmth, whiteness))


def simulate_camera(bgr: Pixels, flame_boxes: Boxes, rng: Random) -> Pixels:
    """Applies a random camera mode (infrared, grayscale, overexposed or color) and degradation."""
    mode = rng.random()
    if mode < INFRARED_FRACTION:
        bgr = simulate_infrared(bgr, flame_boxes, rng)
    elif mode < INFRARED_FRACTION + GRAYSCALE_FRACTION:
        bgr = adjust_exposure(convert_to_grayscale(bgr), rng)
    elif mode < INFRARED_FRACTION + GRAYSCALE_FRACTION + OVEREXPOSED_FRACTION:
        bgr = simulate_overexposure(bgr, flame_boxes, rng)
    else:
        bgr = adjust_exposure(jitter_color(bgr, rng), rng)
    return degrade_image(bgr, rng)


def convert_to_grayscale(bgr: Pixels) -> Pixels:
    return cv2.cvtColor(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)


def jitter_color(bgr: Pixels, rng: Random) -> Pixels:
    """Changes saturation and white balance."""
    saturation = rng.uniform(0.5, 1.25)
    matrix = saturation * np.eye(3) + (1 - saturation) * _LUMA_WEIGHTS
    white_balance = np.array([[rng.gauss(1, 0.045)] for _ in range(3)])
    return cv2.transform(bgr, (matrix * white_balance).astype(np.float32))


def adjust_exposure(pixels: Pixels, rng: Random, gain: float = 1.0) -> Pixels:
    """Applies a random gamma, brightness (times `gain`) and haze, to any number of channels."""
    haze = rng.uniform(0, 0.4) if rng.random() < 0.15 else 0
    curve = _LEVELS ** sample_log_uniform(rng, 0.75, 1.4) * rng.uniform(0.75, 1.25) * gain
    return cv2.LUT(pixels, np.clip(255 * (haze + (1 - haze) * curve), 0, 255).astype(np.uint8))


def simulate_infrared(bgr: Pixels, flame_boxes: Boxes, rng: Random) -> Pixels:
    """Returns a night-vision image: monochrome, unevenly lit, with flames and lamps saturated."""
    red_weight = rng.uniform(0.3, 0.7)
    weights = [[(1 - red_weight) / 3, (1 - red_weight) * 2 / 3, red_weight]]
    gray = cv2.transform(bgr, np.array(weights, np.float32))
    # The illuminator lights one part of the scene more than the rest; 128 is unit gain.
    illumination = np.array([[rng.uniform(50, 160) for _ in range(3)] for _ in range(3)], np.uint8)
    illumination[rng.randrange(3), rng.randrange(3)] = rng.randint(128, 230)
    gray = cv2.multiply(gray, cv2.resize(illumination, gray.shape[::-1]), scale=1 / 128)
    gray = adjust_exposure(gray, rng, sample_log_uniform(rng, 0.35, 1.1))
    illumination_gain, bloom = _compute_bloom(bgr, flame_boxes, rng)
    gray = cv2.add(cv2.multiply(gray, illumination_gain, scale=1 / 32), bloom)
    purple_cast = rng.uniform(0, 0.25) if rng.random() < 0.2 else 0
    return _tint(gray, (1 + purple_cast, 1 - 0.1 * purple_cast, 1 + 0.8 * purple_cast))


def simulate_overexposure(bgr: Pixels, flame_boxes: Boxes, rng: Random) -> Pixels:
    """Returns a color image in which flames and lamps are white, with a warm fringe."""
    illumination_gain, bloom = _compute_bloom(bgr, flame_boxes, rng)
    bgr = adjust_exposure(jitter_color(bgr, rng), rng, sample_log_uniform(rng, 0.5, 1.1))
    bgr = cv2.multiply(bgr, cv2.cvtColor(illumination_gain, cv2.COLOR_GRAY2BGR), scale=1 / 32)
    return cv2.add(bgr, _tint(bloom, (rng.uniform(0.4, 1), rng.uniform(0.75, 1), 1)))


def degrade_image(bgr: Pixels, rng: Random) -> Pixels:
    """Applies, each at random, a lower resolution, sensor noise and JPEG compression."""
    height, width = bgr.shape[:2]
    if rng.random() < 0.2:
        factor = rng.uniform(1.3, 2.5)
        reduced_wh = max(round(width / factor), 1), max(round(height / factor), 1)
        bgr = cv2.resize(resize_image(bgr, reduced_wh), (width, height))
    if rng.random() < 0.15:
        x, y = rng.randrange(NOISE_TILE_SIZE), rng.randrange(NOISE_TILE_SIZE)
        noise = _generate_noise(math.ceil(max(height, width) / NOISE_TILE_SIZE) + 1)
        amount = rng.uniform(0.05, 0.3)
        bgr = cv2.addWeighted(bgr, 1, noise[y : y + height, x : x + width], amount, -128 * amount)
    if rng.random() < 0.35:
        bgr = compress_jpeg(bgr, rng.randint(20, 85))
    return bgr


def simulate_faded_color(bgr: Pixels, rng: Random) -> Pixels:
    """Overexposes, desaturates and compresses: CCTV exposes for the room, not for the flame."""
    gain, saturation = rng.uniform(0.8, 1.6), rng.uniform(0.45, 1)
    gray = convert_to_grayscale(bgr)
    faded = cv2.addWeighted(bgr, gain * saturation, gray, gain * (1 - saturation), 0)
    return compress_jpeg(faded, rng.randint(30, 85))


def simulate_distant_view(bgr: Pixels, is_monochrome: bool, rng: Random) -> Pixels:
    """Returns a smaller image, since a camera is farther from a fire than a photographer is."""
    height, width = bgr.shape[:2]
    scale = min(rng.choice(DISTANT_VIEW_SIZES) / max(width, height), 1)
    bgr = resize_image(bgr, (max(round(width * scale), 16), max(round(height * scale), 16)))
    if not is_monochrome:
        return bgr
    # A sensor without an infrared filter responds to a flame more like the red channel does.
    red_weight = rng.uniform(0, 1.1)
    luma = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    return _tint(cv2.addWeighted(bgr[..., 2], red_weight, luma, 1 - red_weight, 0), (1, 1, 1))


def compress_jpeg(bgr: Pixels, quality: int) -> Pixels:
    _, jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return cv2.imdecode(jpeg, cv2.IMREAD_COLOR)


def _tint(gray: Pixels, channel_gains: tuple[float, float, float]) -> Pixels:
    return cv2.merge([cv2.convertScaleAbs(gray, alpha=gain) for gain in channel_gains])


def _compute_emission(bgr: Pixels, flame_boxes: Boxes, rng: Random) -> Pixels:
    """Returns the (height, width) intensity of light sources.

    Lamps are included, so that bloom alone does not identify a flame.
    """
    flame_score = compute_flame_score(bgr)
    white_level = rng.randint(228, 248)
    emission = cv2.addWeighted(cv2.extractChannel(bgr, 1), 12, flame_score, 0, -12 * white_level)
    dimming = min(1, MAX_MEAN_EMISSION / (cv2.mean(emission)[0] + 1)) ** 2
    emission = cv2.convertScaleAbs(emission, alpha=dimming)
    for x1, y1, x2, y2 in flame_boxes.clip(0).astype(int):
        patch = flame_score[y1:y2, x1:x2]
        if patch.size:
            # Without the elliptical window, a bright background would saturate as a rectangle.
            windowed = cv2.multiply(
                patch, cv2.resize(_create_window(), patch.shape[::-1]), scale=1 / 255
            )
            normalized = cv2.convertScaleAbs(windowed, alpha=255 / max(int(windowed.max()), 40))
            emission[y1:y2, x1:x2] = np.maximum(emission[y1:y2, x1:x2], normalized)
    return emission


def _compute_bloom(bgr: Pixels, flame_boxes: Boxes, rng: Random) -> tuple[Pixels, Pixels]:
    """Returns two (height, width) planes: a gain (32 is 1), and an offset that saturates.

    The gain models light sources that illuminate their surroundings. The offset ranges from a
    textured flame with a halo to a solid white blob that has lost the flame's outline.
    """
    height, width = bgr.shape[:2]
    emission = _compute_emission(bgr, flame_boxes, rng)
    radius = sample_log_uniform(rng, 0.012, 0.06) * max(height, width)
    if len(flame_boxes):
        flame_radius = np.median((flame_boxes[:, 2:] - flame_boxes[:, :2]).min(1)) / 2
        radius = float(np.clip(flame_radius, 2, max(height, width) / 10))
    core = _blur(emission, radius * sample_log_uniform(rng, 0.05, 0.45))
    core_gain = sample_log_uniform(rng, 2, 7) if rng.random() < 0.8 else rng.uniform(0.6, 2)
    glow = _blur(emission, radius * rng.uniform(0.8, 3))
    glow_scale = 1 / (float(glow.max()) + 6)
    offset = cv2.addWeighted(core, core_gain, glow, rng.uniform(5, 120) * glow_scale, 0)
    gain = cv2.convertScaleAbs(
        glow, alpha=32 * sample_log_uniform(rng, 0.2, 3) * glow_scale, beta=32
    )
    return gain, offset


def _blur(plane: Pixels, sigma: float) -> Pixels:
    """Gaussian blur at a reduced resolution, so that its cost does not grow with `sigma`."""
    height, width = plane.shape
    factor = 2 ** max(int(math.log2(max(sigma, 1) / 1.2)), 0)
    reduced = resize_image(plane, (max(width // factor, 1), max(height // factor, 1)))
    return cv2.resize(cv2.GaussianBlur(reduced, (0, 0), max(sigma / factor, 0.3)), (width, height))


@cache
def _create_window() -> Pixels:
    y, x = np.mgrid[-1:1:32j, -1:1:32j]
    return (255 * np.clip((1.15 - np.hypot(x, y)) / 0.35, 0, 1)).astype(np.uint8)


@cache
def _generate_noise(tile_count: int) -> Pixels:
    gray = np.random.default_rng(0).normal(128, 30, (tile_count * NOISE_TILE_SIZE,) * 2)
    return cv2.cvtColor(gray.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2BGR)
