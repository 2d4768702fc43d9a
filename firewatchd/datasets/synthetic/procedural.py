"""Rendered sprites: the nuisances and the fires that the real clips lack."""

import math

import cv2
import numpy as np

from firewatchd.datasets.synthetic.patches import PATCH_SIZE
from firewatchd.datasets.synthetic.sprites import (
    FEATHER,
    GRID_RADIUS,
    GRID_X,
    GRID_Y,
    Field,
    Sprite,
    colorize,
    create_frame_rng,
    create_noise,
    sample_log_uniform,
    sample_noise,
)

LIGHT_COLORS_BGR = ((30, 130, 255), (60, 190, 255), (30, 50, 255), (170, 225, 255), (255, 250, 245))


def _choose_color(rng: np.random.Generator) -> np.ndarray:
    return np.array(LIGHT_COLORS_BGR[rng.integers(len(LIGHT_COLORS_BGR))], np.float32)


def _render_glow(x: float, y: float, width: float, height: float, sharpness: float = 1) -> Field:
    distance = ((GRID_X - x) / width) ** 2 + ((GRID_Y - y) / height) ** 2
    return (1 / (1 + distance ** (1 + sharpness))).astype(np.float32) * FEATHER


def _create_bulbs(rng: np.random.Generator) -> Field:
    """Returns the (bulb_count, PATCH_SIZE, PATCH_SIZE) intensities of one lamp or a cluster."""
    count = rng.choice([1, 1, 2, 3, 6])
    spread, size = (0.0, 0.35) if count == 1 else (0.35, 0.3 / math.sqrt(count))
    sharpness, peak = rng.uniform(0.3, 3), sample_log_uniform(rng, 1, 4)
    bulbs = []
    for _ in range(count):
        (x, y), (width, height) = rng.uniform(-spread, spread, 2), size * rng.uniform(0.5, 1.3, 2)
        bulbs.append(_render_glow(x, y, width, height, sharpness))
    texture = 1 + rng.uniform(0, 0.4) * create_noise(rng, int(rng.integers(4, 13)))
    return (peak * np.array(bulbs) * texture).clip(0).astype(np.float32)


def create_steady_lamp(rng: np.random.Generator) -> Sprite:
    image = colorize(_create_bulbs(rng).sum(0), _choose_color(rng))
    return lambda t: image


def create_blinking_lamp(rng: np.random.Generator) -> Sprite:
    """Bulbs that blink, pulse or flicker at random, together or each with its own phase."""
    bulbs, color, seed = _create_bulbs(rng), _choose_color(rng), int(rng.integers(2**31))
    frequency, depth = sample_log_uniform(rng, 0.4, 9), rng.uniform(0.2, 1)
    phases = rng.random(rng.choice([1, len(bulbs)]))
    waveform = rng.choice(["square", "sine", "random"])

    def render(t: float) -> Field:
        level = 0.5 + 0.5 * np.sin(2 * np.pi * (frequency * t + phases))
        if waveform == "square":
            level = level.round()
        elif waveform == "random":
            level = create_frame_rng(seed, t).random(len(phases))
        gains = (1 - depth * level).astype(np.float32)
        return colorize((bulbs * gains[:, None, None]).sum(0), color)

    return render


def create_rotating_beacon(rng: np.random.Generator) -> Sprite:
    color, frequency, peak = _choose_color(rng), rng.uniform(0.5, 3), rng.uniform(1, 4)
    dome, is_overhead = _render_glow(0, 0, 0.25, 0.32, 2), rng.random() < 0.4
    bearing = np.arctan2(GRID_Y, GRID_X)

    def render(t: float) -> Field:
        angle = 2 * math.pi * frequency * t
        if is_overhead:
            beam = np.cos(bearing - angle % math.tau).clip(0) ** 6 * (1 - GRID_RADIUS).clip(0)
        else:
            facing = 0.15 + max(math.cos(angle), 0) ** 2
            beam = facing * _render_glow(0.3 * math.sin(angle), 0, 0.3, 0.22)
        return colorize(0.7 * dome + peak * beam, color)

    return render


