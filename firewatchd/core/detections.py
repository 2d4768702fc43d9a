"""Boxes with scores, as parallel arrays. Every box in firewatchd is xyxy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from firewatchd.core.results import HAZARDS

Boxes = NDArray[np.float32]
"""(n, 4) xyxy."""
Scores = NDArray[np.float32]

FLAME, SMOKE = HAZARDS.index("flame"), HAZARDS.index("smoke")


def compute_box_areas(xyxy: Boxes) -> Scores:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def compute_intersections(a: Boxes, b: Boxes) -> Scores:
    """Returns the (len(a), len(b)) shared areas."""
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    return np.maximum(sides, 0).prod(axis=2)


def compute_iou(a: Boxes, b: Boxes) -> Scores:
    """Returns the (len(a), len(b)) intersections over union."""
    shared = compute_intersections(a, b)
    return np.divide(
        shared, np.maximum(compute_box_areas(a)[:, None] + compute_box_areas(b) - shared, 1e-12)
    )


def compute_ios(a: Boxes, b: Boxes) -> Scores:
    """Returns the (len(a), len(b)) intersections over the smaller box."""
    smaller = np.minimum(compute_box_areas(a)[:, None], compute_box_areas(b))
    return np.divide(compute_intersections(a, b), np.maximum(smaller, 1e-12))


@dataclass(frozen=True, slots=True)
class Detections:
    """The boxes of one inference pass."""

    xyxy: Boxes
    confidence: Scores
    """(n,), from 0 to 1."""
    hazard: NDArray[np.intp]
    """(n,) indices into HAZARDS."""

    @classmethod
    def from_arrays(
        cls, xyxy: ArrayLike = (), confidence: ArrayLike = (), hazard: ArrayLike = ()
    ) -> Detections:
        return cls(
            np.asarray(xyxy, np.float32).reshape(-1, 4),
            np.asarray(confidence, np.float32),
            np.asarray(hazard, np.intp),
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Detections]) -> Detections:
        parts = [cls.from_arrays(), *parts]
        return cls(
            np.concatenate([part.xyxy for part in parts]),
            np.concatenate([part.confidence for part in parts]),
            np.concatenate([part.hazard for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.confidence)

    def __getitem__(self, index: NDArray[Any] | list[int] | slice) -> Detections:
        return Detections(self.xyxy[index], self.confidence[index], self.hazard[index])

    def iterate_rows(self) -> Iterator[tuple[Boxes, float, int]]:
        """Yields each detection's (4,) box, confidence and hazard."""
        return zip(self.xyxy, self.confidence.tolist(), self.hazard.tolist(), strict=True)

    def normalize_boxes(self, resolution_wh: tuple[int, int]) -> Boxes:
        """Returns the (n, 4) boxes in fractions of an image of `resolution_wh`."""
        return self.xyxy / np.array(resolution_wh * 2, np.float32)

    def sort_by_confidence(self) -> Detections:
        return self[np.argsort(-self.confidence, kind="stable")]

    def transform_boxes(self, scale_xy: ArrayLike, offset_xy: ArrayLike = (0, 0)) -> Detections:
        """Returns the same detections with their boxes scaled, then shifted."""
        xyxy = self.xyxy * np.tile(scale_xy, 2) + np.tile(offset_xy, 2)
        return replace(self, xyxy=xyxy.astype(np.float32))
