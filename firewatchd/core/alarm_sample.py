"""The crops of an alarm, stored so that its camera can be adapted if the alarm was false."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from firewatchd.core.frame import Pixels
from firewatchd.core.npz_format import open_npz, pack_npz, require
from firewatchd.core.results import HAZARDS

STORED_CROP_SIZE = 96
"""The side of a stored crop in pixels, which the stored formats fix."""
PREVIEW_CROP_COUNT = 5

NormalizedBox = tuple[float, float, float, float]
"""xyxy, in fractions of the image."""


@dataclass(frozen=True, slots=True)
class AlarmSample:
    hazard: int
    crops: Pixels
    """(n, STORED_CROP_SIZE, STORED_CROP_SIZE, 3) BGR of one track, in time order."""
    reasons: dict[str, float]
    box: NormalizedBox | None = None
    """None in a sample that was stored without one."""

    def to_bytes(self) -> bytes:
        metadata = {
            "hazard": HAZARDS[self.hazard],
            "reasons": {key: float(value) for key, value in self.reasons.items()},
            "box": self.box and [float(value) for value in self.box],
        }
        return pack_npz("sample", metadata, crops=self.crops, preview=encode_preview(self.crops))

    @classmethod
    def load(cls, path: Path) -> AlarmSample:
        """Raises NpzFormatError."""
        with open_npz(path, "sample") as (metadata, arrays):
            hazard = HAZARDS.index(metadata["hazard"])
            box = parse_stored_box(metadata.get("box"))
            return cls(hazard, get_stored_crops(arrays), dict(metadata["reasons"]), box)


def encode_preview(crops: Pixels) -> NDArray[np.uint8]:
    """Returns the bytes of a JPEG that shows some of `crops` side by side."""
    indices = np.linspace(0, len(crops) - 1, min(len(crops), PREVIEW_CROP_COUNT)).astype(int)
    return cv2.imencode(".jpg", np.hstack(list(crops[indices])))[1].ravel()


def get_stored_crops(arrays: Mapping[str, Pixels]) -> Pixels:
    """Returns the checked array `crops`. For use inside `open_npz`."""
    crops = arrays["crops"]
    require(len(crops) and crops.dtype == np.uint8)
    require(crops.shape[1:] == (STORED_CROP_SIZE, STORED_CROP_SIZE, 3))
    return crops


def parse_stored_box(values: list[float] | None) -> NormalizedBox | None:
    """For use inside `open_npz`."""
    if values is None:
        return None
    x1, y1, x2, y2 = map(float, values)
    require(x1 <= x2 and y1 <= y2)
    return x1, y1, x2, y2
