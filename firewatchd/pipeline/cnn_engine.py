"""The detector engine: runs the planned regions, then the crop classifier on the candidates."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from firewatchd.core.detections import FLAME, Detections, Scores, compute_box_areas, compute_ios
from firewatchd.core.errors import ModelError
from firewatchd.core.frame import Frame, Region
from firewatchd.core.results import HAZARDS, Hazard
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.pipeline.candidate_queue import CandidateQueue
from firewatchd.pipeline.inference_planner import InferencePlan, InferencePlanner
from firewatchd.pipeline.parameters import DEFAULT_PARAMETERS, CnnParameters
from firewatchd.pipeline.region_filter import NO_REGIONS, RegionFilter
from firewatchd.pipeline.site_adaptation import SiteAdaptation
from firewatchd.vision.association import associate_box
from firewatchd.vision.change_map import ChangeMap
from firewatchd.vision.confidence import MIN_CONFIDENCE
from firewatchd.vision.crops import extract_crop
from firewatchd.vision.nms import TILE_MERGE_IOS_THRESHOLD, merge_scales, merge_tiles
from firewatchd.vision.prefilter import Prefilter, PrefilterResult
from firewatchd.vision.score_fusion import (
    ScoreCalibration,
    convert_to_confidence,
    convert_to_logits,
)

ROI_EDGE_RATIO = 0.03
MIN_IMAGE_CONFIDENCE = 0.01
GPU_SCALES = (1.0, 1.5)
"""A larger input alone loses smoke. Merged with the usual one, it finds more small flames."""
KNOWN_FLAME_CONFIDENCE, KNOWN_FLAME_IOS = 0.3, 0.3
"""A still image's small flame is dropped if it overlaps a full-frame flame of this confidence."""


