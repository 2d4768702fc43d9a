"""Fits the decision: a logistic regression in which no score may count against a fire."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from scipy.optimize import LinearConstraint, minimize

from firewatchd.core.results import Hazard
from firewatchd.inference.decision_model import INPUT_NAMES, STAGE_SETS, Evidence

PRIOR_WEIGHTS = {"detector": 4.0, "asvm": 4.0, "semantic": 1.0, "motion": 0.6, "bias": -2.0}
PRIOR_DEVIATIONS = {"detector": 2.0, "asvm": 2.0, "semantic": 0.1, "motion": 0.3, "bias": 3.0}
"""There are few tuning fires, so each weight is pulled toward its prior. The semantic score is
a logit of its own, so its weight stays near 1."""
EXAMPLES_PER_ORIGIN = 8.0
"""The examples of one scene are correlated, so together they count as at most this many."""

STRONG_SCORES = {"confidence": 0.9, "semantic_logit": np.inf, "motion_logit": np.inf}
WEAK_SCORES = {"confidence": 0.0, "semantic_logit": -np.inf, "motion_logit": -np.inf}
MIN_MAJORITY_LOGIT, MAX_MINORITY_LOGITS = 1.0, {"flame": -0.5, "smoke": -0.8}
"""The bounds for two strong stages against a weak one, and for one against two."""


@dataclass(frozen=True, slots=True)
class LabeledEvidence:
    evidence: Evidence
    """With every score. The motion logit is from trees that did not see the example's fold."""
    is_positive: bool
    fold: int
    origin: str


def remove_stages(evidence: Evidence, stage_set: str) -> Evidence:
    if stage_set in ("no_semantic", "engine_only"):
        evidence = replace(evidence, semantic_logit=None)
    if stage_set in ("no_motion", "engine_only"):
        evidence = replace(evidence, motion_logit=None)
    return evidence


def build_input_matrix(examples: Sequence[LabeledEvidence], stage_set: str) -> np.ndarray:
    rows = [remove_stages(each.evidence, stage_set).build_inputs() for each in examples]
    return np.reshape(rows, (-1, len(INPUT_NAMES)))


def _build_majority_constraints(hazard: Hazard) -> list[LinearConstraint]:
    """Keeps any one stage from silencing the two others, and from alarming against them."""

    def build_rows(scores: dict[str, Any], exception: dict[str, Any]) -> list[np.ndarray]:
        return [
            Evidence(
                hazard, "detector", is_infrared=is_infrared, **scores | {name: value}
            ).build_inputs()
            for (name, value), is_infrared in product(exception.items(), (False, True))
        ]

    return [
        LinearConstraint(build_rows(STRONG_SCORES, WEAK_SCORES), lb=MIN_MAJORITY_LOGIT),
        LinearConstraint(build_rows(WEAK_SCORES, STRONG_SCORES), ub=MAX_MINORITY_LOGITS[hazard]),
    ]


def fit_weights(examples: Sequence[LabeledEvidence], stage_set: str) -> np.ndarray:
    """Returns the weights of INPUT_NAMES for the stages of `stage_set`."""
    inputs = build_input_matrix(examples, stage_set)
    signs = np.array([1 if each.is_positive else -1 for each in examples])
    groups = [(each.origin, each.evidence.engine, each.evidence.is_infrared) for each in examples]
    group_sizes = Counter(groups)
    example_weights = np.array([min(EXAMPLES_PER_ORIGIN / group_sizes[each], 1) for each in groups])
    names = [name.removeprefix("infrared_") for name in INPUT_NAMES]
    prior = np.array([PRIOR_WEIGHTS.get(name, 0.0) for name in names])
    deviations = np.array([PRIOR_DEVIATIONS.get(name, 1.0) for name in names])

    def compute_loss(weights: np.ndarray) -> float:
        penalty = (((weights - prior) / deviations) ** 2).sum() / 2
        return example_weights @ np.logaddexp(0, -signs * (inputs @ weights)) + penalty

    bounds = [(None if name.endswith("bias") else 0, None) for name in names]
    is_constrained = stage_set == "all" and examples
    constraints = _build_majority_constraints(examples[0].evidence.hazard) if is_constrained else []
    return minimize(compute_loss, prior, method="SLSQP", bounds=bounds, constraints=constraints).x


def fit_stage_sets(examples: Sequence[LabeledEvidence]) -> dict[str, list[float]]:
    return {name: fit_weights(examples, name).round(3).tolist() for name in STAGE_SETS}


def cross_validate_decision(examples: Sequence[LabeledEvidence], stage_set: str) -> np.ndarray:
    """Returns each example's logit from weights that saw nothing of its fold."""
    folds = np.array([each.fold for each in examples])
    inputs, logits = build_input_matrix(examples, stage_set), np.zeros(len(examples))
    for fold in np.unique(folds):
        weights = fit_weights([each for each in examples if each.fold != fold], stage_set)
        logits[folds == fold] = inputs[folds == fold] @ weights
    return logits
