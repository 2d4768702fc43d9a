"""Region proposal for the detector: which regions of a frame get inference, at which size."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from firewatchd.core.detections import FLAME, SMOKE, Detections, compute_box_areas
from firewatchd.core.frame import Frame, Region
from firewatchd.pipeline.parameters import DEFAULT_PARAMETERS, CnnParameters
from firewatchd.pipeline.region_filter import RegionFilter
from firewatchd.vision.change_map import NOVELTY_SECONDS, ChangeMap
from firewatchd.vision.crops import fit_region
from firewatchd.vision.prefilter import PrefilterResult
from firewatchd.vision.region_proposer import RegionProposer
from firewatchd.vision.tiling import compute_tiles

MIN_TILING_FACTOR = 1.75
"""A frame is tiled if its longer side is this multiple of the detector's input size."""


@dataclass(frozen=True, slots=True)
class InferencePlan:
    """Regions in frame pixels, grouped by the detector's input size."""

    includes_full_frame: bool = False
    flame_rois: list[Region] = field(default_factory=list)
    smoke_rois: list[Region] = field(default_factory=list)
    tiles: list[Region] = field(default_factory=list)


class InferencePlanner:
    def __init__(self, parameters: CnnParameters) -> None:
        self._parameters = parameters
        self._proposer = RegionProposer()
        self._full_frame_t = self._routine_tile_t = -math.inf
        self._tile_t_by_count: dict[int, np.ndarray] = {}
        """When each tile last had inference. A main stream and a substream differ in tile count."""

    def plan_tracks(self, frame: Frame, tracked: Detections) -> InferencePlan:
        """Plans one pass over each of the `tracked` boxes."""
        parameters, size_wh = self._parameters, frame.resolution_wh
        flames = tracked[self.find_small_flames(tracked, size_wh)]
        plumes = tracked[_find_small(tracked, SMOKE, parameters.small_smoke_ratio, size_wh)]
        return InferencePlan(
            includes_full_frame=len(flames) + len(plumes) < len(tracked),
            flame_rois=self._pad_boxes(flames, parameters.flame_padding_factor, size_wh),
            smoke_rois=self._pad_boxes(plumes, parameters.smoke_padding_factor, size_wh),
        )

    def plan_full_scan(
        self,
        frame: Frame,
        tracked: Detections,
        prefiltered: PrefilterResult,
        regions: RegionFilter,
        input_size: int,
        is_exhaustive: bool,
    ) -> InferencePlan:
        """Adds to `plan_tracks` the full frame, the ROIs and the tiles that are due.

        `input_size` is the detector's. With `is_exhaustive`, the frame and all tiles are due.
        """
        parameters, plan = self._parameters, self.plan_tracks(frame, tracked)
        flames = tracked[self.find_small_flames(tracked, frame.resolution_wh)]
        routine_count = None if is_exhaustive else parameters.routine_roi_count
        rois = self._propose_rois(
            frame, prefiltered, regions, flames, parameters.roi_count, routine_count
        )
        tiles = self._list_tiles(frame, input_size)
        if not is_exhaustive:
            tiles = self._select_tile(frame, tiles, prefiltered.changes)
        includes_full_frame = (
            is_exhaustive
            or plan.includes_full_frame
            or self._is_full_frame_due(frame.t, prefiltered.changes)
        )
        if includes_full_frame:
            self._full_frame_t = frame.t
        return InferencePlan(includes_full_frame, plan.flame_rois + rois, plan.smoke_rois, tiles)

    def plan_image(
        self, frame: Frame, prefiltered: PrefilterResult, regions: RegionFilter, input_size: int
    ) -> InferencePlan:
        """Plans the ROIs and all tiles of a still image."""
        self._proposer = RegionProposer()
        roi_count = self._parameters.image_roi_count
        rois = self._propose_rois(frame, prefiltered, regions, Detections.from_arrays(), roi_count)
        return InferencePlan(flame_rois=rois, tiles=self._list_tiles(frame, input_size))

    def find_small_flames(
        self, detections: Detections, size_wh: tuple[int, int]
    ) -> NDArray[np.bool_]:
        """Returns which `detections` are flames that the full-frame pass resolves poorly."""
        return _find_small(detections, FLAME, self._parameters.small_flame_ratio, size_wh)

    def _is_full_frame_due(self, t: float, changes: ChangeMap) -> bool:
        wait_seconds, has_changed = t - self._full_frame_t, changes.changed_t > self._full_frame_t
        if not has_changed.any():
            return wait_seconds >= self._parameters.full_frame_refresh_seconds
        is_novel = bool((changes.novel_until_t[has_changed] >= t).any())
        return is_novel or wait_seconds >= self._parameters.full_frame_interval_seconds

    def _select_tile(self, frame: Frame, tiles: list[Region], changes: ChangeMap) -> list[Region]:
        """Returns the one tile that is due, or none."""
        parameters, t = self._parameters, frame.t
        tile_t = self._tile_t_by_count.setdefault(len(tiles), np.full(len(tiles), -math.inf))
        boxes = np.reshape(tiles, (-1, 4)) / (frame.resolution_wh * 2)
        is_due = np.array([changes.get_changed_t(box) for box in boxes]) > tile_t
        novel_counts = np.array([changes.count_novel_cells(box, t) for box in boxes]) * is_due
        is_due |= t - tile_t >= parameters.tile_refresh_seconds
        if is_due.any() and t - self._routine_tile_t >= parameters.tile_interval_seconds:
            index, self._routine_tile_t = np.where(is_due, tile_t, math.inf).argmin(), t
        elif novel_counts.max(initial=0) >= parameters.min_novel_tile_cells:
            # A tile that has just had inference leaves the next scan to the other novel ones.
            index = (novel_counts * np.minimum(t - tile_t, NOVELTY_SECONDS)).argmax()
        else:
            return []
        tile_t[index] = t
        return [tiles[index]]

    def _propose_rois(
        self,
        frame: Frame,
        prefiltered: PrefilterResult,
        regions: RegionFilter,
        excluded: Detections,
        count: int,
        routine_count: int | None = None,
    ) -> list[Region]:
        size_wh = frame.resolution_wh
        unmasked = regions.get_unmasked_flame_pixels(prefiltered.gray.shape)
        centers = self._proposer.propose_centers(
            prefiltered, frame.t, count, excluded.normalize_boxes(size_wh), unmasked, routine_count
        )
        side = self._parameters.roi_size_ratio * max(size_wh)
        return [self._fit_square(center * size_wh, side, size_wh) for center in centers]

    def _list_tiles(self, frame: Frame, input_size: int) -> list[Region]:
        is_small = max(frame.resolution_wh) < MIN_TILING_FACTOR * input_size
        if is_small or not self._parameters.uses_tiles:
            return []
        return list(compute_scan_tiles(frame.resolution_wh, self._parameters))

    def _pad_boxes(
        self, detections: Detections, padding_factor: float, size_wh: tuple[int, int]
    ) -> list[Region]:
        centers = (detections.xyxy[:, :2] + detections.xyxy[:, 2:]) / 2
        sides = padding_factor * (detections.xyxy[:, 2:] - detections.xyxy[:, :2]).max(1)
        return [self._fit_square(*square, size_wh) for square in zip(centers, sides, strict=True)]

    def _fit_square(self, center_xy: np.ndarray, side: float, size_wh: tuple[int, int]) -> Region:
        side = max(side, self._parameters.min_roi_size)
        return fit_region(center_xy, (side, side), size_wh)


def compute_scan_tiles(
    size_wh: tuple[int, int], parameters: CnnParameters = DEFAULT_PARAMETERS.cnn
) -> tuple[Region, ...]:
    """Returns the tiles of the round-robin scan over a frame of `size_wh`."""
    scale = max(max(size_wh) / parameters.tiled_frame_size, 1)
    tile_width, tile_height = (round(side * scale) for side in parameters.tile_input_wh)
    return compute_tiles(size_wh, (tile_width, tile_height))


def _find_small(
    detections: Detections, hazard: int, max_size_ratio: float, size_wh: tuple[int, int]
) -> NDArray[np.bool_]:
    max_area = (max_size_ratio * max(size_wh)) ** 2
    return (detections.hazard == hazard) & (compute_box_areas(detections.xyxy) < max_area)
