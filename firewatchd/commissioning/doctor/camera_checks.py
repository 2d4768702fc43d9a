"""Runs the real pipeline on a few seconds of each camera, and measures its CPU load."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched

from firewatchd.capture.frame_selector import FrameSelector
from firewatchd.capture.gop_buffer import GopBuffer
from firewatchd.capture.stream_config import StreamConfig
from firewatchd.capture.video_stream import UNDECODABLE_MESSAGE, StreamReadError
from firewatchd.commissioning.doctor.check_result import CheckResult
from firewatchd.commissioning.doctor.stream_sample import (
    MAX_SAMPLE_SECONDS,
    StreamSample,
    sample_streams,
)
from firewatchd.commissioning.flame_size import FULL_SENSITIVITY_WIDTH, compute_min_flame_fraction
from firewatchd.config.camera import CameraConfig
from firewatchd.config.node import NodeConfig
from firewatchd.core.frame import Frame
from firewatchd.core.frame_request import FrameRequest
from firewatchd.core.health import Component
from firewatchd.core.results import FrameResult
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.pipeline.camera_pipeline import CameraPipeline
from firewatchd.pipeline.parameters import DEFAULT_PARAMETERS
from firewatchd.pipeline.stream_pair_monitor import StreamPairMonitor

SAMPLING = DEFAULT_PARAMETERS.sampling
MAX_CONCURRENT_CAMERAS = 16
MIN_FRAME_RATE = 5
"""A flame is verified on five frames a second."""
EXAMPLE_VIEW_METERS = 20
STREAM_LABELS = "", "substream: "


@dataclass(frozen=True, slots=True)
class CameraCpuLoad:
    """An idle camera's load, in cores."""

    capture: float
    analysis: float


def check_cameras(
    config: NodeConfig, models: ModelRegistry
) -> Iterator[tuple[CheckResult, CameraCpuLoad | None]]:
    """Samples several cameras concurrently, and then measures each by itself."""

    def sample_camera(camera_id: str) -> list[StreamSample] | str:
        streams = StreamConfig.from_config(config.cameras[camera_id], config.accelerator)
        try:
            return sample_streams(streams)
        except StreamReadError as error:
            return str(error)

    for camera_ids in batched(config.cameras, MAX_CONCURRENT_CAMERAS, strict=False):
        with ThreadPoolExecutor(MAX_CONCURRENT_CAMERAS) as pool:
            outcomes = list(pool.map(sample_camera, camera_ids))
        for camera_id, outcome in zip(camera_ids, outcomes, strict=True):
            check, load = CheckResult(f"camera {camera_id}"), None
            if isinstance(outcome, str):
                check.problems.append(outcome)
            else:
                load = _check_camera(check, config.cameras[camera_id], outcome, models)
            yield check, load


def _check_camera(
    check: CheckResult, camera: CameraConfig, samples: list[StreamSample], models: ModelRegistry
) -> CameraCpuLoad | None:
    stream_frames: list[list[Frame]] = []
    frame_cpu_seconds: list[float] = []
    for sample, label in zip(samples, STREAM_LABELS, strict=False):
        start_cpu_seconds = time.thread_time()
        if not (frames := _decode_idle_frames(sample)):
            check.problems.append(f"{label}{UNDECODABLE_MESSAGE}. Check its codec settings.")
            return None
        frame_cpu_seconds.append((time.thread_time() - start_cpu_seconds) / len(frames))
        stream_frames.append(frames)
        check.details.append(label + sample.format_summary(frames[0].resolution_wh))
        _check_stream_settings(check, sample, label)

    frames = stream_frames[-1]  # An idle camera analyzes its substream, if it has one.
    result, analysis_cpu_seconds = _run_pipeline(camera, models, frames)
    _check_image(check, result)
    interval_seconds = SAMPLING.full_scan_interval_seconds
    if len(frames) > 1:
        interval_seconds = (frames[-1].t - frames[0].t) / (len(frames) - 1)
    capture_load = sum(sample.cpu_seconds / sample.duration_seconds for sample in samples)
    capture_load += frame_cpu_seconds[-1] / interval_seconds
    if len(samples) > 1:
        monitor = _check_stream_pair(check, stream_frames)
        capture_load += frame_cpu_seconds[0] / monitor.parameters.sample_interval_seconds
    return CameraCpuLoad(capture_load, analysis_cpu_seconds / interval_seconds)


