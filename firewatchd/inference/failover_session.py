"""Keeps a model on the fastest execution provider that works."""

import logging
import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from firewatchd.core.backoff import Backoff
from firewatchd.core.errors import ModelError
from firewatchd.inference.backend import (
    InferenceBackend,
    InferenceSession,
    ModelInfo,
    SessionPendingError,
    Tensor,
)
from firewatchd.inference.providers import CPU_BUILD_MESSAGE

PROVIDER_RETRY_SECONDS = (30.0, 600.0)
"""The first and the longest delay before a failed provider is tried again."""

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _ProviderState:
    backend: InferenceBackend
    failure: str | None = None
    retry_at: float = -math.inf
    backoff: Backoff = field(default_factory=lambda: Backoff(*PROVIDER_RETRY_SECONDS))


class FailoverSession:
    """An `InferenceSession` that repeats a failed run on the next provider. Thread-safe."""

    def __init__(
        self,
        path: Path,
        backends: Sequence[InferenceBackend],
        validate_session: Callable[[InferenceSession], None],
        clock: Callable[[], float],
    ) -> None:
        """Opens `path` on the first of `backends` whose session passes `validate_session`.

        The last backend is the CPU. Its failure is the model's own, and raises ModelError.
        """
        self._path, self._validate_session, self._clock = path, validate_session, clock
        self._states = [_ProviderState(backend) for backend in backends]
        self._lock = threading.RLock()
        self._session, self._index = self._open_first_working(len(backends))

    @property
    def info(self) -> ModelInfo:
        return self._session.info

    def get_provider_failure(self, provider: str) -> str | None:
        """Returns why the model is not on `provider`; None if it is, or may soon be."""
        faster_states = self._states[: self._index]
        return next((s.failure for s in faster_states if s.backend.provider == provider), None)

    def run_batch(self, batch: Tensor) -> list[Tensor]:
        return self._call_with_failover(lambda session: session.run_batch(batch))

    def validate(self) -> None:
        """Validates the session again. Raises ModelError if it fails on the CPU too."""
        self._call_with_failover(self._validate_session)

    def retry_faster_providers(self) -> None:
        """Moves to a faster provider if its retry is due and it now works."""
        with self._lock:
            self._session, self._index = self._open_first_working(self._index)

    def _call_with_failover[T](self, operation: Callable[[InferenceSession], T]) -> T:
        while True:
            with self._lock:
                session, index = self._session, self._index
            try:
                return operation(session)
            except ModelError as error:
                if index == len(self._states) - 1:
                    raise
                with self._lock:
                    if session is self._session:
                        self._record_failure(self._states[index], error)
                        self._session, self._index = self._open_first_working(len(self._states))

    def _open_first_working(self, backend_count: int) -> tuple[InferenceSession, int]:
        """Tries the first `backend_count` backends. Returns the current session if none works."""
        is_pending = False
        for index, state in enumerate(self._states[:backend_count]):
            is_last = state is self._states[-1]
            # While one provider is being opened, the GPU process cannot serve a slower one.
            if not is_last and (is_pending or self._clock() < state.retry_at):
                continue
            try:
                session = state.backend.open_session(self._path)
                self._validate_session(session)
            except SessionPendingError:
                is_pending = True
            except ModelError as error:
                if is_last:
                    raise
                self._record_failure(state, error)
            else:
                state.failure = None
                log.info("%s runs on %s", self._path.name, session.info.provider)
                return session, index
        return self._session, self._index

    def _record_failure(self, state: _ProviderState, error: ModelError) -> None:
        failure, provider = str(error).rstrip("."), state.backend.provider
        is_expected = failure == CPU_BUILD_MESSAGE or not self._path.is_file()
        if failure != state.failure and not is_expected:
            # TensorRT is optional, so its absence is no cause for a warning.
            is_optional = provider == "tensorrt" and "not installed" in failure
            level = logging.INFO if is_optional else logging.WARNING
            log.log(level, "%s cannot run on %s: %s", self._path.name, provider, failure)
        state.failure = failure
        state.retry_at = self._clock() + state.backoff.next_delay()
