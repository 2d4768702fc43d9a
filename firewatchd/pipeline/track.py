"""One candidate fire over time: its observations and its state."""

from bisect import insort
from collections import deque
from dataclasses import dataclass, replace
from enum import Enum, auto
from statistics import fmean

import numpy as np

from firewatchd.core.frame import Frame, Pixels, Region
from firewatchd.core.results import EngineName
from firewatchd.inference.confirmer import SemanticScore
from firewatchd.pipeline.confirmation_parameters import ConfirmationThresholds
from firewatchd.pipeline.track_status import TrackState, TrackStatus
from firewatchd.pipeline.track_window import WINDOW_CROP_SIZE, is_static, select_window
from firewatchd.vision.crops import extract_crop
from firewatchd.vision.proposal import RegionLocator
from firewatchd.vision.shape_change import ShapeChangeEstimator

MAX_OBSERVATION_COUNT = 40
MAX_OBSERVATION_AGE_SECONDS = 60.0
MAX_RECENT_CROP_COUNT = 16
MAX_SEMANTIC_SCORE_COUNT = 2
STABLE_BOX_COUNT, STABLE_BOX_SECONDS = 7, 9.0


class Cue(Enum):
    """What found an object where the engine did not. It starts and locates a track, no more."""

    SATURATED_BLOB = auto()
    VIEW_CHANGE = auto()


@dataclass(frozen=True, slots=True)
class TrackMatch:
    """What one frame holds at a track's position."""

    box: np.ndarray
    confidence: float
    proposal_score: float = 0.0


@dataclass(frozen=True, slots=True)
class TrackProposal:
    locator: RegionLocator
    cue: Cue
    hazard: int
    match: TrackMatch


@dataclass(frozen=True, slots=True)
class Observation:
    """One inference pass over a track's region."""

    t: float
    box: np.ndarray
    """(4,) xyxy, in frame pixels."""
    confidence: float
    """The engine's fused score of the box. 0 if it is unmatched."""
    proposal_score: float
    """The strength of the cue that gave the box, up to 1. 0 if the engine gave it."""
    camera_offset_xy: np.ndarray
    """(2,) the cumulative image shift from camera motion, in pixels."""
    shape_change: float | None
    """None if it is unmatched, or if there is no earlier shape."""
    crop: Pixels | None
    """`extract_crop` of the box. None if it is unmatched."""
    window: Region
    window_crop: Pixels
    """(WINDOW_CROP_SIZE, WINDOW_CROP_SIZE, 3) BGR of `window`."""

    @property
    def is_matched(self) -> bool:
        return self.confidence > 0 or self.proposal_score > 0


class Track:
    def __init__(
        self,
        track_id: int,
        hazard: int,
        thresholds: ConfirmationThresholds,
        box: np.ndarray,
        t: float,
    ) -> None:
        """`hazard` is an index into HAZARDS, `box` is xyxy in pixels, and `t` is stream time."""
        self.track_id, self.hazard = track_id, hazard
        self.cue: Cue | None = None
        self.locator: RegionLocator | None = None
        """The cue's. It locates the track in each frame in which the engine does not."""
        self.thresholds = thresholds
        self.box = box
        self.start_t = self.last_matched_t = t
        self.is_infrared = False
        self.engine: EngineName = "detector"
        self.status = TrackStatus(cooldown_end_t=t)
        self.observations: list[Observation] = []
        """The newest MAX_OBSERVATION_COUNT, sorted by time."""
        self.recent_crops: deque[Pixels] = deque(maxlen=MAX_RECENT_CROP_COUNT)
        """The crops of the matched observations, in the order of processing."""
        self.semantic_scores: deque[SemanticScore] = deque(maxlen=MAX_SEMANTIC_SCORE_COUNT)
        self.semantic_observation: Observation | None = None
        """The one at which the semantic verifier was last asked."""
        self._shape_estimator = ShapeChangeEstimator()
        self._window: Region | None = None

    @property
    def state(self) -> TrackState:
        return self.status.state

    @property
    def latest(self) -> Observation:
        return self.observations[-1]

    @property
    def semantic_logit(self) -> float | None:
        """The mean of the recent semantic scores for its hazard, or None without any."""
        logits = [score.logits[self.hazard] for score in self.semantic_scores]
        return fmean(logits) if logits else None

    @property
    def is_view_change(self) -> bool:
        return self.cue is Cue.VIEW_CHANGE

    @property
    def description(self) -> str | None:
        """What the semantic verifier saw last."""
        return self.semantic_scores[-1].descriptions[self.hazard] if self.semantic_scores else None

    def start_semantic_request(self) -> None:
        """Drops the scores of earlier verifications: a lamp's must not count against a fire."""
        previous, self.semantic_observation = self.semantic_observation, self.latest
        if previous and previous.t < self.status.verification_start_t:
            self.semantic_scores.clear()

    def get_verification_observations(self) -> list[Observation]:
        """Returns the observations since the current verification started."""
        return [each for each in self.observations if each.t >= self.status.verification_start_t]

    def get_stable_box(self) -> np.ndarray:
        """Returns the median of the recent boxes, which a flame's flicker does not move."""
        min_t = self.last_matched_t - STABLE_BOX_SECONDS
        boxes = [each.box for each in self.observations if each.is_matched and each.t >= min_t]
        return np.median(boxes[-STABLE_BOX_COUNT:], 0) if boxes else self.box

    def rescale(self, scale_xyxy: np.ndarray) -> None:
        """Multiplies all boxes by the (4,) `scale_xyxy`, after a change of the frame size."""
        self.box = self.box * scale_xyxy
        self.observations = [replace(each, box=each.box * scale_xyxy) for each in self.observations]
        self._shape_estimator, self._window = ShapeChangeEstimator(), None

    def seed_history(self, previous_frame: Frame) -> None:
        """Adds this track's region of `previous_frame` to the shape history.

        An object that is unchanged since `previous_frame` then has a low shape change,
        so its verification is deferred by `static_cooldown_seconds`.
        """
        self._shape_estimator.measure_change(previous_frame, self.box)

    def add_observation(
        self,
        frame: Frame,
        camera_offset_xy: np.ndarray,
        match: TrackMatch | None,
        previous_luma: Pixels | None = None,
    ) -> None:
        """Records `frame`, which may precede earlier ones. `match` is None for a miss.

        `previous_luma` is that of the frame that was processed before it.
        """
        if match:
            self.box, self.last_matched_t = match.box, max(self.last_matched_t, frame.t)
        if any(observation.t == frame.t for observation in self.observations):
            return
        crop = shape_change = None
        if match:
            shape_change = self._shape_estimator.measure_change(frame, self.box)
            crop = extract_crop(frame, self.box)
            self.recent_crops.append(crop)
        window = select_window(self._window, self.box, frame.resolution_wh)
        if self._window and window != self._window and is_static(self.box, frame.y, previous_luma):
            window = self._window
        self._window = window
        observation = Observation(
            t=frame.t,
            box=self.box,
            confidence=match.confidence if match else 0.0,
            proposal_score=match.proposal_score if match else 0.0,
            camera_offset_xy=camera_offset_xy,
            shape_change=shape_change,
            crop=crop,
            window=window,
            window_crop=frame.to_bgr(window, (WINDOW_CROP_SIZE, WINDOW_CROP_SIZE)),
        )
        insort(self.observations, observation, key=lambda each: each.t)
        min_t = self.latest.t - MAX_OBSERVATION_AGE_SECONDS
        newest = self.observations[-MAX_OBSERVATION_COUNT:]
        self.observations = [each for each in newest if each.t >= min_t]
