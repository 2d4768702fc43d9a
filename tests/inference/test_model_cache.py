from pathlib import Path

import numpy as np

from firewatchd.inference import model_cache
from firewatchd.inference.bundled_models import resolve_model_path
from firewatchd.inference.onnx_backend import OnnxBackend
from firewatchd.inference.self_test import render_test_images

MODEL_PATH = resolve_model_path("semafire", ".onnx")


def compute_scores(session):
    return session.run_batch(render_test_images()[1][None])[0]


def test_cached_weights_are_mapped_and_rebuilt_if_damaged(tmp_path):
    expected = OnnxBackend().open_session(MODEL_PATH)
    backend = OnnxBackend("cpu", tmp_path)
    session = backend.open_session(MODEL_PATH)
    (weights_path,) = tmp_path.rglob(model_cache.WEIGHTS_FILE)
    assert str(weights_path) in Path("/proc/self/maps").read_text()
    assert session.info == expected.info
    assert np.array_equal(compute_scores(session), compute_scores(expected))

    written_at = weights_path.stat().st_mtime_ns
    backend.open_session(MODEL_PATH)
    assert weights_path.stat().st_mtime_ns == written_at

    weights_path.write_bytes(bytes(weights_path.stat().st_size))
    rebuilt = backend.open_session(MODEL_PATH)
    assert np.array_equal(compute_scores(rebuilt), compute_scores(expected))


def test_model_loads_without_the_cache_on_a_full_or_unwritable_disk(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    assert compute_scores(OnnxBackend("cpu", tmp_path / "file").open_session(MODEL_PATH)).any()
    monkeypatch.setattr(model_cache, "MIN_FREE_BYTES", 10**18)
    assert compute_scores(OnnxBackend("cpu", tmp_path).open_session(MODEL_PATH)).any()
    assert not list(tmp_path.rglob(model_cache.WEIGHTS_FILE))
