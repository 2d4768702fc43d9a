import io

import cv2
import numpy as np
import pytest

from firewatchd.alarms.health_aggregator import CameraHealthAggregator
from firewatchd.commissioning.demo.synthetic_scenes import create_store_scene, create_yard_scene
from firewatchd.core.frame import Frame, resize_image
from firewatchd.core.health import Component
from firewatchd.pipeline.image_quality import ImageQualityMonitor

ROOM, YARD = (
    cv2.cvtColor(scene(0), cv2.COLOR_BGR2GRAY)
    for scene in (create_store_scene(None), create_yard_scene())
)
GENERATOR = np.random.default_rng(0)
NOISE = GENERATOR.normal(0, 1.5, (7, *ROOM.shape)).astype(np.float32)
CHROMA = np.full((180, 320), 128, np.uint8)


def create_card(level):
    return cv2.putText(np.full_like(ROOM, level), "NO SIGNAL", (200, 190), 0, 1.5, 255, 3)


def create_cloth():
    weave = cv2.GaussianBlur(GENERATOR.normal(0, 1, ROOM.shape), (0, 0), 3)
    return 110 + 12 * weave / weave.std()


def block_view(obstruction):
    return np.where(np.arange(640) < 0.7 * 640, obstruction, ROOM)


NON_SCENES = {
    "blank": np.full_like(ROOM, 90),
    "black-card": create_card(0),
    "gray-card": create_card(70),
    "color-bars": np.tile(np.repeat([190, 170, 135, 110, 80, 60, 230, 20], 80), (360, 1)),
    "cloth": create_cloth(),
    "gray-obstruction": block_view(100),
    "black-obstruction": block_view(0),
}


