"""The rules that hold for any adaptation, on either engine."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firewatchd.adaptation.adaptation_set import AdaptationSet
from firewatchd.adaptation.camera_adaptation import CameraAdaptation
from firewatchd.adaptation.crop_scorer import CropScorer
from firewatchd.adaptation.fitting import AdaptationRejectedError, AdapterFitter
from firewatchd.adaptation.manager import AdaptationManager
from firewatchd.adaptation.reference_builder import write_reference
from firewatchd.adaptation.reference_set import get_reference_path
from firewatchd.commissioning.demo.synthetic_scenes import create_store_scene
from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.atomic_file import write_file_atomically
from firewatchd.core.detections import FLAME, SMOKE
from firewatchd.core.errors import UsageError
from firewatchd.core.npz_format import NpzFormatError
from firewatchd.inference.model_registry import ModelRegistry
from tests.support.nuisance_scenes import (
    NORMALIZED_FLAME_BOX,
    create_lamp_scene,
    extract_scene_crops,
    write_false_alarm_sample,
)

MODELS = ModelRegistry()
BOX = NORMALIZED_FLAME_BOX
BOX_SIZE = np.tile(BOX[2:] - BOX[:2], 2)
SHIFTED_BOX = BOX - BOX_SIZE * [1, 0, 1, 0]
GROWN_BOX = BOX + BOX_SIZE * [-0.3, -0.3, 0.3, 0.3]
on_either_engine = pytest.mark.parametrize("engine", ["asvm", "detector"])


@pytest.fixture(scope="module")
def lamp_crops():
    """Later than those of the lamp's sample."""
    return extract_scene_crops(create_lamp_scene(), 24)[12:]


@pytest.fixture(scope="module")
def fire_crops():
    return extract_scene_crops(create_store_scene(0), 24)


def create_manager(directory, engine="asvm", models=MODELS):
    return AdaptationManager(directory, DetectionSettings(engine=engine), models)


def approve_lamp(directory, engine="asvm"):
    write_false_alarm_sample(directory, "0a", create_lamp_scene())
    manager = create_manager(directory, engine)
    assert "is now suppressed at its position" in manager.approve_sample("0a")
    return manager


def compute_logits(adaptation, crops, engine="asvm", models=MODELS, hazard=FLAME, box=BOX):
    """`adaptation` None gives the unadapted logits."""
    hazards = np.full(len(crops), hazard)
    logits, features = CropScorer.from_registry(models, engine).score_crops(crops, hazards)
    if adaptation is None:
        return logits
    boxes = np.tile(np.float32(box), (len(crops), 1))
    return logits + adaptation.adjust_logits(engine, features, hazards, boxes)


def create_upgraded_models(directory, reference_crops):
    """Returns a registry with another A-SVM, whose reference positives are `reference_crops`."""
    svm, path = MODELS.get_svm(), directory / "next.npz"
    write_file_atomically(path, replace(svm, bias=svm.bias + 0.5).to_bytes())
    models = ModelRegistry(str(path))
    positives = [(crop, FLAME, False) for crop in reference_crops]
    write_reference(CropScorer.from_registry(models, "asvm"), positives)
    return models


@on_either_engine
def test_static_false_alarm_is_suppressed_only_at_its_region_size_and_hazard(
    tmp_path, engine, lamp_crops, fire_crops
):
    approve_lamp(tmp_path, engine)
    adaptation = CameraAdaptation(tmp_path, MODELS)

    assert compute_logits(adaptation, lamp_crops, engine).max() < -1
    unadapted_fire_logit = np.median(compute_logits(None, fire_crops, engine))
    adapted_fire_logit = np.median(compute_logits(adaptation, fire_crops, engine))
    assert adapted_fire_logit > max(unadapted_fire_logit / 2, 0)
    assert adaptation.get_alarm_delay(FLAME, BOX) == 0
    for elsewhere in ({"box": SHIFTED_BOX}, {"box": GROWN_BOX}, {"hazard": SMOKE}):
        expected = compute_logits(None, lamp_crops[:2], engine, **elsewhere).tolist()
        assert compute_logits(adaptation, lamp_crops[:2], engine, **elsewhere).tolist() == expected


@on_either_engine
def test_real_fire_approved_as_false_is_only_delayed_and_only_there(tmp_path, engine, fire_crops):
    write_false_alarm_sample(tmp_path, "0a", create_store_scene(0))
    assert "only delayed, by at most 20 s" in create_manager(tmp_path, engine).approve_sample("0a")

    adaptation = CameraAdaptation(tmp_path, MODELS)
    expected = compute_logits(None, fire_crops[:4], engine).tolist()
    assert compute_logits(adaptation, fire_crops[:4], engine).tolist() == expected
    assert adaptation.get_alarm_delay(FLAME, BOX) == 20
    for hazard, box in ((FLAME, SHIFTED_BOX), (FLAME, GROWN_BOX), (SMOKE, BOX)):
        assert adaptation.get_alarm_delay(hazard, box) == 0


def test_sample_is_approved_once(tmp_path):
    manager = approve_lamp(tmp_path)
    write_false_alarm_sample(tmp_path, "0a", create_lamp_scene())
    with pytest.raises(UsageError, match="approved already, as adaptation 1"):
        manager.approve_sample("0a")
    assert manager.store.list_set_numbers() == (1,) and not manager.list_pending_samples()


