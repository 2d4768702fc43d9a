"""Annotated copies of scanned files."""

import os
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import cv2

from firewatchd.capture.file_source import FileFrameSource, TruncatedFileError
from firewatchd.capture.video_writer import VideoWriter
from firewatchd.core.errors import UsageError, UserError
from firewatchd.core.results import FrameResult
from firewatchd.evaluation.scan_result import ScanResult
from firewatchd.evaluation.scanner import Scanner
from firewatchd.vision.annotation import draw_detections


class AnnotatedOutput:
    """Mirrors `files` in `output_directory`, below the directory that all `input_paths` share."""

    def __init__(
        self,
        scanner: Scanner,
        output_directory: Path,
        input_paths: Sequence[Path],
        files: Sequence[Path],
    ) -> None:
        self._scanner, self._output_directory = scanner, output_directory
        directories = [path if path.is_dir() else path.parent for path in input_paths]
        self._root = Path(os.path.commonpath(map(_normalize_path, directories)))
        absolute_paths = set(map(_normalize_path, files))
        self._stem_counts = Counter(path.with_suffix("") for path in absolute_paths if path.name)
        source_directories = {path.parent.resolve() for path in absolute_paths}
        target_directories = {self._get_mirrored_path(path).parent.resolve() for path in files}
        if shared_directories := source_directories & target_directories:
            raise UsageError(
                f"--save would write among the scanned files in {min(shared_directories)}. "
                "Choose a directory outside them"
            )

    def scan_and_save(self, path: Path) -> ScanResult:
        frame_results: list[FrameResult] = []
        result = self._scanner.scan_file(path, frame_results.append)
        try:
            if result.kind == "image":
                bgr = self._scanner.read_still_frame(path).to_bgr()
                bgr = draw_detections(bgr, [detection for _, detection in result.detections])
                cv2.imencode(".jpg", bgr)[1].tofile(self._prepare_target(path, ".jpg"))
            elif frame_results:
                self._save_video(path, frame_results, self._prepare_target(path, ".mp4"))
        except OSError as error:
            raise UserError(f"{self._output_directory}: cannot save: {error.strerror}") from None
        return result

    def _get_mirrored_path(self, path: Path) -> Path:
        return self._output_directory / _normalize_path(path).relative_to(self._root)

    def _prepare_target(self, path: Path, suffix: str) -> Path:
        """Files that differ only in their suffix keep it, so that neither replaces the other."""
        target = self._get_mirrored_path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        if self._stem_counts[_normalize_path(path).with_suffix("")] > 1 and path.suffix != suffix:
            return target.with_name(target.name + suffix)
        return target.with_suffix(suffix)

    def _save_video(self, path: Path, frame_results: list[FrameResult], target: Path) -> None:
        times = [result.t for result in frame_results]
        with (
            FileFrameSource(path, rotate=self._scanner.rotation_degrees) as source,
            VideoWriter(target, source.frame_rate) as writer,
            suppress(TruncatedFileError),
        ):
            for frame in source.iterate_frames():
                earlier_count = bisect_right(times, frame.t)
                detections = frame_results[earlier_count - 1].detections if earlier_count else ()
                writer.write_frame(draw_detections(frame.to_bgr(), detections))


def _normalize_path(path: Path) -> Path:
    """Makes `path` absolute without following links, so that the given structure is kept."""
    return Path(os.path.normpath(path.absolute()))
