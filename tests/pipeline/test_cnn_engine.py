import numpy as np

from firewatchd.core.detections import SMOKE, Detections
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
