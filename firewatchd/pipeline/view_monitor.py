"""Shows the whole frame to the semantic verifier when much of the view has changed."""

import math

import numpy as np

from firewatchd.core.frame import Frame, Pixels
from firewatchd.core.token_bucket import TokenBucket
from firewatchd.pipeline.parameters import ProposalParameters
from firewatchd.pipeline.region_filter import RegionFilter
from firewatchd.pipeline.semantic_verifier import SemanticVerifier
from firewatchd.pipeline.track import Cue, TrackMatch, TrackProposal
from firewatchd.vision.view_change import (
    MIN_CHANGED_RATIO,
    ViewReference,
    bound_cells,
    reduce_to_grid,
)

REQUEST_PRIORITY = -math.inf
"""Below that of any track."""
MIN_LOGIT_RISE, MIN_RISING_LOGIT = 1.0, -2.0
"""A score that has risen this much, to at least this level, exempts the next from the budget."""


class ViewMonitor:
    """The reference is the last view that the semantic verifier found harmless, or the first."""

    def __init__(self, parameters: ProposalParameters, semantic_verifier: SemanticVerifier) -> None:
        self._parameters, self._semantic = parameters, semantic_verifier
        self._reference: ViewReference | None = None
        self._previous_grid: Pixels
        self._requested_grid: Pixels
        self._previous_logit, self._is_rising = math.inf, False
        self.reset_budget()

    def reset_budget(self) -> None:
        parameters = self._parameters
        self._budget = TokenBucket(
            parameters.view_burst_count, 1 / parameters.view_interval_seconds
        )

    def propose_track(
        self, frame: Frame, regions: RegionFilter, hazards: list[int], is_needed: bool
    ) -> TrackProposal | None:
        """Adds a full scan's `frame`. Without `is_needed`, it requests no new score."""
        grid = reduce_to_grid(frame)
        if self._reference is None:
            self._reference, self._previous_grid = ViewReference(grid), grid
        reference, previous_grid, self._previous_grid = self._reference, self._previous_grid, grid
        is_changed = reference.find_changed_cells(grid) & reference.find_changed_cells(
            previous_grid
        )
        region = bound_cells(is_changed, MIN_CHANGED_RATIO)
        if (
            region
            and is_needed
            and self._semantic.is_available
            and not self._semantic.is_pending(self)
            and (self._is_rising or self._budget.try_acquire(frame.t))
        ):
            whole_frame, self._requested_grid = np.array((0, 0, *frame.resolution_wh)), grid
            self._semantic.request_score(self, frame, whole_frame, regions, None, REQUEST_PRIORITY)
        if not (score := self._semantic.take_score(self)):
            self._semantic.check_deadline(self, frame.t, self._parameters.view_interval_seconds)
            return None
        logit = max(score.logits)
        self._is_rising = logit >= max(self._previous_logit + MIN_LOGIT_RISE, MIN_RISING_LOGIT)
        self._previous_logit = logit
        # The smoke score includes flames, so the first hazard that passes is the more specific.
        passed = [each for each in hazards if score.logits[each] >= self._parameters.min_view_logit]
        if not passed:
            self._reference = ViewReference(self._requested_grid)
        if not (passed and region):
            return None
        match = TrackMatch(region.box * (frame.resolution_wh * 2), 0.0, region.score)
        return TrackProposal(reference, Cue.VIEW_CHANGE, passed[0], match)
