"""The motion features, and the bundled temporal model in the pipeline."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firewatchd.core.health import Component, HealthStatus
from firewatchd.pipeline.motion_features import compute_motion_features
from firewatchd.pipeline.track_history import select_motion_window
from firewatchd.pipeline.track_sequence import TrackSequence
from firewatchd.pipeline.track_window import select_window
from tests.support.patch_library import draw_tongues
from tests.support.pipeline_harness import SimulatedCamera
from tests.support.stub_models import (
    FLAME_COLOR,
    StubDetector,
    StubModels,
    create_scene,
    draw_flame,
    draw_lamp,
)


def create_sequence(images):
    count, crops = len(images), np.array([cv2.resize(image, (48, 48)) for image in images])
    boxes, windows = (np.tile(box, (count, 1)) for box in ([24.0, 24, 72, 72], [0, 0, 96, 96]))
    ones = np.ones(count)
    offsets = np.zeros((count, 2))
    return TrackSequence(0.2 * np.arange(count), boxes, ones, ones, offsets, windows, crops)


def create_flame_images(count=10):
    rng = np.random.default_rng(0)
    return [draw_tongues(rng, FLAME_COLOR) for _ in range(count)]


def test_rigid_motion_and_brightness_leave_a_small_residual():
    flames, rng = create_flame_images(), np.random.default_rng(1)
    stills = []
    for _ in flames:
        matrix = cv2.getRotationMatrix2D((48, 48), rng.normal(0, 2), rng.uniform(0.97, 1.03))
        matrix[:, 2] += rng.normal(0, 4, 2)
        moved = cv2.warpAffine(flames[0], matrix, (96, 96), borderMode=cv2.BORDER_REPLICATE)
        stills.append(cv2.convertScaleAbs(moved, alpha=rng.uniform(0.6, 1)))
    flame, still = (compute_motion_features(create_sequence(each)) for each in (flames, stills))
    assert flame["intensity_next"] > 3 * still["intensity_next"]


def test_repeated_frames_are_left_out_even_if_an_encoder_refines_them():
    flames, rng = create_flame_images(3), np.random.default_rng(0)
    noise = rng.integers(0, 3, (5, *flames[0].shape), np.uint8)
    repeated = [cv2.add(image, each) for image in flames for each in noise]
    window = select_motion_window(create_sequence(repeated), 2.6)
    assert window.times == pytest.approx([0, 1, 2])


@settings(max_examples=25)
@given(st.lists(st.sampled_from([0, 255, 128, None]), min_size=3, max_size=14), st.integers(2, 999))
def test_features_are_finite_for_any_crops(levels, window_size):
    rng, shape = np.random.default_rng(0), (48, 48, 3)
    images = [
        rng.integers(256, size=shape, dtype=np.uint8) if level is None else np.full(shape, level)
        for level in levels
    ]
    sequence = create_sequence([image.astype(np.uint8) for image in images])
    sequence.windows[0, 2:] = window_size
    features = compute_motion_features(replace(sequence, boxes=0 * sequence.boxes))
    assert np.isfinite(list(features.values())).all()


def test_window_stays_fixed_until_the_box_leaves_it():
    box, resolution_wh = np.array([100.0, 100, 140, 140]), (640, 360)
    window = select_window(None, box, resolution_wh)
    assert select_window(window, box + np.array([5, -8, 2, 0]), resolution_wh) == window
    assert select_window(window, box + 30, resolution_wh) == (110, 110, 190, 190)
    assert select_window(window, 10 * box - 1000, resolution_wh) == (0, 0, 640, 360)


def draw_blinking_lamp(image, t):
    cv2.circle(image, (150, 120), 12, np.multiply(FLAME_COLOR, 0.9 + 0.1 * np.sin(9 * t)), -1)


def draw_beacon(image, t):
    cv2.ellipse(image, (150, 120), (22, 7), 180 * t / 0.6, 0, 360, FLAME_COLOR, -1)


def draw_shaken_still(image, t):
    still = np.zeros_like(image)
    draw_flame(still, 0)
    shift_yx = np.random.default_rng(round(100 * t)).integers(-3, 4, 2)
    np.maximum(image, np.roll(still, shift_yx, (0, 1)), out=image)


@pytest.mark.parametrize(("frame_rate", "max_seconds"), [(1, 7), (5, 3), (25, 3)])
def test_flame_alarms_at_any_frame_rate(frame_rate, max_seconds):
    camera = SimulatedCamera(create_scene(draw_flame), StubModels(), frame_rate=frame_rate)
    assert camera.wait_for_alarm(max_seconds) >= 2.5
    assert set(camera.results[-1].detections[0].reasons) == {
        "seconds",
        "confidence",
        "change",
        "travel",
    }


@pytest.mark.parametrize(
    "draw", [lambda image, t: draw_lamp(image), draw_blinking_lamp, draw_beacon, draw_shaken_still]
)
def test_rigid_object_does_not_alarm_however_confident_the_detector_is(draw):
    assert SimulatedCamera(create_scene(draw), StubModels()).wait_for_alarm(12) is None


@pytest.mark.parametrize("repeat_seconds", [0.5, 1.0, 1.4])
def test_flame_alarms_on_a_stream_that_repeats_its_frames(repeat_seconds):
    scene = create_scene(lambda image, t: draw_flame(image, t // repeat_seconds))
    assert SimulatedCamera(scene, StubModels()).wait_for_alarm(5)


@pytest.mark.parametrize("model", ["temporal", "decision", "confirmer"])
def test_failed_model_is_a_fault_and_a_fire_still_alarms(model):
    models = StubModels()
    models.errors[model] = f"this {model} model is damaged"
    camera = SimulatedCamera(create_scene(draw_flame, onset_t=4), models)
    camera.process_next_frame()
    assert camera.get_health(Component.INFERENCE).reason == "model_failed"
    assert camera.wait_for_alarm(8)
    models.errors.clear()
    camera.process_next_frame()
    assert camera.get_health(Component.INFERENCE).status is HealthStatus.OK


class WanderingDetector(StubDetector):
    """Boxes a different part of each object in each pass, as a detector does on a large fire."""

    def __init__(self, seed):
        super().__init__()
        self._rng = np.random.default_rng(seed)

    def predict(self, bgr):
        boxes, scores = super().predict(bgr)
        size_wh = boxes[..., 2:] - boxes[..., :2]
        insets = self._rng.choice([0, 0.3], 4) * (1, 1, -1, -1)
        return (boxes + np.tile(size_wh, 2) * insets).astype(np.float32), scores


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_still", [True, False])
def test_wandering_box_alarms_on_a_fire_and_not_on_its_picture(seed, is_still):
    models = StubModels()
    models.detector = WanderingDetector(seed)
    scene = create_scene(lambda image, t: draw_flame(image, 0 if is_still else t, (150, 200), 130))
    camera = SimulatedCamera(scene, models)
    assert (camera.wait_for_alarm(12) is None) == is_still
    windows = {each.window for each in camera.pipeline.tracks[0].observations}
    assert (len(windows) == 1) == is_still
