"""Rules that the bundled decision must satisfy."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firewatchd.core.errors import ModelError
from firewatchd.core.results import HAZARDS
from firewatchd.inference.bundled_models import compute_bundled_digests
from firewatchd.inference.decision_model import DecisionModel, Evidence
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.pipeline.confirmation_parameters import ConfirmationParameters

MODELS = ModelRegistry()
LOGITS = st.none() | st.floats(-20, 20)
EVIDENCE = st.builds(
    Evidence,
    hazard=st.sampled_from(HAZARDS),
    engine=st.sampled_from(["detector", "asvm"]),
    confidence=st.floats(0, 1),
    semantic_logit=LOGITS,
    motion_logit=LOGITS,
    is_infrared=st.booleans(),
)
STRONG = {"confidence": 0.9, "semantic_logit": 20, "motion_logit": 20}
WEAK = {"confidence": 0.0, "semantic_logit": -20, "motion_logit": -20}


def compute_margin(evidence):
    thresholds = ConfirmationParameters().get_thresholds(evidence.hazard, "normal")
    return MODELS.get_decision_model().compute_logit(evidence) - thresholds.decision_logit


@given(EVIDENCE, st.sampled_from(list(STRONG)), st.floats(0, 5))
def test_higher_score_never_lowers_the_logit(evidence, name, increase):
    if (score := getattr(evidence, name)) is not None:
        raised = replace(evidence, **{name: score + increase})
        assert compute_margin(raised) >= compute_margin(evidence) - 1e-9


@pytest.mark.parametrize("hazard", HAZARDS)
@pytest.mark.parametrize("is_infrared", [False, True])
@pytest.mark.parametrize("name", STRONG)
def test_two_strong_stages_outweigh_the_third(hazard, is_infrared, name):
    evidence = Evidence(hazard, "detector", is_infrared=is_infrared, **STRONG)
    assert compute_margin(replace(evidence, **{name: WEAK[name]})) > 0


@pytest.mark.parametrize("hazard", HAZARDS)
@pytest.mark.parametrize("is_infrared", [False, True])
@pytest.mark.parametrize("name", STRONG)
def test_one_strong_stage_does_not_outweigh_the_others(hazard, is_infrared, name):
    evidence = Evidence(hazard, "detector", is_infrared=is_infrared, **WEAK)
    assert compute_margin(replace(evidence, **{name: STRONG[name]})) < 0


@pytest.mark.parametrize(
    ("get_digests", "dependency_count"),
    [
        (lambda: MODELS.get_confirmer().session.info.read_export_metadata()["fitted_to"], 1),
        (lambda: MODELS.get_temporal_model().fitted_to, 3),
        (lambda: MODELS.get_decision_model().fitted_to, 5),
    ],
    ids=["confirmer", "temporal", "decision"],
)
def test_bundled_model_was_fitted_to_the_other_bundled_models(get_digests, dependency_count):
    digests = get_digests()
    assert len(digests) == dependency_count and digests == compute_bundled_digests(digests)


def test_file_round_trips_and_one_with_missing_weights_is_refused(tmp_path):
    model, path = MODELS.get_decision_model(), tmp_path / "decision.npz"
    path.write_bytes(model.serialize())
    assert DecisionModel.load(path) == model
    path.write_bytes(DecisionModel({"flame": model.weights["flame"]}).serialize())
    with pytest.raises(ModelError, match="damaged"):
        DecisionModel.load(path)
