from hypothesis import given
from hypothesis import strategies as st

from firewatchd.core.results import HAZARDS, HazardDetection
from firewatchd.pipeline.merge_detections import merge_overlapping_detections

hazard_detections = st.builds(
    lambda hazard, stage, confidence, x, y, zone: HazardDetection(
        hazard, stage, confidence, (x, y, x + 30, y + 30), zone
    ),
    st.sampled_from(HAZARDS),
    st.sampled_from(["prealarm", "alarm"]),
    st.floats(0, 1),
    *[st.integers(0, 80)] * 2,
    st.sampled_from([None, "racks"]),
)


def list_alarms(detections):
    return {(each.hazard, each.zone) for each in detections if each.stage == "alarm"}


def test_overlapping_fragments_merge_and_separate_fire_does_not():
    boxes = (0, 0, 20, 40), (10, 10, 30, 50), (60, 0, 80, 40)
    merged = merge_overlapping_detections(HazardDetection("flame", "alarm", 0.9, b) for b in boxes)
    assert [each.box for each in merged] == [(0, 0, 30, 50), (60, 0, 80, 40)]


@given(st.lists(hazard_detections, max_size=8))
def test_no_hazard_or_zone_loses_its_alarm(detections):
    assert list_alarms(merge_overlapping_detections(detections)) == list_alarms(detections)
