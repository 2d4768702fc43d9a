"""Pastes a sprite into a scene, and simulates the camera that films the result."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from firewatchd.core.frame import Pixels
from firewatchd.datasets.synthetic.patches import PATCH_SIZE
from firewatchd.datasets.synthetic.sprites import (
    GRID_RADIUS,
    Field,
    Sprite,
    create_frame_rng,
    create_noise,
    sample_log_uniform,
    sample_noise,
)

Light = Literal["color", "gray", "infrared"]
Occluder = Callable[[Field, Field, float], Field]
"""Maps x and y, in subject sizes from its center, and seconds, to an opacity from 0 to 1."""

INFRARED_WEIGHTS_BGR = np.array([[0.1, 0.3, 0.6]] * 3, np.float32)
"""Red is the visible channel nearest to infrared."""
REGION_RATIO = 1.5
"""Half the side of the region that a subject changes, divided by its size."""
_CENTRAL = GRID_RADIUS < 0.75


@dataclass(frozen=True, slots=True)
class Pose:
    center_xy: np.ndarray
    size: float
    """Pixels that the central half of the sprite spans."""
    angle_degrees: float


@dataclass(frozen=True, slots=True)
class Emission:
    """How a light source exposes the sensor. The defaults describe a subject that emits nothing."""

    gain: float = 1.0
    bloom: float = 0.0
    """Share of the source's light that the lens scatters around it."""
    bloom_radius: float = 0.1
    """In subject sizes."""
    illumination: float = 0.0
    """Gain on the nearby scene, in proportion to the source's brightness in each frame."""

    @classmethod
    def sample(cls, rng: np.random.Generator, light: Light) -> Emission:
        is_saturated = light == "infrared" or rng.random() < 0.15
        return cls(
            sample_log_uniform(rng, 1.3, 6) if is_saturated else rng.uniform(0.9, 1.25),
            rng.uniform(0, 0.8 if is_saturated else 0.15),
            sample_log_uniform(rng, 0.04, 0.3),
            rng.uniform(0, 6 if is_saturated else 2) * (rng.random() < 0.7),
        )


def paste_sprite(
    frame: Pixels,
    sprite: Sprite,
    t: float,
    pose: Pose,
    emission: Emission,
    is_infrared: bool = False,
    occlusion: tuple[Occluder, float] | None = None,
) -> np.ndarray:
    """Draws `sprite` at `t` seconds into `frame`, behind an (occluder, gray level) if given.

    Returns the xyxy box of the sprite's opaque part, or its nominal box if it has none.
    """
    nominal_box = np.tile(pose.center_xy, 2) + pose.size / 2 * np.array([-1, -1, 1, 1])
    radius = REGION_RATIO * pose.size + 2
    x1, y1 = np.maximum(pose.center_xy - radius, 0).astype(int).tolist()
    x2, y2 = np.minimum(pose.center_xy + radius, frame.shape[1::-1]).astype(int).tolist()
    if x2 - x1 < 2 or y2 - y1 < 2:
        return nominal_box
    image = sprite(t)
    brightness = float(image[_CENTRAL, 2].mean()) / 255
    warped = _warp_sprite(image, pose, (x1, y1), (x2 - x1, y2 - y1))
    color, alpha = warped[..., :3] * emission.gain, warped[..., 3]
    if is_infrared:
        color = cv2.transform(color, INFRARED_WEIGHTS_BGR)
    x, y = np.meshgrid(
        ((np.arange(x1, x2) - pose.center_xy[0]) / pose.size).astype(np.float32),
        ((np.arange(y1, y2) - pose.center_xy[1]) / pose.size).astype(np.float32),
    )
    falloff = (1 - cv2.magnitude(x, y) / REGION_RATIO).clip(0, 1)
    scene_gain = (1 + emission.illumination * brightness * falloff**2) * (1 - alpha)
    scene = frame[y1:y2, x1:x2] * scene_gain[..., None]
    if occlusion:
        occluder, gray = occlusion
        opacity = occluder(x, y, t)[..., None]
        scene, color = scene + opacity * (gray - scene), color * (1 - opacity)
    if emission.bloom:
        kernel = (2 * round(1.5 * emission.bloom_radius * pose.size) + 1,) * 2
        halo = cv2.blur(cv2.blur(color, kernel), kernel)
        color = color + halo * (emission.bloom * (3 * falloff).clip(0, 1))[..., None]
    frame[y1:y2, x1:x2] = cv2.convertScaleAbs(scene + color)
    left, top, width, height = cv2.boundingRect((alpha > 0.4).astype(np.uint8))
    if min(width, height) < 0.25 * pose.size or max(width, height) > 1.5 * pose.size:
        return nominal_box
    return np.array([x1 + left, y1 + top, x1 + left + width, y1 + top + height], float)


