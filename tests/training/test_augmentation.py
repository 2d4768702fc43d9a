"""Augmented samples, camera simulation, and the labels of mined crops."""

from random import Random

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firewatchd.core.detections import FLAME, SMOKE, Detections
from firewatchd.datasets.camera_simulation import simulate_camera, simulate_infrared
from firewatchd.training.crop_mining import UNKNOWN, select_boxes
from firewatchd.training.data import augmented_dataset
from firewatchd.training.data.augmented_dataset import AugmentedDataset, LabelKind
from firewatchd.training.data.image_cache import ImageCache
from firewatchd.training.data.synthetic_objects import draw_plume
from tests.support.yolo_dataset import write_yolo_dataset


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    directory = write_yolo_dataset(tmp_path_factory.mktemp("dataset"), names="[Fire]")
    return AugmentedDataset(ImageCache([directory], 256), 128)


@settings(max_examples=60)
@given(seed=st.integers(0, 2**62))
def test_sample_is_deterministic_with_valid_boxes_and_unlabeled_hazard_masked(dataset, seed):
    bgr, labels = dataset[seed]
    assert np.array_equal(bgr, dataset[seed][0]) and bgr.shape == (128, 128, 3)
    boxes = labels[labels[:, 5] == LabelKind.POSITIVE, :4]
    assert (boxes >= 0).all() and (boxes <= 128).all() and (boxes[:, 2:] > boxes[:, :2]).all()
    assert set(labels[labels[:, 4] == SMOKE, 5]) == {LabelKind.IGNORED}


def test_rotation_moves_boxes_with_the_pixels(dataset, monkeypatch):
    def extract_box_sums(rotation_fraction, seed):
        monkeypatch.setattr(augmented_dataset, "ROTATION_FRACTION", rotation_fraction)
        bgr, labels = dataset[seed]
        boxes = labels[labels[:, 5] == LabelKind.POSITIVE, :4].round().astype(int)
        return bgr, [int(bgr[y1:y2, x1:x2].sum()) for x1, y1, x2, y2 in boxes]

    monkeypatch.setattr(augmented_dataset, "simulate_camera", lambda bgr, _boxes, _rng: bgr)
    for seed in range(20):
        upright, expected = extract_box_sums(0, seed)
        rotated, actual = extract_box_sums(1, seed)
        assert actual == expected and not np.array_equal(upright, rotated)


def test_infrared_saturates_most_flames_and_not_the_background():
    bgr = np.full((96, 160, 3), 60, np.uint8)
    cv2.ellipse(bgr, (40, 50), (10, 18), 0, 0, 360, (30, 130, 220), -1)
    boxes = np.array([[30, 32, 50, 68]], np.float32)
    images = np.array([simulate_infrared(bgr, boxes, Random(seed)) for seed in range(40)])
    assert (images[:, 42:58, 36:44].min((1, 2, 3)) >= 245).mean() > 0.8
    assert images[:, :, 130:].max() < 200


@settings(max_examples=60)
@given(st.integers(1, 80), st.integers(1, 80), st.integers(0, 10**6))
def test_camera_simulation_preserves_any_shape_and_its_input(width, height, seed):
    bgr = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    original, boxes = bgr.copy(), np.array([[0, 0, width / 2, height]], np.float32)
    assert simulate_camera(bgr, boxes, Random(seed)).shape == bgr.shape
    assert np.array_equal(bgr, original)


def test_plume_box_contains_the_changed_pixels():
    boxes = []
    for seed in range(20):
        canvas = np.full((128, 128, 3), 110, np.uint8)
        if box := draw_plume(canvas, Random(seed)):
            boxes.append(box)
            canvas[box[1] : box[3], box[0] : box[2]] = 110
        assert np.abs(canvas.astype(int) - 110).max() <= (20 if box else 0)
    assert len(boxes) >= 10


def test_mined_targets_mask_unlabeled_hazards_and_skip_boxes_that_touch_a_flame():
    labels = np.array(
        [[10, 10, 50, 50, FLAME, LabelKind.POSITIVE], [0, 0, 200, 200, SMOKE, LabelKind.IGNORED]],
        np.float32,
    )
    lamp_box, touching_box = [100, 100, 120, 120], [49, 49, 80, 80]
    candidates = Detections(
        np.array([lamp_box, touching_box], np.float32),
        np.array([0.9, 0.8], np.float32),
        np.array([FLAME, FLAME]),
    )
    selected = select_boxes(labels, candidates, np.random.default_rng(0))
    assert [(box.tolist(), target.tolist()) for box, target in selected] == [
        (lamp_box, [0, UNKNOWN]),
        ([10, 10, 50, 50], [1, UNKNOWN]),
    ]
