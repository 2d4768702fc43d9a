"""Sums of RBF kernels: an SVM's decision function, and what adaptation adds to one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firewatchd.core.npz_format import require

Floats = NDArray[np.float32]


def compute_squared_distances(a: Floats, b: Floats) -> Floats:
    """Returns the (len(a), len(b)) squared distances between the rows of `a` and `b`."""
    return np.maximum((a * a).sum(1)[:, None] + np.einsum("nk,nk->n", b, b) - 2 * a @ b.T, 0)


def compute_rbf_kernel(a: Floats, b: Floats, gamma: float) -> Floats:
    return np.exp(-gamma * compute_squared_distances(a, b))


def round_to_float16(vectors: Floats) -> Floats:
    """Rounds to the stored precision, so that saving a model does not change its decisions."""
    return vectors.astype(np.float16).astype(np.float32)


@dataclass(frozen=True, slots=True)
class RbfExpansion:
    vectors: Floats
    """(n, width) support vectors."""
    weights: Floats
    gamma: float

    def __call__(self, features: Floats) -> Floats:
        """Returns the (n,) weighted kernel sums for (n, width) `features`."""
        return compute_rbf_kernel(features, self.vectors, self.gamma) @ self.weights

    def to_arrays(self, prefix: str = "") -> dict[str, Any]:
        named = {"vectors": self.vectors.astype(np.float16), "weights": self.weights}
        return {prefix + name: value for name, value in (named | {"gamma": self.gamma}).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], prefix: str = "") -> RbfExpansion:
        """Reads the result of `to_arrays`. For use inside `open_npz`."""
        vectors, weights = (arrays[prefix + n].astype(np.float32) for n in ("vectors", "weights"))
        gamma = float(arrays[prefix + "gamma"])
        require(vectors.ndim == 2 and weights.shape == vectors.shape[:1])
        require(0 < gamma < np.inf and np.isfinite(vectors).all() and np.isfinite(weights).all())
        return cls(vectors, weights, gamma)
