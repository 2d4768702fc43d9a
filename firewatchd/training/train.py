"""Builds the network, data sets and task of a training run, and runs the trainer."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import nn

from firewatchd.core.digests import compute_file_digest
from firewatchd.core.errors import UsageError
from firewatchd.training.classifier_task import CropClassifierTask
from firewatchd.training.confirmer_task import ConfirmerTask
from firewatchd.training.crop_mining import mine_crops
from firewatchd.training.data.augmented_dataset import AugmentedDataset
from firewatchd.training.data.image_cache import ImageCache
from firewatchd.training.detector_task import DetectorTask
from firewatchd.training.hardware import move_to_device, select_device
from firewatchd.training.nets.confirmer import SIGLIP_ENCODER
from firewatchd.training.nets.detector import ARCHITECTURES, DetectorNet
from firewatchd.training.nets.prompts import PROMPTS
from firewatchd.training.trainer import Task, Trainer, TrainerConfig
from firewatchd.training.weights import (
    BEST_WEIGHTS_NAME,
    ModelConfig,
    load_weights,
    resolve_weights_path,
)
from firewatchd.vision.crops import CLASSIFIER_FORMAT, SEMANTIC_FORMAT


@dataclass(frozen=True)
class TrainingConfig:
    """What to train. Each `*_weights` is a bundled model, a run directory or a weights file."""

    training_directories: list[Path]
    validation_directory: Path
    model_config: ModelConfig
    initial_weights: str | None = None
    backbone_weights: str | None = None
    """A detector whose trained backbone is reused under a new neck."""
    teacher_weights: str | None = None
    mining_weights: str = "semafire"
    """The detector whose false positives are a classifier's negatives."""
    mining_samples_per_image: int = 3
    max_crop_count: int | None = None
    """Of the mined training crops. A tenth as many are mined for validation."""
    pretrained: bool = True
    split: str | None = None
    """The split of the training data sets."""


def train_model(config: TrainingConfig, trainer_config: TrainerConfig) -> Path:
    """Returns the path of the best weights."""
    torch.manual_seed(trainer_config.seed)
    net, model_config = _create_network(config)
    is_backbone_frozen = trainer_config.freeze_fraction == 1 and hasattr(net, "backbone")
    if is_backbone_frozen:  # Its unused gradients would take half of each step.
        net.backbone.requires_grad_(False)
    max_side = 2 * model_config.image_size  # Zoomed samples need more pixels than the input has.
    training_images = ImageCache(config.training_directories, max_side, config.split)
    validation_images = ImageCache([config.validation_directory], max_side, default_split="val")

    task: Task
    if isinstance(net, DetectorNet):
        teacher = _load_detector(config.teacher_weights)[0] if config.teacher_weights else None
        if teacher and is_backbone_frozen and config.teacher_weights == config.backbone_weights:
            teacher.backbone = net.backbone  # They stay identical, so one forward pass serves both.
        task = DetectorTask(net, model_config, training_images, validation_images, teacher)
    else:
        detector, detector_config = _load_detector(config.mining_weights)
        move_to_device(detector, select_device())
        training_crops, validation_crops = (
            mine_crops(
                AugmentedDataset(cache, detector_config.image_size),
                config.mining_samples_per_image * len(cache.images),
                detector,
                trainer_config,
                SEMANTIC_FORMAT if model_config.prompts else CLASSIFIER_FORMAT,
                config.max_crop_count and max(config.max_crop_count // divisor, 1),
            )
            for cache, divisor in ((training_images, 1), (validation_images, 10))
        )
        detector_digest = compute_file_digest(resolve_weights_path(config.mining_weights))
        detector_name = f"{detector_config.model}.safetensors"
        model_config = replace(model_config, fitted_to={detector_name: detector_digest})
        arguments = net, model_config, training_crops, validation_crops
        if model_config.model == "confirmer":
            task = ConfirmerTask(*arguments, trainer_config.output_directory / "embeddings")
        else:
            task = CropClassifierTask(*arguments)
    Trainer(task, trainer_config).run()
    return trainer_config.output_directory / BEST_WEIGHTS_NAME


def _create_network(config: TrainingConfig) -> tuple[nn.Module, ModelConfig]:
    model_config = config.model_config
    if config.initial_weights:
        net, stored_config = load_weights(config.initial_weights)
        return net, replace(stored_config, image_size=model_config.image_size)
    if model_config.model == "confirmer" and not config.backbone_weights:
        encoder_name = model_config.backbone or SIGLIP_ENCODER
        model_config = replace(model_config, backbone=encoder_name, prompts=PROMPTS)
        head = model_config.build_network()
        head.embed_prompts(encoder_name)
        return head, model_config
    if not config.backbone_weights:
        return model_config.build_network(config.pretrained), model_config
    source, source_config = load_weights(config.backbone_weights)
    timm_detectors = ARCHITECTURES.keys() - {"teacher"}
    if {
        model_config.model,
        source_config.model,
    } - timm_detectors or source_config.backbone == "paper":
        raise UsageError("--trunk-from copies a timm backbone from one detector to another")
    model_config = replace(model_config, backbone=source_config.backbone)
    net = model_config.build_network()
    net.backbone = source.backbone
    return net, model_config


def _load_detector(name_or_path: str) -> tuple[nn.Module, ModelConfig]:
    net, model_config = load_weights(name_or_path)
    if not isinstance(net, DetectorNet):
        raise UsageError(f"{name_or_path}: expected a detector, not a {model_config.model}")
    return net, model_config
