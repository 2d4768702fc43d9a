"""The checkpoint from which an interrupted run resumes."""

import io
import pickle
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from firewatchd.core.atomic_file import write_file_atomically
from firewatchd.core.errors import UsageError
from firewatchd.training.weights import get_stored_state, load_stored_state


@dataclass
class TrainerState:
    """Its field names are keys of the checkpoint file."""

    progress: float = 0.0
    """From 0 to 1."""
    steps: int = 0
    samples: int = 0
    best: float = -1.0
    """The highest checkpoint score so far."""


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    modules: tuple[nn.Module, ...]
    optimizer: torch.optim.Optimizer

    def load(self) -> TrainerState:
        """Restores `modules` and `optimizer`. Without a file, returns the initial state."""
        if not self.path.exists():
            return TrainerState()
        try:
            stored = torch.load(self.path, "cpu")
            *module_states, optimizer_state = stored["parts"]
            for module, module_state in zip(self.modules, module_states, strict=True):
                load_stored_state(module, module_state)
            self.optimizer.load_state_dict(optimizer_state)
        except RuntimeError, ValueError, KeyError, EOFError, pickle.UnpicklingError:
            raise UsageError(
                f"{self.path}: this checkpoint is damaged, or belongs to another model. "
                "Choose another --out."
            ) from None
        return TrainerState(**stored["state"])

    def save(self, state: TrainerState) -> None:
        parts = [*map(get_stored_state, self.modules), self.optimizer.state_dict()]
        content = io.BytesIO()
        torch.save({"state": vars(state), "parts": parts}, content)
        write_file_atomically(self.path, content.getvalue(), private=False)