def create_headlights(rng: np.random.Generator) -> Sprite:
    """A pair of lights whose glare varies as the vehicle pitches."""
    color, seed = _choose_color(rng), int(rng.integers(2**31))
    gap, size, peak = rng.uniform(0.15, 0.4), rng.uniform(0.1, 0.2), rng.uniform(1.5, 5)
    lights = sum(_render_glow(x, -0.1, size, size, 0.4) for x in (-gap, gap))
    road = rng.uniform(0, 0.4) * _render_glow(0, 0.35, 0.45, 0.25)
    texture = create_noise(rng, 10)

    def render(t: float) -> Field:
        gain = peak * (1 + 0.12 * float(create_frame_rng(seed, t).standard_normal()))
        reflection = road * (1 + 0.3 * sample_noise(texture, GRID_X, GRID_Y + t))
        return colorize((gain * (lights + reflection)).clip(0), color)

    return render


def create_water_reflection(rng: np.random.Generator) -> Sprite:
    """A light's streak, broken into horizontal bands by two trains of waves."""
    color, waves = _choose_color(rng), create_noise(rng, 12)
    width, speed, peak = rng.uniform(0.1, 0.3), rng.uniform(0.1, 0.6), rng.uniform(0.8, 2.5)
    envelope = np.exp(-((GRID_Y / 0.55) ** 4)) * FEATHER

    def render(t: float) -> Field:
        slope = sample_noise(waves, 0.25 * GRID_X, 1.5 * GRID_Y + speed * t)
        glint = sample_noise(waves, 0.4 * GRID_X + 1, 2 * GRID_Y - 0.7 * speed * t)
        streak = np.exp(-(((GRID_X + 0.1 * slope) / width) ** 2))
        return colorize(peak * streak * envelope * (0.7 + 0.5 * glint).clip(0), color)

    return render


def _create_particles(rng: np.random.Generator, count: int, direction: float | None) -> Sprite:
    """Blurred streaks at new positions in each frame, along `direction` radians or at random."""
    seed, blur, length = int(rng.integers(2**31)), rng.uniform(0.8, 3), rng.uniform(2, 25)
    thickness, peak = int(rng.integers(2, 9)), rng.uniform(0.7, 2.5)

    def render(t: float) -> Field:
        frame_rng = create_frame_rng(seed, t)
        alpha = np.zeros((PATCH_SIZE, PATCH_SIZE), np.float32)
        for start in frame_rng.normal(PATCH_SIZE / 2, PATCH_SIZE / 6, (count, 2)):
            angle = frame_rng.uniform(0, math.tau) if direction is None else direction
            end = start + length * np.array([math.cos(angle), math.sin(angle)])
            points = (tuple(point.astype(int).tolist()) for point in (start, end))
            cv2.line(alpha, *points, frame_rng.uniform(0.4, 1), thickness)
        alpha = peak * cv2.GaussianBlur(alpha, (0, 0), blur) * FEATHER
        return colorize(alpha, np.array([235, 245, 255]))

    return render


def create_insects(rng: np.random.Generator) -> Sprite:
    return _create_particles(rng, int(rng.integers(1, 5)), None)


def create_snow(rng: np.random.Generator) -> Sprite:
    return _create_particles(rng, int(rng.integers(4, 16)), rng.uniform(1, 2.1))


def create_welding_arc(rng: np.random.Generator) -> Sprite:
    """A blue-white point whose glare jumps from frame to frame, with rays and sparks."""
    seed, size, jitter = int(rng.integers(2**31)), rng.uniform(0.1, 0.22), rng.uniform(0.3, 0.8)
    rays = 1 + rng.uniform(0, 0.4) * np.cos(rng.choice([4, 6, 8]) * np.arctan2(GRID_Y, GRID_X))
    glare, spark_count = _render_glow(0, 0, size, size, 0.2) * rays, rng.integers(0, 12)

    def render(t: float) -> Field:
        frame_rng = create_frame_rng(seed, t)
        gain = 3 * math.exp(jitter * frame_rng.standard_normal()) * (frame_rng.random() > 0.1)
        sparks = np.zeros((PATCH_SIZE, PATCH_SIZE), np.float32)
        for offset in frame_rng.normal(0, PATCH_SIZE / 5, (spark_count, 2)):
            points = (tuple((PATCH_SIZE / 2 + k * offset).astype(int).tolist()) for k in (0.6, 1))
            cv2.line(sparks, *points, 1.0)
        arc = colorize((gain * glare).astype(np.float32), np.array([255, 225, 200]))
        return np.maximum(arc, colorize(sparks * FEATHER, np.array([60, 170, 255])))

    return render


