import numpy as np
import pytest

from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.detections import FLAME, SMOKE, Detections
from firewatchd.core.frame import Frame
from firewatchd.pipeline.still_image import detect_in_still_image
from tests.support.stub_models import StubModels

BOX = [100, 60, 160, 140]


def scan_image(models, candidates, min_confidence=None, **settings):
    bgr = (
        np.random.default_rng(0).integers(0, 90, (12, 16, 3), np.uint8).repeat(20, 0).repeat(20, 1)
    )
    bgr[60:140, 100:160] = 255
    models.detector.min_size = 1000
    models.detector.detect_full_frame = lambda *_: Detections.from_arrays(
        *zip(*candidates, strict=True)
    )
    frame = Frame.from_bgr(bgr)
    return detect_in_still_image(frame, DetectionSettings(**settings), models, None, min_confidence)


@pytest.mark.parametrize("hazard", [FLAME, SMOKE])
@pytest.mark.parametrize(
    ("confidence", "semantic_logit", "is_reported"), [(0.4, 5, True), (0.7, -5, False)]
)
def test_semantic_score_counts_for_and_against(hazard, confidence, semantic_logit, is_reported):
    models = StubModels()
    models.confirmer.logit = semantic_logit
    detections = scan_image(models, [(BOX, confidence, hazard)])
    assert [bool(each.description) for each in detections] == [True] * is_reported


@pytest.mark.parametrize("sensitivity", ["low", "normal", "high"])
def test_rejected_candidate_is_a_prealarm_only_on_request(sensitivity):
    models = StubModels()
    models.confirmer.logit = -5
    (detection,) = scan_image(models, [(BOX, 0.8, FLAME)], 0.01, sensitivity=sensitivity)
    assert detection.stage == "prealarm"


def test_flame_and_smoke_at_one_position_share_a_semantic_score():
    models = StubModels()
    assert len(scan_image(models, [(BOX, 0.9, FLAME), (BOX, 0.9, SMOKE)])) == 2
    assert len(models.confirmer.crops) == 1


def test_verify_false_reports_the_detectors_own_confidence():
    models = StubModels()
    (detection,) = scan_image(models, [(BOX, 0.6, FLAME)], verify=False)
    assert detection.confidence == pytest.approx(0.6) and not models.confirmer.crops
