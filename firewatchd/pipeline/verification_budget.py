"""Bounds the dense sampling that a scene's usual activity starts. It is a camera's main cost."""

import math

import numpy as np

from firewatchd.pipeline.parameters import BudgetParameters
from firewatchd.pipeline.track import Track
from firewatchd.vision.change_map import ChangeMap

JOIN_SECONDS = 2.5
"""One decoded frame serves all tracks, so others may join an admitted verification this long."""


class VerificationBudget:
    """A balance of stream seconds, which all dense sampling spends and idle time refills."""

    def __init__(self, parameters: BudgetParameters) -> None:
        self._parameters = parameters
        self._balance_seconds = parameters.capacity_seconds
        self._admitted_t = -math.inf

    def record_interval(self, elapsed_seconds: float, is_dense: bool) -> None:
        """Accounts for the stream time since the previous frame."""
        parameters = self._parameters
        rate = -1 if is_dense else parameters.refill_rate
        min_balance = -parameters.refill_rate * parameters.max_wait_seconds
        balance = self._balance_seconds + rate * elapsed_seconds
        self._balance_seconds = min(max(balance, min_balance), parameters.capacity_seconds)

    def is_available(self, t: float) -> bool:
        """Whether a verification without a novel change may start at stream time `t`."""
        is_waiting = JOIN_SECONDS < t - self._admitted_t < self._parameters.max_wait_seconds
        return self._balance_seconds > 0 or not is_waiting

    def record_admission(self, t: float) -> None:
        if t - self._admitted_t > JOIN_SECONDS and self.is_available(t):
            self._admitted_t = t

    def is_novel(self, box: np.ndarray, t: float, changes: ChangeMap) -> bool:
        """Whether enough of the (4,) `box`, in image fractions, shows a novel change."""
        return changes.get_novel_ratio(box, t) >= self._parameters.min_novel_ratio

    def try_admit(self, track: Track, box: np.ndarray, t: float, changes: ChangeMap) -> bool:
        """Returns whether an engine's `track` may verify from `t`. It is asked again in each scan.

        A weak track must have lasted, as a passing light does not, unless it is novel in a scene
        that has budget left.
        """
        is_novel = self.is_novel(box, t, changes)
        has_lasted = sum(each.is_matched for each in track.observations[-2:]) == 2
        is_confident = track.latest.confidence >= self._parameters.immediate_confidence
        if not (has_lasted or is_confident or (is_novel and self._balance_seconds > 0)):
            return False
        if not (is_novel or self.is_available(t)):
            return False
        self.record_admission(t)
        return True
