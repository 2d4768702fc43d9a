"""Mines labeled crops for the classifiers: ground-truth boxes, and a detector's false positives."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

import numpy as np
from numpy.typing import NDArray
from torch import nn

from firewatchd.core.detections import Detections, compute_ios
from firewatchd.core.errors import UsageError
from firewatchd.core.frame import Pixels, resize_image
from firewatchd.core.results import HAZARDS
from firewatchd.training.data.augmented_dataset import AugmentedDataset, LabelKind, Labels
from firewatchd.training.detector_task import detect_batch
from firewatchd.training.trainer import TrainerConfig, iterate_batches
from firewatchd.vision.crops import CROP_SIZE, CropFormat

MIN_MINING_CONFIDENCE = 0.03
"""Low, because a detector has few confident false positives on its own training images."""
MAX_NEGATIVES_PER_SAMPLE, MAX_POSITIVES_PER_SAMPLE = 3, 2
FIRST_MINING_SEED = 1 << 60
"""Beyond the seeds of any detector's training samples."""
UNKNOWN = -1

CropTargets = NDArray[np.float32]
"""(..., hazards): 1, 0, or UNKNOWN where the loss is masked."""


@dataclass(frozen=True)
class MinedCrops:
    crops: list[Pixels]
    """Each is (side, side, 3) BGR."""
    targets: CropTargets


def mine_crops(
    dataset: AugmentedDataset,
    sample_count: int,
    detector: nn.Module,
    config: TrainerConfig,
    crop_format: CropFormat,
    max_crop_count: int | None = None,
) -> MinedCrops:
    """Runs `detector` on `sample_count` samples of `dataset`, and labels its candidates.

    It stops early, after the batch that reaches `max_crop_count`.
    """
    generator = np.random.default_rng(config.seed)
    seeds = range(FIRST_MINING_SEED, FIRST_MINING_SEED + sample_count)
    crops, targets = [], []
    for images, labels in iterate_batches(dataset, seeds, config):
        detections = detect_batch(detector, images, MIN_MINING_CONFIDENCE)
        for bgr, rows, candidates in zip(images.numpy(), labels.numpy(), detections, strict=True):
            for box, target in select_boxes(rows, candidates, generator):
                jittered_box = _jitter_box(box, generator)
                x1, y1, x2, y2 = crop_format.compute_region(jittered_box, bgr.shape[1::-1])
                crops.append(resize_image(bgr[y1:y2, x1:x2], crop_format.size_wh))
                targets.append(target)
        if max_crop_count and len(crops) >= max_crop_count:
            break
    if not crops:
        raise UsageError("no crop to train or validate on: the images have no flame or smoke box")
    negative_count = sum(target.max() < 1 for target in targets)
    print(f"mined {len(crops):,} crops, {negative_count:,} of them negative", file=sys.stderr)
    return MinedCrops(crops, np.stack(targets))


def select_boxes(
    labels: Labels, candidates: Detections, generator: np.random.Generator
) -> Iterator[tuple[np.ndarray, CropTargets]]:
    """Yields the xyxy box and target of one sample's hardest negatives and random positives."""
    positives = labels[labels[:, 5] == LabelKind.POSITIVE]
    ignored = labels[labels[:, 5] == LabelKind.IGNORED]
    boxes = np.concatenate([candidates.xyxy, positives[:, :4]])
    hazards = np.concatenate([candidates.hazard, positives[:, 4]]).astype(int)
    positive_overlaps, ignored_overlaps = (
        compute_ios(boxes, positives[:, :4]),
        compute_ios(boxes, ignored[:, :4]),
    )
    targets = np.zeros((len(boxes), len(HAZARDS)), np.float32)
    for hazard in range(len(HAZARDS)):
        on_positive = positive_overlaps[:, positives[:, 4] == hazard].max(1, initial=0)
        on_ignored = ignored_overlaps[:, ignored[:, 4] == hazard].max(1, initial=0)
        targets[(on_positive > 0.05) | (on_ignored > 0.05), hazard] = UNKNOWN
        targets[(on_positive > 0.6) & (hazards == hazard), hazard] = 1
    own_target = targets[np.arange(len(boxes)), hazards]
    # Labels miss small flames beside labeled ones, so a box that touches one is no safe negative.
    is_reliable = ~np.isin(hazards, positives[:, 4]) | (positive_overlaps.max(1, initial=0) == 0)
    negative_indices = np.flatnonzero((own_target == 0) & is_reliable)[:MAX_NEGATIVES_PER_SAMPLE]
    is_confident = np.append(candidates.confidence > 0.2, np.ones(len(positives), bool))
    positive_indices = generator.permutation(np.flatnonzero((own_target == 1) & is_confident))
    for index in (*negative_indices, *positive_indices[:MAX_POSITIVES_PER_SAMPLE]):
        yield boxes[index], targets[index]


def augment_crop(crop: Pixels, rng: Random) -> Pixels:
    """Trims up to 10% from each side, and flips half of the crops horizontally."""
    left, top, right, bottom = (rng.randrange(CROP_SIZE // 10) for _ in range(4))
    trimmed = crop[top : CROP_SIZE - bottom, left : CROP_SIZE - right]
    return resize_image(trimmed[:, :: rng.choice([1, -1])], (CROP_SIZE, CROP_SIZE))


def _jitter_box(box: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Moves each edge of an xyxy `box` at random, by about 7% of its size."""
    # In one expression, mypy needs minutes to resolve NumPy's overloads.
    sides: np.ndarray = np.tile(box[2:] - box[:2], 2)
    offsets: np.ndarray = generator.normal(0, 0.07, 4)
    return box + np.multiply(sides, offsets)
