import cv2
import numpy as np
import pytest

from firewatchd.core.detections import FLAME, Detections
from firewatchd.core.frame import Frame
from firewatchd.core.results import HAZARDS
from firewatchd.pipeline.parameters import DEFAULT_PARAMETERS
from firewatchd.pipeline.track import Cue, TrackMatch, TrackProposal
from firewatchd.pipeline.track_status import TrackState, TrackStatus
from firewatchd.pipeline.tracker import Tracker
from firewatchd.vision.global_motion import GlobalMotionEstimator


def create_texture(seed):
    coarse = np.random.default_rng(seed).integers(0, 256, (34, 60, 3), np.uint8)
    return cv2.resize(coarse, (480, 272), interpolation=cv2.INTER_CUBIC)


def create_tracker():
    thresholds = [DEFAULT_PARAMETERS.confirmation.get_thresholds(h, "normal") for h in HAZARDS]
    return Tracker(DEFAULT_PARAMETERS.tracking, thresholds)


def track_boxes(*boxes_by_frame, is_inspected=True, tracker=None):
    tracker = tracker or create_tracker()
    for t, boxes in enumerate(boxes_by_frame):
        frame = Frame.from_bgr(create_texture(0), t)
        detections = Detections.from_arrays(boxes, [0.9] * len(boxes), [FLAME] * len(boxes))
        tracker.predict_boxes(frame)
        tracker.update_with_detections(
            frame, detections, [*tracker.tracks] if is_inspected else [], None
        )
    return tracker.tracks


def test_two_fragments_that_merge_into_one_box_both_stay_matched():
    tracks = track_boxes([[100, 100, 140, 200], [160, 100, 200, 200]], [[100, 100, 200, 200]])
    assert [track.latest.is_matched for track in tracks] == [True, True]


@pytest.mark.parametrize(
    ("second_box", "expected_count"),
    [([110, 100, 210, 200], 1), ([120, 150, 160, 200], 1), ([150, 150, 160, 160], 2)],
)
def test_verifying_tracks_of_one_object_become_one(second_box, expected_count):
    tracker = create_tracker()
    tracks = track_boxes([[100, 100, 200, 200], second_box], tracker=tracker)
    for track in tracks:
        track.status = TrackStatus(TrackState.VERIFYING)
    tracker.remove_redundant_tracks()
    assert len(tracks) == 2 and tracker.tracks == tracks[:expected_count]


def test_cue_at_a_tracked_object_verifies_that_track_and_starts_no_other():
    tracker, box = create_tracker(), np.array([100.0, 100, 140, 200])
    (track,) = track_boxes([box], tracker=tracker)
    proposal = TrackProposal(object(), Cue.SATURATED_BLOB, FLAME, TrackMatch(box + 5, 0, 1))
    tracker.add_proposal(Frame.from_bgr(create_texture(0), 1), proposal, None)
    assert tracker.tracks == [track]
    assert (track.state, track.cue) == (TrackState.VERIFYING, Cue.SATURATED_BLOB)


def test_large_fire_around_lamp_gets_own_track():
    lamp, fire = [150, 150, 160, 160], [100, 100, 220, 220]
    assert sorted(track.box.tolist() for track in track_boxes([lamp], [fire])) == [fire, lamp]


def test_track_expires_after_misses_but_not_while_deferred():
    boxes_by_frame = [[[100, 100, 140, 200]], *[[]] * 12]
    assert not track_boxes(*boxes_by_frame)
    (deferred,) = track_boxes(*boxes_by_frame, is_inspected=False)
    assert len(deferred.observations) == 1


def test_global_motion_follows_pan_and_ignores_incoherent_change():
    estimator = GlobalMotionEstimator()
    estimator.estimate_shift(Frame.from_bgr(create_texture(0)))
    panned = Frame.from_bgr(np.roll(create_texture(0), 6, 1))
    assert np.allclose(estimator.estimate_shift(panned), (6, 0), atol=1)
    assert not estimator.estimate_shift(Frame.from_bgr(create_texture(1))).any()
