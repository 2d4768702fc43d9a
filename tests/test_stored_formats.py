"""Every file that format version 1 stored opens, whole. See fixtures/format_v1/README.md."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from firewatchd.adaptation.adaptation_set import AdaptationEffect
from firewatchd.adaptation.camera_adaptation import CameraAdaptation
from firewatchd.adaptation.crop_scorer import CropScorer
from firewatchd.adaptation.manager import AdaptationManager
from firewatchd.alarms.journal.database import read_events
from firewatchd.commissioning.demo.synthetic_scenes import create_store_scene, create_yard_scene
from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.detections import FLAME
from firewatchd.core.frame import Frame, resize_image
from firewatchd.core.health import Component
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.pipeline.camera_pipeline import CameraPipeline
from tests.support.node_state_harness import NodeStateHarness
from tests.support.nuisance_scenes import (
    NORMALIZED_FLAME_BOX,
    create_lamp_scene,
    extract_scene_crops,
)

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures/format_v1"
FALSE_ALARM_ID = "20270108-005650-23a21aa1d5f2"
LATCHED_ALARM_ID = "20270108-005653-4cf57acdc4b6"
MODELS = ModelRegistry()


@pytest.fixture
def state_directory(tmp_path):
    return shutil.copytree(FIXTURE_DIRECTORY / "state", tmp_path / "state")


@pytest.fixture
def dock_directory(state_directory):
    return state_directory / "cameras/dock"


def test_journal_keeps_its_latch_events_and_evidence(state_directory):
    stored_events = read_events(state_directory)
    harness = NodeStateHarness(state_directory)
    try:
        harness.flush_journal()
        assert (harness.dock.alarm, harness.dock.alarm_id) == (True, LATCHED_ALARM_ID)
        assert not harness.node_state.get_snapshot().is_journal_lost
    finally:
        harness.close()
    assert len(stored_events) == 12 and read_events(state_directory)[:12] == stored_events
    alarms = [event for event in stored_events if event.type == "alarm"]
    assert [alarm.id for alarm in alarms] == [FALSE_ALARM_ID, LATCHED_ALARM_ID]
    assert all((state_directory / alarm.snapshot).is_file() for alarm in alarms)


@pytest.mark.parametrize(
    ("create_scene", "expected_reason"),
    [(lambda: create_store_scene(None), None), (create_yard_scene, "turned")],
)
def test_reference_view_recognizes_its_scene_and_no_other(
    dock_directory, create_scene, expected_reason
):
    reference_view, scene = (dock_directory / "view.npz").read_bytes(), create_scene()
    pipeline = CameraPipeline(DetectionSettings(engine="asvm"), MODELS, reference_view)
    for t in range(0, 12, 2):
        result = pipeline.process_frame(Frame.from_bgr(resize_image(scene(t), (480, 270)), t))
    (health,) = [item for item in result.health if item.component is Component.IMAGE_QUALITY]
    assert health.reason == expected_reason


def test_adaptations_are_listed_and_still_lower_the_lamps_score(dock_directory):
    manager = AdaptationManager(dock_directory, DetectionSettings(), MODELS)
    listed = [(item["number"], item["harmless"], item["fire"]) for item in manager.describe_sets()]
    assert listed == [(2, 4, 0), (3, 12, 0)] and manager.store.get_next_number() == 4

    crops = extract_scene_crops(create_lamp_scene(), 2)
    hazards, boxes = np.full(2, FLAME), np.tile(NORMALIZED_FLAME_BOX, (2, 1))
    logits, features = CropScorer.from_registry(MODELS, "detector").score_crops(crops, hazards)
    adaptation = CameraAdaptation(dock_directory, MODELS)
    assert (logits + adaptation.adjust_logits("detector", features, hazards, boxes)).max() < -1
    assert manager.store.load_adapters()["detector"].set_numbers == (2, 3)


def test_sample_without_a_box_takes_its_region_from_the_journal(dock_directory):
    manager = AdaptationManager(dock_directory, DetectionSettings(engine="asvm"), MODELS)
    assert "only delayed" in manager.approve_sample(FALSE_ALARM_ID)
    adaptation_set = manager.store.load_set(4)
    assert adaptation_set.effect is AdaptationEffect.DELAY
    assert adaptation_set.box == pytest.approx((267 / 480, 130 / 270, 329 / 480, 211 / 270))


def test_exported_detector_runs(run_cli, state_directory):
    model_path = FIXTURE_DIRECTORY / "run/detector.onnx"
    image_path = state_directory / f"evidence/v1/{LATCHED_ALARM_ID}.jpg"
    assert '"kind": "image"' in run_cli("scan", "--json", "--model", model_path, image_path).out


def test_trained_run_loads_and_computes_what_its_export_did():
    import onnxruntime
    import torch

    from firewatchd.training.weights import load_weights

    network, _ = load_weights(str(FIXTURE_DIRECTORY / "run"))
    pixels = resize_image(create_store_scene(0)(5), (96, 96))[None]
    session = onnxruntime.InferenceSession(FIXTURE_DIRECTORY / "run/detector.onnx")
    (expected_boxes,) = session.run(["boxes"], {"pixels": pixels})
    with torch.no_grad():
        boxes = network(torch.from_numpy(pixels)).xyxy.numpy()
    assert boxes == pytest.approx(expected_boxes, abs=0.05)
