import subprocess
import sys

import numpy as np
import pytest

from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.errors import ModelError
from firewatchd.core.frame import Frame
from firewatchd.inference.backend import SessionPendingError
from firewatchd.inference.failover_session import PROVIDER_RETRY_SECONDS
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.inference.model_slot import LOAD_RETRY_SECONDS
from firewatchd.inference.self_test import render_test_images
from tests.support.fake_backend import FakeBackend, FakeClock
from tests.support.onnx_models import write_weak_model, write_yolo_model

NO_VERIFIER = DetectionSettings(verify=False)


@pytest.fixture
def clock():
    return FakeClock()


def count_detections(detector):
    return len(detector.detect_full_frame(Frame.from_bgr(render_test_images()[1]), 0.5))


def test_failed_load_is_retried_after_a_delay(tmp_path, clock):
    path = tmp_path / "own.onnx"
    models = ModelRegistry(str(path), clock=clock)
    with pytest.raises(ModelError, match="no such model"):
        models.get_detector()
    write_weak_model(path)
    with pytest.raises(ModelError, match="no such model"):
        models.get_detector()
    clock.now += LOAD_RETRY_SECONDS[0]
    assert models.get_detector().hazards == ("flame", "smoke")


def test_failed_verifier_leaves_the_detector_running():
    backend = FakeBackend("cpu", open_error=ModelError("damaged"), failing_file="verifier.onnx")
    models = ModelRegistry(backends=[backend])
    with pytest.raises(ModelError, match="damaged"):
        models.check_models(DetectionSettings())
    assert count_detections(models.get_detector())


@pytest.mark.parametrize(
    ("file_name", "get_model"),
    [("semafire.onnx", ModelRegistry.get_detector), ("verifier.onnx", ModelRegistry.get_verifier)],
)
def test_model_that_stops_seeing_the_flame_fails_until_it_is_reloaded(clock, file_name, get_model):
    backend = FakeBackend("cpu", failing_file=file_name)
    models = ModelRegistry(self_test=True, backends=[backend], clock=clock)
    get_model(models)
    backend.returns_zeros = True
    models.run_self_tests()
    for _ in range(2):  # The second failure comes from the test at load.
        with pytest.raises(ModelError, match=f"{file_name}: self-test failed"):
            get_model(models)
        clock.now += LOAD_RETRY_SECONDS[1]
    backend.returns_zeros = False
    assert get_model(models)


def test_bundled_svm_passes_self_test():
    models = ModelRegistry("asvm", self_test=True)
    models.check_models(DetectionSettings(engine="asvm"))
    models.run_self_tests()
    assert models.get_svm() and models.provider == "none"


def test_valid_user_model_that_misses_the_rendered_flame_only_warns(tmp_path):
    models = ModelRegistry(str(write_weak_model(tmp_path / "own.onnx")), self_test=True)
    models.check_models(NO_VERIFIER)
    models.run_self_tests()
    models.check_models(NO_VERIFIER)
    assert "own.onnx does not detect" in models.self_test_warning


def test_user_model_that_ignores_its_input_fails_self_test(tmp_path):
    path = write_yolo_model(tmp_path / "own.onnx", np.zeros((7, 3)))
    with pytest.raises(ModelError, match="scores do not depend on the image"):
        ModelRegistry(str(path), self_test=True).get_detector()


def test_user_model_with_embedded_nms_may_return_no_rows(tmp_path):
    path = write_yolo_model(tmp_path / "own.onnx", np.zeros((300, 6)), args="{'nms': True}")
    assert ModelRegistry(str(path), self_test=True).get_detector()


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        ({"open_error": ModelError("the driver is unusable")}, "the driver is unusable"),
        ({"run_error": "cuDNN 9 is not installed"}, "cuDNN 9 is not installed"),
        ({"returns_zeros": True}, "self-test failed"),
    ],
)
def test_broken_gpu_leaves_the_detector_on_the_cpu_and_is_retried(clock, failure, reason):
    gpu = FakeBackend("cuda", **failure)
    models = ModelRegistry(backends=[gpu, FakeBackend("cpu")], clock=clock)
    detector = models.get_detector()
    assert count_detections(detector) and not models.scans_all_tiles
    assert models.provider == "cpu" and reason in models.get_provider_failure("cuda")

    gpu.open_error, gpu.run_error, gpu.returns_zeros = None, None, False
    models.retry_faster_providers()
    assert gpu.open_count == 1
    clock.now += PROVIDER_RETRY_SECONDS[0]
    models.retry_faster_providers()
    assert models.provider == "cuda" and models.get_provider_failure("cuda") is None
    assert count_detections(detector) and models.scans_all_tiles


def test_run_that_fails_on_the_gpu_is_repeated_on_the_cpu():
    gpu = FakeBackend("cuda")
    models = ModelRegistry("semafire", backends=[gpu, FakeBackend("cpu")])
    detector = models.get_detector()
    assert models.provider == "cuda" and not models.scans_all_tiles
    gpu.run_error = "the GPU has fallen off the bus"
    assert count_detections(detector) and models.provider == "cpu"


def test_cpu_serves_while_a_gpu_session_is_pending(tmp_path):
    tensorrt, cuda = FakeBackend("tensorrt", SessionPendingError()), FakeBackend("cuda")
    path = write_weak_model(tmp_path / "own.onnx")
    models = ModelRegistry(str(path), "tensorrt", backends=[tensorrt, cuda, FakeBackend("cpu")])
    models.check_models(NO_VERIFIER)
    assert models.provider == "cpu" and not cuda.open_count
    tensorrt.open_error = None
    models.retry_faster_providers()
    assert models.provider == "tensorrt"


def test_named_accelerator_that_is_missing_fails_the_preflight_but_not_the_detector():
    models = ModelRegistry(accelerator="tensorrt")
    with pytest.raises(ModelError, match=r"tensorrt is not available: .*install\.sh --gpu"):
        models.check_models(NO_VERIFIER)
    assert count_detections(models.get_detector())


def test_importing_any_module_disables_telemetry_first():
    code = "import os, firewatchd; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    command = ["env", "-u", "ORT_DISABLE_TELEMETRY", sys.executable, "-c", code]
    assert subprocess.check_output(command, text=True) == "1\n"
