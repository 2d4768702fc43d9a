"""Fits the trees on motion features, and the calibration on their cross-validated logits."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from sklearn.ensemble import HistGradientBoostingClassifier

from firewatchd.inference.temporal_model import build_calibration_inputs
from firewatchd.training.temporal.examples import Example
from firewatchd.vision.tree_ensemble import TreeEnsemble

TREE_COUNT, TREE_DEPTH = 300, 5
PRIOR_WEIGHTS = np.array([1.0, 6.0, 1.0, -4.0])
"""The calibration of a source without examples. Those with few are pulled toward it."""
PRIOR_PRECISIONS = np.array([4.0, 0.1, 0.5, 0.05])
MIN_WEIGHTS = (0.5, 0.0, 0.0, None)
"""No input may count against a fire, and motion must always count."""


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
    return classifier.fit(get_feature_matrix(examples), [each.is_positive for each in examples])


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


def fit_calibration(examples: Sequence[Example], motion_logits: np.ndarray) -> list[float]:
    """Returns the weights of a logistic regression on `build_calibration_inputs`.

    The classes are balanced halfway, in log-odds: the clips understate how often a fire is found
    by proposals alone, while the number of false candidates of each source is real.
    """
    inputs = np.reshape(
        [
            build_calibration_inputs(logit, example.score_inputs)
            for example, logit in zip(examples, motion_logits, strict=True)
        ],
        (-1, len(PRIOR_WEIGHTS)),
    )
    signs = np.array([1 if example.is_positive else -1 for example in examples])
    class_ratio = ((signs < 0).sum() + 1) / ((signs > 0).sum() + 1)
    example_weights = class_ratio ** (signs / 4)

    def compute_loss(weights: np.ndarray) -> float:
        prior = PRIOR_PRECISIONS @ (weights - PRIOR_WEIGHTS) ** 2 / 2
        return example_weights @ np.logaddexp(0, -signs * (inputs @ weights)) + prior

    bounds = [(low, None) for low in MIN_WEIGHTS]
    return minimize(compute_loss, PRIOR_WEIGHTS, bounds=bounds).x.round(3).tolist()