class MonitoredCamera:
    """An ImageQualityMonitor with the daemon's debounce."""

    def __init__(self, fixed_view=True, references=None):
        self.monitor = ImageQualityMonitor(fixed_view, references)
        self.aggregator = CameraHealthAggregator([Component.IMAGE_QUALITY], now=0)
        self.t = 0

    def play(self, image, seconds, has_noise=True, **frame_fields):
        """Returns the fault's reason after each frame. `image` may be a function of time."""
        reasons = []
        for _ in range(seconds // 2):
            self.t += 2
            gray = image(self.t) if callable(image) else image
            luma = (gray + has_noise * NOISE[self.t % 7]).clip(0, 255).astype(np.uint8)
            frame = Frame(self.t, luma, CHROMA, CHROMA, **frame_fields)
            report = self.monitor.check_frame(frame, resize_image(luma, (480, 270)))
            self.aggregator.update([report], self.t)
            fault = self.aggregator.get_fault(self.t)
            reasons.append(fault and fault.reason)
        return reasons

    def accept_view(self):
        self.monitor.accept_view()
        self.aggregator.accept_view()


@pytest.fixture
def camera():
    camera = MonitoredCamera()
    assert camera.play(ROOM, 8) == ["starting", None, None, None]
    return camera


@pytest.mark.parametrize(
    ("reason", "image"),
    [
        *(("covered", image) for image in NON_SCENES.values()),
        ("covered", block_view(YARD)),
        ("too_dark", ROOM // 40),
        ("dazzled", cv2.add(ROOM, 170)),
        ("defocused", cv2.GaussianBlur(ROOM, (0, 0), 5)),
        ("turned", YARD),
        ("turned", np.roll(ROOM, 170, axis=1)),
    ],
)
def test_unusable_image_is_a_fault_within_a_minute_and_recovers(camera, reason, image):
    assert camera.play(image, 36)[-1] == reason
    assert camera.play(ROOM, 10)[-1] is None


@pytest.mark.parametrize("fixed_view", [True, False])
@pytest.mark.parametrize("name", NON_SCENES)
def test_non_scene_at_start_is_a_fault_and_never_the_reference_view(name, fixed_view):
    camera = MonitoredCamera(fixed_view)
    assert set(camera.play(NON_SCENES[name], 8)) == {"covered"}
    assert camera.monitor.serialized_references is None


@pytest.mark.parametrize(("name", "reason"), [("cloth", None), ("gray-card", "covered")])
def test_accept_view_allows_a_featureless_view_but_not_a_placeholder(name, reason):
    camera = MonitoredCamera()
    camera.accept_view()
    assert camera.play(NON_SCENES[name], 8)[-1] == reason
    restarted = MonitoredCamera(references=camera.monitor.serialized_references)
    assert restarted.play(NON_SCENES[name], 8)[-1] == reason


def test_image_that_is_black_for_26_of_every_28_seconds_stays_a_fault(camera):
    reasons = camera.play(lambda t: ROOM * (t % 28 < 2), 120)
    assert all(reasons[20:])


def test_lights_in_the_dark_are_a_scene():
    lights = np.zeros(ROOM.shape, np.float32)
    lights[GENERATOR.integers(60, 200, 25), GENERATOR.integers(0, 640, 25)] = 1
    night = sum(cv2.GaussianBlur(lights, (0, 0), size) * 250 * size**1.5 for size in (2, 12))
    assert MonitoredCamera().play(4 + night, 8)[-1] is None


def test_frozen_image_is_a_fault_and_a_static_room_is_not(camera):
    assert not any(camera.play(ROOM, 60))
    assert camera.play(ROOM, 40, has_noise=False)[-1] == "frozen"
    assert all(MonitoredCamera().play(ROOM, 8, has_noise=False))


def test_static_room_that_is_repeated_within_one_gop_is_not_frozen(camera):
    assert not any(camera.play(ROOM, 60, has_noise=False, is_keyframe=False, gop_index=7))


def test_switch_to_infrared_is_no_fault(camera):
    night = 255 * (1 - ROOM / 255) ** 2 * np.linspace(0.4, 1, 640)
    assert not any(camera.play(ROOM // 40, 20) + camera.play(night, 60))


def test_heavy_traffic_is_no_fault():
    def draw_traffic(_):
        image = ROOM.copy()
        for x, y, level in GENERATOR.integers((0, 0, 0), (600, 340, 255), (45, 3)):
            image[y : y + 22, x : x + 44] = level
        return image

    assert not any(MonitoredCamera().play(draw_traffic, 80)[1:])


def test_slow_turn_is_a_fault(camera):
    assert camera.play(lambda t: np.roll(ROOM, min(t, 100), axis=1), 130)[-1] == "turned"


def test_reference_view_survives_a_restart_until_accept_view(camera):
    references = camera.monitor.serialized_references
    restarted = MonitoredCamera(references=references)
    assert all(restarted.play(YARD, 40))
    assert restarted.monitor.serialized_references == references
    restarted.accept_view()
    assert restarted.play(YARD, 6)[-1] is None
    references = restarted.monitor.serialized_references
    assert MonitoredCamera(references=references).play(ROOM, 6)[-1] == "turned"


def test_reference_view_without_the_accepted_flag_opens(camera):
    arrays = dict(np.load(io.BytesIO(camera.monitor.serialized_references)))
    del arrays["is_accepted"]
    np.savez(file := io.BytesIO(), **arrays)
    assert MonitoredCamera(references=file.getvalue()).play(ROOM, 6)[-1] is None
    assert MonitoredCamera(references=file.getvalue()).play(YARD, 6)[-1] == "turned"


def test_camera_without_a_fixed_view_is_never_turned():
    camera = MonitoredCamera(fixed_view=False)
    assert not any(camera.play(ROOM, 10)[1:] + camera.play(np.roll(ROOM, 170, axis=1), 50))


def test_damaged_reference_view_is_a_fault_and_is_kept_until_accept_view():
    camera = MonitoredCamera(references=b"not a view")
    assert camera.play(ROOM, 10)[-1] == "turned"
    assert camera.monitor.serialized_references == b"not a view"
    camera.accept_view()
    assert camera.play(ROOM, 6)[-1] is None
