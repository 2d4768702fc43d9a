import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firewatchd.commissioning.demo.synthetic_scenes import create_yard_scene
from firewatchd.training.enhance.filters import apply_filters, select_filters_from_statistics

CLEAN = create_yard_scene()(0)
NOISE = np.random.default_rng(0).normal(0, 12, (*CLEAN.shape[:2], 1))
DEGRADED = {
    "clahe": (255 * (CLEAN / 255) ** 4).astype(np.uint8),
    "unsharp": cv2.GaussianBlur(CLEAN, (0, 0), 3),
    "bilateral": (CLEAN + NOISE).clip(0, 255).astype(np.uint8),
}


def test_clean_image_is_unchanged():
    assert select_filters_from_statistics(CLEAN) == ()
    assert np.array_equal(apply_filters(CLEAN, ()), CLEAN)


@pytest.mark.parametrize("filter_name", DEGRADED)
def test_selected_filter_reduces_distance_to_clean_image(filter_name):
    degraded = DEGRADED[filter_name]
    assert filter_name in select_filters_from_statistics(degraded)
    assert cv2.norm(apply_filters(degraded, [filter_name]), CLEAN) < cv2.norm(degraded, CLEAN)


@settings(max_examples=25)
@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 255))
def test_filters_preserve_shape_and_do_not_modify_input(width, height, max_level):
    bgr = np.random.default_rng(max_level).integers(0, max_level + 1, (height, width, 3), np.uint8)
    before = bgr.copy()
    for filters in (select_filters_from_statistics(bgr), DEGRADED):
        assert apply_filters(bgr, filters).shape == bgr.shape
    assert np.array_equal(bgr, before)
