"""Derives clips that no public data set has from labeled clips, for `benchmarks.detection`.

Each writer takes the source clips and an output directory, and yields the rows of a clips.csv.
"""

import itertools
import random
from functools import partial

import cv2
import numpy as np

from firewatchd.capture.file_source import FileFrameSource
from firewatchd.capture.video_writer import VideoWriter
from firewatchd.core.detections import FLAME
from firewatchd.core.frame import resize_image
from firewatchd.core.frame_request import FrameRequest
from firewatchd.datasets.synthetic import clip_files, patches
from firewatchd.datasets.synthetic.generator import NUISANCES, SUBJECTS
from firewatchd.datasets.synthetic.variants import convert_to_gray, saturate_warm_regions
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.pipeline.inference_planner import compute_scan_tiles

SIZE_WH, FRAME_RATE, FLAME_WIDTH = (1920, 1080), 10, 19
MIN_SOURCE_FLAME_WIDTH = 30
MIN_SOURCE_CONFIDENCE, SOURCE_DELAY_SECONDS = 0.5, 2.6
SMALL_FLAME_COUNT = 24
NUISANCE_COUNT, NUISANCE_SECONDS = 30, 30
NUISANCE_SEED = 1_000_003
"""Training derives its seeds otherwise, so it has seen none of these clips."""
RENDERED_SECONDS = 15
SCREEN_WIDTH_RATIO, SCREEN_SECONDS = 0.25, 12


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


def list_fixed_fires(clips):
    return list_fixed_clips(clips, is_positive=True)


def list_negatives(clips):
    return [clip for clip in clips if not clip.is_positive]


def locate_flames(clips):
    """Yields (clip, seconds, xyxy box) of the first confident flame of each fixed-camera fire.

    Only the detector is used, so that a change of the decision leaves the derived clips alone.
    """
    detector = ModelRegistry().get_detector()
    for clip in [each for each in list_fixed_fires(clips) if each.label == "flame"]:
        request = FrameRequest(clip.onset_seconds + SOURCE_DELAY_SECONDS)
        with FileFrameSource(clip.path) as source:
            while frame := source.read_frame(request):
                request = FrameRequest(frame.t + 1)
                detections = detector.detect_full_frame(frame, MIN_SOURCE_CONFIDENCE)
                if len(flames := detections[detections.hazard == FLAME].sort_by_confidence()):
                    yield clip, frame.t, flames.xyxy[0].round().astype(int).tolist()
                    break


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


def write_small_flames(clips, output_directory):
    """Real flames at 1% of a 1080p image's width, over day, night and infrared scenes."""
    rng = random.Random(0)
    flames = list(filter(None, itertools.starmap(extract_flame_sprites, locate_flames(clips))))
    tile_corner_xy = compute_scan_tiles(SIZE_WH)[0][2:]
    for index in range(SMALL_FLAME_COUNT):
        light = ("day", "night", "ir")[index % 3]
        scenes = [c for c in list_fixed_clips(clips, False) if c.columns["light"] == light]
        # Odd tenths of a second fall between keyframes.
        onset_seconds, seconds = (0.0, 20) if index % 4 == 3 else (rng.choice([2.3, 2.9, 3.5]), 14)
        x, y = rng.randrange(100, 1800), rng.randrange(400, 1000)
        x, y = tile_corner_xy if index % 4 == 1 else (x, y)
        backgrounds = cycle_ping_pong(list(read_frames(rng.choice(scenes).path, 16)))
        sprites = cycle_ping_pong(flames[index % len(flames)])
        name = f"{index:02}-{light}-{x}x{y}.mp4"
        with VideoWriter(output_directory / name, FRAME_RATE) as writer:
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


def describe_copy(clip):
    return {"file": clip.path.name, "label": clip.label, "onset_s": clip.onset_seconds}


def write_variants(select_clips, transform, clips, output_directory):
    for clip in select_clips(clips):
        with (
            FileFrameSource(clip.path) as source,
            VideoWriter(output_directory / clip.path.name, source.frame_rate) as writer,
        ):
            for frame in source.iterate_frames():
                writer.write_frame(transform(frame.to_bgr()))
        yield describe_copy(clip)


