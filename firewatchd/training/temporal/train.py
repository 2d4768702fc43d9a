"""`train --model temporal`: from labeled clips to `temporal.npz` and its cross-validated scores."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from firewatchd.core.atomic_file import make_directory, write_file_atomically
from firewatchd.core.results import HAZARDS, Hazard
from firewatchd.datasets.clip_dataset import read_clip_dataset
from firewatchd.inference.temporal_model import SOURCE_GROUPS, TemporalModel
from firewatchd.training.temporal.dataset import DatasetConfig, TrackDataset
from firewatchd.training.temporal.examples import Example
from firewatchd.training.temporal.fitting import (
    cross_validate,
    export_trees,
    fit_calibration,
    fit_classifier,
)

MIN_SCORED_OBSERVATION_COUNT = 9
"""The reported scores are those of windows that are long enough to confirm."""


def train_temporal(
    directories: Sequence[Path], output_directory: Path, config: DatasetConfig
) -> Path:
    """Trains on the clips of `directories`, and returns the model file. A second call resumes."""
    clips = [clip for directory in directories for clip in read_clip_dataset(directory)]
    make_directory(output_directory, private=False)
    examples = list(TrackDataset(clips, output_directory, config).iterate_examples())
    model, scores = fit_temporal_model(examples, config.seed)
    scores_text = json.dumps(scores, indent=2)
    write_file_atomically(output_directory / "scores.json", scores_text.encode(), private=False)
    write_file_atomically(path := output_directory / "temporal.npz", model.serialize(), False)
    return path


def fit_temporal_model(
    examples: Sequence[Example], seed: int
) -> tuple[TemporalModel, dict[str, Any]]:
    """Returns the model, and its cross-validated scores by hazard and source group."""
    trees, scores = {}, {}
    calibrations: dict[Hazard, dict[str, Any]] = {}
    for hazard in HAZARDS:
        selected = [example for example in examples if example.hazard == hazard]
        logits = cross_validate(selected, seed)
        trees[hazard] = export_trees(fit_classifier(selected, seed))
        groups = np.array([SOURCE_GROUPS.get(each.source or "", "generated") for each in selected])
        calibrations[hazard] = {}
        for group in ("generated", *dict.fromkeys(SOURCE_GROUPS.values())):
            members = [selected[index] for index in np.flatnonzero(groups == group)]
            scores[f"{hazard}, {group}"] = _compute_scores(members, logits[groups == group])
            if group != "generated":
                calibrations[hazard][group] = fit_calibration(members, logits[groups == group])
    return TemporalModel(list(examples[0].features), trees, calibrations), scores


def _compute_scores(examples: Sequence[Example], logits: np.ndarray) -> dict[str, float]:
    is_scored = [each.observation_count >= MIN_SCORED_OBSERVATION_COUNT for each in examples]
    labels = np.array([each.is_positive for each in examples], bool)[is_scored]
    scores: dict[str, float] = {"positives": int(labels.sum()), "negatives": int((~labels).sum())}
    if scores["positives"] and scores["negatives"]:
        scores["motion AUC"] = round(roc_auc_score(labels, logits[is_scored]), 3)
    return scores
