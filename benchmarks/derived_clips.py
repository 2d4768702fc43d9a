"""Derives clips that no public data set has from a directory with a clips.csv, for `eval`.

small:      real flames at 1% of a 1080p image's width, over day, night and infrared scenes
gray:       the fixed-camera fires without color
saturated:  the same, white and with a halo, as in near infrared
sideways:   the same in color, rotated by 90 degrees
gray-negatives, large-negatives:  the fire-free clips without color, or enlarged to 1080 lines
nuisances:  each nuisance of the generator in turn, over the fixed-camera, fire-free scenes
"""

import argparse
import itertools
import random
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from firewatchd.capture.file_source import FileFrameSource
from firewatchd.capture.video_writer import VideoWriter
from firewatchd.core.frame import resize_image
from firewatchd.datasets.clip_dataset import read_clip_dataset
from firewatchd.datasets.synthetic import clip_files, patches
from firewatchd.datasets.synthetic.generator import NUISANCES, SUBJECTS
from firewatchd.datasets.synthetic.variants import convert_to_gray, saturate_warm_regions
from firewatchd.evaluation.scanner import Scanner
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.pipeline.inference_planner import compute_scan_tiles

SIZE_WH, FRAME_RATE, FLAME_WIDTH = (1920, 1080), 10, 19
MIN_SOURCE_FLAME_WIDTH = 30
NUISANCE_SEED = 1_000_003
"""Training derives its seeds otherwise, so it has seen none of these clips."""


def read_frames(path, seconds, start_seconds=0.0):
    """Yields BGR frames at FRAME_RATE."""
    with FileFrameSource(path) as source:
        due_t = start_seconds
        for frame in source.iterate_frames():
            if frame.t > start_seconds + seconds:
                return
            if frame.t >= due_t:
                due_t += 1 / FRAME_RATE
                yield frame.to_bgr()


def cycle_ping_pong(items):
    return itertools.cycle(items + items[-2:0:-1])


def list_fixed_clips(clips, is_positive):
    return [c for c in clips if c.columns["camera"] == "fixed" and c.is_positive == is_positive]


def locate_flames(clips):
    """Yields (clip, seconds, xyxy box) of the flame alarm of each fixed-camera fire."""
    scanner = Scanner(ModelRegistry())
    for clip in list_fixed_clips(clips, is_positive=True):
        for t, detection in scanner.scan_file(clip.path).detections:
            if clip.label == detection.hazard == "flame":
                yield clip, t, detection.box


def extract_flame_sprites(clip, t, box):
    """Returns (color, alpha) images FLAME_WIDTH wide, or None if the flame is unsuitable."""
    x1, y1, x2, y2 = box
    if x2 - x1 < MIN_SOURCE_FLAME_WIDTH or y2 - y1 < 0.6 * (x2 - x1):
        return None
    size_wh = FLAME_WIDTH, min(round(FLAME_WIDTH * (y2 - y1) / (x2 - x1)), 3 * FLAME_WIDTH)
    sprites = []
    for frame in read_frames(clip.path, 6, start_seconds=max(t - 2, 0)):
        crop = frame[y1:y2, x1:x2]
        # A flame is brighter than its new scene.
        crop = cv2.convertScaleAbs(crop, alpha=255 / np.percentile(crop.max(2), 90))
        blue, green, red = cv2.split(crop.astype(np.float32))
        alpha = ((red - 150) / 60).clip(0, 1) * ((red - blue - 20) / 40 + (green > 235)).clip(0, 1)
        color = resize_image(crop * alpha[..., None], size_wh)
        sprites.append((color, resize_image(alpha, size_wh)[..., None]))
    # The flame must be about as wide as its box, or it would be far under 1% of the width.
    widths = [(alpha.max(0) > 0.5).mean() for _, alpha in sprites]
    return sprites if np.median(widths) > 0.6 else None


