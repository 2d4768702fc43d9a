"""The messages of the inference worker, which owns the GPU sessions."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from firewatchd.inference.backend import ModelInfo, Tensor


class InferenceChannelRequest(NamedTuple):
    """From an analysis worker to the supervisor, which starts the inference worker if needed."""


class ConnectInference(NamedTuple):
    """To both workers, each with one end of a new channel."""

    cache_directory: Path


class InferenceHeartbeat(NamedTuple):
    pass


# Between an analysis worker and the inference worker.


class SessionKey(NamedTuple):
    provider: str
    path: Path


class OpenSession(NamedTuple):
    key: SessionKey


class SessionOpened(NamedTuple):
    key: SessionKey
    outcome: ModelInfo | str
    """A string is the failure."""


class RunBatch(NamedTuple):
    key: SessionKey
    batch: Tensor


class BatchFinished(NamedTuple):
    outcome: list[Tensor] | str
    """A string is the failure."""
