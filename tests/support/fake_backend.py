"""An `InferenceBackend` that runs on the CPU under another name, and fails on request."""

from concurrent.futures import Future
from dataclasses import dataclass, replace

import numpy as np

from firewatchd.core.errors import ModelError
from firewatchd.inference.onnx_backend import OnnxBackend


@dataclass
class FakeBackend:
    provider: str
    open_error: Exception | None = None
    run_error: str | None = None
    returns_zeros: bool = False
    failing_file: str | None = None
    """If set, the failures apply only to the model with this file name."""
    open_count: int = 0

    def open_session(self, path):
        self.open_count += 1
        if self.open_error and self.failing_file in (None, path.name):
            raise self.open_error
        return FakeSession(self, OnnxBackend().open_session(path))


class FakeSession:
    def __init__(self, backend, session):
        self._backend, self._session = backend, session
        self.info = replace(session.info, provider=backend.provider)

    def run_batch(self, batch):
        outputs = self._session.run_batch(batch)
        if self._backend.failing_file not in (None, self.info.path.name):
            return outputs
        if self._backend.run_error:
            raise ModelError(self._backend.run_error)
        return [np.zeros_like(each) for each in outputs] if self._backend.returns_zeros else outputs


class FakeClock:
    now = 0.0

    def __call__(self):
        return self.now


class DeferredJobRunner:
    """A `JobRunner` whose jobs wait for `run_jobs`, as if its thread were busy."""

    def __init__(self):
        self.jobs = []

    def submit_job(self, job, priority):
        self.jobs.append((job, future := Future()))
        return future

    def run_jobs(self):
        for job, future in self.jobs:
            if future.set_running_or_notify_cancel():
                future.set_result(job())
        self.jobs.clear()
