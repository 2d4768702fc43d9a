from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.feature import local_binary_pattern

from firewatchd.adaptation.crop_scorer import CropScorer
from firewatchd.adaptation.reference_builder import extract_positive_crops, write_reference
from firewatchd.adaptation.reference_set import ReferenceSet
from firewatchd.commissioning.demo.synthetic_scenes import (
    FIRE_BOX,
    create_store_scene,
    create_yard_scene,
)
from firewatchd.core.detections import Detections, compute_ios
from firewatchd.core.errors import ModelError, UsageError
from firewatchd.core.frame import Frame
from firewatchd.datasets.yolo_dataset import read_yolo_dataset
from firewatchd.inference.bundled_models import resolve_model_path
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.pipeline.asvm_engine import AsvmEngine
from firewatchd.training.asvm.train import train_asvm
from firewatchd.vision.asvm.features import PATCH_SIZE, compute_lbp_codes, extract_features
from firewatchd.vision.asvm.model import SvmModel
from firewatchd.vision.confidence import DECISION_THRESHOLD
from firewatchd.vision.prefilter import Prefilter
from tests.support.nuisance_scenes import (
    create_lamp_scene,
    create_poster_scene,
    extract_scene_crops,
)
from tests.support.yolo_dataset import write_yolo_dataset

MODELS = ModelRegistry()


def detect_in_image(bgr, min_confidence=DECISION_THRESHOLD, models=MODELS):
    return AsvmEngine(models.get_svm()).detect_in_image(Frame.from_bgr(bgr), min_confidence)


def track_confidence(scene, logit_offset=0.0):
    """Returns the best candidate's confidence in a full scan, and seven dense frames later."""
    adaptation = SimpleNamespace(adjust_logits=lambda *rows: np.full(len(rows[-1]), logit_offset))
    engine, frame = AsvmEngine(MODELS.get_svm(), adaptation), Frame.from_bgr(scene(5), 5)
    first = engine.detect(frame, Detections.from_arrays(), Prefilter().process_frame(frame))[:1]
    for t in (5 + index / 5 for index in range(1, 8)):
        last = engine.detect(Frame.from_bgr(scene(t), t), first, None)
    return first.confidence[0], last.confidence.max(initial=0)


def test_bundled_model_detects_flame_and_nothing_in_yard():
    detections = detect_in_image(create_store_scene(0)(5))
    assert len(detections) and (compute_ios(detections.xyxy, np.array([FIRE_BOX])) > 0.7).all()
    assert not len(detect_in_image(create_yard_scene()(2)))
    assert resolve_model_path("asvm", ".npz").stat().st_size < 100_000


@pytest.mark.parametrize("engine", ["asvm", "detector"])
def test_bundled_reference_set_matches_bundled_model(engine):
    assert len(ReferenceSet.load(CropScorer.from_registry(MODELS, engine)).logits) > 200


def test_dense_frames_raise_confidence_of_flame_and_lower_that_of_poster():
    first, last = track_confidence(create_store_scene(0))
    assert last > first
    first, last = track_confidence(create_poster_scene())
    assert last < first


def test_adaptation_lowers_static_object_and_never_flickering_flame():
    flame, lamp = create_store_scene(0), create_lamp_scene()
    assert track_confidence(flame, -9.0)[1] == track_confidence(flame)[1] > DECISION_THRESHOLD
    assert track_confidence(lamp, -9.0)[1] < track_confidence(lamp)[1]


@settings(max_examples=25)
@given(st.integers(1, 700), st.integers(1, 700), st.integers(0, 255), st.integers(0, 255))
def test_any_image_gives_boxes_inside_it(width, height, min_level, level_range):
    blobs = np.random.default_rng(min_level).integers(0, level_range + 1, (6, 6, 3)) + min_level
    frame = Frame.from_bgr(cv2.resize(blobs.clip(0, 255).astype(np.uint8), (width + 1, height + 1)))
    engine = AsvmEngine(MODELS.get_svm())
    detections = engine.detect_in_image(frame, 0)
    tracked = engine.detect(frame, detections[:4], None)
    for xyxy in (detections.xyxy, tracked.xyxy):
        assert (xyxy >= 0).all() and (xyxy <= np.tile(frame.resolution_wh, 2) + 0.01).all()
    assert np.isfinite(detections.confidence).all()


def test_crop_has_26_features_that_hardly_depend_on_rest_of_batch():
    (flame,) = extract_scene_crops(create_store_scene(0), 1)
    others = extract_scene_crops(create_store_scene(None), 3)
    single, batched = extract_features([flame]), extract_features([*others[:2], flame, others[2]])
    assert single.shape == (1, 26)
    assert np.abs((batched[2] - single[0]) / MODELS.get_svm().deviation).mean() < 0.15


@pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern`")
def test_lbp_codes_match_scikit_image_on_slopes_peaks_and_pits():
    y, x = np.mgrid[:PATCH_SIZE, :PATCH_SIZE].astype(np.float32)
    for plane in (x + 0.3 * y, 0.4 * x - y):
        plane[8, 8], plane[20, 20] = 99, -99
        actual = compute_lbp_codes(plane).reshape(PATCH_SIZE, PATCH_SIZE)
        expected = local_binary_pattern(plane, 8, 1, "uniform")
        for position in ((4, 4), (8, 8), (20, 20), (14, 26)):
            assert actual[position] == expected[position]


def test_error_names_truncated_or_foreign_model_file(tmp_path):
    content = resolve_model_path("asvm", ".npz").read_bytes()
    (truncated := tmp_path / "truncated.npz").write_bytes(content[:-200])
    np.savez(pickled := tmp_path / "pickled.npz", format=np.array([{}], object))
    np.savez(newer := tmp_path / "newer.npz", format=2)
    for path, message in (truncated, "damaged"), (pickled, "damaged"), (newer, "newer firewatchd"):
        with pytest.raises(ModelError, match=f"{path.name}: .*{message}"):
            SvmModel.load(path)


def test_trained_model_separates_flames_from_lamps(tmp_path):
    directory, lamp_scene = write_yolo_dataset(tmp_path / "training", 36), create_lamp_scene()
    for index in range(16):
        cv2.imwrite(str(directory / f"images/lamp{index}.jpg"), lamp_scene(index))
    validation_directory = write_yolo_dataset(tmp_path / "validation", 36, start_seconds=40)
    models = ModelRegistry(str(train_asvm([directory], validation_directory, tmp_path)))
    flame_confidence, lamp_confidence = (
        detect_in_image(scene(30), 0, models).confidence.max()
        for scene in (create_store_scene(0), lamp_scene)
    )
    assert lamp_confidence < min(flame_confidence, DECISION_THRESHOLD)
    scorer = CropScorer.from_registry(models, "asvm")
    assert ReferenceSet.load(scorer).logits.min() > 0
    with pytest.raises(UsageError, match="fewer than 20 fires"):
        write_reference(scorer, extract_positive_crops(read_yolo_dataset(directory)[:5]))
