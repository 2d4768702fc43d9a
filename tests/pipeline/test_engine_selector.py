"""Which engine monitors a camera, and what is reported when a model fails or lacks a hazard."""

import subprocess
import sys

import pytest

from firewatchd.commissioning.demo.synthetic_scenes import create_store_scene, render_video
from firewatchd.core.health import Component, HealthStatus
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.pipeline.parameters import DEFAULT_PARAMETERS
from tests.support.pipeline_harness import SimulatedCamera
from tests.support.stub_models import WALL, StubModels, create_scene, create_stub_camera, draw_flame

FIRE_SCENE = create_store_scene(-5)


@pytest.fixture
def models():
    return StubModels(ModelRegistry().get_svm())


def test_asvm_fallback_alarms_if_detector_cannot_load(tmp_path):
    (path := tmp_path / "broken.onnx").write_bytes(b"not a model")
    camera = SimulatedCamera(FIRE_SCENE, ModelRegistry(str(path)))
    assert camera.wait_for_alarm(10, hazard="flame")
    result, health = camera.results[-1], camera.get_health(Component.INFERENCE)
    assert (result.engine, result.monitored_hazards) == ("asvm", ("flame",))
    assert "the detector failed" in result.engine_reason and "broken.onnx" in result.engine_reason
    assert health.reason == "model_failed" and "no smoke" in health.detail


def test_engine_detector_has_no_fallback(models):
    models.errors["detector"] = "the GPU is gone"
    camera = create_stub_camera(create_scene(draw_flame), models, engine="detector")
    assert camera.wait_for_alarm(10) is None
    assert camera.results[-1].engine == "detector"
    assert camera.get_health(Component.INFERENCE).reason == "model_failed"


def test_detector_that_fails_at_run_time_is_retried(models):
    camera = create_stub_camera(lambda t: WALL, models)
    assert camera.process_next_frame().engine == "detector"
    models.errors["detector"] = "the GPU is gone"
    camera.process_next_frame()
    models.errors.clear()
    assert camera.process_next_frame().engine == "asvm"
    assert "the GPU is gone" in camera.get_health(Component.INFERENCE).detail
    camera.run_until(2 + DEFAULT_PARAMETERS.engine_retry_seconds)
    assert camera.results[-1].engine == "detector"
    assert camera.get_health(Component.INFERENCE).status == HealthStatus.OK


def test_failure_of_both_engines_names_both(models):
    models.errors = {"detector": "the GPU is gone", "svm": "asvm.npz is damaged"}
    camera = create_stub_camera(lambda t: WALL, models)
    camera.process_next_frame()
    detail = camera.get_health(Component.INFERENCE).detail
    assert "the GPU is gone" in detail and "asvm.npz is damaged" in detail


def test_detector_alarms_without_failed_crop_classifier_and_reports_it(models):
    models.errors["verifier"] = "verifier.onnx is damaged"
    camera = create_stub_camera(create_scene(draw_flame), models)
    assert camera.wait_for_alarm(10) and camera.results[-1].engine == "detector"
    assert "verifier.onnx is damaged" in camera.get_health(Component.INFERENCE).detail
    models.errors.clear()
    camera.process_next_frame()
    assert camera.get_health(Component.INFERENCE).status == HealthStatus.OK


@pytest.mark.parametrize(
    ("settings", "status", "monitored_hazards"),
    [
        ({"engine": "asvm"}, HealthStatus.OK, ("flame",)),
        ({"engine": "asvm", "hazards": ["flame", "smoke"]}, HealthStatus.DEGRADED, ("flame",)),
        ({"engine": "asvm", "hazards": ["smoke"]}, HealthStatus.FAILED, ()),
        ({}, HealthStatus.DEGRADED, ("flame",)),
        ({"hazards": ["flame"]}, HealthStatus.OK, ("flame",)),
    ],
)
def test_hazard_that_engine_lacks_is_reported(models, settings, status, monitored_hazards):
    models.detector.hazards = ("flame",)
    camera = create_stub_camera(lambda t: WALL, models, **settings)
    assert camera.process_next_frame().monitored_hazards == monitored_hazards
    assert camera.get_health(Component.COVERAGE).status == status


def test_asvm_without_verify_alarms_without_loading_onnx_runtime(tmp_path):
    (config_path := tmp_path / "node.yaml").write_text(
        "node: test\nmqtt: {url: mqtt://127.0.0.1}\n"
        "cameras: {dock: {url: rtsp://127.0.0.1/dock, engine: asvm, verify: false}}"
    )
    path = render_video(tmp_path / "fire.mp4", FIRE_SCENE, 5)
    command = [sys.executable, "-X", "importtime", "-m", "firewatchd", "scan", "--json", path]
    process = subprocess.run(
        [*command, "-c", config_path, "--camera", "dock"], capture_output=True, text=True
    )
    assert '"hazard": "flame"' in process.stdout
    assert "pywt" in process.stderr and "onnxruntime" not in process.stderr
