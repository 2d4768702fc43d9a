"""`train --model temporal`: from labeled clips to `temporal.npz`, `decision.npz` and scores."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from firewatchd.core.atomic_file import make_directory, write_file_atomically
from firewatchd.core.digests import compute_file_digest
from firewatchd.core.results import HAZARDS, Hazard
from firewatchd.datasets.clip_dataset import LabeledClip, read_clip_dataset
from firewatchd.inference.decision_model import STAGE_SETS, DecisionModel
from firewatchd.inference.temporal_model import TemporalModel
from firewatchd.training.temporal.dataset import DatasetConfig, TrackDataset
from firewatchd.training.temporal.decision_fitting import (
    LabeledEvidence,
    cross_validate_decision,
    fit_stage_sets,
)
from firewatchd.training.temporal.examples import Example
from firewatchd.training.temporal.fitting import cross_validate, export_trees, fit_classifier

MIN_SCORED_OBSERVATION_COUNT = 9
"""The reported motion scores are those of windows that are long enough to confirm."""


def train_temporal(
    directories: Sequence[Path], output_directory: Path, config: DatasetConfig
) -> Path:
    """Trains on the clips of `directories`, and returns `temporal.npz`. A second call resumes.

    A directory without any fire, listed after the first, is only mined for false candidates.
    """
    clips: list[LabeledClip] = []
    background_clips: list[LabeledClip] = []
    for listed in map(read_clip_dataset, directories):
        is_background = clips and not any(clip.is_positive for clip in listed)
        (background_clips if is_background else clips).extend(listed)
    make_directory(output_directory, private=False)
    dataset = TrackDataset(clips, background_clips, output_directory, config)
    temporal, decision, scores = fit_models(dataset.list_examples(), config.seed)

    temporal = replace(temporal, fitted_to=dataset.engine_digests)
    write_file_atomically(path := output_directory / "temporal.npz", temporal.serialize(), False)
    digests = dataset.engine_digests | dataset.confirmer_digests
    decision = replace(decision, fitted_to=digests | {path.name: compute_file_digest(path)})
    write_file_atomically(output_directory / "decision.npz", decision.serialize(), False)
    scores_text = json.dumps(scores, indent=2)
    write_file_atomically(output_directory / "scores.json", scores_text.encode(), private=False)
    return path


def fit_models(
    examples: Sequence[Example], seed: int
) -> tuple[TemporalModel, DecisionModel, dict[str, Any]]:
    """Returns both models, and their cross-validated scores."""
    trees, scores = {}, {}
    weights: dict[Hazard, dict[str, list[float]]] = {}
    for hazard in HAZARDS:
        selected = [example for example in examples if example.hazard == hazard]
        logits = cross_validate(selected, seed)
        trees[hazard] = export_trees(fit_classifier(selected, seed))
        labels = np.array([each.is_positive for each in selected])
        is_long = [each.observation_count >= MIN_SCORED_OBSERVATION_COUNT for each in selected]
        is_mined = np.array([each.source is not None for each in selected])
        for name, is_member in ("mined", is_mined & is_long), ("generated", ~is_mined & is_long):
            scores[f"{hazard}, motion, {name}"] = _score(labels[is_member], logits[is_member])

        decided = add_motion_logits(selected, logits)
        weights[hazard] = fit_stage_sets(decided)
        labels = np.array([each.is_positive for each in decided], bool)
        for name in STAGE_SETS:
            decision_logits = cross_validate_decision(decided, name)
            scores[f"{hazard}, decision, {name}"] = _score(labels, decision_logits)
    return TemporalModel(list(examples[0].features), trees), DecisionModel(weights), scores


def add_motion_logits(examples: Sequence[Example], logits: np.ndarray) -> list[LabeledEvidence]:
    """Returns the decision's examples among `examples`, which have the (n,) motion `logits`."""
    return [
        LabeledEvidence(
            replace(each.evidence, motion_logit=logit), each.is_positive, each.fold, each.origin
        )
        for each, logit in zip(examples, logits.tolist(), strict=True)
        if each.evidence
    ]


def _score(labels: np.ndarray, logits: np.ndarray) -> dict[str, float]:
    scores: dict[str, float] = {"positives": int(labels.sum()), "negatives": int((~labels).sum())}
    if scores["positives"] and scores["negatives"]:
        scores["AUC"] = round(roc_auc_score(labels, logits), 3)
    return scores
