"""Proposes tracks from the cues that need no engine, at a bounded rate."""

import math
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from firewatchd.core.detections import FLAME, compute_box_areas, compute_intersections
from firewatchd.core.frame import Frame
from firewatchd.core.token_bucket import TokenBucket
from firewatchd.pipeline.parameters import ProposalParameters
from firewatchd.pipeline.region_filter import RegionFilter
from firewatchd.pipeline.semantic_verifier import SemanticVerifier
from firewatchd.pipeline.track import Cue, Track, TrackMatch, TrackProposal
from firewatchd.pipeline.track_status import TrackState
from firewatchd.pipeline.verification_budget import VerificationBudget
from firewatchd.pipeline.view_monitor import ViewMonitor
from firewatchd.vision.blob_proposer import BlobProposer
from firewatchd.vision.prefilter import PrefilterResult
from firewatchd.vision.proposal import Proposal

GRID_SIZE = 48
"""The history of proposals has this many cells along each side of the image."""
COVERED_RATIO = 0.6
"""A proposal that lies this far inside a verifying or confirmed track is a part of it."""


class ProposalScheduler:
    """Selects which saturated blobs are verified, which costs seconds of decoding.

    Regions that had no proposal before have a budget of their own, so that traffic elsewhere in
    the image does not delay them. The others take turns, each with a growing cooldown.
    """

    def __init__(self, parameters: ProposalParameters) -> None:
        self._parameters = parameters
        self._novel_budget = TokenBucket(
            parameters.burst_count, 1 / parameters.novel_interval_seconds
        )
        self._recurring_budget = TokenBucket(1, 1 / parameters.recurring_interval_seconds)
        shape = GRID_SIZE, GRID_SIZE
        self._first_seen_t, self._last_seen_t = np.full((2, *shape), -math.inf)
        self._cooldown_end_t = np.full(shape, -math.inf)
        self._attempt_counts = np.zeros(shape)

    def select_proposals(
        self, proposals: Sequence[Proposal], t: float, is_admitted: Sequence[bool] | None = None
    ) -> list[Proposal]:
        """Records a full scan's `proposals` at stream time `t`, and returns those to verify.

        A proposal for which `is_admitted` is False is recorded, and not selected.
        """
        parameters = self._parameters
        novel: list[Proposal] = []
        recurring: list[Proposal] = []
        for index, proposal in enumerate(proposals):
            cells = _get_cells(proposal)
            is_forgotten = t - self._last_seen_t[cells] > parameters.history_seconds
            self._first_seen_t[cells][is_forgotten] = t
            self._attempt_counts[cells][is_forgotten] = 0
            self._last_seen_t[cells] = t
            is_cooling_down = (self._cooldown_end_t[cells] > t).mean() > 0.5
            if not is_cooling_down and (is_admitted is None or is_admitted[index]):
                age_seconds = t - np.median(self._first_seen_t[cells])
                (novel if age_seconds <= parameters.novel_seconds else recurring).append(proposal)
        has_budget = bool(novel) and self._novel_budget.try_acquire(t)
        if not (has_budget or ((novel or recurring) and self._recurring_budget.try_acquire(t))):
            return []
        # One decoded frame serves all of them, so the batch is filled from both lists.
        ranked = sorted(novel, key=self._rank) + sorted(recurring, key=self._rank)
        selected = ranked[: parameters.batch_size]
        for cells in map(_get_cells, selected):
            cooldown = parameters.initial_cooldown_seconds * 2 ** self._attempt_counts[cells]
            self._cooldown_end_t[cells] = t + np.minimum(cooldown, parameters.max_cooldown_seconds)
            self._attempt_counts[cells] = np.minimum(self._attempt_counts[cells] + 1, 16)
        return selected

    def _rank(self, proposal: Proposal) -> tuple[float, float]:
        """Orders by the time since the last attempt, then by score."""
        return float(np.median(self._cooldown_end_t[_get_cells(proposal)])), -proposal.score


class ProposalStage:
    def __init__(self, parameters: ProposalParameters, semantic: SemanticVerifier) -> None:
        self._parameters, self._blob_proposer = parameters, BlobProposer()
        self.view_monitor = ViewMonitor(parameters, semantic)
        self.reset_schedulers()

    def reset_schedulers(self) -> None:
        """Ends all cooldowns, so that a fire that still burns after a reset is proposed at once."""
        self._scheduler = ProposalScheduler(self._parameters)
        self.view_monitor.reset_budget()

    def propose_tracks(
        self,
        frame: Frame,
        prefiltered: PrefilterResult,
        regions: RegionFilter,
        tracks: Sequence[Track],
        hazards: list[int],
        budget: VerificationBudget,
    ) -> Iterator[TrackProposal]:
        """Yields the objects of `hazards` to verify in a full scan, outside masks and `tracks`."""
        scale = frame.resolution_wh * 2
        is_view_needed = self._parameters.view_changes and not any(
            track.is_view_change for track in tracks
        )
        if view := self.view_monitor.propose_track(frame, regions, hazards, is_view_needed):
            yield view
        # The proposer follows the scene while a profile turns flame off.
        proposals = self._blob_proposer.propose_regions(prefiltered, frame.t)
        if not (proposals and FLAME in hazards and self._parameters.saturated_blobs):
            return
        boxes = np.array([proposal.box for proposal in proposals])
        flames = [track for track in tracks if track.hazard == FLAME]
        is_eligible = _find_uncovered(boxes * scale, flames)
        proposals = list(compress(proposals, is_eligible & ~regions.find_masked(boxes, FLAME)))
        is_admitted = [
            budget.is_available(frame.t) or budget.is_novel(each.box, frame.t, prefiltered.changes)
            for each in proposals
        ]
        for proposal in self._scheduler.select_proposals(proposals, frame.t, is_admitted):
            budget.record_admission(frame.t)
            match = TrackMatch(proposal.box * scale, 0.0, proposal.score)
            yield TrackProposal(self._blob_proposer, Cue.SATURATED_BLOB, FLAME, match)


def _find_uncovered(boxes: np.ndarray, tracks: Sequence[Track]) -> NDArray[np.bool_]:
    """Returns which of the (n, 4) `boxes`, in pixels, are no part of an active one of `tracks`."""
    active = [track.box for track in tracks if track.state is not TrackState.SUPPRESSED]
    shared_areas = compute_intersections(boxes, np.reshape(active, (-1, 4))).max(1, initial=0)
    return shared_areas <= COVERED_RATIO * compute_box_areas(boxes)


def _get_cells(proposal: Proposal) -> tuple[slice, slice]:
    x1, y1, x2, y2 = (proposal.box * GRID_SIZE).astype(int).clip(0, GRID_SIZE - 1)
    return slice(y1, y2 + 1), slice(x1, x2 + 1)
