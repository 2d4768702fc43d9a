"""The frames that `adapt` learns from: evenly spaced frames of files, or of a live camera."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from firewatchd.capture.file_source import FileFrameSource
from firewatchd.capture.live_source import LiveFrameSource
from firewatchd.capture.stream_config import StreamConfig
from firewatchd.core.detections import Detections
from firewatchd.core.errors import UsageError, UserError
from firewatchd.core.frame import Frame, rotate_frame
from firewatchd.core.frame_request import FrameRequest
from firewatchd.datasets.image_file import read_image
from firewatchd.datasets.media_files import is_image_file, list_media_files
from firewatchd.datasets.yolo_dataset import read_yolo_dataset
from firewatchd.datasets.yolo_layout import find_dataset_yaml

MIN_FRAME_INTERVAL_SECONDS = 0.1
"""Closer frames are too similar to add information, or to show flicker."""
MIN_FRAMES_PER_VIDEO = 8


@dataclass(frozen=True, slots=True)
class LabeledFrame:
    frame: Frame
    is_positive: bool
    """Whether it shows a flame somewhere. `ground_truth` overrides it."""
    ground_truth: Detections | None = None
    """Boxes in the frame's pixels."""
    labeled_hazards: frozenset[int] = frozenset()
    """The hazards for which `ground_truth` is complete."""


def read_file_frames(
    paths: Sequence[Path],
    is_positive: bool,
    frame_count: int,
    split: str | None = None,
    rotation_degrees: int = 0,
) -> Iterator[LabeledFrame]:
    """Yields about `frame_count` frames of each video, directory or YOLO data set in `paths`.

    All but a data set's images are rotated clockwise by `rotation_degrees`, as the camera's are.
    """
    for path in paths:
        if find_dataset_yaml(path):
            images = read_yolo_dataset(path, split)
            for image in images[:: math.ceil(len(images) / frame_count)]:
                frame = Frame.from_bgr(read_image(image.path))
                ground_truth = image.ground_truth.transform_boxes(frame.resolution_wh)
                yield LabeledFrame(frame, is_positive, ground_truth, image.labeled_hazards)
            continue
        files = list(list_media_files([path]))
        frames_per_video = max(frame_count // len(files), min(frame_count, MIN_FRAMES_PER_VIDEO))
        for file in files[:: math.ceil(len(files) / frame_count)]:
            if file.is_dir():
                raise UsageError(f"{file}: no images or videos in this directory")
            is_image = is_image_file(file)
            for frame in (
                [Frame.from_bgr(read_image(file))]
                if is_image
                else sample_video_frames(file, frames_per_video)
            ):
                yield LabeledFrame(rotate_frame(frame, rotation_degrees), is_positive)


def sample_video_frames(
    path: Path, frame_count: int, start_seconds: float = 0, end_seconds: float | None = None
) -> Iterator[Frame]:
    """Yields up to `frame_count` evenly spaced frames. `end_seconds` None is the video's end."""
    if end_seconds is None:
        with FileFrameSource(path) as source:
            source.read_frame(FrameRequest(math.inf))
            end_seconds = source.duration_seconds
    interval_seconds = max((end_seconds - start_seconds) / frame_count, MIN_FRAME_INTERVAL_SECONDS)
    with FileFrameSource(path) as source:
        next_t = start_seconds
        while next_t < end_seconds:
            frame = source.read_frame(FrameRequest(next_t))
            if not frame or frame.t >= end_seconds:
                return
            yield frame
            next_t = max(next_t + interval_seconds, frame.t + MIN_FRAME_INTERVAL_SECONDS / 2)


def read_live_frames(
    streams: Sequence[StreamConfig], duration_seconds: float, is_positive: bool, frame_count: int
) -> Iterator[LabeledFrame]:
    """Reads the first of `streams` over a connection of its own, beside the daemon's."""
    has_update = Event()
    source = LiveFrameSource(streams[:1], has_update.set)
    interval_seconds = max(duration_seconds / frame_count, MIN_FRAME_INTERVAL_SECONDS)
    next_t, deadline = 0.0, math.inf
    try:
        while time.monotonic() < deadline:
            has_update.clear()
            if frame := source.poll_frame(FrameRequest(next_t)):
                deadline = min(deadline, time.monotonic() + duration_seconds)
                next_t = frame.t + interval_seconds
                yield LabeledFrame(frame, is_positive)
            elif (health := source.get_health()[0]).reason:
                raise UserError(health.detail)
            else:
                has_update.wait(0.5)
    finally:
        source.close()
