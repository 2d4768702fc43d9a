"""A detector: a backbone, a paper's neck, and the anchor-free head that all detectors share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from firewatchd.core.errors import UsageError
from firewatchd.core.results import HAZARDS
from firewatchd.training.nets import fsdnet, semafire, yolo_mfd
from firewatchd.training.nets.backbones import (
    DEFAULT_BACKBONE,
    DINOV2_BACKBONE,
    Normalize,
    TeacherBackbone,
    TimmBackbone,
)
from firewatchd.training.nets.layers import (
    LevelChannels,
    PlainNeck,
    apply_per_level,
    build_separable_conv,
)

STRIDES = (8, 16, 32)


@dataclass(frozen=True)
class Architecture:
    build_neck: Callable[[LevelChannels], nn.Module]
    build_paper_backbone: Callable[[], nn.Module] | None = None
    default_backbone: str = DEFAULT_BACKBONE
    build_backbone: Callable[[str, bool], nn.Module] = TimmBackbone
    has_frame_classifier: bool = False


ARCHITECTURES = {
    "semafire": Architecture(semafire.SemaFireNeck, semafire.build_paper_backbone),
    "yolo-mfd": Architecture(yolo_mfd.YoloMfdNeck, yolo_mfd.build_paper_backbone),
    "fsdnet": Architecture(fsdnet.FsdNeck, fsdnet.build_paper_backbone, has_frame_classifier=True),
    "plain": Architecture(PlainNeck),
    "teacher": Architecture(
        partial(PlainNeck, channels=160),
        default_backbone=DINOV2_BACKBONE,
        build_backbone=TeacherBackbone,
    ),
}


class Prediction(NamedTuple):
    xyxy: Tensor
    """(n, points, hazards, 4). Smoke overlaps flame, so each hazard has its own box."""
    logits: Tensor
    """(n, points, hazards)."""
    points: Tensor
    """(points, 2): the center of each grid cell, in pixels."""
    backbone_features: list[Tensor]
    neck_features: list[Tensor]
    frame_logit: Tensor | None
    """(n,): whether the image contains any hazard."""


class DetectionHead(nn.Module):
    """Predicts, for each cell and hazard: x and y offsets, log width, log height and a logit."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        output = nn.Conv2d(channels, len(HAZARDS) * 5, 1)
        nn.init.normal_(output.weight, std=0.01)
        # Almost every cell is background, so a low prior keeps the initial loss small.
        output.bias.data = torch.tensor([0.0, 0.0, 0.0, 0.0, -5.0]).repeat(len(HAZARDS))
        self.layers = nn.Sequential(
            build_separable_conv(channels, channels, 5),
            build_separable_conv(channels, channels),
            output,
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(features)


def compute_grid(feature_map: Tensor, stride: int) -> Tensor:
    """Returns (cells, 3): the center x, center y and stride of each cell, in pixels."""
    rows, columns = (
        torch.arange(side, device=feature_map.device) + 0.5 for side in feature_map.shape[2:]
    )
    y, x = torch.meshgrid(rows, columns, indexing="ij")
    return torch.stack([x, y, torch.ones_like(x)], -1).flatten(0, 1) * stride


class DetectorNet(nn.Module):
    """Takes (n, height, width, 3) uint8 BGR, where height and width are multiples of 32.

    `backbone` is a timm name, "paper" for the paper's own, or None for the model's default.
    """

    def __init__(self, model: str, backbone: str | None = None, pretrained: bool = False) -> None:
        super().__init__()
        architecture = ARCHITECTURES[model]
        if backbone != "paper":
            name = backbone or architecture.default_backbone
            self.backbone = architecture.build_backbone(name, pretrained)
        elif architecture.build_paper_backbone:
            self.backbone = architecture.build_paper_backbone()
        else:
            raise UsageError(f"--trunk paper: {model} is not from a paper. Use a timm name.")
        self.normalize = Normalize()
        self.neck = architecture.build_neck(self.backbone.channels)
        self.heads = nn.ModuleList(DetectionHead(channels) for channels in self.neck.channels)
        has_classifier = architecture.has_frame_classifier
        self.classifier = nn.Linear(self.backbone.channels[-1], 1) if has_classifier else None

    def forward(self, bgr: Tensor) -> Prediction:
        return self.predict_from_features(self.backbone(self.normalize(bgr)))

    def predict_from_features(self, backbone_features: list[Tensor]) -> Prediction:
        levels = self.neck(backbone_features)
        raw = torch.cat([output.flatten(2) for output in apply_per_level(self.heads, levels)], 2)
        raw = raw.mT.float().unflatten(2, (len(HAZARDS), 5))
        grids = [compute_grid(*pair) for pair in zip(levels, STRIDES, strict=True)]
        grid = torch.cat(grids)[:, None]
        box_scale = 2 * grid[..., 2:]
        center = grid[..., :2] + raw[..., :2] * box_scale
        half_wh = raw[..., 2:4].clamp(max=4).exp() * box_scale
        xyxy = torch.cat([center - half_wh, center + half_wh], -1)
        frame_logit = None
        if self.classifier:
            frame_logit = self.classifier(backbone_features[-1].mean((2, 3)))[:, 0]
        return Prediction(xyxy, raw[..., 4], grid[:, 0, :2], backbone_features, levels, frame_logit)
