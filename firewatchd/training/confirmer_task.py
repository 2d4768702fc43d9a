"""Trains the confirmer's head. The encoder is frozen, so each crop is encoded only once."""

import hashlib
import sys
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from firewatchd.core.atomic_file import open_atomically
from firewatchd.core.frame import Pixels
from firewatchd.training.classifier_task import ClassificationTask, SeededDataset
from firewatchd.training.crop_mining import MinedCrops
from firewatchd.training.hardware import create_autocast, move_to_device, select_device
from firewatchd.training.weights import ModelConfig

ENCODING_BATCH_SIZE = 16


class ConfirmerTask(ClassificationTask):
    def __init__(
        self,
        net: nn.Module,
        config: ModelConfig,
        training: MinedCrops,
        validation: MinedCrops,
        cache_directory: Path,
    ) -> None:
        """`cache_directory` keeps the embeddings, so that a resumed run does not compute them."""
        encoder = move_to_device(config.build_confirmer_encoder(), select_device())
        embeddings, validation_embeddings = (
            _encode_crops(encoder, str(config.backbone), mined.crops, cache_directory)
            for mined in (training, validation)
        )
        dataset = SeededDataset(lambda index, _rng: embeddings[index], training.targets)
        super().__init__(net, config, dataset, validation_embeddings, validation.targets)

    def compute_logits(self, net: nn.Module, inputs: Tensor) -> Tensor:
        return net(inputs).float()


@torch.no_grad()
def _encode_crops(
    encoder: nn.Module, encoder_name: str, crops: list[Pixels], cache_directory: Path
) -> np.ndarray:
    device, embeddings = next(encoder.parameters()).device, []
    print(f"encoding {len(crops):,} crops", file=sys.stderr)
    for batch in map(np.stack, batched(crops, ENCODING_BATCH_SIZE, strict=False)):
        digest = hashlib.sha256(encoder_name.encode() + batch.tobytes()).hexdigest()
        if not (path := cache_directory / f"{digest}.npy").exists():
            with create_autocast(device):
                output = encoder(torch.from_numpy(batch).to(device))
            with open_atomically(path, private=False) as temporary, temporary.open("wb") as file:
                np.save(file, output.float().cpu().numpy())
        embeddings.append(np.load(path))
    return np.concatenate(embeddings)
