"""Gradient-boosted decision trees, evaluated with NumPy alone."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, slots=True)
class TreeEnsemble:
    """Complete binary trees of one depth. The children of node i are 2i + 1 and 2i + 2."""

    feature_indices: np.ndarray
    """(tree_count, 2**depth - 1): the feature that each inner node tests."""
    thresholds: np.ndarray
    """(tree_count, 2**depth - 1): a larger value goes to the second child."""
    leaf_values: np.ndarray
    """(tree_count, 2**depth): each leaf's term of the logit."""

    def compute_logit(self, features: np.ndarray) -> float:
        """Returns the logit of one (feature_count,) vector."""
        tree_count, inner_count = self.thresholds.shape
        trees, nodes = np.arange(tree_count), np.zeros(tree_count, np.intp)
        for _ in range(inner_count.bit_length()):
            is_larger = features[self.feature_indices[trees, nodes]] > self.thresholds[trees, nodes]
            nodes = 2 * nodes + 1 + is_larger
        return float(self.leaf_values[trees, nodes - inner_count].sum())
