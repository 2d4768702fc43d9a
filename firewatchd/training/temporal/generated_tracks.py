"""Generates labeled tracks. Each clip is only as large as a track's window needs."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from firewatchd.core.frame import Pixels, resize_image
from firewatchd.core.results import Hazard
from firewatchd.datasets.synthetic.compositor import Light
from firewatchd.datasets.synthetic.generator import (
    SUBJECTS,
    GeneratedClip,
    PatchLibrary,
    choose_patch,
)
from firewatchd.datasets.synthetic.h264 import compress_frames
from firewatchd.datasets.synthetic.patches import FRAME_RATE, PATCH_SIZE
from firewatchd.datasets.synthetic.sprites import sample_log_uniform
from firewatchd.pipeline.track_sequence import TrackSequence
from firewatchd.pipeline.track_window import WINDOW_CROP_SIZE, select_window

OBSERVATION_COUNT = 14
SUBJECT_WEIGHTS = {
    "flame": {
        "flame": 30,
        "saturated_flame": 13,
        "bright_shape": 4,
        "real_flame_candidate": 20,
        "shaken_flame_still": 6,
        "occluded_flame_still": 5,
        "steady_lamp": 2,
        "blinking_lamp": 5,
        "rotating_beacon": 3,
        "occluded_lamp": 5,
        "headlights": 3,
        "water_reflection": 2,
        "insects": 2,
        "snow": 2,
        "welding_arc": 3,
    },
    "smoke": {
        "smoke": 22,
        "thin_smoke": 22,
        "real_smoke_candidate": 25,
        "smoke_still": 8,
        "fog": 15,
        "exposure_change": 6,
        "snow": 2,
    },
}
"""Relative frequency of each subject among the tracks of a hazard."""
FRAME_STEPS = {"flame": (1, 1, 1, 1, 1, 1, 2, 5), "smoke": (2, 2, 3, 3, 5)}
"""Intervals between observations, in frames at FRAME_RATE. 5 is a camera of 1 fps."""
LIGHTS: tuple[Light, ...] = ("color", "color", "gray", "infrared", "infrared")
UNPASTED_PROBABILITY = 0.3


@dataclass(frozen=True, slots=True)
class LabeledTrack:
    hazard: Hazard
    is_positive: bool
    subject: str
    """A key of SUBJECTS."""
    light: Light
    sequence: TrackSequence


def choose_subject(hazard: Hazard, rng: np.random.Generator) -> str:
    names, weights = zip(*SUBJECT_WEIGHTS[hazard].items(), strict=True)
    return str(rng.choice(names, p=np.divide(weights, sum(weights))))


def generate_track(library: PatchLibrary, hazard: Hazard, rng: np.random.Generator) -> LabeledTrack:
    """Returns a track of a random subject that an engine could mistake for `hazard`."""
    name = choose_subject(hazard, rng)
    light = LIGHTS[rng.integers(len(LIGHTS) if hazard == "flame" else 3)]
    clip = _create_clip(library, name, hazard, light, rng)

    steps = np.full(OBSERVATION_COUNT, rng.choice(FRAME_STEPS[hazard]))
    if rng.random() < 0.3:  # Lookback frames are sparser than those that follow.
        steps[:5] = max(steps[0], 2)
    times = (steps.cumsum() - steps[0]) / FRAME_RATE
    frames, boxes = zip(*map(clip.render_frame, times.tolist()), strict=True)
    decoded = compress_frames(frames, int(rng.integers(16, 34)), int(rng.choice([4, 10, 10, 20])))
    sequence = _observe_frames(decoded, times, _jitter_boxes(np.array(boxes), rng))
    return LabeledTrack(hazard, SUBJECTS[name].label != "none", name, light, sequence)


def _create_clip(
    library: PatchLibrary, name: str, hazard: Hazard, light: Light, rng: np.random.Generator
) -> GeneratedClip:
    subject, center_xy = SUBJECTS[name], rng.normal(PATCH_SIZE / 2, 2, 2)
    if not (isinstance(subject.source, str) and rng.random() < UNPASTED_PROBABILITY):
        background = choose_patch(library["background"], rng).frames
        size = sample_log_uniform(rng, 7 if hazard == "flame" else 14, 38)
        return GeneratedClip(subject, library, background, size, center_xy, light, rng)
    frames = choose_patch(library[subject.source], rng).frames
    frames = frames[rng.integers(len(frames) // 2) :][: 1 if subject.is_still else None]
    if rng.random() < 0.5:
        frames = np.ascontiguousarray(np.rot90(frames, rng.integers(4), (1, 2)))
    if light == "infrared":  # Overexposes the brightest part, as night mode does.
        low, high = np.percentile(frames[::4, ::4, ::4, 1:].mean(-1), [30, rng.uniform(88, 98)])
        gain = min(230 / (high - low + 1), 5)
        flat = cv2.addWeighted(*[frames.reshape(-1, PATCH_SIZE, 3), gain / 2] * 2, 25 - gain * low)
        frames, light = flat.reshape(frames.shape), "gray"
    size = PATCH_SIZE / 2 * rng.uniform(0.6, 1)
    return GeneratedClip(
        replace(subject, source=None), library, frames, size, center_xy, light, rng
    )


def _jitter_boxes(boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns (n, 4) `boxes` with the bias and noise of a detector's."""
    centers, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    noise = rng.uniform(0, 0.12)
    centers = centers + sizes * (rng.normal(0, 0.06, 2) + rng.normal(0, noise / 2, sizes.shape))
    sizes = sizes * rng.uniform(0.8, 1.3) * np.exp(rng.normal(0, noise, sizes.shape))
    return np.hstack([centers - sizes / 2, centers + sizes / 2])


def _observe_frames(frames: list[Pixels], times: np.ndarray, boxes: np.ndarray) -> TrackSequence:
    window, windows, crops = None, [], []
    for frame, box in zip(frames, boxes, strict=True):
        x1, y1, x2, y2 = window = select_window(window, box, (PATCH_SIZE, PATCH_SIZE))
        windows.append(window)
        crops.append(resize_image(frame[y1:y2, x1:x2], (WINDOW_CROP_SIZE, WINDOW_CROP_SIZE)))
    ones, zeros = np.ones(len(times)), np.zeros((len(times), 2))
    return TrackSequence(times, boxes, ones, 0 * ones, zeros, np.array(windows), np.array(crops))
