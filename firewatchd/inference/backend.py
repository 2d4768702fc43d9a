"""The interface between the model wrappers and whatever executes an ONNX graph."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from firewatchd.core.errors import ModelError

FORMAT_VERSION = 1
"""The newest version of the `firewatchd` metadata entry that this release reads."""

Tensor = NDArray[Any]


class SessionPendingError(ModelError):
    """Another process is still opening the session. The caller may try again at any time."""


@dataclass(frozen=True, slots=True)
class TensorSpec:
    name: str
    dtype: str
    """A NumPy type name, such as `float32`."""
    shape: tuple[int | None, ...]
    """None marks a dynamic dimension."""


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """The signature of an open model."""

    path: Path
    provider: str
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    metadata: Mapping[str, str]

    @property
    def is_native(self) -> bool:
        """Whether `firewatchd export` wrote the file."""
        return "firewatchd" in self.metadata

    def read_export_metadata(self) -> dict[str, Any]:
        """Returns the JSON object that `firewatchd export` stored in the file."""
        try:
            fields = dict(json.loads(self.metadata["firewatchd"]))
            is_newer = fields["format"] > FORMAT_VERSION
        except KeyError, TypeError, ValueError:
            raise ModelError(f"{self.path}: invalid firewatchd metadata. Export again.") from None
        if is_newer:
            raise ModelError(f"{self.path}: a newer firewatchd exported this model. Upgrade.")
        return fields


class InferenceSession(Protocol):
    """An open model with one input. Axis 0 of the input and of each output is the batch."""

    @property
    def info(self) -> ModelInfo: ...

    def run_batch(self, batch: Tensor) -> list[Tensor]:
        """Returns each output for a batch of any size above 0.

        Raises ModelError if execution fails or an output is not finite.
        """


class InferenceBackend(Protocol):
    """Opens models on exactly one execution provider."""

    @property
    def provider(self) -> str:
        """`tensorrt`, `cuda` or `cpu`."""

    def open_session(self, path: Path) -> InferenceSession:
        """Raises ModelError if the file or the provider is unusable. It never falls back."""
