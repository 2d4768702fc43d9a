"""The A-SVM engine: selects a frame's flame-colored candidates, and classifies them."""

import cv2
import numpy as np

from firewatchd.core.detections import FLAME, Boxes, Detections, Scores, compute_ios, compute_iou
from firewatchd.core.frame import Frame, Pixels, Region
from firewatchd.pipeline.candidate_queue import CandidateQueue
from firewatchd.pipeline.parameters import DEFAULT_PARAMETERS, AsvmParameters
from firewatchd.pipeline.region_filter import NO_REGIONS, RegionFilter
from firewatchd.pipeline.site_adaptation import SiteAdaptation
from firewatchd.vision.asvm.candidates import find_candidates
from firewatchd.vision.asvm.flicker_scorer import FlickerScorer
from firewatchd.vision.asvm.model import SvmModel
from firewatchd.vision.confidence import MIN_CONFIDENCE
from firewatchd.vision.crops import extract_crop, fit_region
from firewatchd.vision.nms import select_by_greedy_nms
from firewatchd.vision.prefilter import THUMBNAIL_SIZE, Prefilter, PrefilterResult
from firewatchd.vision.rbf import Floats
from firewatchd.vision.score_fusion import convert_to_confidence

FOREGROUND_GAIN = 3.0
"""A candidate's priority is multiplied by 1 + FOREGROUND_GAIN * sqrt(its foreground fraction)."""
MIN_CONTOUR_IOU = 0.2
MIN_SEARCH_SIZE = 32
"""The side of the region around a track, in thumbnail pixels."""


