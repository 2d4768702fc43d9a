"""Adds to the SVM's logit what one frame cannot show: whether a candidate flickers."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from firewatchd.core.detections import Boxes, compute_ios, compute_iou
from firewatchd.core.frame import Pixels
from firewatchd.vision.flicker import FlickerPatch, is_probable_flame
from firewatchd.vision.rbf import Floats

NEUTRAL_FLICKER = 0.38
LOGIT_PER_FLICKER = 9.0
MAX_FLICKER_LOGIT = 2.5
PRIOR_LOGIT = 1.0
"""Added for a candidate without an earlier patch, so that a weak one can start a track."""
MIN_CANDIDATE_LOGIT = -3.0
"""No flicker can lift a candidate below this, so none is measured."""
NEIGHBOR_COUNT = 2
HISTORY_LENGTH, HISTORY_SECONDS = 96, 4.0
MIN_OVERLAP = 0.3


class _HistoryEntry(NamedTuple):
    t: float
    box: np.ndarray
    patch: FlickerPatch
    flicker: float | None


class FlickerScorer:
    def __init__(self) -> None:
        self._history: deque[_HistoryEntry] = deque(maxlen=HISTORY_LENGTH)

    def adjust_logits(
        self,
        t: float,
        boxes: Boxes,
        crops: Sequence[Pixels],
        logits: Floats,
        adaptation_offsets: Floats,
        tracked_boxes: Boxes,
    ) -> Floats:
        """Returns the (n,) `logits` of `boxes`, raised by flicker and lowered by its absence.

        A negative adaptation offset applies only to a candidate that was measured to flicker
        less than a flame, so a fire that resembles a learned lamp still alarms.
        """
        history = [entry for entry in self._history if 0 < abs(t - entry.t) < HISTORY_SECONDS]
        history_boxes = np.reshape([entry.box for entry in history], (-1, 4))
        is_tracked = compute_ios(boxes, tracked_boxes).max(1, initial=0) > MIN_OVERLAP
        is_comparable = (compute_ios(boxes, history_boxes) > MIN_OVERLAP) & is_tracked[:, None]
        is_same_object = compute_iou(boxes, history_boxes) > MIN_OVERLAP
        flicker_logits = np.full(len(boxes), PRIOR_LOGIT, np.float32)
        offsets = adaptation_offsets.clip(0)
        for index in np.flatnonzero(logits + offsets > MIN_CANDIDATE_LOGIT).tolist():
            patch = FlickerPatch(crops[index])
            earlier_patches = [history[n].patch for n in np.flatnonzero(is_comparable[index])]
            residual = patch.compute_residual(earlier_patches, NEIGHBOR_COUNT)
            self._history.append(_HistoryEntry(t, boxes[index], patch, residual))
            earlier_residuals = [history[n].flicker for n in np.flatnonzero(is_same_object[index])]
            if residuals := sorted(r for r in (residual, *earlier_residuals) if r is not None):
                # The lower quartile: a passer-by makes a rigid object flicker at times.
                flicker = residuals[len(residuals) // 4]
                flicker_logits[index] = LOGIT_PER_FLICKER * (flicker - NEUTRAL_FLICKER)
                if not is_probable_flame(logits[index], flicker):
                    offsets[index] = adaptation_offsets[index]
        return logits + offsets + flicker_logits.clip(-MAX_FLICKER_LOGIT, MAX_FLICKER_LOGIT)
