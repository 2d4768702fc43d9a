import numpy as np

from firewatchd.inference.bundled_models import resolve_model_path
from firewatchd.inference.onnx_backend import OnnxBackend, OnnxSession
from firewatchd.inference.output_cache import CachingBackend


def test_each_row_is_computed_once_for_each_model_file(tmp_path, monkeypatch):
    batch = np.random.default_rng(0).integers(0, 256, (3, 64, 64, 3), np.uint8)
    paths = [resolve_model_path(name, ".onnx") for name in ("semafire", "fsdnet")]
    expected = [OnnxBackend().open_session(path).run_batch(batch) for path in paths]
    row_counts, run_batch = [], OnnxSession.run_batch

    def count_rows(session, rows):
        row_counts.append(len(rows))
        return run_batch(session, rows)

    monkeypatch.setattr(OnnxSession, "run_batch", count_rows)
    for path, expected_outputs in zip(paths, expected, strict=True):
        CachingBackend(tmp_path).open_session(path).run_batch(batch[1:])
        outputs = CachingBackend(tmp_path).open_session(path).run_batch(batch)
        for actual, output in zip(outputs, expected_outputs, strict=True):
            assert np.allclose(actual, output, atol=1e-3)
    assert sum(row_counts) == len(batch) * len(paths)
