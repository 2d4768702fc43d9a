"""Loss and validation of the models that classify crops."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random

import numpy as np
import torch
from sklearn.metrics import average_precision_score
from torch import Tensor, nn
from torch.nn import functional

from firewatchd.core.frame import Pixels
from firewatchd.core.results import HAZARDS
from firewatchd.training.crop_mining import UNKNOWN, CropTargets, MinedCrops, augment_crop
from firewatchd.training.trainer import Task
from firewatchd.training.weights import ModelConfig
from firewatchd.vision.crops import add_edge_channels

LABEL_SMOOTHING = 0.02
INFERENCE_BATCH_SIZE = 256


@dataclass(frozen=True)
class SeededDataset:
    """Maps a seed to a random row index, and returns `get_input(index, rng)` and its target."""

    get_input: Callable[[int, Random], np.ndarray]
    targets: CropTargets

    def __getitem__(self, seed: int) -> tuple[np.ndarray, CropTargets]:
        rng = Random(seed)
        index = rng.randrange(len(self.targets))
        return self.get_input(index, rng), self.targets[index]


class ClassificationTask(Task):
    """Multi-label classification, with the loss masked where a target is UNKNOWN."""

    def __init__(
        self,
        net: nn.Module,
        model_config: ModelConfig,
        dataset: SeededDataset,
        validation_inputs: np.ndarray,
        validation_targets: CropTargets,
    ) -> None:
        super().__init__()
        self.net, self.model_config = net, model_config
        self.dataset, self.epoch_size = dataset, len(dataset.targets)
        self._validation_inputs = torch.from_numpy(validation_inputs)
        self._validation_targets = validation_targets

    def compute_logits(self, net: nn.Module, inputs: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(
            self.compute_logits(self.net, inputs),
            targets.clamp(LABEL_SMOOTHING, 1 - LABEL_SMOOTHING),
            weight=(targets != UNKNOWN).float(),
        )

    @torch.no_grad()
    def validate(self, net: nn.Module) -> ModelConfig:
        device = next(net.parameters()).device
        batches = self._validation_inputs.split(INFERENCE_BATCH_SIZE)
        logits = torch.cat([self.compute_logits(net, batch.to(device)) for batch in batches])
        probabilities = logits.sigmoid().cpu().numpy()
        scores: dict[str, float] = {}
        for index, hazard in enumerate(HAZARDS):
            is_known = self._validation_targets[:, index] != UNKNOWN
            targets = self._validation_targets[is_known, index]
            predictions = probabilities[is_known, index]
            if targets.any():
                scores[hazard] = 100 * float(average_precision_score(targets, predictions))
        scores = {"AP": sum(scores.values()) / max(len(scores), 1), **scores}
        return replace(self.model_config, scores=scores, thresholds=dict.fromkeys(HAZARDS, 0.5))


class CropClassifierTask(ClassificationTask):
    def __init__(
        self, net: nn.Module, config: ModelConfig, training: MinedCrops, validation: MinedCrops
    ) -> None:
        def get_input(index: int, rng: Random) -> Pixels:
            return add_edge_channels(augment_crop(training.crops[index], rng))

        dataset = SeededDataset(get_input, training.targets)
        validation_inputs = np.stack([add_edge_channels(crop) for crop in validation.crops])
        super().__init__(net, config, dataset, validation_inputs, validation.targets)

    def compute_logits(self, net: nn.Module, inputs: Tensor) -> Tensor:
        logits, _embeddings = net(inputs)
        return logits
