"""Logic-consistency filtering: a label that contradicts the crops of its region is not learned."""

import numpy as np

from firewatchd.adaptation.crop_scorer import CropScorer
from firewatchd.core.detections import FLAME
from firewatchd.core.frame import Pixels
from firewatchd.vision.flicker import MIN_FLICKER, is_probable_flame, measure_flicker

MAX_COMPARED_CROPS = 16
MIN_CERTAIN_CROPS = 4
MAX_CERTAIN_FLICKER = MIN_FLICKER / 2
"""A flame candidate that flickers less, over MIN_CERTAIN_CROPS or more, is no real flame."""
MIN_SMOKE_LOGIT = 1.0
"""Motion does not separate smoke from steam, so the classifier's score decides."""


def is_static(crops: Pixels) -> bool:
    """Whether a region that is labeled as fire changes too little to be one."""
    return measure_flicker(crops[:MAX_COMPARED_CROPS]) < MIN_FLICKER


def is_probable_fire(scorer: CropScorer, crops: Pixels, hazard: int) -> bool:
    """Whether a region that is labeled as free of fire has both its appearance and its motion."""
    crops = crops[-MAX_COMPARED_CROPS:]
    logits, _ = scorer.score_crops(crops, np.full(len(crops), hazard))
    logit, flicker = float(np.median(logits)), measure_flicker(crops)
    if hazard == FLAME:
        return is_probable_flame(logit, flicker)
    return logit > MIN_SMOKE_LOGIT and flicker >= MIN_FLICKER / 2


def could_be_fire(crops: Pixels, hazard: int) -> bool:
    """Whether a false alarm's crops leave any doubt. Slow smoke looks static, so it always does."""
    if hazard != FLAME or len(crops) < MIN_CERTAIN_CROPS:
        return True
    return measure_flicker(crops[-MAX_COMPARED_CROPS:]) >= MAX_CERTAIN_FLICKER
