"""All of a camera's adaptation sets, fitted to one model."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from firewatchd.adaptation.adaptation_set import AdaptationEffect, AdaptationSet
from firewatchd.adaptation.crop_scorer import CropScorer, HazardIndices
from firewatchd.adaptation.fitting import (
    AdaptationRejectedError,
    AdapterFitter,
    append_class_feature,
)
from firewatchd.adaptation.region import AdaptedRegion
from firewatchd.core.detections import Boxes
from firewatchd.vision.rbf import Floats, RbfExpansion

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class FittedAdapter:
    model_digest: str
    set_numbers: tuple[int, ...]
    """Of the sets that were in force at the fit, including any that it left out."""
    expansions: tuple[tuple[AdaptedRegion | None, RbfExpansion], ...]
    """Each applies in its region or, with None, in the whole image."""
    delayed_regions: tuple[AdaptedRegion, ...]

    def adjust_logits(self, features: Floats, hazards: HazardIndices, boxes: Boxes) -> Floats:
        """Returns (n,) logit offsets for (n, width) `features` at (n, 4) normalized `boxes`."""
        features = append_class_feature(features, hazards)
        offsets, regional_offsets = np.zeros((2, len(features)), np.float32)
        for region, expansion in self.expansions:
            if region is None:
                offsets += expansion(features)
            elif (is_inside := region.match_boxes(hazards, boxes)).any():
                # Sets of one object do not add up: each was validated alone.
                regional_offsets = np.minimum(regional_offsets, is_inside * expansion(features))
        return offsets + regional_offsets


def fit_adapter(
    sets: Mapping[int, AdaptationSet], set_numbers: tuple[int, ...], scorer: CropScorer
) -> FittedAdapter:
    """Fits `sets`, by number. One that fails validation is logged and left out."""
    fitter = AdapterFitter(scorer)
    expansions: list[tuple[AdaptedRegion | None, RbfExpansion]] = []
    delayed_regions = []
    if appearance_sets := select_appearance_sets(sets, fitter):
        expansions.append((None, fitter.fit(appearance_sets)[0]))
    for number, adaptation_set in sets.items():
        if not (region := adaptation_set.region):
            continue
        if adaptation_set.effect is AdaptationEffect.DELAY:
            delayed_regions.append(region)
            continue
        try:
            expansions.append((region, fitter.fit([adaptation_set])[0]))
        except AdaptationRejectedError as error:
            log.error("adaptation %d is left out: %s", number, error)
    digest = scorer.compute_digest()
    return FittedAdapter(digest, set_numbers, tuple(expansions), tuple(delayed_regions))


def select_appearance_sets(
    sets: Mapping[int, AdaptationSet], fitter: AdapterFitter
) -> list[AdaptationSet]:
    """Returns the sets without a region that pass validation together, the oldest first."""
    candidates = {number: item for number, item in sets.items() if not item.region}
    try:
        fitter.fit([*candidates.values()])
        return [*candidates.values()]
    except AdaptationRejectedError:
        selected: list[AdaptationSet] = []
    for number, adaptation_set in candidates.items():
        try:
            fitter.fit([*selected, adaptation_set])
            selected.append(adaptation_set)
        except AdaptationRejectedError as error:
            log.error("adaptation %d is left out: %s", number, error)
    return selected
