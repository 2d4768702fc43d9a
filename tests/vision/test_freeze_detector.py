import cv2
import numpy as np
import pytest

from firewatchd.capture.file_source import FileFrameSource
from firewatchd.commissioning.demo.synthetic_scenes import create_store_scene
from firewatchd.core.frame import Frame
from firewatchd.core.frame_request import FrameRequest
from firewatchd.vision.freeze_detector import FreezeDetector
from tests.support.video import encode_images

GENERATOR = np.random.default_rng(0)
TEXTURE = cv2.GaussianBlur(GENERATOR.normal(0, 40, (180, 320, 1)), (0, 0), 1)[..., None]
IMAGE = (cv2.resize(create_store_scene(None)(0), (320, 180)) + TEXTURE).clip(0, 255)
CONSTANT_BIT_RATE = ":bitrate=80:vbv-maxrate=80:vbv-bufsize=160"
ENCODINGS = {
    "constant-quality": "",
    "constant-bit-rate": CONSTANT_BIT_RATE,
    "intra-refresh": ":intra-refresh=1",
}


def detect_freezes(path):
    detector, results = FreezeDetector(), []
    with FileFrameSource(path) as source:
        request = FrameRequest(0, 1.6)
        while frame := source.read_frame(request):
            detector.add_frame(frame, frame.y)
            results.append(detector.is_frozen)
            request = FrameRequest(frame.t + 1.5, 1.6)
    return results


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_encoded_still_image_is_frozen_although_its_clock_overlay_runs(tmp_path, encoding):
    images = (
        cv2.putText(IMAGE.astype(np.uint8), str(index // 10), (270, 175), 0, 0.4, (255, 255, 255))
        for index in range(300)
    )
    path = encode_images(tmp_path / "a.mp4", images, params=ENCODINGS[encoding])
    assert all(detect_freezes(path)[-4:])


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_encoded_static_scene_with_sensor_noise_is_not_frozen(tmp_path, encoding):
    noise = GENERATOR.normal(0, 3, (13, 180, 320, 1))
    variants = [(IMAGE + each).clip(0, 255).astype(np.uint8) for each in noise]
    images = (variants[index % 13] for index in range(200))
    path = encode_images(tmp_path / "a.mp4", images, params=ENCODINGS[encoding])
    assert not any(detect_freezes(path))


def test_moving_image_in_a_reused_buffer_is_not_frozen():
    luma, detector = np.empty((180, 320), np.uint8), FreezeDetector()
    for index in range(6):
        luma[:] = IMAGE[..., 0] + GENERATOR.uniform(0, 4, luma.shape)
        detector.add_frame(Frame(2.0 * index, luma, luma, luma), luma)
        assert not detector.is_frozen
