"""The temporal verifier's weights: trees over a track's motion features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path

import numpy as np

from firewatchd.core.errors import ModelError
from firewatchd.core.npz_format import NpzFormatError, open_npz, pack_npz, require
from firewatchd.core.results import HAZARDS, Hazard
from firewatchd.vision.tree_ensemble import TreeEnsemble

NPZ_KIND = "temporal model"


@dataclass(frozen=True, slots=True)
class TemporalModel:
    feature_names: Sequence[str]
    trees: Mapping[Hazard, TreeEnsemble]
    fitted_to: Mapping[str, str] = field(default_factory=dict)
    """The digests of the models that found its training tracks, by file name."""

    def compute_motion_logit(self, hazard: Hazard, features: Mapping[str, float]) -> float:
        values = np.array([features[name] for name in self.feature_names])
        return float(self.trees[hazard].compute_logit(values))

    def serialize(self) -> bytes:
        arrays = {
            f"{hazard}_{each.name}": getattr(trees, each.name)
            for hazard, trees in self.trees.items()
            for each in fields(trees)
        }
        metadata = {"feature_names": self.feature_names, "fitted_to": self.fitted_to}
        return pack_npz(NPZ_KIND, metadata, **arrays)

    @classmethod
    def load(cls, path: Path) -> TemporalModel:
        """Raises ModelError if the file is missing or damaged."""
        try:
            with open_npz(path, NPZ_KIND) as (metadata, arrays):
                trees = {
                    hazard: TreeEnsemble(
                        *(arrays[f"{hazard}_{each.name}"] for each in fields(TreeEnsemble))
                    )
                    for hazard in HAZARDS
                }
                model = cls(metadata["feature_names"], trees, metadata.get("fitted_to", {}))
                features = dict.fromkeys(model.feature_names, 0.0)
                for hazard in HAZARDS:
                    require(np.isfinite(trees[hazard].leaf_values).all())
                    require(np.isfinite(model.compute_motion_logit(hazard, features)))
                return model
        except NpzFormatError as error:
            raise ModelError(f"{error}. Reinstall firewatchd.") from None
