"""Measures the image quality checks on the fixed-camera clips of a directory.

python -m benchmarks.image_quality clips/test
"""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from benchmarks.markdown import print_table
from firewatchd.alarms.health_aggregator import CameraHealthAggregator
from firewatchd.capture.file_source import FileFrameSource
from firewatchd.core.frame_request import FrameRequest
from firewatchd.datasets.clip_dataset import read_clip_dataset
from firewatchd.pipeline.image_quality import ImageQualityMonitor
from firewatchd.vision.prefilter import Prefilter

MIN_FRAME_COUNT = 36
FRAME_INTERVAL_SECONDS = 2.0
BLOCKED_FRACTION = 0.7


def read_keyframes(path):
    """Returns (frame, gray thumbnail) pairs, as an idle camera would get them."""
    prefilter, pairs, request = Prefilter(), [], FrameRequest(0, 1.6)
    with FileFrameSource(path) as source:
        while frame := source.read_frame(request):
            pairs.append((frame, prefilter.process_frame(frame).gray))
            request = FrameRequest(frame.t + 1.5, 1.6)
    return pairs


def find_faults(pairs, references=None, frame_count=MIN_FRAME_COUNT):
    """Loops `pairs`. Returns the debounced fault reasons, and the reference views."""
    monitor, aggregator = ImageQualityMonitor(True, references), CameraHealthAggregator((), 0.0)
    reasons = set()
    for index in range(frame_count):
        (frame, gray), t = pairs[index % len(pairs)], index * FRAME_INTERVAL_SECONDS
        aggregator.update([monitor.check_frame(replace(frame, t=t, gop_index=index), gray)], t)
        if fault := aggregator.get_fault(t):
            reasons.add(fault.reason)
    return reasons, monitor.serialized_references


def block_view(pairs, obstruction, fraction):
    """Replaces the left `fraction` of each thumbnail with that of the image `obstruction`."""
    height, width = pairs[0][1].shape
    is_blocked, resized = (
        np.arange(width) < fraction * width,
        cv2.resize(obstruction, (width, height)),
    )
    return [(frame, np.where(is_blocked, resized, gray)) for frame, gray in pairs[:4]]


def main(directory):
    clips = [clip for clip in read_clip_dataset(directory) if clip.columns["camera"] == "fixed"]
    keyframes = [read_keyframes(clip.path) for clip in clips]
    gray, black = np.full((2, 2), 100, np.uint8), np.zeros((2, 2), np.uint8)
    counts, faulted_names = Counter(), []
    for index, (clip, pairs) in enumerate(zip(clips, keyframes, strict=True)):
        reasons, references = find_faults(pairs, frame_count=max(MIN_FRAME_COUNT, 2 * len(pairs)))
        counts["Unchanged"] += bool(reasons)
        if reasons:
            faulted_names.append(f"{clip.path.stem} ({', '.join(sorted(reasons))})")
        other_view = keyframes[index - len(clips) // 2][0][1]
        cases = {
            "70% gray, from the first frame": (gray, BLOCKED_FRACTION, None),
            "70% black, from the first frame": (black, BLOCKED_FRACTION, None),
            "70% gray, later": (gray, BLOCKED_FRACTION, references),
            "70% black, later": (black, BLOCKED_FRACTION, references),
            "70% another scene, later": (other_view, BLOCKED_FRACTION, references),
            "Another scene, later": (other_view, 1.0, references),
        }
        for name, (obstruction, fraction, known_references) in cases.items():
            blocked_pairs = block_view(pairs, obstruction, fraction)
            reasons = find_faults(blocked_pairs, known_references, frame_count=2)[0]
            counts[name] += bool(reasons - {"frozen"})
    print_table(["Image", f"Clips with a fault, of {len(clips)}"], *counts.items())
    print("Unchanged clips with a fault:", ", ".join(faulted_names) or "none")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
