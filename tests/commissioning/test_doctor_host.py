import os

import pytest

from firewatchd.commissioning.doctor import accelerator_checks, capacity
from firewatchd.commissioning.doctor.camera_checks import CameraCpuLoad
from firewatchd.config.node import NodeConfig
from firewatchd.core.errors import ModelError
from firewatchd.inference.model_registry import ModelRegistry
from tests.support.fake_backend import FakeBackend
from tests.support.onnx_models import write_weak_model


def create_config(directory, camera_count=1, **settings):
    cameras = {
        f"c{index}": {"url": f"rtsp://127.0.0.1/{index}", "verify": False}
        for index in range(camera_count)
    }
    mqtt = {"url": "mqtt://127.0.0.1:1"}
    return NodeConfig(node="n", state_dir=directory, mqtt=mqtt, cameras=cameras, **settings)


@pytest.fixture
def check_accelerator(tmp_path):
    def check(backends=None):
        model = str(write_weak_model(tmp_path / "own.onnx"))
        models = ModelRegistry(model, self_test=True, backends=backends)
        return accelerator_checks.check_accelerator(create_config(tmp_path), models)

    return check


def test_capacity_grows_with_the_cores_unless_workers_limits_it(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 4)
    loads = [CameraCpuLoad(capture=0.0, analysis=capacity.IDLE_CPU_FRACTION / 4)]
    assert not capacity.check_capacity(create_config(tmp_path, 16), loads).problems
    assert "second node" in capacity.check_capacity(create_config(tmp_path, 17), loads).problems[0]
    limited = capacity.check_capacity(create_config(tmp_path, workers=1), loads)
    assert limited.details[0].startswith("about 4 cameras like these, limited by workers: 1")


def test_unused_gpu_is_a_warning_with_the_cause(check_accelerator, tmp_path, monkeypatch):
    (device := tmp_path / "pci" / "0000:01:00.0").mkdir(parents=True)
    (device / "vendor").write_text("0x10de\n")
    (device / "class").write_text("0x030000\n")
    monkeypatch.setattr(accelerator_checks, "PCI_DEVICES_DIRECTORY", device.parent)
    broken_gpu = FakeBackend("cuda", ModelError("cuDNN 9 is not installed"))
    result = check_accelerator([broken_gpu, FakeBackend("cpu")])
    assert "NVIDIA GPU is not used: cuDNN 9 is not installed" in str(result)
    assert "own.onnx does not detect" in str(result) and not result.problems


def test_jetpack_6_is_told_to_build_onnx_runtime(check_accelerator, tmp_path, monkeypatch):
    (path := tmp_path / "nv_tegra_release").write_text("# R36 (release), REVISION: 4.3, GCID: 1")
    monkeypatch.setattr(accelerator_checks, "JETSON_RELEASE_PATH", path)
    assert "JetPack 6 needs ONNX Runtime built from source" in str(check_accelerator())


def test_lost_gpu_build_is_a_problem(check_accelerator, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "provider").write_text("cuda")
    (problem,) = check_accelerator().problems
    assert "ran on cuda before" in problem and "install.sh --gpu" in problem


def test_gpu_that_the_service_user_cannot_use_is_a_problem(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(accelerator_checks, "DRIVER_PROBE", "print('no access to /dev/nvidia0')")
    assert "the user nobody cannot use" in accelerator_checks.check_service_gpu_access("nobody")
    assert accelerator_checks.check_service_gpu_access("no-such-user") is None
