"""Fits an RBF perturbation of a classifier's logit, and validates it on reference positives."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from firewatchd.adaptation.adaptation_set import AdaptationSet
from firewatchd.adaptation.crop_scorer import CropScorer, HazardIndices
from firewatchd.adaptation.reference_set import ReferenceSet
from firewatchd.adaptation.solver import solve_dual
from firewatchd.core.errors import UserError
from firewatchd.core.frame import Pixels
from firewatchd.core.results import HAZARDS
from firewatchd.vision.rbf import Floats, RbfExpansion, compute_squared_distances, round_to_float16

COST = 10.0
MARGIN_LOGIT = 2.0
"""The desired magnitude of a training crop's adapted logit."""
MAX_ANCHOR_LOGIT = 1.5
"""An anchor is held at its own logit, or at this if that is less."""
GAMMA_SCALES = (5.0, 12.0)
"""The kernel's gamma, times the median squared distance between reference positives.

A wide kernel generalizes to similar objects, so the first that passes validation is used.
"""
MIN_HOLDOUT_LOGIT = 0.7
"""A positive that the unadapted model barely accepts would be lost to any change."""
MAX_LOST_RATIO = 0.04
"""Of the holdout positives of each hazard, in color and in monochrome."""
MIN_CROP_COUNT = 64
"""A smaller set is filled up to this with shifted, scaled and brightened copies."""
MAX_SAMPLE_COUNT = 3000
MAX_EXPANSION_BYTES = 48_000
_CLASS_SQUARED_DISTANCE = 1000.0


class AdaptationRejectedError(UserError):
    """An adaptation could make the camera miss fires."""


@dataclass(frozen=True, slots=True)
class ValidationResult:
    holdout_count: int
    lost_count: int


class _Samples(NamedTuple):
    features: Floats
    labels: Floats
    """+1 or -1."""
    margin_violations: Floats


def append_class_feature(features: Floats, hazards: HazardIndices) -> Floats:
    """Separates the hazards so far in feature space that a fit to one leaves the other alone."""
    class_feature = hazards * np.float32(_CLASS_SQUARED_DISTANCE**0.5)
    return np.column_stack([features, class_feature]).astype(np.float32)


class AdapterFitter:
    """The first half of the reference positives anchors each fit, and the second validates it."""

    def __init__(self, scorer: CropScorer) -> None:
        self._scorer = scorer
        self._reference = reference = ReferenceSet.load(scorer)
        features = append_class_feature(reference.features, reference.hazards)
        self._reference_features = round_to_float16(features)
        self._anchor_count = len(features) // 2
        subset = reference.features[:: len(features) // 300 + 1]
        self._median_squared_distance = float(np.median(compute_squared_distances(subset, subset)))
        # Each entry keeps its set alive, so that no other object can take its id.
        self._samples_by_set_id: dict[int, tuple[AdaptationSet, _Samples]] = {}

    def fit(self, sets: Sequence[AdaptationSet]) -> tuple[RbfExpansion, ValidationResult]:
        """Returns an expansion over `append_class_feature`. Raises AdaptationRejectedError."""
        anchor_logits = self._reference.logits[: self._anchor_count]
        anchors = _Samples(
            self._reference_features[: self._anchor_count],
            np.ones_like(anchor_logits),
            np.minimum(MAX_ANCHOR_LOGIT - anchor_logits, 0),
        )
        parts = [anchors]
        for samples in map(self._get_samples, sets):
            hardest = np.argsort(-samples.margin_violations)[: MAX_SAMPLE_COUNT // len(sets) + 1]
            parts.append(_Samples(*(array[hardest] for array in samples)))
        features, labels, violations = map(np.concatenate, zip(*parts, strict=True))
        max_support_count = MAX_EXPANSION_BYTES // (2 * features.shape[1] + 4)
        squared_distances = compute_squared_distances(features, features)

        def fit_with_scale(gamma_scale: float) -> tuple[RbfExpansion, ValidationResult]:
            gamma = gamma_scale / self._median_squared_distance
            kernel = np.exp(-gamma * squared_distances)
            weights = labels * solve_dual(kernel, labels, violations, COST, max_support_count)
            is_used = weights != 0
            expansion = RbfExpansion(features[is_used], weights[is_used].astype(np.float32), gamma)
            return expansion, self._validate(expansion)

        for gamma_scale in GAMMA_SCALES[:-1]:
            with suppress(AdaptationRejectedError):
                return fit_with_scale(gamma_scale)
        return fit_with_scale(GAMMA_SCALES[-1])

    def _get_samples(self, adaptation_set: AdaptationSet) -> _Samples:
        if cached := self._samples_by_set_id.get(id(adaptation_set)):
            return cached[1]
        stored_count = len(adaptation_set.crops)
        indices = np.arange(max(stored_count, MIN_CROP_COUNT)) % stored_count
        crops, hazards = adaptation_set.crops[indices], adaptation_set.hazards[indices]
        rng = np.random.default_rng(0)
        for index in range(stored_count, len(indices)):
            crops[index] = _augment_crop(crops[index], rng)
        logits, features = self._scorer.score_crops(crops, hazards)
        labels = np.where(adaptation_set.is_positive[indices], 1, -1).astype(np.float32)
        features = round_to_float16(append_class_feature(features, hazards))
        samples = _Samples(features, labels, MARGIN_LOGIT - labels * logits)
        self._samples_by_set_id[id(adaptation_set)] = adaptation_set, samples
        return samples

    def _validate(self, expansion: RbfExpansion) -> ValidationResult:
        reference = self._reference
        is_holdout = reference.logits > MIN_HOLDOUT_LOGIT
        is_holdout[: self._anchor_count] = False
        is_lost = is_holdout & (reference.logits + expansion(self._reference_features) <= 0)
        for hazard_index, hazard in enumerate(HAZARDS):
            for is_monochrome, light in ((False, "in color"), (True, "in night vision")):
                is_member = is_holdout & (reference.hazards == hazard_index)
                is_member &= reference.is_monochrome == is_monochrome
                lost_count, member_count = (is_lost & is_member).sum(), is_member.sum()
                if lost_count > max(MAX_LOST_RATIO * member_count, 1):
                    raise AdaptationRejectedError(
                        f"the camera would miss {lost_count} of {member_count} reference fires "
                        f"({hazard} {light})"
                    )
        return ValidationResult(int(is_holdout.sum()), int(is_lost.sum()))


def _augment_crop(crop: Pixels, rng: np.random.Generator) -> Pixels:
    """Imitates the next detection of the same object: another box, and another exposure."""
    size = len(crop)
    transform = cv2.getRotationMatrix2D((size / 2, size / 2), 0, rng.uniform(0.9, 1.2))
    transform[:, 2] += rng.normal(0, 3, 2)
    warped = cv2.warpAffine(crop, transform, (size, size), borderMode=cv2.BORDER_REFLECT)
    return cv2.convertScaleAbs(warped, alpha=rng.uniform(0.92, 1.08))
