import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from firewatchd.core.detections import FLAME, SMOKE, Detections, compute_ios
from firewatchd.vision.crops import compute_crop_region
from firewatchd.vision.nms import (
    TILE_MERGE_IOS_THRESHOLD,
    decode_predictions,
    merge_scales,
    merge_tiles,
)
from firewatchd.vision.tiling import MIN_OVERLAP_RATIO, compute_tiles

sizes = st.tuples(st.integers(2, 4000), st.integers(2, 4000))
boxes = st.builds(
    lambda x, y, w, h: (x, y, x + w, y + h), *[st.integers(0, 200)] * 2, *[st.integers(1, 99)] * 2
)


@given(sizes, st.tuples(st.integers(100, 900), st.integers(100, 900)))
def test_tiles_cover_frame_and_overlap(size_wh, tile_wh):
    regions = np.array(compute_tiles(size_wh, tile_wh))
    for axis in (0, 1):
        spans = np.unique(regions[:, axis::2], axis=0)
        assert spans[0, 0] == 0 and spans[-1, 1] == size_wh[axis]
        assert (spans[:-1, 1] - spans[1:, 0] >= MIN_OVERLAP_RATIO * tile_wh[axis] - 1).all()


@given(boxes, sizes)
def test_crop_region_is_never_empty_or_outside_frame(box, size_wh):
    x1, y1, x2, y2 = compute_crop_region(np.array(box, float), size_wh)
    assert 0 <= x1 < x2 <= size_wh[0] and 0 <= y1 < y2 <= size_wh[1]


@given(st.lists(st.tuples(boxes, st.floats(0.1, 1), st.sampled_from([FLAME, SMOKE])), min_size=1))
def test_tile_merge_covers_every_box_and_leaves_no_duplicate(rows):
    detections = Detections.from_arrays(*zip(*rows, strict=True))
    merged = merge_tiles([detections])
    covers = compute_ios(detections.xyxy, merged.xyxy) > TILE_MERGE_IOS_THRESHOLD
    covers &= detections.hazard[:, None] == merged.hazard
    assert (covers & (detections.confidence[:, None] <= merged.confidence)).any(1).all()
    duplicates = compute_ios(merged.xyxy, merged.xyxy) > TILE_MERGE_IOS_THRESHOLD
    assert (duplicates & (merged.hazard[:, None] == merged.hazard)).sum() == len(merged)
    assert len(merge_tiles([detections, detections])) == len(merged)


def test_flame_cut_by_tile_boundary_is_one_detection():
    whole = Detections.from_arrays([[100, 50, 140, 110]], [0.9], [FLAME])
    half = Detections.from_arrays([[120, 50, 140, 110]], [0.6], [FLAME])
    assert merge_tiles([half, whole]).xyxy.tolist() == [[100, 50, 140, 110]]


def test_fire_missed_at_one_of_two_scales_keeps_half_its_confidence():
    near = Detections.from_arrays([[0, 0, 50, 50], [90, 90, 99, 99]], [0.8, 0.6], [FLAME, FLAME])
    far = Detections.from_arrays([[0, 0, 50, 50]], [0.6], [FLAME])
    assert np.allclose(merge_scales([near, far]).confidence, [0.7, 0.3])


def test_overlapping_predictions_vote_on_one_box_for_each_hazard():
    xyxy = np.array([[[0, 0, 100, 100]] * 2, [[10, 0, 110, 100]] * 2], np.float32)
    detections = decode_predictions(xyxy, np.array([[0.8, 0.7], [0.8, 0.0]], np.float32), 0.1)
    assert detections.hazard.tolist() == [FLAME, SMOKE]
    assert np.allclose(detections.xyxy, [[5, 0, 105, 100], [0, 0, 100, 100]])
