"""Fits the temporal verifier's trees on motion features."""

from collections.abc import Sequence

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from firewatchd.training.temporal.examples import Example
from firewatchd.vision.tree_ensemble import TreeEnsemble

TREE_COUNT, TREE_DEPTH = 300, 5
MINED_WEIGHT = 4.0
"""Of a mined example against a generated one. The many generated ones would otherwise make the
trees worse on real tracks."""


def get_feature_matrix(examples: Sequence[Example]) -> np.ndarray:
    return np.array([list(example.features.values()) for example in examples])


def fit_classifier(examples: Sequence[Example], seed: int) -> HistGradientBoostingClassifier:
    classifier = HistGradientBoostingClassifier(
        max_iter=TREE_COUNT,
        learning_rate=0.08,
        max_depth=TREE_DEPTH,
        max_leaf_nodes=None,
        min_samples_leaf=30,
        max_features=0.2,
        max_bins=63,
        l2_regularization=3,
        early_stopping=False,
        random_state=seed,
    )
    labels = [each.is_positive for each in examples]
    weights = [MINED_WEIGHT if each.source else 1.0 for each in examples]
    return classifier.fit(get_feature_matrix(examples), labels, weights)


def cross_validate(examples: Sequence[Example], seed: int) -> np.ndarray:
    """Returns each example's logit from trees that saw nothing of its fold."""
    folds = np.array([example.fold for example in examples])
    matrix, logits = get_feature_matrix(examples), np.zeros(len(examples))
    for fold in np.unique(folds):
        classifier = fit_classifier([each for each in examples if each.fold != fold], seed)
        logits[folds == fold] = classifier.decision_function(matrix[folds == fold])
    return logits


def export_trees(classifier: HistGradientBoostingClassifier) -> TreeEnsemble:
    """Returns the classifier's trees, with each early leaf repeated down to TREE_DEPTH."""
    # scikit-learn has no public access to these trees. A test compares the two predictions.
    trees = [predictor.nodes for (predictor,) in classifier._predictors]
    inner_count = 2**TREE_DEPTH - 1
    layouts = []
    for nodes in trees:
        indices = [0]
        for position in range(inner_count):
            node = nodes[index := indices[position]]
            indices += [index, index] if node["is_leaf"] else [node["left"], node["right"]]
        layouts.append(nodes[indices])
    inner, leaves = np.split(np.array(layouts), [inner_count], axis=1)
    bias = classifier._baseline_prediction.item() / len(trees)
    return TreeEnsemble(
        inner["feature_idx"].astype(np.int16),
        inner["num_threshold"].copy(),
        (leaves["value"] + bias).astype(np.float32),
    )
