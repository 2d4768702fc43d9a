"""The one decision: a logistic model over the scores of all stages, monotone in each."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from firewatchd.core.errors import ModelError
from firewatchd.core.npz_format import NpzFormatError, open_npz, pack_npz, require
from firewatchd.core.results import HAZARDS, EngineName, Hazard

NPZ_KIND = "decision model"
MIN_SEMANTIC_LOGIT, MAX_SEMANTIC_LOGIT, MAX_MOTION_LOGIT = -2.0, 5.0, 4.0
"""A stage's logit counts only this far, so that none is a veto."""
STAGE_SETS = ("all", "no_semantic", "no_motion", "engine_only")
"""Each has its own weights. `verify: false`, a still image and a failed model each lack a stage."""
INPUT_NAMES = (
    *("detector", "asvm", "semantic", "motion", "bias"),
    *(f"infrared_{name}" for name in ("detector", "asvm", "semantic", "motion", "bias")),
    "asvm_bias",
)


@dataclass(frozen=True, slots=True)
class Evidence:
    """What the stages say about one object. None: that stage is not available."""

    hazard: Hazard
    engine: EngineName
    confidence: float
    """The detector's and the crop classifier's fused score, or the A-SVM's, from 0 to 1."""
    semantic_logit: float | None
    motion_logit: float | None
    is_infrared: bool

    @property
    def stage_set(self) -> str:
        return STAGE_SETS[(self.semantic_logit is None) + 2 * (self.motion_logit is None)]

    def build_inputs(self) -> np.ndarray:
        """Returns the values of INPUT_NAMES. Color and infrared have their own weights."""
        is_asvm = self.engine == "asvm"
        scores = np.array(
            [
                self.confidence * (not is_asvm),
                self.confidence * is_asvm,
                np.clip(self.semantic_logit or 0, MIN_SEMANTIC_LOGIT, MAX_SEMANTIC_LOGIT),
                np.clip(self.motion_logit or 0, -MAX_MOTION_LOGIT, MAX_MOTION_LOGIT),
                1,
            ]
        )
        return np.array([*scores * (not self.is_infrared), *scores * self.is_infrared, is_asvm])


@dataclass(frozen=True, slots=True)
class DecisionModel:
    weights: Mapping[Hazard, Mapping[str, Sequence[float]]]
    """By hazard and by each of STAGE_SETS, in the order of INPUT_NAMES."""
    fitted_to: Mapping[str, str] = field(default_factory=dict)
    """The digests of the models whose scores it was fitted to, by file name."""

    def compute_logit(self, evidence: Evidence) -> float:
        """Returns the logit that the object is a fire of its hazard."""
        return float(evidence.build_inputs() @ self.weights[evidence.hazard][evidence.stage_set])

    def serialize(self) -> bytes:
        return pack_npz(NPZ_KIND, asdict(self))

    @classmethod
    def load(cls, path: Path) -> DecisionModel:
        """Raises ModelError if the file is missing or damaged."""
        try:
            with open_npz(path, NPZ_KIND) as (metadata, _):
                model = cls(**metadata)
                weights = np.array([[model.weights[h][s] for s in STAGE_SETS] for h in HAZARDS])
                require(weights.shape[2] == len(INPUT_NAMES) and np.isfinite(weights).all())
                return model
        except NpzFormatError as error:
            raise ModelError(f"{error}. Reinstall firewatchd.") from None