class AsvmEngine:
    def __init__(
        self,
        svm: SvmModel,
        adaptation: SiteAdaptation | None = None,
        parameters: AsvmParameters = DEFAULT_PARAMETERS.asvm,
    ) -> None:
        self._svm, self._adaptation, self._parameters = svm, adaptation, parameters
        self._is_infrared = False
        self._queue = CandidateQueue(parameters.queue)
        self._flicker_scorer = FlickerScorer()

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
        """Inspects the `tracked` boxes and, given `prefiltered`, scans the rest of the frame."""
        parameters, selected = self._parameters, []
        if prefiltered:
            self._is_infrared = prefiltered.is_infrared
            boxes = rank_candidates(frame, prefiltered, regions)[: parameters.max_candidate_count]
            # The background model absorbs a steady fire, so a low rank only delays a candidate.
            others = boxes[parameters.strongest_count :]
            queued = Detections.from_arrays(others, np.ones(len(others)), [FLAME] * len(others))
            due = self._queue.select_candidates(
                queued, frame, parameters.rotating_count, prefiltered.changes
            )
            selected = [*range(len(boxes) - len(others)), *(due + parameters.strongest_count)]
        elif len(tracked):
            boxes = np.concatenate([self._find_near_box(frame, box) for box in tracked.xyxy])
            boxes = boxes[~regions.find_masked(boxes / (frame.resolution_wh * 2), FLAME)]
        else:
            return Detections.from_arrays()
        for overlaps in compute_iou(tracked.xyxy, boxes):
            nearest = np.argsort(-overlaps)[: self._parameters.candidates_per_track]
            selected += [index for index in nearest if overlaps[index] > 0]
        # A small fire that touches a lamp has no contour of its own, so its track's box is used.
        is_nested = compute_ios(tracked.xyxy, boxes).max(1, initial=0) > parameters.nested_ios
        has_contour = compute_iou(tracked.xyxy, boxes).max(1, initial=0) >= MIN_CONTOUR_IOU
        fragments = tracked.xyxy[is_nested & ~has_contour & (tracked.hazard == FLAME)]
        boxes = np.concatenate([boxes[list(dict.fromkeys(selected))], fragments])
        return self._classify(frame, boxes, MIN_CONFIDENCE, tracked)

    def detect_in_image(
        self, frame: Frame, min_confidence: float, regions: RegionFilter = NO_REGIONS
    ) -> Detections:
        boxes = rank_candidates(frame, Prefilter().process_frame(frame), regions)
        return self._classify(
            frame, boxes[: self._parameters.image_candidate_count], min_confidence
        )

    def classify_candidates(self, frame: Frame, candidates: Detections) -> Scores:
        """Returns the SVM's (n,) confidences in the boxes of `candidates`, without flicker."""
        if not len(candidates):
            return candidates.confidence
        _, logits, offsets = self._compute_logits(frame, candidates.xyxy)
        return convert_to_confidence(logits + offsets)

    def _compute_logits(self, frame: Frame, boxes: Boxes) -> tuple[list[Pixels], Floats, Floats]:
        """Returns the crops of `boxes`, their (n,) logits, and the adaptation's (n,) offsets."""
        crops = [extract_crop(frame, box) for box in boxes]
        logits, features = self._svm.classify_crops(crops)
        if not self._adaptation:
            return crops, logits, np.zeros_like(logits)
        normalized_boxes = boxes / np.tile(frame.resolution_wh, 2).astype(np.float32)
        hazards = np.full(len(boxes), FLAME)
        offsets = self._adaptation.adjust_logits("asvm", features, hazards, normalized_boxes)
        return crops, logits, offsets

    def _find_near_box(self, frame: Frame, box: np.ndarray) -> Boxes:
        """Returns the candidates around the (4,) `box`, found at the scale of the prefilter."""
        scale = THUMBNAIL_SIZE / max(frame.resolution_wh)
        padded_wh = self._parameters.track_padding_factor * (box[2:] - box[:2])
        search_wh = np.maximum(padded_wh, MIN_SEARCH_SIZE / scale)
        region = x1, y1, x2, y2 = fit_region(
            (box[:2] + box[2:]) / 2, search_wh, frame.resolution_wh
        )
        size_wh = max(round((x2 - x1) * scale), 1), max(round((y2 - y1) * scale), 1)
        candidates, _ = find_candidates(frame.to_bgr(region, size_wh), self._is_infrared)
        return _map_to_region(candidates, size_wh, region)

    def _classify(
        self, frame: Frame, boxes: Boxes, min_confidence: float, tracked: Detections | None = None
    ) -> Detections:
        """`tracked` is None for a still image, which has no flicker."""
        if not len(boxes):
            return Detections.from_arrays()
        is_duplicate = compute_iou(boxes, boxes) > self._parameters.duplicate_iou
        boxes = boxes[select_by_greedy_nms(is_duplicate)]
        hazards = np.full(len(boxes), FLAME)
        crops, logits, offsets = self._compute_logits(frame, boxes)
        if tracked is None:
            logits = logits + offsets
        else:
            adjust_logits = self._flicker_scorer.adjust_logits
            logits = adjust_logits(frame.t, boxes, crops, logits, offsets, tracked.xyxy)
        detections = Detections.from_arrays(boxes, convert_to_confidence(logits), hazards)
        detections = detections[detections.confidence >= min_confidence].sort_by_confidence()
        is_nested = compute_ios(detections.xyxy, detections.xyxy) > self._parameters.nested_ios
        return detections[select_by_greedy_nms(is_nested)]


def rank_candidates(
    frame: Frame, prefiltered: PrefilterResult, regions: RegionFilter = NO_REGIONS
) -> Boxes:
    """Returns a frame's (n, 4) unmasked candidates in its own pixels, by descending priority."""
    unmasked = regions.get_unmasked_flame_pixels(prefiltered.gray.shape)
    boxes, priorities = find_candidates(prefiltered.bgr, prefiltered.is_infrared, unmasked)
    for index, (x1, y1, x2, y2) in enumerate(boxes.astype(int).tolist()):
        foreground_ratio = cv2.mean(prefiltered.foreground[y1:y2, x1:x2])[0] / 255
        priorities[index] *= 1 + FOREGROUND_GAIN * foreground_ratio**0.5
    order = np.argsort(-priorities, kind="stable")
    height, width = prefiltered.gray.shape
    order = order[~regions.find_masked(boxes[order] / ((width, height) * 2), FLAME)]
    return _map_to_region(boxes[order], (width, height), (0, 0, *frame.resolution_wh))


def _map_to_region(boxes: Boxes, size_wh: tuple[int, int], region: Region) -> Boxes:
    """Maps `boxes` from an image of `size_wh` to the frame `region` that it shows."""
    x1, y1, x2, y2 = region
    scale_xy = (x2 - x1) / size_wh[0], (y2 - y1) / size_wh[1]
    return (boxes * (scale_xy * 2) + (x1, y1) * 2).astype(np.float32)
