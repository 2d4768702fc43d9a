"""Applies a camera's hazards, zones and masks to boxes."""

from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.detections import FLAME, Boxes, Detections
from firewatchd.core.frame import Pixels
from firewatchd.core.results import HAZARDS
from firewatchd.pipeline.parameters import DEFAULT_PARAMETERS, RegionParameters

MIN_BOX_SIDE = 1e-4
"""In fractions of the image. A box without an area has no overlap ratio."""
_IMAGE = shapely.box(0, 0, 1, 1)


@dataclass(frozen=True, slots=True)
class RegionMatch:
    """What the zones and masks say about one box."""

    is_masked: bool = False
    zone: str | None = None
    zone_delay_seconds: float | None = None
    mask_delay_seconds: float = 0.0

    def get_delay_seconds(self, default_seconds: float) -> float:
        """Returns how long a fire must last. A zone replaces the default; a mask only slows."""
        zone_seconds = self.zone_delay_seconds
        return max(
            default_seconds if zone_seconds is None else zone_seconds, self.mask_delay_seconds
        )


@dataclass(frozen=True, slots=True)
class _Region:
    name: str
    polygon: shapely.Geometry
    delay_seconds: float | None


class RegionFilter:
    def __init__(
        self, settings: DetectionSettings, parameters: RegionParameters = DEFAULT_PARAMETERS.regions
    ) -> None:
        """`settings` are resolved: a zone or mask that still has a schedule is inactive."""
        self._parameters = parameters
        self._is_monitored = np.array([hazard in settings.hazards for hazard in HAZARDS])
        self._zones, self._masks = (
            [
                [
                    _Region(name, _create_polygon(region.polygon), region.delay)
                    for name, region in regions.items()
                    if hazard in region.hazards and not region.schedule
                ]
                for hazard in HAZARDS
            ]
            for regions in (settings.zones, settings.masks)
        )
        self._mask_unions = [_unite(masks) for masks in self._masks]
        self._silencing_unions = [
            _unite([mask for mask in masks if mask.delay_seconds is None]) for masks in self._masks
        ]
        self.masked_hazards = tuple(
            hazard
            for hazard, union in zip(HAZARDS, self._silencing_unions, strict=True)
            if union and _IMAGE.difference(union).buffer(-parameters.min_unmasked_size / 2).is_empty
        )
        """The hazards that are silenced in the whole image."""
        self._unmasked_image = np.zeros((0, 0), np.uint8)

    def match_box(self, box: np.ndarray, hazard: int) -> RegionMatch:
        """`box` is (4,) xyxy in fractions of the image, and `hazard` an index into HAZARDS."""
        if self.find_masked(box[None], hazard)[0]:
            return RegionMatch(is_masked=True)
        mask_delay_seconds = 0.0
        if self._is_covered(box[None], self._mask_unions[hazard])[0]:
            rectangle = _create_rectangles(box[None])[0]
            touched = [mask for mask in self._masks[hazard] if mask.polygon.intersects(rectangle)]
            mask_delay_seconds = max(mask.delay_seconds or 0.0 for mask in touched)
        if zone := self._find_zone(box, hazard):
            return RegionMatch(False, zone.name, zone.delay_seconds, mask_delay_seconds)
        return RegionMatch(mask_delay_seconds=mask_delay_seconds)

    def find_masked(self, boxes: Boxes, hazard: int) -> NDArray[np.bool_]:
        """Returns which of the (n, 4) `boxes`, in fractions of the image, are silenced."""
        if not self._is_monitored[hazard]:
            return np.ones(len(boxes), bool)
        return self._is_covered(boxes, self._silencing_unions[hazard])

    def remove_masked(self, detections: Detections, resolution_wh: tuple[int, int]) -> Detections:
        """Returns the `detections`, in pixels of `resolution_wh`, that are not silenced."""
        boxes = detections.normalize_boxes(resolution_wh)
        is_masked = np.zeros(len(detections), bool)
        for hazard in set(detections.hazard.tolist()):
            is_hazard = detections.hazard == hazard
            is_masked[is_hazard] = self.find_masked(boxes[is_hazard], hazard)
        return detections[~is_masked]

    def get_unmasked_flame_pixels(self, shape: tuple[int, ...]) -> Pixels | None:
        """Returns a (height, width) image that is 0 where flame is silenced, or None if nowhere."""
        union = self._silencing_unions[FLAME] if self._is_monitored[FLAME] else _IMAGE
        if union is None:
            return None
        if self._unmasked_image.shape != shape:
            is_masked = _rasterize(union, np.array([0, 0, 1, 1]), (shape[1], shape[0]))
            self._unmasked_image = np.where(is_masked, 0, 255).astype(np.uint8)
        return self._unmasked_image

    def find_masked_pixels(
        self,
        region: np.ndarray,
        size_wh: tuple[int, int],
        hazard: int | None,
        visible_box: np.ndarray | None,
    ) -> NDArray[np.bool_]:
        """Returns which pixels of `region`, sampled at `size_wh`, a mask silences for `hazard`.

        If `hazard` is None, every mask counts, also one with a delay. No pixel of `visible_box`
        does. Both boxes are (4,) xyxy, in fractions of the image.
        """
        unions = self._mask_unions if hazard is None else [self._silencing_unions[hazard]]
        masked = shapely.union_all(unions)
        if masked.is_empty:
            return np.zeros(size_wh[::-1], bool)
        if visible_box is not None:
            masked = masked.difference(shapely.box(*visible_box))
        return _rasterize(masked, region, size_wh)

    def _is_covered(self, boxes: Boxes, union: shapely.Geometry | None) -> NDArray[np.bool_]:
        if union is None:
            return np.zeros(len(boxes), bool)
        rectangles = _create_rectangles(boxes)
        covered_areas = shapely.area(shapely.intersection(rectangles, union))
        return covered_areas >= self._parameters.min_masked_ratio * shapely.area(rectangles)

    def _find_zone(self, box: np.ndarray, hazard: int) -> _Region | None:
        """Returns the smallest zone that holds the fire's base. The flame may rise above it."""
        if not self._zones[hazard]:
            return None
        x1, y1, x2, y2 = box.clip(0, 1)
        base_y1 = y2 - self._parameters.base_height_ratio * (y2 - y1)
        base = _create_rectangles(np.array([[x1, base_y1, x2, y2]], np.float32))[0]
        min_width = self._parameters.min_zone_base_ratio * (base.bounds[2] - base.bounds[0])
        zones = []
        for zone in self._zones[hazard]:
            left, _, right, _ = zone.polygon.intersection(base).bounds  # NaN if it is empty.
            if right - left >= min_width:
                zones.append(zone)
        return min(zones, key=lambda zone: zone.polygon.area, default=None)


