"""The detection loss that all detectors share, and distillation from a teacher."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import complete_box_iou_loss

from firewatchd.core.results import HAZARDS
from firewatchd.training.data.augmented_dataset import LabelKind
from firewatchd.training.nets.detector import DetectorNet, Prediction

BOX_LOSS_WEIGHT = 3.0
MIN_BOX_LOSS_SCORE = 0.002
"""Cells with a lower target score get no box loss: their boxes may be degenerate."""
POINTS_PER_BOX = 10
MIN_ASSIGNMENT_RADIUS_PIXELS = 6.0
"""A flame that is smaller than a cell is still assigned to the cells around it."""


class Targets(NamedTuple):
    scores: Tensor
    """(n, points, hazards), from 0 to 1."""
    xyxy: Tensor
    """(n, points, hazards, 4)."""
    weights: Tensor
    """(n, points, hazards): 0 where the classification loss is masked, else 1."""


def compute_iou(first: Tensor, second: Tensor) -> Tensor:
    """Returns the element-wise IoU of (..., 4) xyxy boxes, with broadcasting."""

    def compute_area(wh: Tensor) -> Tensor:
        return wh[..., 0] * wh[..., 1]

    top_left = torch.maximum(first[..., :2], second[..., :2])
    bottom_right = torch.minimum(first[..., 2:], second[..., 2:])
    intersection = compute_area((bottom_right - top_left).clamp(min=0))
    first_area = compute_area(first[..., 2:] - first[..., :2])
    second_area = compute_area(second[..., 2:] - second[..., :2])
    return intersection / (first_area + second_area - intersection + 1e-6)


@torch.no_grad()
def assign_targets(prediction: Prediction, labels: Tensor) -> Targets:
    """Task-aligned assignment: each box goes to the cells with the best score and IoU.

    `labels` is (n, boxes, 6), as `AugmentedDataset` returns them.
    """
    boxes, hazard, kind = labels[..., :4], labels[..., 4].long(), labels[..., 5]
    image_index = torch.arange(len(labels), device=labels.device)[:, None]
    center, half_wh = (boxes[..., :2] + boxes[..., 2:]) / 2, (boxes[..., 2:] - boxes[..., :2]) / 2
    distance = (prediction.points - center[:, :, None]).abs()
    is_inside = (distance < half_wh.clamp(min=MIN_ASSIGNMENT_RADIUS_PIXELS)[:, :, None]).all(-1)

    iou = compute_iou(prediction.xyxy[image_index, :, hazard], boxes[:, :, None])
    iou = iou * (is_inside & (kind == LabelKind.POSITIVE)[..., None])
    alignment = prediction.logits[image_index, :, hazard].sigmoid().sqrt() * iou**6
    top_alignment = alignment.topk(POINTS_PER_BOX).values
    target = alignment * (alignment >= top_alignment[..., -1:]) / (top_alignment[..., :1] + 1e-30)
    target = target * iou.amax(-1, keepdim=True).sqrt()

    is_ignored = is_inside & (kind == LabelKind.IGNORED)[..., None]
    scores, target_boxes, weights = [], [], []
    for hazard_index in range(len(HAZARDS)):
        is_hazard = (hazard == hazard_index)[..., None]
        score, box_index = (target * is_hazard).max(1)
        scores.append(score)
        target_boxes.append(boxes[image_index, box_index])
        weights.append((score > 0) | ~(is_ignored & is_hazard).any(1))
    return Targets(torch.stack(scores, 2), torch.stack(target_boxes, 2), torch.stack(weights, 2))


def compute_detection_loss(prediction: Prediction, labels: Tensor) -> Tensor:
    loss = _compute_dense_loss(prediction, assign_targets(prediction, labels))
    if prediction.frame_logit is None:
        return loss
    is_positive = (labels[..., 5] == LabelKind.POSITIVE).any(1)
    has_ignored = (labels[..., 5] == LabelKind.IGNORED).any(1)
    return loss + functional.binary_cross_entropy_with_logits(
        prediction.frame_logit.float(),
        is_positive.float(),
        weight=(is_positive | ~has_ignored).float(),
    )


def _compute_dense_loss(prediction: Prediction, targets: Targets) -> Tensor:
    class_loss = functional.binary_cross_entropy_with_logits(
        prediction.logits, targets.scores, reduction="none"
    )
    foreground = (targets.scores > MIN_BOX_LOSS_SCORE).nonzero(as_tuple=True)
    box_loss = complete_box_iou_loss(prediction.xyxy[foreground], targets.xyxy[foreground])
    total = (class_loss * targets.weights).sum()
    total = total + BOX_LOSS_WEIGHT * (box_loss * targets.scores[foreground]).sum()
    return total / targets.scores.sum().clamp(min=1)


class DistillationLoss(nn.Module):
    """Matches a student's scores, boxes and neck features to those of a frozen teacher."""

    FEATURE_WEIGHT = 4.0

    def __init__(self, student: DetectorNet, teacher: DetectorNet) -> None:
        super().__init__()
        self.teacher = teacher.requires_grad_(False)
        self._shares_backbone = teacher.backbone is student.backbone
        self.adapters = nn.ModuleList(
            nn.Conv2d(student_channels, teacher_channels, 1)
            for student_channels, teacher_channels in zip(
                student.neck.channels, teacher.neck.channels, strict=True
            )
        )

    def forward(self, bgr: Tensor, prediction: Prediction) -> Tensor:
        teacher = self.teacher.eval()
        if self._shares_backbone:
            target = teacher.predict_from_features(prediction.backbone_features)
        else:
            target = teacher(bgr)
        scores = target.logits.sigmoid()
        loss = _compute_dense_loss(
            prediction, Targets(scores, target.xyxy, torch.ones_like(scores))
        )
        for adapter, student_level, teacher_level in zip(
            self.adapters, prediction.neck_features, target.neck_features, strict=True
        ):
            centered = teacher_level - teacher_level.mean((0, 2, 3), keepdim=True)
            similarity = functional.cosine_similarity(adapter(student_level), centered).mean()
            loss = loss + self.FEATURE_WEIGHT * (1 - similarity) / len(self.adapters)
        return loss