def write_small_flames(clips, arguments):
    rng = random.Random(0)
    flames = list(filter(None, itertools.starmap(extract_flame_sprites, locate_flames(clips))))
    tile_corner_xy = compute_scan_tiles(SIZE_WH)[0][2:]
    for index in range(arguments.count):
        light = ("day", "night", "ir")[index % 3]
        scenes = [c for c in list_fixed_clips(clips, False) if c.columns["light"] == light]
        # Odd tenths of a second fall between keyframes.
        onset_seconds, seconds = (0.0, 20) if index % 4 == 3 else (rng.choice([2.3, 2.9, 3.5]), 14)
        x, y = rng.randrange(100, 1800), rng.randrange(400, 1000)
        x, y = tile_corner_xy if index % 4 == 1 else (x, y)
        backgrounds = cycle_ping_pong(list(read_frames(rng.choice(scenes).path, 16)))
        sprites = cycle_ping_pong(flames[index % len(flames)])
        name = f"{index:02}-{light}-{x}x{y}.mp4"
        with VideoWriter(arguments.output_directory / name, FRAME_RATE) as writer:
            for step in range(seconds * FRAME_RATE):
                frame = cv2.resize(next(backgrounds), SIZE_WH)
                if step >= onset_seconds * FRAME_RATE:
                    color, alpha = next(sprites)
                    left, top = x - FLAME_WIDTH // 2, y - len(alpha) // 2
                    region = frame[top : top + len(alpha), left : left + FLAME_WIDTH]
                    # Red is the visible channel nearest to infrared.
                    region[:] = region * (1 - alpha) + (color[..., 2:] if light == "ir" else color)
                writer.write_frame(frame)
        box = " ".join(map(str, np.divide((x - 30, y - 40, x + 30, y + 40), SIZE_WH * 2).round(4)))
        yield {"file": name, "label": "flame", "onset_s": onset_seconds, "light": light, "box": box}


def write_variants(transform, is_positive, clips, arguments):
    negatives = [clip for clip in clips if not clip.is_positive]
    for clip in list_fixed_clips(clips, is_positive=True) if is_positive else negatives:
        with (
            FileFrameSource(clip.path) as source,
            VideoWriter(arguments.output_directory / clip.path.name, source.frame_rate) as writer,
        ):
            for frame in source.iterate_frames():
                writer.write_frame(transform(frame.to_bgr()))
        yield {"file": clip.path.name, "label": clip.label, "onset_s": clip.onset_seconds}


def enlarge_frame(bgr):
    return cv2.resize(bgr, None, None, *[SIZE_WH[1] / bgr.shape[0]] * 2)


def write_nuisances(clips, arguments):
    """The subjects that paste a real negative are left out: `clips` has those unaltered."""
    stills = []
    for clip, t, box in locate_flames(clips):
        frames = clip_files.read_frames(clip.path, t)[-patches.FRAME_RATE :]
        centers_xy = np.tile(np.reshape(box, (2, 2)).mean(0), (len(frames), 1))
        side = 2 * max(box[2] - box[0], box[3] - box[1])
        patch_frames = patches.extract_patch(frames, centers_xy, side)
        stills.append(patches.Patch("flame", clip.path.name, patch_frames))
    names = [
        name
        for name in NUISANCES
        if SUBJECTS[name].source == "flame" or not isinstance(SUBJECTS[name].source, str)
    ]
    scenes = list_fixed_clips(clips, is_positive=False)
    for index in range(arguments.count):
        rng, name = np.random.default_rng([NUISANCE_SEED, index]), names[index % len(names)]
        background = clip_files.read_frames(scenes[rng.integers(len(scenes))].path, 10, 384)
        path = arguments.output_directory / f"{index:03}-{name}.mp4"
        yield clip_files.write_generated_clip(
            path, name, {"flame": stills}, background, arguments.seconds, rng
        )


WRITERS = {
    "small": write_small_flames,
    "gray": partial(write_variants, convert_to_gray, True),
    "saturated": partial(write_variants, saturate_warm_regions, True),
    "sideways": partial(write_variants, partial(cv2.rotate, rotateCode=0), True),
    "gray-negatives": partial(write_variants, convert_to_gray, False),
    "large-negatives": partial(write_variants, enlarge_frame, False),
    "nuisances": write_nuisances,
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kind", choices=WRITERS)
    parser.add_argument("clip_directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--count", type=int, default=24, help="of small flames or nuisances")
    parser.add_argument("--seconds", type=float, default=60, help="the length of a nuisance clip")
    arguments = parser.parse_args()
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    rows = list(WRITERS[arguments.kind](read_clip_dataset(arguments.clip_directory), arguments))
    clip_files.write_clip_table(arguments.output_directory, rows)


if __name__ == "__main__":
    main()
