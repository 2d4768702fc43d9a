"""The temporal verifier's training, on drawn footage."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from firewatchd.capture.video_writer import VideoWriter
from firewatchd.commissioning.demo.synthetic_scenes import create_store_scene
from firewatchd.core.digests import compute_file_digest
from firewatchd.core.errors import ModelError
from firewatchd.inference.decision_model import INPUT_NAMES, DecisionModel, Evidence
from firewatchd.inference.temporal_model import TemporalModel
from firewatchd.pipeline.motion_features import compute_motion_features
from firewatchd.training.temporal import fitting
from firewatchd.training.temporal.dataset import DatasetConfig
from firewatchd.training.temporal.decision_fitting import cross_validate_decision, fit_stage_sets
from firewatchd.training.temporal.examples import Example, create_generated_examples
from firewatchd.training.temporal.generated_tracks import generate_track
from firewatchd.training.temporal.train import add_motion_logits, fit_models, train_temporal
from tests.support.patch_library import create_patch_library


@pytest.fixture(autouse=True)
def few_trees(monkeypatch):
    monkeypatch.setattr(fitting, "TREE_COUNT", 20)


def create_examples(count=600):
    """Feature `signal` and the confidence predict the label. `leak` does so within each fold."""
    rng = np.random.default_rng(0)
    examples = []
    for index in range(count):
        label, fold = bool(rng.integers(2)), index % 2
        features = {"signal": rng.normal(2 * label), "leak": float(label ^ fold)}
        hazard = "flame" if index % 4 < 2 else "smoke"
        confidence = rng.uniform(0.3 * label, 0.7 + 0.3 * label)
        evidence = Evidence(hazard, "detector", confidence, rng.normal(label), None, False)
        examples.append(
            Example(hazard, label, fold, str(index), "detector", 12, features, evidence)
        )
    return examples


def test_exported_trees_equal_the_classifier():
    examples = create_examples()
    classifier, matrix = fitting.fit_classifier(examples, 0), fitting.get_feature_matrix(examples)
    trees = fitting.export_trees(classifier)
    logits = [trees.compute_logit(row) for row in matrix]
    assert logits == pytest.approx(classifier.decision_function(matrix), abs=1e-4)


def test_cross_validation_gives_no_credit_for_what_holds_only_within_a_fold():
    assert fit_models(create_examples(), 0)[2]["flame, motion, mined"]["AUC"] < 0.5


def test_no_score_gets_a_negative_weight_even_if_the_data_suggests_it():
    examples = [replace(each, is_positive=not each.is_positive) for each in create_examples()]
    logits = np.array([example.features["signal"] for example in examples])
    for weights in fit_stage_sets(add_motion_logits(examples, logits)).values():
        by_name = dict(zip(INPUT_NAMES, weights, strict=True))
        assert min(value for name, value in by_name.items() if "bias" not in name) >= 0


def test_decision_matches_the_frequency_of_fires_out_of_fold():
    examples = create_examples(4000)
    motion_logits = np.array([4 * (example.features["signal"] - 1) for example in examples])
    logits = cross_validate_decision(add_motion_logits(examples, motion_logits), "all")
    probabilities = 1 / (1 + np.exp(-np.array(logits)))
    labels = np.array([example.is_positive for example in examples])
    for low in (0, 1 / 3, 2 / 3):
        is_in_bin = (low <= probabilities) & (probabilities < low + 1 / 3)
        assert labels[is_in_bin].mean() == pytest.approx(probabilities[is_in_bin].mean(), abs=0.06)


def test_trees_learn_to_separate_generated_flames_from_nuisances():
    library, rng = create_patch_library(), np.random.default_rng(0)
    tracks = [generate_track(library, "flame", rng) for _ in range(110)]
    examples = [each for track in tracks for each in create_generated_examples(track, 0, rng)]
    classifier, held_out = fitting.fit_classifier(examples[:160], 0), examples[160:]
    logits = classifier.decision_function(fitting.get_feature_matrix(held_out))
    labels = np.array([example.is_positive for example in held_out])
    assert (logits[labels][:, None] > logits[~labels]).mean() > 0.75


def test_model_file_round_trips_and_a_truncated_one_is_refused(tmp_path):
    model, path = fit_models(create_examples(), 0)[0], tmp_path / "temporal.npz"
    path.write_bytes(model.serialize())
    features = {"signal": 1.5, "leak": 0}
    loaded_logit = TemporalModel.load(path).compute_motion_logit("smoke", features)
    assert loaded_logit == model.compute_motion_logit("smoke", features)
    path.write_bytes(model.serialize()[:-100])
    with pytest.raises(ModelError, match="damaged"):
        TemporalModel.load(path)


def test_temporal_model_that_e3ccdcc_wrote_scores_current_features():
    model = TemporalModel.load(Path(__file__).parents[1] / "fixtures/e3ccdcc/temporal.npz")
    track = generate_track(create_patch_library(), "flame", np.random.default_rng(0))
    assert np.isfinite(model.compute_motion_logit("flame", compute_motion_features(track.sequence)))


def test_train_names_the_footage_that_is_missing(run_cli, tmp_path):
    with VideoWriter(tmp_path / "wall.mp4", 5) as writer:
        for index in range(5):
            writer.write_frame(create_store_scene(None)(index / 5))
    (tmp_path / "clips.csv").write_text("file,label\nwall.mp4,none\n")
    output = run_cli("train", tmp_path, "--model", "temporal", "--out", tmp_path / "run", status=2)
    assert "lacks footage: flame, smoke" in output.err


def test_training_run_writes_a_model_and_resumes_from_its_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "firewatchd.training.temporal.dataset.group_patches",
        lambda patches: create_patch_library() | {"extracted": list(patches)},
    )
    rows = ["file,label"]
    for index, label in enumerate(("flame", "flame", "none", "none")):
        scene = create_store_scene(-5 if label == "flame" else None)
        with VideoWriter(tmp_path / f"{index}.mp4", 5) as writer:
            for step in range(7):
                writer.write_frame(scene(index + step / 5)[100:300, 280:520])
        rows.append(f"{index}.mp4,{label}")
    (tmp_path / "clips.csv").write_text("\n".join(rows))
    config, run = DatasetConfig(0, 2, 1, 8, 8, clips_per_chunk=1), tmp_path / "run"
    train_temporal([tmp_path], run, config)
    decision = DecisionModel.load(run / "decision.npz")
    assert decision.fitted_to["temporal.npz"] == compute_file_digest(run / "temporal.npz")
    assert (
        json.loads((run / "scores.json").read_text())["flame, motion, generated"]["positives"] > 0
    )
    mined = [e for path in run.glob("*/confirmer-*/0-*") for e in pickle.loads(path.read_bytes())]
    assert mined and all(example.is_positive for example in mined)

    for video in tmp_path.glob("*.mp4"):
        video.write_bytes(b"")
    train_temporal([tmp_path], run, config)
    assert DecisionModel.load(run / "decision.npz").weights == decision.weights
