"""The regions that cues propose, and the image operations that find them."""

from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from firewatchd.core.frame import Frame, Pixels
from firewatchd.vision.crops import fit_region

SEARCH_PADDING_FACTOR = 2.0
"""The side of the region in which a box is located again, over the box's side."""
MIN_SEARCH_SIZE = 24
"""In thumbnail pixels."""


@dataclass(frozen=True, slots=True)
class Proposal:
    box: np.ndarray
    """(4,) xyxy, in fractions of the image."""
    score: float
    """The strength of the proposer's cue, above 0 and up to 1. It is not a probability."""


class RegionLocator(Protocol):
    def locate_region(self, frame: Frame, box: np.ndarray) -> Proposal | None:
        """Finds the region of the earlier proposal `box` in `frame`, which may be an older one."""


@dataclass(frozen=True, slots=True)
class Component:
    """A connected component of a binary image."""

    rows: slice
    columns: slice
    mask: np.ndarray
    """Boolean, of the bounding box's shape."""

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.mask))

    def select_pixels(self, image: np.ndarray) -> np.ndarray:
        """Returns the (area,) values of `image` in this component."""
        return image[self.rows, self.columns][self.mask]

    def get_box(self, image_wh: tuple[int, ...], offset_xy: tuple[int, int] = (0, 0)) -> np.ndarray:
        """Returns the xyxy box in fractions of `image_wh`, after a shift by `offset_xy` pixels."""
        box = np.array([self.columns.start, self.rows.start, self.columns.stop, self.rows.stop])
        return (box + offset_xy * 2) / (image_wh * 2)


def find_components(binary: Pixels, min_area: int) -> list[Component]:
    """Returns the components of at least `min_area` pixels, with their holes filled."""
    components = []
    for contour in cv2.findContours(binary, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(contour)
        if width * height >= min_area:
            mask = np.zeros((height, width), np.uint8)
            cv2.drawContours(mask, [contour], 0, (1,), cv2.FILLED, offset=(-x, -y))
            components.append(Component(slice(y, y + height), slice(x, x + width), mask.view(bool)))
    return [component for component in components if component.area >= min_area]


def extract_search_image(
    frame: Frame, box: np.ndarray, thumbnail_wh: tuple[int, int]
) -> tuple[Pixels, tuple[int, int]]:
    """Returns the BGR surroundings of `box` at the thumbnail's scale, and their top left in it."""
    box = box * (thumbnail_wh * 2)
    size_wh = np.maximum(SEARCH_PADDING_FACTOR * (box[2:] - box[:2]), MIN_SEARCH_SIZE)
    left, top, right, bottom = fit_region((box[:2] + box[2:]) / 2, size_wh, thumbnail_wh)
    scale_xy = np.divide(frame.resolution_wh, thumbnail_wh)
    top_left, bottom_right = np.array([[left, top], [right, bottom]]) * scale_xy
    region = fit_region((top_left + bottom_right) / 2, bottom_right - top_left, frame.resolution_wh)
    return frame.to_bgr(region, (right - left, bottom - top)), (left, top)
