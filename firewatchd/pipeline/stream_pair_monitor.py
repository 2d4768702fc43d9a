"""Compares a camera's main stream with its substream, and selects the one to analyze."""

import math
from collections import deque
from dataclasses import dataclass, field

from firewatchd.core.frame import Frame, resize_image
from firewatchd.core.health import Component, ComponentHealth
from firewatchd.pipeline.image_quality import CONTENT_DEFECTS, FROZEN, Defect
from firewatchd.vision.freeze_detector import FreezeDetector
from firewatchd.vision.image_content import ImageContent, classify_image_content
from firewatchd.vision.scene_signature import SIZE_WH, SceneSignature

MAIN, SUB = 0, 1
COMPONENTS = Component.MAIN_STREAM, Component.SUBSTREAM
EMPTY_CONTENTS = (ImageContent.DARK, ImageContent.BLANK, ImageContent.CARD)
MISMATCH: Defect = (
    "stream_mismatch",
    "the substream shows a different view than the main stream. Check the channel in both URLs.",
)


@dataclass(frozen=True, slots=True)
class StreamPairParameters:
    min_sample_interval_seconds: float = 1.4
    """Also the interval while the streams disagree."""
    sample_interval_seconds: float = 7.0
    """For the stream that is not being analyzed. Each sample decodes one keyframe."""
    stale_seconds: float = 20.0
    strong_motion_level: int = 40
    """A change by this many gray levels shows in both streams, whatever their compression."""
    motion_tolerance_seconds: float = 4.0
    """The two streams' keyframes and delays differ by less."""
    missed_motion_count: int = 3
    """A stream that misses this many of the other's strong changes is frozen."""
    min_similarity: float = 0.3
    mismatch_count: int = 3
    dwell_seconds: tuple[float, float] = (8.0, 4.0)
    """While the views differ: how long the main stream and the substream are analyzed in turn."""
    max_dense_dwell_seconds: float = 30.0


@dataclass(slots=True)
class _StreamState:
    freeze_detector: FreezeDetector = field(default_factory=FreezeDetector)
    signatures: deque[SceneSignature] = field(default_factory=lambda: deque(maxlen=4))
    content: ImageContent = ImageContent.SCENE
    aspect_ratio: float = 1.0
    sample_time: float = -math.inf
    motion_time: float = -math.inf
    strong_motion_times: deque[float] = field(default_factory=lambda: deque(maxlen=8))