def _decode_idle_frames(sample: StreamSample) -> list[Frame]:
    """Returns the frames that the pipeline of an idle camera would request."""
    selector, frames = FrameSelector(GopBuffer(MAX_SAMPLE_SECONDS)), []
    earliest = sample.packets[0].t
    for packet in sample.packets:
        selector.buffer.add_packet(packet)
        if frame := selector.select_frame(FrameRequest(earliest, SAMPLING.keyframe_wait_seconds)):
            frames.append(frame)
            earliest = frame.t + SAMPLING.full_scan_interval_seconds
    return frames


def _run_pipeline(
    camera: CameraConfig, models: ModelRegistry, frames: list[Frame]
) -> tuple[FrameResult, float]:
    """Returns the result of the last frame, and the mean CPU seconds of a frame."""
    pipeline = CameraPipeline(camera.resolve(None), models)
    result = pipeline.process_frame(frames[0])  # The first inference is slower.
    start_cpu_seconds = time.thread_time()
    for frame in frames:
        pipeline.reset_tracks()
        pipeline.request = FrameRequest(frame.t, SAMPLING.keyframe_wait_seconds)
        result = pipeline.process_frame(frame)
    return result, (time.thread_time() - start_cpu_seconds) / len(frames)


def _check_stream_settings(check: CheckResult, sample: StreamSample, label: str) -> None:
    if round(sample.frame_rate) < MIN_FRAME_RATE:
        check.warnings.append(
            f"{label}this frame rate delays an alarm. Set {MIN_FRAME_RATE} fps or more."
        )
    max_interval_seconds = SAMPLING.full_scan_interval_seconds + SAMPLING.keyframe_wait_seconds
    interval_seconds = sample.keyframe_interval_seconds or sample.duration_seconds
    if interval_seconds > max_interval_seconds or sample.packets[0].video_stream.has_intra_refresh:
        check.warnings.append(
            f"{label}without frequent keyframes, every frame must be decoded. In the camera, turn "
            "off its smart codec and intra refresh, and set a keyframe every 2 s."
        )


def _check_image(check: CheckResult, result: FrameResult) -> None:
    width = result.resolution_wh[0]
    fraction = compute_min_flame_fraction(result.resolution_wh)
    check.details.append(
        f"{'infrared' if result.infrared else 'day'} image; the smallest flame is about "
        f"{fraction * width:.0f} px, {fraction:.1%} of the width: "
        f"{fraction * EXAMPLE_VIEW_METERS * 100:.0f} cm where the view is "
        f"{EXAMPLE_VIEW_METERS} m wide"
    )
    if max(result.resolution_wh) < FULL_SENSITIVITY_WIDTH:
        check.warnings.append(
            f"a stream {FULL_SENSITIVITY_WIDTH} px wide would detect a smaller flame."
        )
    check.problems += [
        report.detail
        for report in result.health
        if report.reason and report.component is not Component.PIPELINE_LOAD
    ]


def _check_stream_pair(check: CheckResult, stream_frames: list[list[Frame]]) -> StreamPairMonitor:
    monitor = StreamPairMonitor()
    # The two samples end at about the same time.
    timed_frames = [
        (frame.t - frames[-1].t, index, frame)
        for index, frames in enumerate(stream_frames)
        for frame in frames
    ]
    for now, index, frame in sorted(timed_frames, key=lambda each: each[:2]):
        monitor.add_frame(index, frame, now)
    for index, label in enumerate(("main stream: ", "substream: ")):
        report = monitor.get_health(index)
        if report.reason == "stream_mismatch":
            check.problems.append(report.detail)
        elif report.reason:
            check.problems = [each for each in check.problems if each != report.detail]
            check.problems.append(label + report.detail)
    sizes = [frames[0].resolution_wh for frames in stream_frames]
    if len({round(width / height, 1) for width, height in sizes}) > 1:
        check.warnings.append(
            "the two streams differ in aspect ratio. If one is cropped, zones and masks shift."
        )
    return monitor
