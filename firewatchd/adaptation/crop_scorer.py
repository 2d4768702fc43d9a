"""One interface to the crop classifier of either engine: crops in, logits and features out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from firewatchd.core.digests import compute_file_digest
from firewatchd.core.frame import Pixels
from firewatchd.core.results import EngineName
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.vision.rbf import Floats

HazardIndices = NDArray[np.intp]

BATCH_SIZE = 64
ASSUMED_DETECTOR_LOGIT = 0.8
"""A stored crop has no detector score, so it is fused with one that is typical of a fire."""


@dataclass(frozen=True, slots=True)
class CropScorer:
    engine: EngineName
    model_path: Path
    score_batch: Callable[[Sequence[Pixels], HazardIndices], tuple[Floats, Floats]]

    @classmethod
    def from_registry(cls, models: ModelRegistry, engine: EngineName) -> CropScorer:
        """Raises ModelError."""
        if engine == "asvm":
            svm = models.get_svm()
            return cls(engine, models.svm_path, lambda crops, _: svm.classify_crops(crops))
        verifier = models.get_verifier()
        calibration = verifier.calibration

        def score_batch(crops: Sequence[Pixels], hazards: HazardIndices) -> tuple[Floats, Floats]:
            logits, embeddings = verifier.classify_crops(crops)
            hazard_logits = logits[np.arange(len(crops)), hazards]
            fused_logits = calibration.fuse_logits(ASSUMED_DETECTOR_LOGIT, hazard_logits)
            return fused_logits.astype(np.float32), embeddings

        return cls(engine, models.verifier_path, score_batch)

    def score_crops(self, crops: Pixels, hazards: HazardIndices) -> tuple[Floats, Floats]:
        """Returns (n,) unadapted logits and (n, width) features for n > 0 BGR `crops`."""
        results = [
            self.score_batch(list(crops[list(indices)]), hazards[list(indices)])
            for indices in batched(range(len(crops)), BATCH_SIZE, strict=False)
        ]
        logits, features = map(np.concatenate, zip(*results, strict=True))
        return logits, features

    def compute_digest(self) -> str:
        """Identifies the model file to which features, and so fits, belong."""
        return compute_file_digest(self.model_path)
