"""The temporal verifier's weights: trees over a track's motion features, and their calibration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from firewatchd.core.errors import ModelError
from firewatchd.core.npz_format import NpzFormatError, open_npz, pack_npz, require
from firewatchd.core.results import HAZARDS, Hazard
from firewatchd.vision.tree_ensemble import TreeEnsemble

NPZ_KIND = "temporal model"
MAX_MOTION_LOGIT = 6.0
"""Beyond it the trees extrapolate, so the calibration does not trust them further."""
MAX_SCORE_GAINS = {"detector": 1.8, "asvm": 1.8, "proposal": 1.0}
"""The most that the scores of single frames may add to the motion logit. A poster of a fire has
the highest scores, and a saturated lamp has middling ones."""
SOURCE_GROUPS = {
    "detector": "detector",
    "asvm": "asvm",
    "saturated_blob": "proposal",
    "flash": "proposal",
    "smoke_region": "proposal",
}
"""The sources of tracks that share a calibration."""


def build_calibration_inputs(motion_logit: float, score_inputs: np.ndarray) -> np.ndarray:
    """Returns the motion logit, the mean confidence, the matched fraction, and 1."""
    return np.array([np.clip(motion_logit, -MAX_MOTION_LOGIT, MAX_MOTION_LOGIT), *score_inputs, 1])


@dataclass(frozen=True, slots=True)
class TemporalModel:
    feature_names: Sequence[str]
    trees: Mapping[Hazard, TreeEnsemble]
    calibrations: Mapping[Hazard, Mapping[str, Sequence[float]]]
    """By hazard and source group: the weights of `build_calibration_inputs`."""

    def compute_motion_logit(self, hazard: Hazard, features: Mapping[str, float]) -> float:
        return self.trees[hazard].compute_logit(np.array([features[n] for n in self.feature_names]))

    def calibrate_logit(
        self, hazard: Hazard, source: str, motion_logit: float, score_inputs: np.ndarray
    ) -> float:
        """Returns the logit that a track from `source`, a key of SOURCE_GROUPS, is a fire."""
        group = SOURCE_GROUPS[source]
        weights = self.calibrations[hazard][group]
        logit = float(build_calibration_inputs(motion_logit, score_inputs) @ weights)
        return min(logit, float(motion_logit) + MAX_SCORE_GAINS[group])

    def serialize(self) -> bytes:
        arrays = {
            f"{hazard}_{field.name}": getattr(trees, field.name)
            for hazard, trees in self.trees.items()
            for field in fields(trees)
        }
        metadata = {"feature_names": self.feature_names, "calibrations": self.calibrations}
        return pack_npz(NPZ_KIND, metadata, **arrays)

    @classmethod
    def load(cls, path: Path) -> TemporalModel:
        """Raises ModelError if the file is missing or damaged."""
        try:
            with open_npz(path, NPZ_KIND) as (metadata, arrays):
                trees = {
                    hazard: TreeEnsemble(
                        *(arrays[f"{hazard}_{field.name}"] for field in fields(TreeEnsemble))
                    )
                    for hazard in HAZARDS
                }
                model = cls(trees=trees, **metadata)
                model._validate()
                return model
        except NpzFormatError as error:
            raise ModelError(f"{error}. Reinstall firewatchd.") from None

    def _validate(self) -> None:
        features = dict.fromkeys(self.feature_names, 0.0)
        for hazard in HAZARDS:
            require(np.isfinite(self.trees[hazard].leaf_values).all())
            motion_logit = self.compute_motion_logit(hazard, features)
            for source in SOURCE_GROUPS:
                require(np.isfinite(self.calibrate_logit(hazard, source, motion_logit, np.ones(2))))
