"""The crop classifier, which scores each candidate from its crop and edge channels."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np
from numpy.typing import NDArray

from firewatchd.core.frame import Pixels
from firewatchd.inference.backend import InferenceSession
from firewatchd.vision.crops import add_edge_channels
from firewatchd.vision.score_fusion import ScoreCalibration

MIN_PROBABILITY = 1e-4
"""Bounds the logits to about ±9.2."""


def convert_to_logits(probabilities: NDArray[np.float32]) -> NDArray[np.float32]:
    clipped = probabilities.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return np.log(clipped / (1 - clipped))


class Verifier:
    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        metadata = session.info.read_export_metadata()
        stored = metadata.get("calibration", {})  # A stored file may have keys that are unused.
        names = stored.keys() & {field.name for field in fields(ScoreCalibration)}
        self.calibration = ScoreCalibration(**{name: stored[name] for name in names})

    def classify_crops(
        self, crops: Sequence[Pixels]
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Returns (n, hazards) logits and (n, width) embeddings for n >= 1 `extract_crop`s."""
        batch = np.stack([add_edge_channels(crop) for crop in crops])
        scores, embeddings = self.session.run_batch(batch)
        return convert_to_logits(scores), embeddings
