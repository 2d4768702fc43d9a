"""`mine`: exports the tracks of videos, and the fire-free frames that score highest."""

import hashlib
import heapq
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2

from firewatchd.capture.file_source import FileFrameSource
from firewatchd.core.errors import UsageError
from firewatchd.core.frame import Pixels
from firewatchd.core.frame_request import FrameRequest
from firewatchd.core.results import HAZARDS
from firewatchd.datasets.clip_dataset import CLIP_LIST_NAME, LabeledClip, read_clip_dataset
from firewatchd.datasets.media_files import list_media_files
from firewatchd.evaluation.scanner import Scanner
from firewatchd.evaluation.track_mining import mine_tracks

FRAME_INTERVAL_SECONDS = 1.0
MIN_CONFIDENCE = 0.05


def list_clips(paths: Sequence[Path]) -> Iterator[LabeledClip]:
    """Yields the videos in `paths`. One that no `clips.csv` labels counts as fire-free."""
    for path in paths:
        if (path / CLIP_LIST_NAME).exists():
            yield from read_clip_dataset(path)
        else:
            yield from (LabeledClip(video, "none", 0.0, {}) for video in list_media_files([path]))


def create_dataset_directory(output_directory: Path) -> None:
    if (output_directory / "labels").exists():
        raise UsageError(
            f"{output_directory} holds labeled images: give the negatives a directory of their own"
        )
    for name in ("images", "tracks"):
        (output_directory / name).mkdir(parents=True, exist_ok=True)
    (output_directory / "data.yaml").write_text(f"names: [{', '.join(HAZARDS)}]\n")


def get_unique_stem(video: Path) -> str:
    """Returns a file name stem that differs for equally named videos in different directories."""
    return f"{video.stem}-{hashlib.sha256(bytes(video.resolve())).hexdigest()[:6]}"


def export_tracks(scanner: Scanner, video: Path, output_directory: Path) -> int:
    """Writes each track of `video` to `tracks/`, and returns the number of files."""
    stem, count = get_unique_stem(video), 0
    for count, track in enumerate(mine_tracks(scanner, video), 1):
        (output_directory / "tracks" / f"{stem}-{count:05}.npz").write_bytes(track.serialize())
    return count


def mine_hard_negatives(
    scanner: Scanner, video: Path, output_directory: Path, max_count: int
) -> int:
    """Writes the highest-scoring frames of `video` to `images/`, and returns their number."""
    scanner = replace(scanner, min_confidence=MIN_CONFIDENCE)
    hardest: list[tuple[float, float, Pixels]] = []
    with FileFrameSource(video) as source:
        request = FrameRequest(0)
        while frame := source.read_frame(request):
            request = FrameRequest(frame.t + FRAME_INTERVAL_SECONDS)
            score = max((each.confidence for each in scanner.scan_image(frame)), default=0)
            hardest = heapq.nlargest(max_count, [*hardest, (score, frame.t, frame.to_bgr())])
    for _, t, bgr in hardest:
        _, webp = cv2.imencode(".webp", bgr, [cv2.IMWRITE_WEBP_QUALITY, 70])
        webp.tofile(output_directory / "images" / f"{get_unique_stem(video)}-{t:08.2f}.webp")
    return len(hardest)
