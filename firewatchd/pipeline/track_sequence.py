"""A track's observations as parallel arrays: the temporal verifier's input."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from firewatchd.core.frame import Pixels
from firewatchd.pipeline.track import Observation


@dataclass(frozen=True, slots=True)
class TrackSequence:
    """n observations in time order. Coordinates are in pixels of the frame."""

    times: np.ndarray
    """(n,) stream seconds."""
    boxes: np.ndarray
    """(n, 4) xyxy."""
    confidences: np.ndarray
    """(n,) the engine's score, 0 where it has no box."""
    proposal_scores: np.ndarray
    """(n,) the score of a model-free proposal, 0 where there is none."""
    camera_offsets: np.ndarray
    """(n, 2) cumulative global motion."""
    windows: np.ndarray
    """(n, 4) xyxy regions of `crops`."""
    crops: Pixels
    """(n, WINDOW_CROP_SIZE, WINDOW_CROP_SIZE, 3) BGR."""

    @classmethod
    def from_observations(cls, observations: Sequence[Observation]) -> TrackSequence:
        rows = [
            (
                o.t,
                o.box,
                o.confidence,
                o.proposal_score,
                o.camera_offset_xy,
                o.window,
                o.window_crop,
            )
            for o in observations
        ]
        return cls(*map(np.array, zip(*rows, strict=True)))

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, index: slice | np.ndarray) -> TrackSequence:
        return TrackSequence(*(getattr(self, field.name)[index] for field in fields(self)))

    @property
    def is_matched(self) -> np.ndarray:
        return (self.confidences > 0) | (self.proposal_scores > 0)
