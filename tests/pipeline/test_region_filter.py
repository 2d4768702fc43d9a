import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.detections import FLAME
from firewatchd.pipeline.region_filter import RegionFilter
from tests.support.pipeline_harness import create_polygon

HALL = create_polygon(0, 0, 1, 1, delay="40s")
TANKS = create_polygon(0.4, 0.6, 0.6, 0.8, delay="3s")


def match_box(box, **settings):
    return RegionFilter(DetectionSettings(**settings)).match_box(np.array(box), FLAME)


@pytest.mark.parametrize("zones", [{"hall": HALL, "tanks": TANKS}, {"tanks": TANKS, "hall": HALL}])
def test_smallest_zone_gives_name_and_delay_in_any_order(zones):
    match = match_box((0.45, 0.65, 0.55, 0.75), zones=zones)
    assert (match.zone, match.get_delay_seconds(2.8)) == ("tanks", 3)


@pytest.mark.parametrize(
    ("box", "expected"),
    [
        ((0.45, 0.1, 0.55, 0.63), ("bay", 30)),  # It rises far above the outline.
        ((0.45, 0.65, 0.55, 0.99), (None, 2.8)),  # Only its tip reaches in.
        ((0.58, 0.65, 0.9, 0.75), (None, 2.8)),  # It touches the side.
        ((0.1, 0.3, 0.9, 0.75), (None, 2.8)),  # It has spread beyond both sides.
    ],
)
def test_base_of_fire_decides_both_zone_and_delay(box, expected):
    match = match_box(box, zones={"bay": TANKS | {"delay": "30s"}})
    assert (match.zone, match.get_delay_seconds(2.8)) == expected


@given(st.integers(0, 60), st.none() | st.integers(0, 60))
def test_mask_never_shortens_delay(mask_seconds, zone_seconds):
    box, zones = (0.45, 0.65, 0.55, 0.75), {"hall": HALL | {"delay": zone_seconds}}
    without_mask = match_box(box, zones=zones).get_delay_seconds(2.8)
    masked = match_box(box, zones=zones, masks={"tanks": TANKS | {"delay": mask_seconds}})
    assert masked.get_delay_seconds(2.8) == max(without_mask, mask_seconds)


def test_adjacent_masks_silence_together_and_fire_can_outgrow_them():
    masks = {"left": create_polygon(0, 0, 0.3, 0.5), "right": create_polygon(0.3, 0, 0.6, 0.5)}
    assert match_box((0.2, 0.2, 0.4, 0.4), masks=masks).is_masked
    assert not match_box((0.2, 0.2, 0.4, 0.7), masks=masks).is_masked


def test_outline_that_crosses_itself_masks_both_lobes():
    masks = {"bow": {"polygon": [(0, 0), (1, 1), (1, 0), (0, 1)]}}
    assert match_box((0.0, 0.45, 0.1, 0.55), masks=masks).is_masked
    assert match_box((0.9, 0.45, 1.0, 0.55), masks=masks).is_masked
    assert not match_box((0.45, 0.0, 0.55, 0.1), masks=masks).is_masked


@given(st.tuples(*[st.floats(-0.5, 1.5)] * 2), st.tuples(*[st.floats(0, 1)] * 2))
def test_any_box_is_in_zone_of_whole_image(top_left, size_wh):
    box = (*top_left, *np.add(top_left, size_wh))
    assert match_box(box, zones={"hall": HALL}).zone == "hall"
