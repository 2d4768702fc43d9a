from types import SimpleNamespace

import numpy as np
import pytest

from firewatchd.core.detections import FLAME, SMOKE, Detections
from firewatchd.core.frame import Frame
from firewatchd.pipeline.cnn_engine import CnnEngine
from firewatchd.vision.score_fusion import ScoreCalibration
from tests.support.stub_models import SMOKE_COLOR, WALL, StubModels, draw_lamp


def test_distant_smoke_that_full_frame_misses_is_tracked_in_its_own_region():
    bgr = np.zeros((1080, 1920, 3), np.uint8)
    bgr[300:500, 800:1000] = SMOKE_COLOR
    frame, box, models = Frame.from_bgr(bgr), [800, 300, 1000, 500], StubModels()
    models.detector.min_size = 40
    assert not len(models.detector.detect_full_frame(frame, 0.2))
    detections = CnnEngine(models).detect(frame, Detections.from_arrays([box], [1], [SMOKE]), None)
    assert np.allclose(detections.xyxy, [box], atol=4)


def test_still_image_reports_every_one_of_many_flames():
    bgr = WALL.copy()
    for x in range(20, 480, 40):
        draw_lamp(bgr, (x, 100))
    assert len(CnnEngine(StubModels()).detect_in_image(Frame.from_bgr(bgr), 0.5)) == 12


def test_calibration_can_forbid_classifier_to_lower_infrared_flame():
    calibration = ScoreCalibration(infrared_flame_logit=0, infrared_can_lower=False)
    fused = calibration.fuse_logits([1, 1, 1], [-5, -5, 3], [False, True, True])
    assert fused.tolist() == [-2, 1, 2]


@pytest.mark.parametrize(
    ("is_color", "raw_score", "confirmer_logit", "is_reported"),
    [(True, 0.4, 3, True), (True, 0.4, 0, False), (True, 0.9, -3, False), (False, 0.9, -3, True)],
)
def test_confirmer_decides_on_flame_in_color_still_image_only(
    is_color, raw_score, confirmer_logit, is_reported, monkeypatch
):
    models, flame = StubModels(), Detections.from_arrays([[40, 40, 50, 60]], [raw_score], [FLAME])
    confirmer = SimpleNamespace(score_crops=lambda crops: np.full((len(crops), 2), confirmer_logit))
    monkeypatch.setattr(models.detector, "detect_full_frame", lambda *_: flame)
    monkeypatch.setattr(models, "get_confirmer", lambda: confirmer)
    bgr = np.random.default_rng(0).integers(0, 90, (12, 16, 3 if is_color else 1), np.uint8)
    frame = Frame.from_bgr(np.broadcast_to(bgr, (12, 16, 3)).repeat(20, 0).repeat(20, 1))
    assert len(CnnEngine(models).detect_in_image(frame, 0.5)) == is_reported
