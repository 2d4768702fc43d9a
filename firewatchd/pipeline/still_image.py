"""Detection in a still image: the video's stages and decision, without the temporal verifier."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.detections import Detections, compute_iou
from firewatchd.core.frame import Frame
from firewatchd.core.results import HAZARDS, HazardDetection, Stage
from firewatchd.inference.confirmer import SemanticScore
from firewatchd.inference.decision_model import MAX_SEMANTIC_LOGIT, Evidence
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.pipeline.confirmation_parameters import (
    SENSITIVITY_LOGIT_OFFSETS,
    SENSITIVITY_OFFSETS,
)
from firewatchd.pipeline.engine_selector import EngineSelector
from firewatchd.pipeline.region_filter import RegionFilter
from firewatchd.pipeline.semantic_verifier import extract_semantic_crop
from firewatchd.pipeline.site_adaptation import SiteAdaptation
from firewatchd.vision.confidence import DECISION_THRESHOLD
from firewatchd.vision.prefilter import is_infrared

MIN_VERIFIED_CONFIDENCE = 0.3
"""A weaker candidate is rejected without a further model."""
DECISION_LOGIT = 0.3
"""Chosen on `benchmarks.cctv_stills`, for under 1% of false positives."""
MIN_SHARED_CROP_IOU = 0.5
"""Candidates whose crops overlap this much share one semantic score."""


def detect_in_still_image(
    frame: Frame,
    settings: DetectionSettings,
    models: ModelRegistry,
    adaptation: SiteAdaptation | None = None,
    min_confidence: float | None = None,
) -> list[HazardDetection]:
    """Returns the unmasked detections by descending confidence. Raises ModelError.

    Those that reach the threshold of the hazard's sensitivity have the stage "alarm". Others are
    returned only from `min_confidence`, as "prealarm".
    """
    thresholds = [
        DECISION_THRESHOLD + SENSITIVITY_OFFSETS[settings.get_sensitivity(hazard)]
        for hazard in HAZARDS
    ]
    limits = thresholds if min_confidence is None else [min_confidence] * len(HAZARDS)
    engine, regions = EngineSelector(settings, models, adaptation), RegionFilter(settings)
    candidates = engine.detect_in_image(frame, min(*limits, MIN_VERIFIED_CONFIDENCE), regions)
    candidates = regions.remove_masked(candidates, frame.resolution_wh)
    decision = _ImageDecision(frame, settings, models, engine, regions)
    detections = []
    for index, (box, confidence, hazard) in enumerate(candidates.iterate_rows()):
        is_accepted, description = confidence >= thresholds[hazard], None
        if settings.verify:
            # The later stages score a box's content and not its fit, so the engine's order is kept.
            is_accepted, description = decision.decide_candidate(candidates[[index]])
            threshold = thresholds[hazard]
            confidence = max(confidence, threshold) if is_accepted else confidence * threshold
        if confidence >= limits[hazard] and (is_accepted or min_confidence is not None):
            stage: Stage = "alarm" if is_accepted else "prealarm"
            x1, y1, x2, y2 = map(round, box.tolist())
            zone = regions.match_box(box / (frame.resolution_wh * 2), hazard).zone
            detections.append(
                HazardDetection(
                    HAZARDS[hazard],
                    stage,
                    round(confidence, 4),
                    (x1, y1, x2, y2),
                    zone,
                    description=description,
                )
            )
    return sorted(detections, key=lambda detection: -detection.confidence)


class _ImageDecision:
    def __init__(
        self,
        frame: Frame,
        settings: DetectionSettings,
        models: ModelRegistry,
        engine: EngineSelector,
        regions: RegionFilter,
    ) -> None:
        self._frame, self._settings, self._models = frame, settings, models
        self._engine, self._regions = engine, regions
        self._semantic_scores: list[tuple[np.ndarray, SemanticScore]] = []
        """With the (1, 4) region of each crop."""

    @cached_property
    def _is_infrared(self) -> bool:
        return is_infrared(self._frame.to_bgr())

    def decide_candidate(self, candidate: Detections) -> tuple[bool, str | None]:
        """Returns whether the one detection of `candidate` is a fire, and its description."""
        ((box, confidence, hazard),) = candidate.iterate_rows()
        if confidence < MIN_VERIFIED_CONFIDENCE:
            return False, None
        sensitivity = self._settings.get_sensitivity(HAZARDS[hazard])
        confidence = float(self._engine.classify_candidates(self._frame, candidate)[0])
        # As in video, the engine must first put the candidate forward. An adaptation acts here.
        if confidence < DECISION_THRESHOLD + SENSITIVITY_OFFSETS[sensitivity]:
            return False, None
        evidence = Evidence(
            hazard=HAZARDS[hazard],
            engine=self._engine.name,
            confidence=confidence,
            semantic_logit=MAX_SEMANTIC_LOGIT,
            motion_logit=None,
            is_infrared=self._is_infrared,
        )
        threshold = DECISION_LOGIT + SENSITIVITY_LOGIT_OFFSETS[sensitivity]
        compute_logit = self._models.get_decision_model().compute_logit
        if compute_logit(evidence) <= threshold:
            return False, None
        score = self._compute_semantic_score(box, hazard)
        logit = compute_logit(replace(evidence, semantic_logit=score.logits[hazard]))
        return logit > threshold, score.descriptions[hazard]

    def _compute_semantic_score(self, box: np.ndarray, hazard: int) -> SemanticScore:
        confirmer, frame = self._models.get_confirmer(), self._frame
        region = np.array([confirmer.crop_format.compute_region(box, frame.resolution_wh)])
        for scored_region, score in self._semantic_scores:
            if compute_iou(region, scored_region) >= MIN_SHARED_CROP_IOU:
                return score
        crop = extract_semantic_crop(frame, box, confirmer.crop_format, self._regions, hazard)
        self._semantic_scores.append((region, score := confirmer.score_crop(crop)))
        return score
