"""Loss and validation of a detector."""

from dataclasses import replace
from itertools import batched

import numpy as np
import torch
from torch import Tensor, nn

from firewatchd.core.detections import Detections
from firewatchd.core.frame import resize_image
from firewatchd.core.results import HAZARDS
from firewatchd.evaluation.average_precision import compute_precision_recall_curve
from firewatchd.training.data.augmented_dataset import AugmentedDataset
from firewatchd.training.data.image_cache import ImageCache
from firewatchd.training.loss import DistillationLoss, compute_detection_loss
from firewatchd.training.trainer import Task
from firewatchd.training.weights import ModelConfig
from firewatchd.vision.nms import decode_predictions

VALIDATION_BATCH_SIZE = 50
DEFAULT_THRESHOLD = 0.4
"""For a hazard that the validation set does not contain."""


@torch.no_grad()
def detect_batch(net: nn.Module, bgr: Tensor, min_confidence: float) -> list[Detections]:
    """Runs `net` on (n, side, side, 3) uint8 BGR, and returns each image's boxes after NMS."""
    prediction = net(bgr.to(next(net.parameters()).device))
    xyxy = prediction.xyxy.clamp(0, bgr.shape[1]).cpu().numpy()
    scores = prediction.logits.sigmoid().cpu().numpy()
    return [
        decode_predictions(*outputs, min_confidence) for outputs in zip(xyxy, scores, strict=True)
    ]


class DetectorTask(Task):
    def __init__(
        self,
        net: nn.Module,
        model_config: ModelConfig,
        training_images: ImageCache,
        validation_images: ImageCache,
        teacher: nn.Module | None,
    ) -> None:
        super().__init__()
        self.net, self.model_config = net, model_config
        self.dataset = AugmentedDataset(training_images, model_config.image_size)
        self.epoch_size = len(training_images.images)
        self.distillation = DistillationLoss(net, teacher) if teacher else None
        self._validation_images = validation_images

    def forward(self, bgr: Tensor, labels: Tensor) -> Tensor:
        prediction = self.net(bgr)
        loss = compute_detection_loss(prediction, labels)
        return loss / 2 + self.distillation(bgr, prediction) if self.distillation else loss

    def validate(self, net: nn.Module) -> ModelConfig:
        size_wh, cache = (self.model_config.image_size,) * 2, self._validation_images
        detections: list[Detections] = []
        for images in batched(cache.images, VALIDATION_BATCH_SIZE, strict=False):
            bgr = np.stack([resize_image(cache.get_pixels(image), size_wh) for image in images])
            detections += detect_batch(net, torch.from_numpy(bgr), 0.01)
        ground_truth = [image.ground_truth.transform_boxes(size_wh) for image in cache.images]
        pairs = list(zip(detections, ground_truth, strict=True))
        scores: dict[str, float] = {}
        thresholds = dict.fromkeys(HAZARDS, DEFAULT_THRESHOLD) | self.model_config.thresholds
        for hazard_index, hazard in enumerate(HAZARDS):
            if precision_recall := compute_precision_recall_curve(pairs, hazard_index):
                scores[hazard] = 100 * precision_recall.compute_average_precision()
                thresholds[hazard] = round(precision_recall.find_best_threshold(), 3)
        scores = {"mAP50": sum(scores.values()) / max(len(scores), 1), **scores}
        return replace(self.model_config, scores=scores, thresholds=thresholds)
