"""A rendered fire: rising turbulence through a blackbody palette, with its light and smoke."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from firewatchd.core.frame import Pixels

Field = NDArray[np.float32]

NOISE_SIZE = 256
GROWTH_SECONDS = 1.2
PALETTE_HEAT_LEVELS = (0.0, 0.10, 0.25, 0.45, 0.70, 1.0)
PALETTE_BGR = (
    (0, 8, 90),
    (5, 55, 205),
    (15, 120, 250),
    (45, 185, 255),
    (130, 238, 255),
    (225, 253, 255),
)
GLOW_BGR = (0.10, 0.48, 1.0)
SMOKE_GRAY = 55


def generate_fractal_noise(rng: np.random.Generator, slope: float, size: int = NOISE_SIZE) -> Field:
    """Returns (size, size) periodic noise of unit deviation, with a 1/f**`slope` spectrum."""
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(size), np.fft.fftfreq(size))) * size
    spectrum = np.fft.rfft2(rng.standard_normal((size, size))) / (frequency + 4) ** slope
    spectrum[0, 0] = 0
    noise = np.fft.irfft2(spectrum)
    return (noise / noise.std()).astype(np.float32)


class SyntheticFlame:
    """A fire with its base at `base_xy`, about `height` pixels tall once it has grown."""

    def __init__(self, base_xy: tuple[int, int], height: int, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        self._coarse_noise, self._fine_noise = (
            generate_fractal_noise(rng, 2.6),
            generate_fractal_noise(rng, 1.9),
        )
        self._base_xy, self._height = base_xy, height
        heat = np.linspace(0, 1, 256)
        channels = [
            np.interp(heat, PALETTE_HEAT_LEVELS, channel)
            for channel in zip(*PALETTE_BGR, strict=True)
        ]
        self._palette = np.stack(channels, axis=1).astype(np.uint8)[:, None]

    def draw(self, bgr: Pixels, age_seconds: float) -> None:
        """Draws the fire into `bgr`, as it is `age_seconds` after ignition."""
        if age_seconds <= 0:
            return
        size = self._height * (0.35 + 0.65 * min(1.0, age_seconds / GROWTH_SECONDS))
        (base_x, base_y), radius = self._base_xy, round(1.3 * self._height)
        x1, x2 = max(0, base_x - radius), min(bgr.shape[1], base_x + radius)
        y1, y2 = max(0, base_y - 2 * radius), min(bgr.shape[0], base_y + radius // 2)
        # In flame heights from its base, with y upward.
        x, y = np.meshgrid(
            (np.arange(x1, x2, dtype=np.float32) - base_x) / size,
            (base_y - np.arange(y1, y2, dtype=np.float32)) / size,
        )
        patch, heat = bgr[y1:y2, x1:x2], np.zeros_like(x)
        flame_indices = np.ix_((y[:, 0] > -0.15) & (y[:, 0] < 1.5), np.abs(x[0]) < 0.65)
        if x[flame_indices].size:
            heat[flame_indices] = self._compute_heat(
                x[flame_indices], y[flame_indices], age_seconds
            )

        flicker = 1 + 0.12 * math.sin(17 * age_seconds) + 0.08 * math.sin(29 * age_seconds + 1)
        distance = cv2.magnitude(x, np.maximum(-2.6 * y, 0.7 * y))
        light = _colorize_glow(np.maximum(1 - distance / 1.3, 0) ** 2 * flicker)
        patch = cv2.add(patch, light * (1.5 * patch.astype(np.float32) + 40), dtype=cv2.CV_8U)

        smoke_noise = _sample_noise(self._coarse_noise, 45 * x + 90, 38 * (y - 0.55 * age_seconds))
        width = 0.16 + 0.17 * np.maximum(y, 0)
        plume = np.clip(1 - np.abs(x - 0.08 * y + 0.09 * smoke_noise) / width, 0, 1)
        smoke_extent = np.clip(y - 0.4, 0, 1) * np.clip(min(2.5, 0.7 * age_seconds) - y, 0, 1)
        patch = _blend(np.full_like(patch, SMOKE_GRAY), patch, 0.6 * plume * smoke_extent)

        colors = cv2.applyColorMap((heat * 255).astype(np.uint8), self._palette)
        patch = _blend(colors, patch, np.minimum(heat / 0.16, 1))
        bloom = cv2.GaussianBlur(heat, (0, 0), max(1.0, 0.05 * size))
        bgr[y1:y2, x1:x2] = cv2.add(patch, _colorize_glow(90 * bloom), dtype=cv2.CV_8U)

    def _compute_heat(self, x: Field, y: Field, age_seconds: float) -> Field:
        """Returns 0 outside the flame, elevation to 1 in its core."""
        elevation = np.clip(y, 0, None)
        sway = _sample_noise(
            self._coarse_noise, 70 * x + 9 * age_seconds, 55 * (y - 1.7 * age_seconds)
        )
        x = np.add(x, (0.015 + 0.085 * elevation) * sway)
        coarse_noise = _sample_noise(
            self._coarse_noise, 170 * x + 128 - 14 * age_seconds, 52 * (y - 2.3 * age_seconds)
        )
        fine_noise = _sample_noise(
            self._fine_noise, 150 * x + 21 * age_seconds, 60 * (y - 2.9 * age_seconds)
        )
        body = 1.05 - (x / (0.36 - 0.13 * np.minimum(elevation, 1.2))) ** 2 - 1.05 * elevation
        heat = 0.85 * body + (0.13 + 0.15 * elevation) * coarse_noise + 0.12 * fine_noise
        base_fade = np.clip((y + 0.05 + 0.015 * fine_noise) / 0.09, 0, 1)
        return np.clip(heat * base_fade * np.clip(4 * (1.5 - elevation), 0, 1), 0, 1).astype(
            np.float32
        )


def _colorize_glow(light: Field) -> Field:
    return cv2.merge([light * gain for gain in GLOW_BGR])


def _blend(top: Pixels, bottom: Pixels, opacity: Field) -> Pixels:
    return cv2.blendLinear(top, bottom, opacity, 1 - opacity)


def _sample_noise(noise: Field, x: Field, y: Field) -> Field:
    x, y = (axis - axis.flat[0] // NOISE_SIZE * NOISE_SIZE for axis in (x, y))
    return cv2.remap(noise, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