def create_saturated_flame(rng: np.random.Generator) -> Sprite:
    """A small pool fire as a night-vision camera shows it: a white blob with a restless top."""
    eddies, seed = create_noise(rng, int(rng.integers(4, 9))), int(rng.integers(2**31))
    width, turbulence = rng.uniform(0.2, 0.45), sample_log_uniform(rng, 0.07, 0.3)
    taper, softness = rng.uniform(-0.7, 0.5), rng.uniform(0.15, 0.6)
    height, brightness_noise = (0.45 - GRID_Y).clip(0), rng.uniform(0, 0.3)
    pool = rng.uniform(0, 1.5) * (rng.random() < 0.5) * _render_glow(0, 0.58, 0.7, 0.06)

    def render(t: float) -> Field:
        frame_rng = create_frame_rng(seed, t)
        offset_x, offset_y = (2 * frame_rng.random(2)).tolist()
        puff = math.exp(0.6 * turbulence * frame_rng.standard_normal())
        sway = sample_noise(eddies, 0.5 * GRID_X + offset_y, 0.7 * GRID_Y + offset_x)
        tongues = sample_noise(eddies, GRID_X + offset_x, 0.6 * GRID_Y + offset_y)
        x = (GRID_X + 0.4 * turbulence * height * sway) / (width * (1 - taper * (height - 0.45)))
        y = (0.47 - GRID_Y) / (0.47 * puff) - 1
        distance = np.hypot(x, y) + turbulence * height * tongues
        alpha = ((1 - distance) / softness + 1).clip(0, 2) ** 2 * FEATHER + pool * puff
        alpha = alpha * math.exp(brightness_noise * frame_rng.standard_normal())
        return colorize(alpha.astype(np.float32), np.array([190, 220, 255]))

    return render


def create_plume(rng: np.random.Generator) -> Sprite:
    """Turbulent smoke that rises from a fixed source, widens and thins."""
    eddies, wisps = create_noise(rng, 5), create_noise(rng, 11)
    speed, opacity = sample_log_uniform(rng, 0.08, 0.6), rng.uniform(0.45, 1)
    spread, wind = rng.uniform(0.08, 0.4), rng.uniform(-0.4, 0.4)
    age_seconds, gray = rng.choice([1, 3, 60]), rng.choice([35, 190, 215, 240])
    height = (0.55 - GRID_Y).clip(0)

    def render(t: float) -> Field:
        rise = GRID_Y + speed * t
        sway = sample_noise(eddies, GRID_X + 0.2 * speed * t, rise)
        detail = sample_noise(wisps, GRID_X + 0.08 * sway, rise + 0.5 * speed * t)
        offset = GRID_X - wind * (height - 0.5) + 0.14 * height * sway
        body = np.exp(-((offset / (0.05 + spread * height)) ** 2)) * (height * 12).clip(0, 1)
        front = (3 * (0.5 + speed * (t + float(age_seconds)) - height)).clip(0, 1)
        alpha = (opacity * body * front * (1 + 0.3 * detail) * FEATHER).clip(0, 1)
        return colorize(alpha.astype(np.float32), np.full(3, gray))

    return render


def create_fog(rng: np.random.Generator) -> Sprite:
    """A bank of fog, or a cloud's shadow, that drifts across the whole sprite."""
    bank, wisps = create_noise(rng, 3), create_noise(rng, int(rng.integers(6, 16)))
    velocity_x, velocity_y = rng.normal(0, (0.05, 0.015)).tolist()
    density, contrast = rng.uniform(0.1, 0.6), rng.uniform(0.08, 0.3)
    gray, growth = rng.choice([20, 170, 210, 235]), rng.uniform(-0.01, 0.04)

    def render(t: float) -> Field:
        x, y = GRID_X + velocity_x * t, GRID_Y + velocity_y * t
        noise = sample_noise(bank, x, y) + 0.4 * sample_noise(wisps, x + 0.2 * velocity_x * t, y)
        alpha = (density + growth * min(t, 8) + contrast * noise).clip(0, 1) * FEATHER
        return colorize(alpha.astype(np.float32), np.full(3, gray))

    return render
