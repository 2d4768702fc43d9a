"""Reference positives: one model's features of real fires, which no adaptation may lose."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from firewatchd.adaptation.crop_scorer import CropScorer, HazardIndices
from firewatchd.core.frame import Pixels
from firewatchd.core.npz_format import NpzFormatError, open_npz, pack_npz
from firewatchd.vision.rbf import Floats, round_to_float16

_KIND = "set of reference fires"


def get_reference_path(model_path: Path) -> Path:
    return model_path.with_suffix(".reference.npz")


@dataclass(frozen=True, slots=True)
class ReferenceSet:
    """Holds no images, and only the fires that the unadapted model accepts."""

    model_digest: str
    logits: Floats
    features: Floats
    hazards: HazardIndices
    is_monochrome: NDArray[np.bool_]

    @classmethod
    def from_crops(
        cls,
        scorer: CropScorer,
        crops: Pixels,
        hazards: HazardIndices,
        is_monochrome: NDArray[np.bool_],
    ) -> ReferenceSet:
        logits, features = scorer.score_crops(crops, hazards)
        is_accepted = logits > 0
        return cls(
            scorer.compute_digest(),
            logits[is_accepted],
            round_to_float16(features[is_accepted]),
            hazards[is_accepted],
            is_monochrome[is_accepted],
        )

    def to_bytes(self) -> bytes:
        return pack_npz(
            _KIND,
            {"model": self.model_digest},
            odds=self.logits,
            features=self.features.astype(np.float16),
            hazards=self.hazards,
            gray=self.is_monochrome,
        )

    @classmethod
    def load(cls, scorer: CropScorer) -> ReferenceSet:
        """Reads the file beside the scorer's model. Raises NpzFormatError."""
        path = get_reference_path(scorer.model_path)
        with open_npz(path, _KIND) as (metadata, arrays):
            if (model_digest := metadata["model"]) != scorer.compute_digest():
                command = "reference" if scorer.engine == "detector" else "train --model asvm"
                raise NpzFormatError(
                    f"{path}: made for another {scorer.model_path.name}. Run firewatchd {command}"
                )
            features = arrays["features"].astype(np.float32)
            return cls(model_digest, arrays["odds"], features, arrays["hazards"], arrays["gray"])
