"""An analysis worker's `InferenceBackend` on the sessions of the inference worker."""

import select
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from firewatchd.core.errors import ModelError
from firewatchd.daemon.ipc.channel import Channel
from firewatchd.daemon.ipc.inference_messages import (
    BatchFinished,
    OpenSession,
    RunBatch,
    SessionKey,
    SessionOpened,
)
from firewatchd.inference import providers
from firewatchd.inference.backend import ModelInfo, SessionPendingError, Tensor

RUN_TIMEOUT_SECONDS = 4.0
"""Under the supervisor's hang timeout, so that a hung GPU costs a failover and not a restart."""


class InferenceClient:
    """One connection to the inference worker, requested when it is needed. Thread-safe."""

    def __init__(self, request_channel: Callable[[], object]) -> None:
        """`request_channel` asks the supervisor for a channel, which arrives in `connect`."""
        self._request_channel = request_channel
        self._lock = threading.Lock()
        self._channel: Channel | None = None
        self._pending_keys: list[SessionKey] = []
        self._open_outcomes: dict[SessionKey, ModelInfo | str] = {}

    def connect(self, fd: int) -> None:
        with self._lock:
            self._channel = Channel(fd, blocking=False)
            for key in self._pending_keys:
                self._channel.send(OpenSession(key))

    def open_session(self, key: SessionKey) -> ModelInfo:
        """Never blocks: it raises SessionPendingError until the inference worker has answered."""
        with self._lock:
            if self._channel:
                self._receive_messages(self._channel)
            match self._open_outcomes.pop(key, None):
                case ModelInfo() as info:
                    return info
                case str(failure):
                    raise ModelError(failure)
            if key not in self._pending_keys:
                if self._channel:
                    self._channel.send(OpenSession(key))
                elif not self._pending_keys:
                    self._request_channel()
                self._pending_keys.append(key)
        raise SessionPendingError(f"{key.path} is being opened on {key.provider}")

    def run_batch(self, key: SessionKey, batch: Tensor) -> list[Tensor]:
        with self._lock:
            if self._channel:
                self._channel.send(RunBatch(key, batch))
            while channel := self._channel:
                writers = [] if channel.flush() else [channel]
                if not any(select.select([channel], writers, [], RUN_TIMEOUT_SECONDS)):
                    failure = f"the inference process did not answer in {RUN_TIMEOUT_SECONDS:g} s"
                    self._disconnect(channel, failure)
                    raise ModelError(failure)
                if response := self._receive_messages(channel):
                    if isinstance(response.outcome, str):
                        raise ModelError(response.outcome)
                    return response.outcome
        raise ModelError("the inference process exited")

    def _receive_messages(self, channel: Channel) -> BatchFinished | None:
        try:
            messages = channel.receive()
        except EOFError:
            self._disconnect(channel, "the inference process exited while it loaded the model")
            return None
        for message in messages:
            if isinstance(message, SessionOpened):
                self._pending_keys.remove(message.key)
                self._open_outcomes[message.key] = message.outcome
        return next((each for each in messages if isinstance(each, BatchFinished)), None)

    def _disconnect(self, channel: Channel, failure: str) -> None:
        channel.close()
        self._channel = None
        self._open_outcomes |= dict.fromkeys(self._pending_keys, failure)
        self._pending_keys.clear()


@dataclass(frozen=True, slots=True)
class RemoteSession:
    client: InferenceClient
    info: ModelInfo

    def run_batch(self, batch: Tensor) -> list[Tensor]:
        return self.client.run_batch(SessionKey(self.info.provider, self.info.path), batch)


@dataclass(frozen=True, slots=True)
class RemoteBackend:
    provider: str
    client: InferenceClient

    def open_session(self, path: Path) -> RemoteSession:
        if not providers.is_provider_built_in(self.provider):
            raise ModelError(providers.CPU_BUILD_MESSAGE)
        return RemoteSession(self.client, self.client.open_session(SessionKey(self.provider, path)))
