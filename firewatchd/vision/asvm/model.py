"""The source model: an RBF SVM on standardized features."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from firewatchd.core.errors import ModelError
from firewatchd.core.frame import Pixels
from firewatchd.core.npz_format import NpzFormatError, open_npz, pack_npz, require
from firewatchd.vision.asvm.features import FEATURE_COUNT, extract_features
from firewatchd.vision.rbf import Floats, RbfExpansion

FILE_KIND = "A-SVM model"


@dataclass(frozen=True, slots=True)
class SvmModel:
    mean: Floats
    deviation: Floats
    expansion: RbfExpansion
    bias: float

    def classify_crops(self, crops: Sequence[Pixels]) -> tuple[Floats, Floats]:
        """Returns (n,) flame logits and the standardized features of n >= 1 `extract_crop`s."""
        features = (extract_features(crops) - self.mean) / self.deviation
        return self.expansion(features) + self.bias, features

    def to_bytes(self) -> bytes:
        arrays = self.expansion.to_arrays()
        arrays |= {"mean": self.mean, "deviation": self.deviation}
        return pack_npz(FILE_KIND, {"bias": self.bias}, **arrays)

    @classmethod
    def load(cls, path: Path) -> SvmModel:
        """Raises ModelError if the file is damaged or of another kind."""
        try:
            with open_npz(path, FILE_KIND) as (metadata, arrays):
                mean, deviation = arrays["mean"], arrays["deviation"]
                expansion = RbfExpansion.from_arrays(arrays)
                require(
                    mean.shape == deviation.shape == expansion.vectors.shape[1:] == (FEATURE_COUNT,)
                )
                return cls(mean, deviation, expansion, float(metadata["bias"]))
        except NpzFormatError as error:
            raise ModelError(str(error)) from None
