"""The confirmer, a DINOv2 classifier for the crops of a candidate that is about to alarm."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from firewatchd.core.frame import Pixels
from firewatchd.core.results import HAZARDS
from firewatchd.inference.backend import InferenceSession
from firewatchd.inference.verifier import convert_to_logits


class Confirmer:
    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        thresholds = session.info.read_export_metadata()["thresholds"]
        probabilities = np.array([thresholds[hazard] for hazard in HAZARDS], np.float32)
        self._threshold_logits = convert_to_logits(probabilities)

    def score_crops(self, crops: Sequence[Pixels]) -> NDArray[np.float32]:
        """Returns (n, hazards) logits for n >= 1 `extract_crop`s. The model's threshold is 0."""
        # Activations are quantized per batch, so a batch would make the scores interdependent.
        scores = np.concatenate([self.session.run_batch(crop[None])[0] for crop in crops])
        return convert_to_logits(scores) - self._threshold_logits
