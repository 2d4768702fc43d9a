"""Composes one fire or nuisance over a background. The same seed gives the same clip."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from firewatchd.core.frame import Pixels
from firewatchd.datasets.synthetic import procedural
from firewatchd.datasets.synthetic.compositor import (
    INFRARED_WEIGHTS_BGR,
    Emission,
    Light,
    Occluder,
    Pose,
    SimulatedCamera,
    create_foliage,
    create_pedestrians,
    paste_sprite,
)
from firewatchd.datasets.synthetic.patches import Patch, PatchKind, get_looped_frame
from firewatchd.datasets.synthetic.sprites import (
    Sprite,
    create_footage_sprite,
    create_frame_rng,
    sample_log_uniform,
)

MAX_SCENE_LEVELS = {"color": 150, "gray": 85, "infrared": 150}
"""Mean gray level to which a brighter background is dimmed behind a light source."""


@dataclass(frozen=True, slots=True)
class Subject:
    """One kind of fire or nuisance."""

    label: str
    """flame, smoke or none."""
    source: PatchKind | Callable[[np.random.Generator], Sprite] | None
    """The kind of real patch to paste, a sprite factory, or None to paste nothing."""
    is_emissive: bool = True
    is_still: bool = False
    shake_probability: float = 0.0
    pedestrian_probability: float = 0.05
    foliage_probability: float = 0.08
    travel_probability: float = 0.15
    growth_probability: float = 0.12
    exposure_probability: float = 0.06
    size_ratio: float = 1.0
    """Size of the sprite, relative to the requested size."""


_Diffuse = partial(Subject, is_emissive=False, foliage_probability=0, travel_probability=0)
SUBJECTS: dict[str, Subject] = {
    "flame": Subject("flame", "flame"),
    "saturated_flame": Subject("flame", procedural.create_saturated_flame),
    "smoke": _Diffuse("smoke", "smoke"),
    "thin_smoke": _Diffuse("smoke", procedural.create_plume),
    "real_flame_candidate": Subject("none", "flame_candidate"),
    "real_smoke_candidate": _Diffuse("none", "smoke_candidate"),
    "shaken_flame_still": Subject("none", "flame", is_still=True, shake_probability=0.8),
    "occluded_flame_still": Subject("none", "flame", is_still=True, pedestrian_probability=1),
    "smoke_still": _Diffuse("none", "smoke", is_still=True, shake_probability=0.4),
    "bright_shape": Subject(
        "none", procedural.create_saturated_flame, is_still=True, shake_probability=0.5
    ),
    "steady_lamp": Subject("none", procedural.create_steady_lamp, shake_probability=0.3),
    "blinking_lamp": Subject("none", procedural.create_blinking_lamp),
    "rotating_beacon": Subject("none", procedural.create_rotating_beacon),
    "occluded_lamp": Subject(
        "none", procedural.create_steady_lamp, pedestrian_probability=0.6, foliage_probability=1
    ),
    "headlights": Subject(
        "none", procedural.create_headlights, travel_probability=0.6, growth_probability=0.8
    ),
    "water_reflection": Subject("none", procedural.create_water_reflection, travel_probability=0),
    "insects": Subject("none", procedural.create_insects),
    "snow": Subject("none", procedural.create_snow, travel_probability=0, size_ratio=1.5),
    "welding_arc": Subject("none", procedural.create_welding_arc, travel_probability=0),
    "fog": _Diffuse("none", procedural.create_fog, pedestrian_probability=0, size_ratio=3),
    "exposure_change": _Diffuse("none", None, exposure_probability=1),
}
NUISANCES = tuple(name for name, subject in SUBJECTS.items() if subject.label == "none")
PatchLibrary = Mapping[PatchKind, Sequence[Patch]]


def choose_patch(patches: Sequence[Patch], rng: np.random.Generator) -> Patch:
    """Returns a random patch. Every scene is equally likely, however many patches it has."""
    scene = rng.choice(sorted({patch.scene for patch in patches}))
    in_scene = [patch for patch in patches if patch.scene == scene]
    return in_scene[rng.integers(len(in_scene))]


class GeneratedClip:
    """A subject over a background, with random rotation, motion, occlusion and camera.

    Args:
        subject: What to paste.
        library: Real patches by kind. It must hold the kind that `subject` needs.
        background: (frame_count, height, width, 3) BGR at FRAME_RATE. It is looped.
        size: Width of the subject, in pixels.
        center_xy: Mean position of the subject, in pixels.
        light: The camera's mode.
        rng: The source of all random choices.
        onset_seconds: When the subject appears.
    """

    def __init__(
        self,
        subject: Subject,
        library: PatchLibrary,
        background: Pixels,
        size: float,
        center_xy: np.ndarray,
        light: Light,
        rng: np.random.Generator,
        onset_seconds: float = 0.0,
    ) -> None:
        self._background, self._size, self._center_xy = background, size, center_xy
        self._subject, self._onset_seconds = subject, onset_seconds
        self._seed = int(rng.integers(2**31))
        self._sprite = self._create_sprite(library, rng)
        self._emission = Emission.sample(rng, light) if subject.is_emissive else Emission()
        self._angle_degrees = rng.uniform(0, 360) if rng.random() < 0.5 else 0.0
        self._shake = sample_log_uniform(rng, 0.01, 0.15) * (
            rng.random() < subject.shake_probability
        )
        self._travel_xy = rng.normal(0, (0.8, 0.3)) * (rng.random() < subject.travel_probability)
        self._growth = rng.uniform(0.3, 0.7) * (rng.random() < subject.growth_probability)
        self._phase = rng.uniform(0, math.tau)
        self._occlusion = self._create_occlusion(rng)
        self._scene_gain = rng.uniform(0.15, 0.8) if light == "infrared" else 1.0
        if self._sprite and subject.is_emissive:  # A light source outshines its scene.
            scene_level = background[0, ::4, ::4].mean() + 1
            self._scene_gain *= min(MAX_SCENE_LEVELS[light] / scene_level, 1)
        self._camera = SimulatedCamera(
            self._seed,
            light,
            shake_pixels=sample_log_uniform(rng, 0.2, 1.5) * (rng.random() < 0.15),
            noise_level=sample_log_uniform(rng, 0.5, 5),
            gain=rng.uniform(0.9, 1.15),
            exposure_swing=rng.uniform(0.1, 0.5) * (rng.random() < subject.exposure_probability),
        )

    def render_frame(self, t: float) -> tuple[Pixels, np.ndarray]:
        """Returns the BGR frame at `t` seconds, and the subject's xyxy box in it."""
        frame, pose = get_looped_frame(self._background, t), self._compute_pose(t)
        is_infrared = self._camera.light == "infrared"
        if is_infrared:
            frame = cv2.transform(frame, INFRARED_WEIGHTS_BGR * self._scene_gain)
        else:
            frame = cv2.convertScaleAbs(frame, alpha=self._scene_gain)
        box = np.tile(pose.center_xy, 2) + self._size / 2 * np.array([-1, -1, 1, 1])
        if self._sprite and t >= self._onset_seconds:
            age = t - self._onset_seconds
            pasted_box = paste_sprite(
                frame, self._sprite, age, pose, self._emission, is_infrared, self._occlusion
            )
            box = pasted_box if self._subject.is_emissive else box
        frame, shift_xy = self._camera.capture_frame(frame, t)
        return frame, box + np.tile(shift_xy, 2)

    def _create_sprite(self, library: PatchLibrary, rng: np.random.Generator) -> Sprite | None:
        source = self._subject.source
        if source is None:
            return None
        if not isinstance(source, str):
            sprite = source(rng)
            return (lambda t: sprite(0.0)) if self._subject.is_still else sprite
        frames = choose_patch(library[source], rng).frames
        if self._subject.is_still:
            frames = frames[rng.integers(len(frames))][None]
        return create_footage_sprite(frames, rng, use_matte=self._subject.is_emissive)

    def _create_occlusion(self, rng: np.random.Generator) -> tuple[Occluder, float] | None:
        gray = rng.uniform(5, 110)
        if rng.random() < self._subject.pedestrian_probability:
            return create_pedestrians(rng), gray
        if rng.random() < self._subject.foliage_probability:
            is_swaying = self._subject.foliage_probability == 1
            return create_foliage(rng, rng.uniform(0.03, 0.3) * is_swaying), gray
        return None

    def _compute_pose(self, t: float) -> Pose:
        """Travel and growth oscillate, so that the subject stays in the frame of a long clip."""
        shake_x, shake_y, shake_angle = create_frame_rng(self._seed + 1, t).normal(0, 1, 3)
        offset_xy = self._travel_xy * math.sin(0.6 * t + self._phase)
        offset_xy = offset_xy + self._shake * np.array([shake_x, shake_y])
        scale = 1 - self._growth * (0.5 + 0.5 * math.cos(0.6 * (t - self._onset_seconds)))
        return Pose(
            self._center_xy + self._size * offset_xy,
            self._size * self._subject.size_ratio * scale,
            self._angle_degrees + 40 * self._shake * shake_angle,
        )
