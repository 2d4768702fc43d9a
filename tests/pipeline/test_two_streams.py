"""The real pipeline on a main stream and a substream, which loop from files in real time."""

import time

import pytest

from firewatchd.commissioning.demo.synthetic_scenes import create_store_scene, create_yard_scene
from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.frame import resize_image
from firewatchd.core.health import HealthStatus
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.pipeline.camera_pipeline import CameraPipeline
from tests.support.frame_consumer import FrameConsumer
from tests.support.video import FRAME_RATE, encode_images


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("streams")
    fire, yard, times = create_store_scene(0), create_yard_scene(), range(6 * FRAME_RATE)
    videos = {
        "fire": (fire(6 + index / FRAME_RATE) for index in times),
        "frozen": [create_store_scene(None)(0)] * 10,
        "yard": (resize_image(yard(index / FRAME_RATE), (320, 180)) for index in times[:30]),
    }
    paths = {
        name: encode_images(directory / f"{name}.mp4", images, gop_seconds=1)
        for name, images in videos.items()
    }
    return paths | {"lost": directory / "missing.mp4"}


@pytest.mark.parametrize(
    ("names", "expected_reasons"),
    [
        (("frozen", "fire"), ["frozen", None]),
        (("lost", "fire"), ["no_frames", None]),
        (("fire", "yard"), [None, "stream_mismatch"]),
    ],
)
def test_fire_alarms_beside_a_bad_stream_which_is_reported(paths, names, expected_reasons):
    pipeline = CameraPipeline(DetectionSettings(), ModelRegistry())
    has_alarm, reasons, deadline = False, [], time.monotonic() + 120
    with FrameConsumer(*(paths[name] for name in names)) as consumer:
        while not has_alarm or reasons != expected_reasons:
            assert time.monotonic() < deadline, (has_alarm, reasons)
            result = pipeline.process_frame(consumer.get_frame(pipeline.request))
            has_alarm |= any(detection.stage == "alarm" for detection in result.detections)
            reports = consumer.source.get_health()
            reasons = [report.reason for report in reports]
    assert {report.status for report in reports} == {HealthStatus.OK, HealthStatus.DEGRADED}
