"""One model of the registry: loaded on first use, tested, and loaded again after a failure."""

import math
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from firewatchd.core.backoff import Backoff
from firewatchd.core.errors import ModelError
from firewatchd.inference.backend import InferenceBackend, InferenceSession
from firewatchd.inference.failover_session import FailoverSession
from firewatchd.inference.self_test import run_trial

LOAD_RETRY_SECONDS = (5.0, 60.0)
"""The first and the longest delay before a failed model is loaded again."""


class ModelSlot[T]:
    """Holds a model that `load_model` reads and `test_model` checks. Thread-safe."""

    def __init__(
        self,
        load_model: Callable[[], T],
        test_model: Callable[[T], None],
        clock: Callable[[], float],
    ) -> None:
        self._load_model, self._test_model, self._clock = load_model, test_model, clock
        self._lock = threading.Lock()
        self._backoff = Backoff(*LOAD_RETRY_SECONDS)
        self._retry_at = -math.inf
        self.model: T | None = None
        self.failure: str | None = None

    def get_model(self) -> T:
        """Raises ModelError from a failed load or self-test until a retry succeeds."""
        with self._lock:
            if self.model is None and self._clock() >= self._retry_at:
                try:
                    self.model, self.failure = self._load_model(), None
                    self._backoff.reset()
                except ModelError as error:
                    self._record_failure(error)
            if self.model is None:
                raise ModelError(self.failure)
            return self.model

    def run_self_test(self) -> None:
        """Tests the model if it is loaded, and unloads it if it fails."""
        if (model := self.model) is None:
            return
        try:
            self._test_model(model)  # Outside the lock, so that `get_model` does not wait for it.
        except ModelError as error:
            with self._lock:
                self._record_failure(error)

    def _record_failure(self, error: ModelError) -> None:
        self.model, self.failure = None, str(error)
        self._retry_at = self._clock() + self._backoff.next_delay()


class OnnxModelSlot[T](ModelSlot[T]):
    """Holds the wrapper that `create_model` builds around the ONNX file at `path`."""

    def __init__(
        self,
        path: Path,
        create_model: Callable[[InferenceSession], T],
        test_model: Callable[[T], None] | None = None,
        *,
        backends: Sequence[InferenceBackend],
        tests_on_cpu: bool,
        clock: Callable[[], float],
    ) -> None:
        """Every session gets a trial run. `test_model` runs on a GPU, or if `tests_on_cpu`."""
        self.session: FailoverSession | None = None

        def validate_session(session: InferenceSession) -> None:
            model = create_model(session)
            if test_model and (tests_on_cpu or session.info.provider != "cpu"):
                test_model(model)
            else:
                run_trial(session)

        def load_model() -> T:
            self.session = FailoverSession(path, backends, validate_session, clock)
            return create_model(self.session)

        super().__init__(load_model, lambda _: self._validate_session(), clock)

    def _validate_session(self) -> None:
        if session := self.session:
            session.validate()

    def _record_failure(self, error: ModelError) -> None:
        self.session = None
        super()._record_failure(error)