def write_slow_streams(frame_rate, clips, output_directory):
    """The fixed-camera fires with one new image a second, repeated to `frame_rate`."""
    for clip in list_fixed_fires(clips):
        with (
            FileFrameSource(clip.path) as source,
            VideoWriter(output_directory / clip.path.name, frame_rate) as writer,
        ):
            for second in itertools.count():
                if not (frame := source.read_frame(FrameRequest(second))):
                    break
                for _ in range(frame_rate):
                    writer.write_frame(frame.to_bgr())
        yield describe_copy(clip)


def enlarge_frame(bgr):
    return cv2.resize(bgr, None, None, *[SIZE_WH[1] / bgr.shape[0]] * 2)


def write_nuisances(clips, output_directory):
    """Each nuisance of the generator in turn, over the fixed-camera, fire-free scenes.

    The subjects that paste a real negative are left out: `clips` has those unaltered.
    """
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
    for index in range(NUISANCE_COUNT):
        rng, name = np.random.default_rng([NUISANCE_SEED, index]), names[index % len(names)]
        background = clip_files.read_frames(scenes[rng.integers(len(scenes))].path, 10, 384)
        path = output_directory / f"{index:03}-{name}.mp4"
        yield clip_files.write_generated_clip(
            path, name, {"flame": stills}, background, NUISANCE_SECONDS, rng
        )


def write_rendered_fires(clips, output_directory):
    """Saturated flames and thin plumes, which the real clips lack, over the same scenes."""
    scenes = list_fixed_clips(clips, is_positive=False)
    for index, name in enumerate(["saturated_flame", "saturated_flame", "thin_smoke"] * 10):
        rng = np.random.default_rng([NUISANCE_SEED + 1, index])
        background = clip_files.read_frames(scenes[rng.integers(len(scenes))].path, 10, 384)
        path = output_directory / f"{index:03}-{name}.mp4"
        yield clip_files.write_generated_clip(path, name, {}, background, RENDERED_SECONDS, rng)


def write_screens(is_playing, clips, output_directory):
    """Each fixed-camera fire in a dark bezel in a fire-free room: as video, or as one picture."""
    rooms = [c for c in list_fixed_clips(clips, False) if c.columns["light"] == "indoor"]
    for (clip, t, _), room in zip(locate_flames(clips), itertools.cycle(rooms), strict=False):
        pictures = list(read_frames(clip.path, SCREEN_SECONDS, max(t - SOURCE_DELAY_SECONDS, 0)))
        shown = cycle_ping_pong(pictures if is_playing else [pictures[len(pictures) // 2]])
        backgrounds = cycle_ping_pong(list(read_frames(room.path, SCREEN_SECONDS)))
        with VideoWriter(output_directory / clip.path.name, FRAME_RATE) as writer:
            for _ in range(SCREEN_SECONDS * FRAME_RATE):
                frame = next(backgrounds).copy()
                width = round(SCREEN_WIDTH_RATIO * frame.shape[1])
                picture = resize_image(next(shown), (width, width * 9 // 16))
                screen = np.pad(picture, ((4, 4), (4, 4), (0, 0)), constant_values=15)
                frame[20 : 20 + len(screen), width : width + screen.shape[1]] = screen
                writer.write_frame(frame)
        yield {"file": clip.path.name, "label": "none"}


WRITERS = {
    "small": write_small_flames,
    "gray": partial(write_variants, list_fixed_fires, convert_to_gray),
    "saturated": partial(write_variants, list_fixed_fires, saturate_warm_regions),
    "sideways": partial(write_variants, list_fixed_fires, partial(cv2.rotate, rotateCode=0)),
    "slow": partial(write_slow_streams, 1),
    "repeated": partial(write_slow_streams, 15),
    "gray-negatives": partial(write_variants, list_negatives, convert_to_gray),
    "large-negatives": partial(write_variants, list_negatives, enlarge_frame),
    "nuisances": write_nuisances,
    "rendered": write_rendered_fires,
    "posters": partial(write_screens, False),
    "screens": partial(write_screens, True),
}