class StreamPairMonitor:
    """Implements `StreamRouter`. Streams are indexed MAIN and SUB; `now` is in seconds.

    The substream serves idle frames only once it is known to show the main stream's view. If
    the views differ, either URL may be the wrong one, so both streams are analyzed in turn.
    """

    def __init__(self, parameters: StreamPairParameters | None = None) -> None:
        self.is_same_view: bool | None = None
        """None until the streams have been compared."""
        self.parameters = parameters or StreamPairParameters()
        self._states = _StreamState(), _StreamState()
        self._mismatch_count = 0
        self._dwell_index = MAIN
        self._dwell_start_time: float | None = None

    def add_frame(self, index: int, frame: Frame, now: float) -> None:
        parameters, state = self.parameters, self._states[index]
        if now < state.sample_time + parameters.min_sample_interval_seconds:
            return
        signature = SceneSignature.from_gray(resize_image(frame.y, SIZE_WH), sharpness=0.0)
        state.freeze_detector.add_frame(frame, signature.gray)
        state.signatures.append(signature)
        state.content, state.sample_time = classify_image_content(signature), now
        state.aspect_ratio = frame.y.shape[1] / frame.y.shape[0]
        if state.freeze_detector.has_motion:
            state.motion_time = now
        if state.freeze_detector.motion_level >= parameters.strong_motion_level:
            state.strong_motion_times.append(now)
        self._compare_views(state, self._states[1 - index], now)

    def get_next_sample_time(self, index: int) -> float:
        is_settled = (
            self.is_same_view
            and not self._mismatch_count
            and not self._find_defect(index)
            and not self._count_missed_motions(index, math.inf)
        )
        parameters = self.parameters
        interval = (
            parameters.sample_interval_seconds
            if is_settled
            else parameters.min_sample_interval_seconds
        )
        return self._states[index].sample_time + interval

    def select_stream(self, is_dense: bool, now: float) -> int:
        main_defect, sub_defect = self._find_defect(MAIN), self._find_defect(SUB)
        if main_defect or sub_defect:
            return MAIN if sub_defect else SUB
        if self.is_same_view is None:
            return MAIN
        if not self.is_same_view:
            return self._alternate_streams(is_dense, now)
        self._dwell_start_time = None
        # A candidate is verified on the main stream only if that has not just frozen.
        return MAIN if is_dense and not self._count_missed_motions(MAIN, math.inf) else SUB

    def get_health(self, index: int) -> ComponentHealth:
        component = COMPONENTS[index]
        if defect := self._find_defect(index):
            return ComponentHealth.failed(component, *defect)
        if index == SUB and not self._find_defect(MAIN):
            if self.is_same_view is False:
                return ComponentHealth.degraded(component, *MISMATCH)
            is_comparable = all(each.content not in EMPTY_CONTENTS for each in self._states)
            is_overdue = self._states[SUB].sample_time > self._states[MAIN].sample_time + 10
            if self.is_same_view is None and is_comparable and not is_overdue:
                return ComponentHealth.unknown(component)
        return ComponentHealth.ok(component)

    def _find_defect(self, index: int) -> Defect | None:
        """Returns what is wrong with stream `index` alone. Image quality covers shared defects."""
        state, other = self._states[index], self._states[1 - index]
        if state.sample_time < other.sample_time - self.parameters.stale_seconds:
            return None
        if state.content in EMPTY_CONTENTS:
            is_other_intact = other.signatures and other.content is ImageContent.SCENE
            # Near the limit of darkness, compression decides which stream keeps some detail.
            if is_other_intact and other.signatures[-1].edge_fraction > 0.1:
                return CONTENT_DEFECTS[state.content]
            return None
        missed_count = self._count_missed_motions(index, state.sample_time)
        if state.freeze_detector.is_frozen or (
            self.is_same_view and missed_count >= self.parameters.missed_motion_count
        ):
            return FROZEN
        return None

    def _count_missed_motions(self, index: int, end_time: float) -> int:
        """Counts the other stream's strong changes since stream `index` last changed."""
        start_time = self._states[index].motion_time + self.parameters.motion_tolerance_seconds
        other = self._states[1 - index]
        start_time = max(start_time, other.sample_time - self.parameters.stale_seconds)
        return sum(start_time < t < end_time for t in other.strong_motion_times)

    def _compare_views(self, state: _StreamState, other: _StreamState, now: float) -> None:
        parameters = self.parameters
        if now - other.sample_time > parameters.stale_seconds:
            return
        if state.content in EMPTY_CONTENTS or other.content in EMPTY_CONTENTS:
            return
        # After a pan, the other stream's last sample is simply out of date.
        if self.is_same_view and now - other.sample_time > parameters.motion_tolerance_seconds:
            return
        signature, aspect_ratio = state.signatures[-1], state.aspect_ratio / other.aspect_ratio
        if any(
            _compute_view_similarity(signature, each, aspect_ratio) > parameters.min_similarity
            for each in reversed(other.signatures)
        ):
            self.is_same_view, self._mismatch_count = True, 0
        else:
            self._mismatch_count += 1
            if self._mismatch_count >= parameters.mismatch_count:
                self.is_same_view = False

    def _alternate_streams(self, is_dense: bool, now: float) -> int:
        parameters = self.parameters
        if self._dwell_start_time is None:
            self._dwell_index, self._dwell_start_time = MAIN, now
        dwell_seconds = parameters.dwell_seconds[self._dwell_index]
        limit_seconds = parameters.max_dense_dwell_seconds if is_dense else dwell_seconds
        if now - self._dwell_start_time >= limit_seconds:
            self._dwell_index, self._dwell_start_time = 1 - self._dwell_index, now
        return self._dwell_index


def _compute_view_similarity(
    first: SceneSignature, second: SceneSignature, aspect_ratio: float
) -> float:
    """Returns the similarity of two streams' images; `aspect_ratio` is first's over second's.

    A stream with another aspect ratio is either squeezed or cropped, so both are tried.
    """
    similarity = first.compute_similarity(second)
    if abs(aspect_ratio - 1) < 0.05:
        return similarity
    wide, narrow = (first, second) if aspect_ratio > 1 else (second, first)
    margin_fraction = min((1 - min(aspect_ratio, 1 / aspect_ratio)) / 2, 0.4)
    x, y = (round(margin_fraction * side) for side in SIZE_WH)
    crops = (wide.gray[:, x:-x], narrow), (narrow.gray[y:-y], wide)
    return max(
        similarity,
        *(SceneSignature.from_gray(crop, 0.0).compute_similarity(each) for crop, each in crops),
    )
