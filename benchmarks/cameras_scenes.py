"""Encodes 1080p, 25 fps, 4 Mbit/s camera footage from a directory of clips with a clips.csv."""

import csv
import json
import tempfile
from itertools import islice, pairwise
from pathlib import Path

import cv2

from firewatchd.capture.file_source import FileFrameSource
from tests.support.video import run_ffmpeg

CACHE_DIRECTORY = Path(tempfile.gettempdir(), "firewatchd-scenes")
SCENE_SECONDS = 14
SCENE_KINDS = ("day", "night", "busy", "infrared")
IGNITION_SECONDS = (2.1, 3.0)
"""Just after a keyframe, which is the worst case, and midway between two."""
SCALE_FILTER = "scale=1920:1080,fps=25"
NOISE_FILTER = "noise=c0s=6:c0f=t"
ENCODING = "-an -c:v libx264 -preset veryfast -pix_fmt yuv420p -bf 0 -g 50 -sc_threshold 0"
BIT_RATE = "-b:v 4M -maxrate 4M -bufsize 8M"


def prepare_scenes(clip_directory, cache_directory):
    """Returns two fire-free videos of each kind by name, and the first two with a fire added."""
    index_path = cache_directory / "scenes.json"
    if not index_path.exists():
        cache_directory.mkdir(parents=True, exist_ok=True)
        index_path.write_text(json.dumps(_encode_scenes(clip_directory, cache_directory)))
    scenes, fires = json.loads(index_path.read_text())
    return (
        {name: cache_directory / file_name for name, file_name in scenes.items()},
        [cache_directory / file_name for file_name in fires],
    )


def _encode_scenes(clip_directory, cache_directory):
    with (clip_directory / "clips.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["camera"] == "fixed"]
    rows = [row for row in rows if float(row["seconds"]) >= SCENE_SECONDS]
    negatives = [row for row in rows if row["label"] == "none"]
    light_by_path = {clip_directory / row["file"]: row["light"] for row in negatives}
    paths_by_motion = sorted(light_by_path, key=_measure_motion)
    day, night, infrared = (
        [path for path in paths_by_motion if light_by_path[path] in lights]
        for lights in (("day", "indoor"), ("night",), ("ir",))
    )
    pairs = _get_median_pair(day), _get_median_pair(night), day[-2:], _get_median_pair(infrared)
    sources = {
        f"{kind}-{index + 1}": pair[index % len(pair)]
        for index in range(2)
        for kind, pair in zip(SCENE_KINDS, pairs, strict=True)
    }
    graph = f"{SCALE_FILTER},{NOISE_FILTER}"
    scenes = {
        name: _encode_video(cache_directory / f"{source.stem}.mp4", [source], graph)
        for name, source in sources.items()
    }
    flames = [row for row in rows if row["label"] == "flame" and not float(row["onset_s"])]
    fire = clip_directory / flames[0]["file"]
    fires = []
    for source, seconds in zip(sources.values(), IGNITION_SECONDS, strict=False):
        graph = f"[0]{SCALE_FILTER}[scene];[1]scale=640:-2[fire];"
        graph += f"[scene][fire]overlay=1100:560:enable='gte(t,{seconds})',{NOISE_FILTER}"
        path = cache_directory / f"{source.stem}+{fire.stem}-{seconds}.mp4"
        fires.append(_encode_video(path, [source, fire], graph))
    return scenes, fires


def _get_median_pair(paths):
    return paths[max(0, len(paths) // 2 - 1) :][:2]


def _measure_motion(path):
    """Returns the fraction of the pixels that change from frame to frame."""
    with FileFrameSource(path) as source:
        grays = [
            cv2.resize(frame.y, (160, 90), interpolation=cv2.INTER_AREA)
            for frame in islice(source.iterate_frames(), 100)
        ]
    return sum((cv2.absdiff(a, b) > 12).mean() for a, b in pairwise(grays)) / len(grays)


def _encode_video(path, sources, filter_graph):
    """Returns the name of `path`, which is encoded unless it exists."""
    if not path.exists():
        inputs = [argument for source in sources for argument in ("-i", source)]
        options = f"-t {SCENE_SECONDS} {ENCODING} {BIT_RATE}".split()
        partial_path = path.with_suffix(".part.mp4")
        run_ffmpeg(*inputs, "-filter_complex", filter_graph, *options, partial_path).rename(path)
    return path.name
