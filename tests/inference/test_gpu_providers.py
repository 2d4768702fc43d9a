"""What `OnnxBackend` asks of a GPU build of ONNX Runtime. The sessions run on the CPU."""

import ctypes
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from firewatchd.core.errors import ModelError
from firewatchd.inference import providers, tensorrt
from firewatchd.inference.bundled_models import resolve_model_path
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.inference.onnx_backend import OnnxBackend
from tests.support.onnx_models import write_weak_model, write_yolo_model

TENSORRT, CUDA, CPU = providers.PROVIDER_NAMES.values()


@pytest.fixture
def gpu_build(monkeypatch):
    """Follows onnxruntime-gpu: it lists every provider, and drops one that lacks a library."""
    onnxruntime = providers.import_onnxruntime()
    create_cpu_session, load_library = onnxruntime.InferenceSession, ctypes.CDLL
    build = SimpleNamespace(missing=set(), requests=[], batch_sizes=[], tensorrt_version=101000)

    def load_fake_library(name):
        if not name or not name.startswith(("libcu", "libnv")):
            return load_library(name)
        if name in build.missing:
            raise OSError(name)
        return SimpleNamespace(
            cuInit=lambda _: 0, getInferLibVersion=lambda: build.tensorrt_version
        )

    def create_session(path, options, requested, enable_fallback):
        assert not enable_fallback
        build.requests.append(dict(requested))
        if cache_path := requested[0][1].get("trt_engine_cache_path"):
            engine = Path(cache_path, "model.engine")
            if engine.exists() and not engine.read_text():
                raise RuntimeError("TensorRT EP could not deserialize engine from cache")
            engine.write_text("engine")
        session = create_cpu_session(path, options, [CPU])
        run = session.run
        if not build.missing - {providers.TENSORRT_LIBRARY}:
            session.get_providers = lambda: [name for name, _ in requested]
        session.run = lambda names, feeds: (
            build.batch_sizes.extend(map(len, feeds.values())) or run(names, feeds)
        )
        return session

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [TENSORRT, CUDA, CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: print("Failed to load"))
    monkeypatch.setattr(onnxruntime, "InferenceSession", create_session)
    monkeypatch.setattr(ctypes, "CDLL", load_fake_library)
    providers.preload_gpu_libraries.cache_clear()
    return build


@pytest.fixture
def model_path(tmp_path):
    return write_weak_model(tmp_path / "own.onnx")


def test_cuda_without_tensorrt_keeps_its_options_and_prints_nothing(gpu_build, model_path, capfd):
    gpu_build.missing = {providers.TENSORRT_LIBRARY}
    models = ModelRegistry(str(model_path))
    assert models.get_detector() and models.provider == "cuda"
    assert gpu_build.requests == [{CUDA: {"cudnn_conv_algo_search": "HEURISTIC"}}]
    assert providers.preload_gpu_libraries.cache_info().misses == 1
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("library", "reason"),
    [("libcuda.so.1", "NVIDIA driver is not installed"), ("libcudnn.so.9", "cuDNN 9 is not")],
)
def test_silent_fallback_is_an_error_that_names_the_library(gpu_build, model_path, library, reason):
    gpu_build.missing = {library}
    with pytest.raises(ModelError, match=reason):
        OnnxBackend("cuda").open_session(model_path)


def test_gpu_batches_are_padded_to_powers_of_two(gpu_build, model_path):
    session = OnnxBackend("cuda").open_session(model_path)
    for row_count in range(1, 40):
        assert len(session.run_batch(np.zeros((row_count, 3, 64, 64), np.float32))[0]) == row_count
    assert set(gpu_build.batch_sizes) == {1, 2, 4, 8, 16}


def test_tensorrt_profile_comes_from_the_file(tmp_path):
    def build_profile(path):
        options = tensorrt.build_profile_options(OnnxBackend().open_session(path).info, 16)
        return list(options.values())

    output, shape = np.zeros((7, 3)), ("n", 3, "h", "w")
    dynamic = write_yolo_model(tmp_path / "a.onnx", output, input_shape=shape, imgsz="[960, 960]")
    assert build_profile(dynamic) == [
        "images:1x3x32x32",
        "images:4x3x960x960",
        "images:16x3x960x960",
    ]
    assert build_profile(write_yolo_model(tmp_path / "b.onnx", output)) == []
    assert build_profile(resolve_model_path("verifier", ".onnx"))[2] == "pixels:16x96x96x6"


def test_engine_cache_survives_upgrades_damage_and_write_errors(gpu_build, model_path, tmp_path):
    cache_directory = tmp_path / "cache"
    backend = OnnxBackend("tensorrt", cache_directory)
    backend.open_session(model_path)
    (old_engine,) = cache_directory.rglob("*.engine")
    gpu_build.tensorrt_version += 1
    backend.open_session(model_path)
    (engine,) = cache_directory.rglob("*.engine")
    assert engine != old_engine

    engine.write_text("")
    assert backend.open_session(model_path).info.provider == "tensorrt"
    assert not engine.exists()

    # A path below a file cannot be created, even by root.
    unwritable = OnnxBackend("tensorrt", model_path / "cache")
    assert unwritable.open_session(model_path).info.provider == "tensorrt"
    assert "trt_engine_cache_path" not in gpu_build.requests[-1][TENSORRT]