def _create_polygon(vertices: tuple[tuple[float, float], ...]) -> shapely.Geometry:
    """Accepts an outline that crosses itself, as a drawing tool can make one."""
    return shapely.make_valid(shapely.Polygon(vertices))


def _rasterize(
    geometry: shapely.Geometry, region: np.ndarray, size_wh: tuple[int, int]
) -> NDArray[np.bool_]:
    """Returns the (height, width) pixels of the xyxy `region` whose centers lie in `geometry`."""
    x, y = (
        start + (np.arange(count) + 0.5) / count * (end - start)
        for start, end, count in zip(region[:2], region[2:], size_wh, strict=True)
    )
    shapely.prepare(geometry)
    return shapely.contains_xy(geometry, *np.meshgrid(x, y))


def _unite(regions: list[_Region]) -> shapely.Geometry | None:
    return shapely.union_all([region.polygon for region in regions]) if regions else None


def _create_rectangles(boxes: Boxes) -> NDArray[np.object_]:
    """Clips the boxes to the image, since a mask cannot cover what lies outside it."""
    top_left = boxes[:, :2].clip(0, 1 - MIN_BOX_SIDE)
    bottom_right = np.maximum(boxes[:, 2:].clip(0, 1), top_left + MIN_BOX_SIDE)
    return shapely.box(*top_left.T, *bottom_right.T)


NO_REGIONS = RegionFilter(DetectionSettings())
"""Masks nothing."""
