"""Combines the detector's and the crop classifier's scores. Every function is pure."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from firewatchd.core.detections import Scores


@dataclass(frozen=True, slots=True)
class ScoreCalibration:
    """Belongs to a crop classifier: the `calibration` object in its ONNX metadata."""

    verifier_weight: float = 0.5
    """The crop classifier's share of the fused logit."""
    infrared_flame_logit: float = 0.8
    """Added for a flame in monochrome video, where both networks are less confident."""
    infrared_can_lower: bool = True
    """Whether the crop classifier may lower a flame's score in a monochrome frame."""

    def fuse_logits(
        self,
        detector_logits: ArrayLike,
        verifier_logits: ArrayLike,
        is_infrared_flame: ArrayLike = False,
    ) -> NDArray[np.floating]:
        """Returns the fused logits. The arguments are (n,) arrays or scalars."""
        detector_logits = np.asarray(detector_logits)
        weight = self.verifier_weight
        fused = (1 - weight) * detector_logits + weight * np.asarray(verifier_logits)
        infrared = fused if self.infrared_can_lower else np.maximum(fused, detector_logits)
        return np.where(is_infrared_flame, infrared + self.infrared_flame_logit, fused)


def convert_to_logits(confidence: Scores) -> Scores:
    """Returns finite logits for confidences above 0 and up to 1."""
    return np.log(confidence / (1.0001 - confidence))


def convert_to_confidence(logits: NDArray[np.floating]) -> Scores:
    return (0.5 + 0.5 * np.tanh(logits / 2)).astype(np.float32)