def test_adaptation_of_the_detector_also_holds_on_its_fallback(tmp_path, lamp_crops):
    approve_lamp(tmp_path, "detector")
    assert compute_logits(CameraAdaptation(tmp_path, MODELS), lamp_crops).max() < 0


def test_detector_cannot_be_adapted_without_its_verifier(tmp_path):
    with pytest.raises(UsageError, match="verify: true"):
        AdaptationManager(tmp_path, DetectionSettings(verify=False), MODELS).refit()


def test_fit_that_loses_reference_fires_is_rejected_or_only_delays(
    tmp_path, lamp_crops, fire_crops
):
    models = create_upgraded_models(tmp_path, [*fire_crops, *lamp_crops])
    negatives = AdaptationSet("lamp", lamp_crops, np.full(12, FLAME), np.zeros(12, bool))
    with pytest.raises(AdaptationRejectedError, match=r"would miss \d+ of \d+ reference fires"):
        AdapterFitter(CropScorer.from_registry(models, "asvm")).fit([negatives])

    write_false_alarm_sample(tmp_path, "0a", create_lamp_scene())
    assert "only delayed" in create_manager(tmp_path, models=models).approve_sample("0a")


def test_sets_are_fitted_again_to_an_upgraded_model(tmp_path, lamp_crops, fire_crops):
    store = approve_lamp(tmp_path).store
    models = create_upgraded_models(tmp_path, fire_crops)
    adaptation = CameraAdaptation(tmp_path, models)
    assert compute_logits(adaptation, lamp_crops, models=models).max() < 0
    assert np.median(compute_logits(adaptation, fire_crops, models=models)) > 0
    expected_digest = CropScorer.from_registry(models, "asvm").compute_digest()
    assert store.load_adapters()["asvm"].model_digest == expected_digest


def test_set_that_fails_on_an_upgraded_model_is_left_out(tmp_path, caplog, lamp_crops, fire_crops):
    approve_lamp(tmp_path)
    models = create_upgraded_models(tmp_path, [*fire_crops, *lamp_crops])
    assert compute_logits(CameraAdaptation(tmp_path, models), lamp_crops, models=models).min() > 0
    assert "adaptation 1 is left out" in caplog.text


def test_reference_set_of_another_model_is_refused(tmp_path, fire_crops):
    scorer = CropScorer.from_registry(create_upgraded_models(tmp_path, fire_crops), "asvm")
    shutil.copy(get_reference_path(MODELS.svm_path), get_reference_path(scorer.model_path))
    with pytest.raises(NpzFormatError, match="made for another next"):
        AdapterFitter(scorer)


def test_running_camera_follows_a_new_set_and_its_undo(tmp_path, lamp_crops):
    adaptation = CameraAdaptation(tmp_path, MODELS)
    assert compute_logits(adaptation, lamp_crops).min() > 0
    manager = approve_lamp(tmp_path)
    adaptation.refresh()
    assert compute_logits(adaptation, lamp_crops).max() < 0
    manager.undo_set(1)
    adaptation.refresh()
    assert compute_logits(adaptation, lamp_crops).min() > 0


def test_damaged_set_is_listed_as_such_and_the_others_hold(tmp_path, caplog, lamp_crops):
    manager = approve_lamp(tmp_path)
    write_file_atomically(manager.store.get_set_path(2), b"")
    assert compute_logits(CameraAdaptation(tmp_path, MODELS), lamp_crops).max() < 0
    assert "2.npz: this lesson is damaged" in caplog.text
    assert "damaged" in list(manager.describe_sets())[1]["source"]


@pytest.fixture(scope="module")
def adapted_paths(tmp_path_factory):
    return approve_lamp(tmp_path_factory.mktemp("camera")).store.paths


@settings(max_examples=30)
@given(st.floats(0, 1, exclude_max=True), st.binary(max_size=8), st.booleans())
def test_damaged_cache_is_kept_and_gives_the_adapted_or_the_unadapted_model(
    adapted_paths, lamp_crops, position, replacement, is_truncated
):
    def compute_current_logits():
        adaptation = CameraAdaptation(adapted_paths.directory, MODELS)
        return compute_logits(adaptation, lamp_crops[:2]).tolist()

    allowed_logits = [compute_current_logits(), compute_logits(None, lamp_crops[:2]).tolist()]
    content = adapted_paths.adaptation.read_bytes()
    offset = int(position * len(content))
    tail = b"" if is_truncated else content[offset + len(replacement) :]
    adapted_paths.adaptation.write_bytes(damaged := content[:offset] + replacement + tail)
    try:
        assert compute_current_logits() in allowed_logits
        assert adapted_paths.adaptation.read_bytes() == damaged
    finally:
        adapted_paths.adaptation.write_bytes(content)


def test_largest_set_gives_a_small_model():
    noise = np.random.default_rng(0).integers(0, 256, (320, 12, 12, 3), np.uint8)
    crops = noise.repeat(8, 1).repeat(8, 2)
    largest_set = AdaptationSet("noise", crops, np.full(320, FLAME), np.arange(320) % 2 == 0)
    expansion, _ = AdapterFitter(CropScorer.from_registry(MODELS, "asvm")).fit([largest_set])
    assert 0 < sum(np.asarray(array).nbytes for array in expansion.to_arrays().values()) < 50_000
