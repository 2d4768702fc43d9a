"""Detection in a still image, which has no temporal verification."""

from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.frame import Frame
from firewatchd.core.results import HAZARDS, HazardDetection, Stage
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.pipeline.confirmation_parameters import SENSITIVITY_OFFSETS
from firewatchd.pipeline.engine_selector import EngineSelector
from firewatchd.pipeline.region_filter import RegionFilter
from firewatchd.pipeline.site_adaptation import SiteAdaptation
from firewatchd.vision.confidence import DECISION_THRESHOLD


def detect_in_still_image(
    frame: Frame,
    settings: DetectionSettings,
    models: ModelRegistry,
    adaptation: SiteAdaptation | None = None,
    min_confidence: float | None = None,
) -> list[HazardDetection]:
    """Returns the unmasked detections by descending confidence. Raises ModelError.

    Those from the threshold of the hazard's sensitivity have the stage "alarm". Others are
    returned only from `min_confidence`, as "prealarm".
    """
    thresholds = [
        DECISION_THRESHOLD + SENSITIVITY_OFFSETS[settings.get_sensitivity(hazard)]
        for hazard in HAZARDS
    ]
    limits = thresholds if min_confidence is None else [min_confidence] * len(HAZARDS)
    engine, regions = EngineSelector(settings, models, adaptation), RegionFilter(settings)
    detections = []
    candidates = engine.detect_in_image(frame, min(limits), regions)
    for box, confidence, hazard in candidates.iterate_rows():
        region = regions.match_box(box / (frame.resolution_wh * 2), hazard)
        if confidence >= limits[hazard] and not region.is_masked:
            stage: Stage = "alarm" if confidence >= thresholds[hazard] else "prealarm"
            x1, y1, x2, y2 = map(round, box.tolist())
            score = round(confidence, 4)
            detections.append(
                HazardDetection(HAZARDS[hazard], stage, score, (x1, y1, x2, y2), region.zone)
            )
    return detections
