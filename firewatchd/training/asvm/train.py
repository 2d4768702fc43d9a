"""Trains the A-SVM's source model, and writes its reference set."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.svm import SVC

from firewatchd.adaptation.crop_scorer import CropScorer
from firewatchd.adaptation.reference_builder import write_reference
from firewatchd.core.atomic_file import write_file_atomically
from firewatchd.core.detections import FLAME
from firewatchd.core.errors import UsageError
from firewatchd.datasets.yolo_dataset import read_yolo_dataset
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.training.asvm.examples import generate_examples
from firewatchd.vision.asvm.features import extract_features
from firewatchd.vision.asvm.model import SvmModel
from firewatchd.vision.rbf import Floats, RbfExpansion, compute_rbf_kernel, round_to_float16

COST, GAMMA = 1.0, 0.05
MONOCHROME_FRACTION, FADED_FRACTION = 0.25, 0.4
MAX_IMAGE_COUNT, MAX_SAMPLE_COUNT = 20_000, 26_000
SUPPORT_VECTOR_COUNT = 900
LOGIT_PER_MARGIN = 2.0
VALIDATION_RECALL = 0.85
"""The fraction of the color validation images with a flame candidate that score 0.5 or more."""


def train_asvm(
    directories: Sequence[Path],
    validation_directory: Path,
    output_directory: Path,
    seed: int = 0,
    split: str | None = None,
) -> Path:
    """Writes `asvm.npz` and its reference set to `output_directory`. Returns its path."""
    validation_images = read_yolo_dataset(validation_directory, default_split="val")
    images = [image for directory in directories for image in read_yolo_dataset(directory, split)]
    Random(seed).shuffle(images)
    features, labels = [], []
    for example in generate_examples(
        images[:MAX_IMAGE_COUNT], MONOCHROME_FRACTION, seed, FADED_FRACTION
    ):
        features += list(extract_features(example.crops))
        labels += [(example.is_positive, example.is_monochrome)] * len(example.crops)
    if len({is_positive for is_positive, _ in labels[:MAX_SAMPLE_COUNT]}) < 2:
        raise UsageError(
            "A-SVM needs images with flames, and negative images with lamps or similar objects"
        )
    is_positive, is_monochrome = np.array(labels[:MAX_SAMPLE_COUNT]).T
    svm = _fit_svm(np.array(features[:MAX_SAMPLE_COUNT]), is_positive, is_monochrome, seed)

    color_examples, monochrome_examples = (
        [
            example
            for example in generate_examples(validation_images, fraction, seed)
            if example.is_positive
        ]
        for fraction in (0, 1)
    )
    if not color_examples:
        raise UsageError(
            f"{validation_directory}: no image here has a flame to set the threshold on"
        )
    image_logits = [svm.classify_crops(example.crops)[0].max() for example in color_examples]
    svm = replace(svm, bias=svm.bias - float(np.quantile(image_logits, 1 - VALIDATION_RECALL)))
    path = output_directory / "asvm.npz"
    write_file_atomically(path, svm.to_bytes(), private=False)
    positives = [
        (crop, FLAME, example.is_monochrome)
        for example in color_examples + monochrome_examples
        for crop in example.crops
    ]
    write_reference(CropScorer.from_registry(ModelRegistry(str(path)), "asvm"), positives)
    return path


def _fit_svm(
    features: Floats, is_positive: np.ndarray, is_monochrome: np.ndarray, seed: int
) -> SvmModel:
    mean, std = features.mean(0), features.std(0) + 1e-3
    standardized = (features - mean) / std
    # Balances the two classes separately for color and for monochrome, where flames are rarer.
    group = is_positive + 2 * is_monochrome
    weights = np.bincount(is_monochrome)[is_monochrome.astype(int)] / (
        2 * np.bincount(group)[group]
    )
    classifier = SVC(C=COST, gamma=GAMMA, cache_size=500).fit(standardized, is_positive, weights)
    # Reduced-set approximation: regress the decision function on a subset of support vectors.
    vectors = round_to_float16(
        np.random.default_rng(seed).permutation(classifier.support_vectors_)[:SUPPORT_VECTOR_COUNT]
    )
    logits = LOGIT_PER_MARGIN * classifier.decision_function(standardized)
    reduced = Ridge(0.01).fit(
        compute_rbf_kernel(standardized, vectors, GAMMA).astype(np.float64), logits
    )
    expansion = RbfExpansion(vectors, reduced.coef_.astype(np.float32), GAMMA)
    return SvmModel(mean, std, expansion, float(reduced.intercept_))
