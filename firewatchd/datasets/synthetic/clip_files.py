"""Reads real clips for the generator, and writes generated clips as a labeled data set."""

import csv
import math
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from firewatchd.capture.file_source import FileFrameSource
from firewatchd.capture.video_writer import VideoWriter
from firewatchd.core.frame import Pixels
from firewatchd.datasets.synthetic.compositor import Light
from firewatchd.datasets.synthetic.generator import SUBJECTS, GeneratedClip, PatchLibrary
from firewatchd.datasets.synthetic.patches import FRAME_RATE
from firewatchd.datasets.synthetic.sprites import sample_log_uniform

LIGHTS: tuple[Light, ...] = ("color", "color", "gray", "infrared")
WIDTH_RATIO_RANGE = (0.007, 0.3)
"""Of a subject, relative to the image."""
MIN_SIZES = {True: 8, False: 30}
"""In pixels, for a light source and for anything diffuse."""


def read_frames(path: Path, max_seconds: float = math.inf, max_size: int = 640) -> Pixels:
    """Returns (frame_count, height, width, 3) BGR at FRAME_RATE, at most `max_size` on a side."""
    frames: list[Pixels] = []
    with FileFrameSource(path) as source:
        for frame in source.iterate_frames():
            if frame.t > max_seconds:
                break
            if not frames:
                scale = min(max_size / max(frame.resolution_wh), 1)
                width, height = (max(round(side * scale), 2) for side in frame.resolution_wh)
            while len(frames) / FRAME_RATE <= frame.t + 0.5 / source.frame_rate:
                frames.append(frame.to_bgr(size_wh=(width, height)))
    return np.array(frames)


def write_generated_clip(
    path: Path,
    subject_name: str,
    library: PatchLibrary,
    background: Pixels,
    seconds: float,
    rng: np.random.Generator,
) -> dict[str, str]:
    """Writes an H.264 file of one of SUBJECTS over `background`. Returns its `clips.csv` row."""
    subject, resolution_wh = SUBJECTS[subject_name], np.array(background.shape[2:0:-1])
    width = int(resolution_wh[0])
    min_size = max(WIDTH_RATIO_RANGE[0] * width, MIN_SIZES[subject.is_emissive])
    size = sample_log_uniform(rng, min_size, max(WIDTH_RATIO_RANGE[1] * width, min_size))
    light = LIGHTS[rng.integers(len(LIGHTS))]
    center_xy, onset_seconds = rng.uniform(0.25, 0.75, 2) * resolution_wh, rng.choice([0, 1.4])
    clip = GeneratedClip(subject, library, background, size, center_xy, light, rng, onset_seconds)
    boxes = []
    with VideoWriter(path, FRAME_RATE) as writer:
        for index in range(round(seconds * FRAME_RATE)):
            frame, box = clip.render_frame(index / FRAME_RATE)
            writer.write_frame(frame)
            boxes.append(box)
    row = {"file": path.name, "label": subject.label, "light": light}
    if subject.label == "none":
        return row | {"nuisance": subject_name}
    corners = np.array([np.min(boxes, 0)[:2], np.max(boxes, 0)[2:]]) / resolution_wh
    box_text = " ".join(f"{value:.4f}" for value in corners.clip(0, 1).ravel())
    return row | {"onset_s": str(onset_seconds), "box": box_text}


def write_clip_table(directory: Path, rows: Iterable[Mapping[str, str]]) -> None:
    with (directory / "clips.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["file", "label", "onset_s", "light", "box", "nuisance"])
        writer.writeheader()
        writer.writerows(rows)
