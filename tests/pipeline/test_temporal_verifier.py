"""The motion features, and the stage that applies the bundled temporal model and the confirmer."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firewatchd.core.errors import ModelError
from firewatchd.core.health import Component, HealthStatus
from firewatchd.pipeline.confirmation_parameters import ConfirmationParameters
from firewatchd.pipeline.motion_features import compute_motion_features
from firewatchd.pipeline.track_sequence import TrackSequence
from firewatchd.pipeline.track_window import select_window
from tests.support.patch_library import draw_tongues
from tests.support.pipeline_harness import SimulatedCamera
from tests.support.stub_models import (
    FLAME_COLOR,
    StubModels,
    create_scene,
    create_stub_camera,
    draw_flame,
    draw_lamp,
    draw_smoke,
)

MAX_CONFIRMER_DELAY_SECONDS = ConfirmationParameters().max_confirmer_delay_seconds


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


def test_repeated_frames_do_not_hide_flicker():
    flames = create_flame_images(5)
    repeated = [image for image in flames for _ in range(2)]
    once, twice = (compute_motion_features(create_sequence(each)) for each in (flames, repeated))
    assert twice["detail_next"] == once["detail_next"]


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


def test_failed_temporal_model_is_a_fault_and_a_fire_still_alarms():
    models = StubModels()
    models.errors["temporal"] = "temporal.npz: this temporal model is damaged"
    camera = SimulatedCamera(create_scene(draw_flame, onset_t=4), models)
    camera.process_next_frame()
    assert camera.get_health(Component.INFERENCE).reason == "model_failed"
    assert camera.wait_for_alarm(8)
    models.errors.clear()
    camera.process_next_frame()
    assert camera.get_health(Component.INFERENCE).status is HealthStatus.OK


class FakeConfirmer:
    def __init__(self, logit):
        self.logit, self.crop_counts = logit, []

    def score_crops(self, crops):
        if self.logit is None:
            raise ModelError("confirmer.onnx returned NaN")
        self.crop_counts.append(len(crops))
        return np.full((len(crops), 2), self.logit)


def create_confirmer_camera(draw, logit, transform=lambda image: image, **arguments):
    models, confirmer, scene = StubModels(), FakeConfirmer(logit), create_scene(draw)
    models.get_confirmer = lambda: confirmer
    return create_stub_camera(lambda t: transform(scene(t)), models, **arguments), confirmer


def test_confirmer_runs_once_on_six_crops_just_before_the_alarm():
    camera, confirmer = create_confirmer_camera(draw_flame, logit=1)
    camera.run_until(2.3)
    assert confirmer.crop_counts == []
    assert camera.wait_for_alarm(3) and confirmer.crop_counts == [6]


def test_confirmer_never_runs_on_a_rejected_track():
    camera, confirmer = create_confirmer_camera(lambda image, t: draw_lamp(image), logit=1)
    camera.run_until(40)
    assert confirmer.crop_counts == []


def test_confirmer_delays_a_persistent_fire_and_does_not_silence_it():
    camera, _ = create_confirmer_camera(draw_flame, logit=-9)
    assert camera.wait_for_alarm(30) == pytest.approx(MAX_CONFIRMER_DELAY_SECONDS + 3, abs=1)


def convert_red_to_gray(image):
    return np.repeat(image[..., 2:], 3, 2)


@pytest.mark.parametrize(
    ("draw", "arguments"),
    [
        (draw_flame, {"transform": convert_red_to_gray, "hazards": ["flame"]}),
        (draw_flame, {"verify": False}),
        (draw_smoke, {"hazards": ["smoke"]}),
    ],
)
def test_confirmer_judges_only_flames_in_color(draw, arguments):
    camera, confirmer = create_confirmer_camera(draw, logit=-9, **arguments)
    assert camera.wait_for_alarm(8) and confirmer.crop_counts == []


def test_confirmer_that_fails_to_run_is_a_fault_and_the_alarm_is_on_time():
    camera, confirmer = create_confirmer_camera(draw_flame, logit=None)
    assert camera.wait_for_alarm(3)
    assert "without the confirmer" in camera.get_health(Component.INFERENCE).detail
    confirmer.logit = 1
    camera.process_next_frame()
    assert camera.get_health(Component.INFERENCE).status is HealthStatus.OK
