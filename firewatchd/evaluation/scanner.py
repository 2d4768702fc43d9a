"""Runs files through the daemon's own pipeline."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path

from firewatchd.adaptation.camera_adaptation import CameraAdaptation
from firewatchd.alarms.health_aggregator import CameraHealthAggregator
from firewatchd.capture.file_source import FileFrameSource
from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.config.schedule import ScheduleTime
from firewatchd.core.errors import UserError
from firewatchd.core.frame import Frame, rotate_frame
from firewatchd.core.results import FrameResult, HazardDetection
from firewatchd.datasets.image_file import read_image
from firewatchd.datasets.media_files import is_image_file
from firewatchd.evaluation.parallel import parallel_map, report_item_progress
from firewatchd.evaluation.scan_result import ScanResult
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.pipeline.camera_pipeline import CameraPipeline
from firewatchd.pipeline.parameters import DEFAULT_PARAMETERS, PipelineParameters
from firewatchd.pipeline.still_image import detect_in_still_image

WARM_UP_SECONDS = 60.0
"""A time range starts this much early, for its background model, tracks and fault debounce."""
MIN_RANGE_OVERLAPS = 2
"""A time range is at least this many times as long as its overlap with the one before."""

FrameObserver = Callable[[FrameResult], None]


@dataclass(frozen=True, slots=True)
class _VideoRange:
    track_index: int
    start_seconds: float = 0.0
    end_seconds: float = math.inf


@dataclass(frozen=True, slots=True)
class Scanner:
    models: ModelRegistry
    settings: DetectionSettings = field(default_factory=DetectionSettings)
    adaptation: CameraAdaptation | None = None
    min_confidence: float | None = None
    """For images: also report the detections below the alarm threshold, down to this."""
    rotation_degrees: int = 0
    get_schedule_time: Callable[[float], ScheduleTime | None] = lambda _: None
    """Maps a second of the recording to its local time. None: nothing scheduled is active."""
    parameters: PipelineParameters = DEFAULT_PARAMETERS
    threads_per_video: int = 1
    """A long video is split into up to this many time ranges, which are scanned in parallel."""

    def scan_file(self, path: Path, observe: FrameObserver | None = None) -> ScanResult:
        """An unreadable file gives a result too.

        `observe` gets each frame result of the first video track, in order.
        """
        try:
            if path.is_dir():
                raise UserError("no images or videos in this directory")
            if not is_image_file(path):
                return self._scan_video(path, observe)
            frame = self.read_still_frame(path)
            detections = [(0.0, detection) for detection in self.scan_image(frame)]
        except UserError as error:
            return ScanResult(path, "error", error=_get_reason(path, error))
        return ScanResult(path, "image", detections, size_wh=frame.resolution_wh)

    def read_still_frame(self, path: Path) -> Frame:
        return rotate_frame(Frame.from_bgr(read_image(path)), self.rotation_degrees)

    def scan_image(self, frame: Frame) -> list[HazardDetection]:
        return detect_in_still_image(
            frame, self._resolve_settings(0), self.models, self.adaptation, self.min_confidence
        )

    def create_pipeline(self) -> CameraPipeline:
        return CameraPipeline(
            self._resolve_settings(0),
            self.models,
            adaptation=self.adaptation,
            parameters=self.parameters,
        )

    def _resolve_settings(self, t: float) -> DetectionSettings:
        return self.settings.resolve(self.get_schedule_time(t))

    @property
    def _overlap_seconds(self) -> float:
        regions = [*self.settings.zones.values(), *self.settings.masks.values()]
        return WARM_UP_SECONDS + max((region.delay or 0 for region in regions), default=0)

    def _scan_video(self, path: Path, observe: FrameObserver | None) -> ScanResult:
        with FileFrameSource(path) as source:
            track_count, duration_seconds = source.track_count, source.estimated_duration_seconds
        range_count = 1
        if duration_seconds and not observe:
            max_range_count = int(duration_seconds / (MIN_RANGE_OVERLAPS * self._overlap_seconds))
            range_count = max(min(self.threads_per_video, max_range_count), 1)
        starts = [(duration_seconds or 0) * index / range_count for index in range(range_count)]
        ranges = [
            _VideoRange(track_index, start, end)
            for track_index in range(track_count)
            for start, end in pairwise([*starts, math.inf])
        ]
        scan_range = partial(self._scan_range, path, observe)
        results = list(parallel_map(scan_range, ranges) if starts[1:] else map(scan_range, ranges))
        return _merge_results(path, ranges, results)

    def _scan_range(
        self, path: Path, observe: FrameObserver | None, video_range: _VideoRange
    ) -> ScanResult:
        pipeline, settings = self.create_pipeline(), self._resolve_settings(0)
        first_t = max(video_range.start_seconds - self._overlap_seconds, 0.0)
        alarms: dict[str, tuple[float, HazardDetection]] = {}
        faults: dict[str, float] = {}
        health = CameraHealthAggregator(required_components=(), now=first_t)
        errors: list[str] = []
        with FileFrameSource(
            path,
            rotate=self.rotation_degrees,
            track_index=video_range.track_index,
            start_seconds=first_t,
            end_seconds=video_range.end_seconds,
        ) as source:
            last_t = min(video_range.end_seconds, source.estimated_duration_seconds or math.inf)
            try:
                while frame := source.read_frame(pipeline.request):
                    t = source.latest_time
                    if (current_settings := self._resolve_settings(t)) != settings:
                        pipeline.update_settings(settings := current_settings)
                    result = pipeline.process_frame(frame)
                    report_item_progress((t - first_t) / max(last_t - first_t, 1))
                    if observe and video_range.track_index == 0:
                        observe(result)
                    health.update(result.health, result.t)
                    if t < video_range.start_seconds:
                        continue
                    if fault := health.get_fault(result.t):
                        faults.setdefault(fault.reason, round(t, 2))
                    for detection in result.detections:
                        if detection.stage == "alarm":
                            alarms.setdefault(detection.hazard, (t, detection))
            except UserError as error:  # The alarms of a truncated file are still reported.
                errors.append(_get_reason(path, error))
            seconds = source.duration_seconds
        if "model_failed" in faults:
            errors.append(f"a model failed at {faults['model_failed']:.1f} s")
        return ScanResult(
            path,
            "error" if errors else "video",
            [*alarms.values()],
            seconds,
            error="; ".join(errors),
            faults=faults,
        )


def _merge_results(path: Path, ranges: list[_VideoRange], results: list[ScanResult]) -> ScanResult:
    """Keeps the earliest alarm of each hazard, and the earliest time of each fault."""
    alarms = [
        (t, detection, video_range.track_index)
        for video_range, result in zip(ranges, results, strict=True)
        for t, detection in result.detections
    ]
    first_alarms: dict[str, tuple[float, HazardDetection]] = {}
    track_indices: dict[str, int] = {}
    for t, detection, track_index in sorted(alarms, key=lambda alarm: alarm[0]):
        first_alarms.setdefault(detection.hazard, (t, detection))
        if ranges[-1].track_index > 0:
            track_indices.setdefault(detection.hazard, track_index)
    faults: dict[str, float] = {}
    for t, reason in sorted((t, key) for result in results for key, t in result.faults.items()):
        faults.setdefault(reason, t)
    error = "; ".join(dict.fromkeys(result.error for result in results if result.error))
    return ScanResult(
        path,
        "error" if error else "video",
        [*first_alarms.values()],
        max(result.seconds for result in results),
        error=error,
        faults=faults,
        track_indices=track_indices,
    )


def _get_reason(path: Path, error: UserError) -> str:
    return str(error).removeprefix(f"{path}: ")
