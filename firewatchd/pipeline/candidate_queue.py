"""Rotates a limited classifier budget over a camera's candidates, with new ones first."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from firewatchd.core.detections import Detections, compute_iou
from firewatchd.core.frame import Frame
from firewatchd.pipeline.parameters import QueueParameters
from firewatchd.vision.change_map import ChangeMap

MIN_SAME_CANDIDATE_IOU = 0.3
MAX_ENTRY_COUNT = 512
MAX_PRESENCE_GAP_SECONDS = 10.0
"""A candidate that was absent for longer has not been waiting."""


@dataclass(slots=True)
class _Entry:
    box: np.ndarray
    """xyxy, in fractions of the image."""
    hazard: int
    first_seen_t: float
    last_seen_t: float
    selected_t: float = -math.inf
    deferred_since_t: float = math.inf


class CandidateQueue:
    def __init__(self, parameters: QueueParameters) -> None:
        self.max_wait_seconds = 0.0
        """The longest wait among the candidates that the last call deferred."""
        self._parameters = parameters
        self._entries: list[_Entry] = []

    def select_candidates(
        self, candidates: Detections, frame: Frame, count: int, changes: ChangeMap | None = None
    ) -> NDArray[np.intp]:
        """Returns the indices of up to `count` of `candidates`, which are sorted by priority.

        Those that were never selected come first, the newest leading, and the others rotate.
        With `changes`, a candidate that is unchanged or weak waits for its turn to come due.
        """
        t, entries = frame.t, self._update_entries(candidates, frame)
        due = [
            index
            for index, entry in enumerate(entries)
            if not changes or self._is_due(entry, float(candidates.confidence[index]), changes, t)
        ]
        due.sort(key=lambda index: (entries[index].selected_t, -entries[index].first_seen_t))
        if len(due) > count > 1:
            # A steady supply of new candidates must not starve the others.
            longest = min(due[count - 1 :], key=lambda index: entries[index].deferred_since_t)
            due.insert(count - 1, due.pop(due.index(longest)))
        for index in due[:count]:
            entries[index].selected_t, entries[index].deferred_since_t = t, math.inf
        for index in due[count:]:
            entries[index].deferred_since_t = min(entries[index].deferred_since_t, t)
        waits = (t - entries[index].deferred_since_t for index in due[count:])
        self.max_wait_seconds = max(waits, default=0.0)
        return np.array(due[:count], np.intp)

    def _is_due(self, entry: _Entry, confidence: float, changes: ChangeMap, t: float) -> bool:
        parameters = self._parameters
        if changes.get_changed_t(entry.box) <= entry.selected_t:
            return t - entry.selected_t >= parameters.refresh_seconds
        return (
            confidence >= parameters.urgent_confidence
            or changes.count_novel_cells(entry.box, t) > 0
            or t - max(entry.first_seen_t, entry.selected_t) >= parameters.weak_wait_seconds
        )

    def _update_entries(self, candidates: Detections, frame: Frame) -> list[_Entry]:
        """Returns each candidate's entry: that of an earlier candidate there, or a new one."""
        min_seen_t = frame.t - self._parameters.absence_seconds
        known = [each for each in self._entries[-MAX_ENTRY_COUNT:] if each.last_seen_t > min_seen_t]
        self._entries = known.copy()
        boxes = candidates.normalize_boxes(frame.resolution_wh)
        overlaps = compute_iou(boxes, np.reshape([each.box for each in known], (-1, 4)))
        overlaps *= candidates.hazard[:, None] == np.array([each.hazard for each in known])
        entries = []
        for box, hazard, row in zip(boxes, candidates.hazard.tolist(), overlaps, strict=True):
            if row.max(initial=0) >= MIN_SAME_CANDIDATE_IOU:
                entry = known[row.argmax()]
                if frame.t - entry.last_seen_t > MAX_PRESENCE_GAP_SECONDS:
                    entry.deferred_since_t = math.inf
                entry.box, entry.last_seen_t = box, frame.t
                overlaps[:, row.argmax()] = 0
            else:
                self._entries.append(entry := _Entry(box, hazard, frame.t, frame.t))
            entries.append(entry)
        return entries