def _warp_sprite(
    image: Field, pose: Pose, origin_xy: tuple[int, int], size_wh: tuple[int, int]
) -> Field:
    scale = 2 * pose.size / PATCH_SIZE
    while scale < 0.6 and len(image) % 2 == 0:  # Warping alone would alias.
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        scale *= 2
    middle = (len(image) - 1) / 2
    matrix = cv2.getRotationMatrix2D((middle, middle), pose.angle_degrees, scale)
    matrix[:, 2] += pose.center_xy - origin_xy - middle
    return cv2.warpAffine(image, matrix, size_wh)


def create_pedestrians(rng: np.random.Generator) -> Occluder:
    """Returns figures that keep crossing in front of the subject."""
    speed = sample_log_uniform(rng, 0.4, 4) * rng.choice([-1, 1])
    period, width, phase = rng.uniform(1.5, 5), rng.uniform(0.15, 0.6), rng.uniform(0, 5)
    outline = create_noise(rng, 5)

    def compute_opacity(x: Field, y: Field, t: float) -> Field:
        position = (x - float(speed * t + phase)) % period - period / 2
        half_width = width * (1 + 0.3 * sample_noise(outline, 0 * x + 0.4 * t, 0.5 * y))
        return (12 * (half_width - abs(position))).clip(0, 1) * _fade_at_border(x, y)

    return compute_opacity


def create_foliage(rng: np.random.Generator, sway: float) -> Occluder:
    """Returns leaves that cover part of the subject, and move by up to `sway` subject sizes."""
    leaves, threshold = create_noise(rng, int(rng.integers(4, 12))), rng.uniform(0.2, 1)
    frequency_x, frequency_y = rng.uniform(1, 7, 2).tolist()

    def compute_opacity(x: Field, y: Field, t: float) -> Field:
        shift_x, shift_y = sway * math.sin(frequency_x * t), sway * math.sin(frequency_y * t) / 2
        density = sample_noise(leaves, x + shift_x, y + shift_y)
        return (5 * (density - threshold)).clip(0, 1) * _fade_at_border(x, y)

    return compute_opacity


def _fade_at_border(x: Field, y: Field) -> Field:
    return (4 * (REGION_RATIO - np.maximum(abs(x), abs(y)))).clip(0, 1)


@dataclass(frozen=True, slots=True)
class SimulatedCamera:
    seed: int
    light: Light
    shake_pixels: float
    noise_level: float
    """Standard deviation, in gray levels."""
    gain: float
    exposure_swing: float
    """Amplitude of the logarithm of the exposure."""

    def capture_frame(self, frame: Pixels, t: float) -> tuple[Pixels, np.ndarray]:
        """Returns the filmed `frame` at `t` seconds, and the xy shift of its content in pixels."""
        rng, shift_xy = create_frame_rng(self.seed, t), np.zeros(2)
        height, width = frame.shape[:2]
        if self.shake_pixels:
            shift_xy = rng.normal(0, self.shake_pixels, 2)
            matrix = np.column_stack([np.eye(2), shift_xy])
            frame = cv2.warpAffine(frame, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)
        if self.light != "color":
            frame = cv2.cvtColor(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
        swing = math.tanh(3 * math.sin((0.5 + self.seed % 7 / 3) * t + self.seed))
        gain = self.gain * math.exp(self.exposure_swing * swing)
        # Uniform noise is several times faster to draw than normal noise.
        noise = rng.integers(0, 256, (height, width), np.uint8)
        amplitude = self.noise_level / 74
        noise = cv2.cvtColor(noise, cv2.COLOR_GRAY2BGR)
        return cv2.addWeighted(frame, gain, noise, amplitude, -127.5 * amplitude), shift_xy