class CnnEngine:
    def __init__(
        self,
        models: ModelRegistry,
        uses_verifier: bool = True,
        adaptation: SiteAdaptation | None = None,
        parameters: CnnParameters = DEFAULT_PARAMETERS.cnn,
    ) -> None:
        self.supported_hazards: tuple[Hazard, ...] = HAZARDS
        self.verifier_error: str | None = None
        """Why the crop classifier's last use failed. Video is then scored by the detector alone."""
        self._models, self._uses_verifier, self._adaptation = models, uses_verifier, adaptation
        self._parameters = parameters
        self._queue = CandidateQueue(parameters.queue)
        self._planner = InferencePlanner(parameters)
        self._is_infrared = False

    @property
    def max_wait_seconds(self) -> float:
        """How long the classifier's budget has deferred a candidate."""
        return self._queue.max_wait_seconds

    def detect(
        self,
        frame: Frame,
        tracked: Detections,
        prefiltered: PrefilterResult | None,
        regions: RegionFilter = NO_REGIONS,
    ) -> Detections:
        """Inspects the `tracked` boxes and, given `prefiltered`, scans the rest of the frame.

        Returns no masked detection, and none whose classification is deferred.
        """
        if prefiltered is None:
            return self._detect_planned(
                frame, self._planner.plan_tracks(frame, tracked), tracked, regions
            )
        detector = self._models.get_detector()
        self.supported_hazards = tuple(each for each in HAZARDS if each in detector.hazards)
        self._is_infrared = prefiltered.is_infrared
        is_exhaustive = self._models.scans_all_tiles
        plan = self._planner.plan_full_scan(
            frame, tracked, prefiltered, regions, detector.size, is_exhaustive
        )
        detections = self._detect_planned(frame, plan, tracked, regions, prefiltered.changes)
        return self._recheck_new(frame, detections, tracked, regions)

    def detect_in_image(
        self, frame: Frame, min_confidence: float, regions: RegionFilter = NO_REGIONS
    ) -> Detections:
        """Gives a still image at once all the passes that a video gets in rotation.

        The confidences are the detector's own.
        """
        detector = self._models.get_detector()
        full_frame = merge_scales(
            [
                detector.detect_full_frame(frame, MIN_IMAGE_CONFIDENCE, scale)
                for scale in detector.still_image_scales
            ]
        )
        prefiltered = Prefilter().process_frame(frame)
        plan = self._planner.plan_image(frame, prefiltered, regions, detector.size)
        small = merge_tiles(self._run_plan(frame, plan))
        small = small[self._planner.find_small_flames(small, frame.resolution_wh)]
        detections = _add_small_flames(full_frame, small).sort_by_confidence()
        self._is_infrared = prefiltered.is_infrared
        return detections[detections.confidence >= min_confidence]

    def classify_candidates(self, frame: Frame, candidates: Detections) -> Scores:
        """Returns the (n,) confidences of `candidates`, with the crop classifier's fused in."""
        if not self._uses_verifier:
            return candidates.confidence
        return self._verify(frame, candidates).confidence

    def _detect_planned(
        self,
        frame: Frame,
        plan: InferencePlan,
        tracked: Detections,
        regions: RegionFilter,
        changes: ChangeMap | None = None,
    ) -> Detections:
        # Masks apply before NMS and before any limit, so a masked fire hides no other.
        raw = Detections.concatenate(self._run_plan(frame, plan))
        detections = merge_tiles([regions.remove_masked(raw, frame.resolution_wh)])
        if self._uses_verifier:
            try:
                selected = self._select_candidates(frame, detections, tracked, changes)
                detections, self.verifier_error = self._verify(frame, selected), None
            except ModelError as error:
                self.verifier_error = str(error)
        return detections[detections.confidence >= MIN_CONFIDENCE]

    def _select_candidates(
        self, frame: Frame, candidates: Detections, tracked: Detections, changes: ChangeMap | None
    ) -> Detections:
        """Returns the candidate of each tracked box, and the others whose turn it is."""
        is_untracked = np.ones(len(candidates), bool)
        for box, _, hazard in tracked.iterate_rows():
            if association := associate_box(box, hazard, candidates, is_untracked):
                is_untracked[association.index] = False
        count = self._parameters.max_verified_count
        if changes is None:
            count = max(count - int(np.count_nonzero(~is_untracked)), 1)
        others = candidates[is_untracked]
        due = others[self._queue.select_candidates(others, frame, count, changes)]
        return Detections.concatenate([candidates[~is_untracked], due])

    def _run_plan(self, frame: Frame, plan: InferencePlan) -> list[Detections]:
        parameters, detector = self._parameters, self._models.get_detector()
        smoke_input_wh = parameters.smoke_input_size, parameters.smoke_input_size
        parts = detector.detect_regions(frame, plan.smoke_rois, smoke_input_wh, MIN_CONFIDENCE)
        if plan.includes_full_frame and self._models.scans_all_tiles:
            passes = [detector.detect_full_frame(frame, MIN_CONFIDENCE, s) for s in GPU_SCALES]
            parts.append(merge_scales(passes))
        elif plan.includes_full_frame:
            parts.append(detector.detect_full_frame(frame, MIN_CONFIDENCE))
        parts += detector.detect_regions(
            frame, plan.tiles, parameters.tile_input_wh, MIN_CONFIDENCE
        )
        roi_input_wh = parameters.roi_input_size, parameters.roi_input_size
        roi_parts = detector.detect_regions(frame, plan.flame_rois, roi_input_wh, MIN_CONFIDENCE)
        # An ROI has too little context to tell smoke from a wall.
        return parts + [
            part[(part.hazard == FLAME) & ~_find_cut_neighbors(part, roi, frame.resolution_wh)]
            for part, roi in zip(roi_parts, plan.flame_rois, strict=True)
        ]

    def _recheck_new(
        self, frame: Frame, detections: Detections, tracked: Detections, regions: RegionFilter
    ) -> Detections:
        """Inspects each new candidate as its track would, before frames are decoded for it.

        A detection that fills an ROI is usually a part of a tree or a sign, and is dropped here.
        """
        parameters = self._parameters
        tracked_ios = compute_ios(detections.xyxy, tracked.xyxy).max(1, initial=0)
        min_area = (parameters.roi_size_ratio * max(frame.resolution_wh) / 2) ** 2
        is_new = (
            (tracked_ios < TILE_MERGE_IOS_THRESHOLD)
            & (detections.confidence >= parameters.recheck_confidence)
            & (compute_box_areas(detections.xyxy) > min_area)
        )
        if not is_new.any():
            return detections
        rechecked = self.detect(frame, detections[is_new], None, regions)
        return merge_tiles([detections[~is_new], rechecked])

    def _verify(self, frame: Frame, candidates: Detections) -> Detections:
        """Returns `candidates` with the crop classifier's scores fused into theirs."""
        verifier = self._models.get_verifier()
        if not len(candidates):
            return candidates
        crops = [extract_crop(frame, box) for box in candidates.xyxy]
        logits, embeddings = verifier.classify_crops(crops)
        fused_logits = self._get_calibration().fuse_logits(
            convert_to_logits(candidates.confidence),
            logits[np.arange(len(candidates)), candidates.hazard],
            is_infrared_flame=self._is_infrared & (candidates.hazard == FLAME),
        )
        if self._adaptation:
            boxes = candidates.normalize_boxes(frame.resolution_wh)
            adjust_logits = self._adaptation.adjust_logits
            fused_logits += adjust_logits("detector", embeddings, candidates.hazard, boxes)
        is_exempt = candidates.confidence > self._parameters.max_verified_confidence
        fused = np.where(is_exempt, candidates.confidence, convert_to_confidence(fused_logits))
        return replace(candidates, confidence=fused)

    def _get_calibration(self) -> ScoreCalibration:
        return self._parameters.calibration or self._models.get_verifier().calibration


def _find_cut_neighbors(
    detections: Detections, roi: Region, resolution_wh: tuple[int, int]
) -> NDArray[np.bool_]:
    """Returns which `detections` are cut by the edge of `roi`, and lie off its central third.

    Such a box is part of a neighboring object. It would move that object's track, or escape its
    mask.
    """
    edges, side = np.array(roi), roi[2] - roi[0]
    is_inner_edge = edges != (0, 0, *resolution_wh)
    is_cut = ((abs(detections.xyxy - edges) < ROI_EDGE_RATIO * side) & is_inner_edge).any(1)
    center = edges + np.array([1, 1, -1, -1]) * side / 3
    return is_cut & (compute_ios(detections.xyxy, center[None])[:, 0] == 0)


def _add_small_flames(full_frame: Detections, small: Detections) -> Detections:
    """Adds those of the `small` flames for which the `full_frame` pass has no confident box."""
    is_known = (full_frame.hazard == FLAME) & (full_frame.confidence >= KNOWN_FLAME_CONFIDENCE)
    known_ios = compute_ios(small.xyxy, full_frame.xyxy[is_known]).max(1, initial=0)
    return Detections.concatenate([full_frame, small[known_ios < KNOWN_FLAME_IOS]])
