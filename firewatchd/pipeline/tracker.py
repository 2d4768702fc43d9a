"""A camera's tracks: association with detections, creation and expiry."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from statistics import fmean

import numpy as np

from firewatchd.core.detections import Detections, compute_box_areas, compute_ios, compute_iou
from firewatchd.core.frame import Frame, Pixels
from firewatchd.pipeline.confirmation_parameters import ConfirmationThresholds
from firewatchd.pipeline.parameters import TrackingParameters
from firewatchd.pipeline.track import Cue, Track, TrackMatch, TrackProposal
from firewatchd.pipeline.track_status import TrackState
from firewatchd.vision.association import MAX_AREA_RATIO, NESTED_IOS, associate_box
from firewatchd.vision.change_map import ChangeMap
from firewatchd.vision.global_motion import GlobalMotionEstimator

NEW_TRACK_WEIGHT, CONFIRMED_TRACK_WEIGHT = 8.0, 3.0
"""Multiply the wait by which tracks rotate."""
RECENT_OBSERVATION_COUNT = 5
MIN_SAME_OBJECT_IOU = 0.4

ScoreBox = Callable[[np.ndarray, int], float]
"""Returns the engine's confidence in a (4,) box of the current frame, for a hazard."""


class Tracker:
    def __init__(
        self, parameters: TrackingParameters, thresholds: Sequence[ConfirmationThresholds]
    ) -> None:
        """`thresholds` has one entry for each of HAZARDS."""
        self._parameters, self._thresholds = parameters, thresholds
        self.tracks: list[Track] = []
        self._track_ids = count(1)
        self._resolution_wh = (1, 1)
        self._camera_offset_xy = np.zeros(2)
        self._motion_estimator = GlobalMotionEstimator()
        self._previous_scan: Frame | None = None
        self._previous_luma: Pixels | None = None
        """Of the last frame, while there are tracks."""
        self._deferred_since_t: dict[tuple[int, float], float] = {}
        """By the id and the last observation time of each deferred track."""

    def set_thresholds(self, thresholds: Sequence[ConfirmationThresholds]) -> None:
        self._thresholds = thresholds
        for track in self.tracks:
            track.thresholds = thresholds[track.hazard]

    def clear_tracks(self) -> None:
        self.tracks, self._previous_scan = [], None

    def get_normalized_box(self, track: Track) -> np.ndarray:
        """Returns the track's stable (4,) xyxy box, in fractions of the image."""
        return track.get_stable_box() / (self._resolution_wh * 2)

    def predict_boxes(self, frame: Frame) -> None:
        """Moves the tracks' boxes into `frame`, by its size and by the camera's motion."""
        if frame.resolution_wh != self._resolution_wh:
            scale_xyxy = np.tile(np.divide(frame.resolution_wh, self._resolution_wh), 2)
            self._resolution_wh = frame.resolution_wh
            self._previous_scan = self._previous_luma = None
            for track in self.tracks:
                track.rescale(scale_xyxy)
        if not self.tracks:
            self._motion_estimator = GlobalMotionEstimator()
            return
        shift_xy = self._motion_estimator.estimate_shift(frame)
        self._camera_offset_xy = self._camera_offset_xy + shift_xy
        for track in self.tracks:
            track.box = track.box + np.tile(shift_xy, 2)

    def select_tracks(self, t: float, changes: ChangeMap | None) -> list[Track]:
        """Returns the tracks to inspect at stream time `t`. A full scan passes its `changes`."""
        verifying: list[Track] = []
        others: list[Track] = []
        for track in self.tracks:
            is_verifying = track.state is TrackState.VERIFYING
            if is_verifying or (changes and self._is_due(track, t, changes)):
                (verifying if is_verifying else others).append(track)
        for due in verifying, others:
            due.sort(key=lambda track: (-self._get_priority(track, t), -track.latest.confidence))
        count = self._parameters.max_tracks_per_frame
        # The most confident keep the full sample rate, so that many fragments do not slow a fire.
        leading = sorted(verifying, key=_get_recent_confidence, reverse=True)[: count // 2]
        verifying = leading + [track for track in verifying if track not in leading]
        return verifying[:count] + others[:count]

    def measure_max_wait_seconds(self, t: float, changes: ChangeMap) -> float:
        """Returns how long the limit has deferred a track, after the full scan at `t`."""
        deferred = [
            track
            for track in self.tracks
            if track.latest.t < t and self._get_changed_t(track, changes) >= t
        ]
        self._deferred_since_t = {
            key: self._deferred_since_t.get(key, t)
            for key in ((track.track_id, track.latest.t) for track in deferred)
        }
        return t - min(self._deferred_since_t.values(), default=t)

    def update_with_detections(
        self,
        frame: Frame,
        detections: Detections,
        inspected: Sequence[Track],
        score_box: ScoreBox,
    ) -> None:
        """Adds an observation to each matched track, and a miss to the others of `inspected`."""
        detections = detections.sort_by_confidence()
        is_available = np.ones(len(detections), bool)
        for track in self.tracks:
            match = None
            if association := associate_box(track.box, track.hazard, detections, is_available):
                match = TrackMatch(association.box, association.confidence)
                is_available[association.index] &= association.is_shared
            elif track in inspected:
                match = _locate_undetected(track, frame, score_box)
            if match or track in inspected:
                track.add_observation(frame, self._camera_offset_xy, match, self._previous_luma)
        for box, confidence, hazard in detections[is_available].iterate_rows():
            if confidence >= self._thresholds[hazard].activation_threshold:
                self._start_track(frame, hazard, TrackMatch(box, confidence))
        self._remove_expired(frame.t)
        self._previous_luma = frame.y.copy() if self.tracks else None

    def add_proposal(self, frame: Frame, proposal: TrackProposal, score_box: ScoreBox) -> None:
        """Gives the cue to the track of its object, or to a new one, which then is verifying."""
        box, hazard = proposal.match.box, proposal.hazard
        if track := next((each for each in self.tracks if _is_proposed(each, proposal)), None):
            track.box = box
        else:
            match = replace(proposal.match, confidence=score_box(box, hazard))
            track = self._start_track(frame, hazard, match)
        track.cue, track.locator = proposal.cue, proposal.locator
        if track.state is TrackState.SUPPRESSED:
            track.status = replace(
                track.status, state=TrackState.VERIFYING, verification_start_t=frame.t
            )

    def remove_redundant_tracks(self) -> None:
        """Keeps one track of each object: a confirmed one, or the one that was verified first.

        A rejected track that only a cue locates is deleted too, since the cue proposes it again.
        """
        active = sorted(
            (track for track in self.tracks if track.state is not TrackState.SUPPRESSED),
            key=lambda track: (
                track.state is not TrackState.CONFIRMED,
                track.status.verification_start_t,
                -track.latest.confidence,
            ),
        )
        kept: list[Track] = []
        for track in active:
            if track.state is TrackState.CONFIRMED or not any(
                _is_part(track, each) for each in kept
            ):
                kept.append(track)
        for track in self.tracks:
            if track.state is TrackState.SUPPRESSED and not track.latest.proposal_score:
                track.cue = track.locator = None
                kept.append(track)
        self.tracks = [track for track in self.tracks if track in kept]

    def store_scan_frame(self, frame: Frame) -> None:
        """Keeps the luma of a full scan's frame, to seed the tracks that the next scan starts.

        It follows `update_with_detections` on the same frame, whose copy it shares.
        """
        luma = frame.y.copy() if self._previous_luma is None else self._previous_luma
        self._previous_scan = replace(frame, y=luma)

    def _start_track(self, frame: Frame, hazard: int, match: TrackMatch) -> Track:
        if not self.tracks:
            self._motion_estimator.estimate_shift(frame)
        track = Track(next(self._track_ids), hazard, self._thresholds[hazard], match.box, frame.t)
        previous = self._previous_scan
        if previous and frame.t - previous.t >= self._parameters.min_seed_age_seconds:
            track.seed_history(previous)
        track.add_observation(frame, self._camera_offset_xy, match)
        self.tracks.append(track)
        return track

    def _get_changed_t(self, track: Track, changes: ChangeMap) -> float:
        return changes.get_changed_t(track.box / (self._resolution_wh * 2))

    def _is_due(self, track: Track, t: float, changes: ChangeMap) -> bool:
        return (
            track.state is TrackState.CONFIRMED
            or self._get_changed_t(track, changes) > track.latest.t
            or t - track.latest.t >= self._parameters.refresh_seconds
        )

    def _get_priority(self, track: Track, t: float) -> float:
        # In a lookback frame, `t` precedes every track's latest observation.
        wait_seconds = max(t - track.latest.t, 0.01)
        if t - track.start_t < self._parameters.new_track_seconds:
            return NEW_TRACK_WEIGHT * wait_seconds
        return wait_seconds * (CONFIRMED_TRACK_WEIGHT if track.state is TrackState.CONFIRMED else 1)

    def _remove_expired(self, t: float) -> None:
        """A track whose inspection is deferred has no miss, so it does not expire."""
        timeout_seconds = self._parameters.track_timeout_seconds
        alive = [
            track
            for track in self.tracks
            if track.latest.is_matched or t - track.last_matched_t < timeout_seconds
        ]
        ranks = {TrackState.CONFIRMED: 0, TrackState.VERIFYING: 1, TrackState.SUPPRESSED: 2}
        alive.sort(key=lambda track: (ranks[track.state], -track.last_matched_t))
        self.tracks = [
            track
            for index, track in enumerate(alive)
            if index < self._parameters.max_track_count or track.start_t == t
        ]


def _get_recent_confidence(track: Track) -> float:
    return fmean(each.confidence for each in track.observations[-RECENT_OBSERVATION_COUNT:])


def _locate_undetected(track: Track, frame: Frame, score_box: ScoreBox) -> TrackMatch | None:
    scale = frame.resolution_wh * 2
    if proposal := track.locator and track.locator.locate_region(frame, track.box / scale):
        box = proposal.box * scale
        return TrackMatch(box, score_box(box, track.hazard), proposal.score)
    # The engine's miss is no veto while the semantic verifier takes the object for a fire.
    if track.status.evidence and (track.semantic_logit or 0) > 0:
        return TrackMatch(track.box, score_box(track.box, track.hazard))
    return None


def _is_proposed(track: Track, proposal: TrackProposal) -> bool:
    """Whether `proposal` is the object of `track`, or a whole view into which that has spread."""
    boxes = proposal.match.box[None], track.box[None]
    if track.hazard != proposal.hazard:
        return False
    if proposal.cue is Cue.VIEW_CHANGE and track.state is TrackState.VERIFYING:
        return bool(compute_ios(*boxes) > NESTED_IOS)
    return bool(compute_iou(*boxes) >= MIN_SAME_OBJECT_IOU)


def _is_part(track: Track, other: Track) -> bool:
    """Whether `track` follows the same object as `other`, or a fragment of it."""
    area_ratio = (compute_box_areas(other.box) + 1) / (compute_box_areas(track.box) + 1)
    return bool(
        track.hazard == other.hazard
        and other.latest.is_matched
        and MIN_SAME_OBJECT_IOU < area_ratio < MAX_AREA_RATIO
        and compute_ios(track.box[None], other.box[None]) > NESTED_IOS
    )
