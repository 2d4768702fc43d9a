"""The network of a stored confirmer without prompts: an MLP head on a frozen DINOv2."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from firewatchd.core.results import HAZARDS
from firewatchd.training.nets.backbones import (
    DINOV2_BACKBONE,
    DINOV2_CHANNELS,
    DINOV2_PATCH_SIZE,
    Normalize,
    load_dinov2,
)

GRID_SIZE = 8
"""Patches on each side of the input."""
INPUT_SIZE = GRID_SIZE * DINOV2_PATCH_SIZE
FEATURE_SIZE, HIDDEN_SIZE = 3 * DINOV2_CHANNELS, 256


class Dinov2Encoder(nn.Module):
    """Maps (n, side, side, 3) uint8 BGR crops to (n, FEATURE_SIZE) features.

    The features are the class token, the mean of the central 4x4 patch tokens (the candidate), and
    the mean of all patch tokens (its context).
    """

    def __init__(self, backbone: str | None) -> None:
        super().__init__()
        self.normalize = Normalize()
        self.transformer = load_dinov2(backbone or DINOV2_BACKBONE, pretrained=True)
        # The input size is fixed, so the position embeddings are interpolated only once.
        embeddings = self.transformer.embeddings
        tokens = torch.zeros(1, 1 + GRID_SIZE**2, DINOV2_CHANNELS)
        positions = embeddings.interpolate_pos_encoding(tokens, INPUT_SIZE, INPUT_SIZE)
        embeddings.position_embeddings = nn.Parameter(positions.detach().clone())
        self.requires_grad_(False).eval()

    def forward(self, crops: Tensor) -> Tensor:
        images = functional.interpolate(self.normalize(crops), (INPUT_SIZE,) * 2, mode="bilinear")
        tokens = self.transformer(images).last_hidden_state
        grid = tokens[:, 1:].unflatten(1, (GRID_SIZE, GRID_SIZE))
        return torch.cat([tokens[:, 0], grid[:, 2:6, 2:6].mean((1, 2)), grid.mean((1, 2))], 1)


class Dinov2Head(nn.Sequential):
    """Maps (n, FEATURE_SIZE) features to (n, hazards) logits. Only this part is stored."""

    def __init__(self) -> None:
        super().__init__(
            nn.BatchNorm1d(FEATURE_SIZE),
            nn.Dropout(0.2),
            nn.Linear(FEATURE_SIZE, HIDDEN_SIZE),
            nn.ReLU(),
            nn.Dropout(0.2),
            nn.Linear(HIDDEN_SIZE, len(HAZARDS)),
        )
