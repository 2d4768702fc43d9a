"""The detector interface, and the detectors that `firewatchd export` writes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from firewatchd.core.detections import Detections
from firewatchd.core.errors import ModelError
from firewatchd.core.frame import Frame, Pixels, Region
from firewatchd.core.results import HAZARDS
from firewatchd.inference.backend import InferenceSession
from firewatchd.vision.nms import decode_predictions

STRIDE = 32

RawPredictions = tuple[NDArray[np.float32], NDArray[np.float32]]
"""(n, points, hazards, 4) xyxy boxes in input pixels, and (n, points, hazards) scores."""


class Detector(ABC):
    """Returns calibrated confidences: 0.5 corresponds to the model's own threshold."""

    session: InferenceSession
    size: int
    """The longer side of a full frame's input, in pixels."""
    thresholds: NDArray[np.float32]
    """The raw score of each hazard that maps to confidence 0.5."""
    hazards: tuple[str, ...] = HAZARDS
    still_image_scales: tuple[float, ...] = (1.0,)
    """The multiples of `size` at which a still image is analyzed."""
    has_score_threshold = False
    """Whether the graph itself zeroes low scores."""

    def detect_full_frame(
        self, frame: Frame, min_confidence: float, scale: float = 1.0
    ) -> Detections:
        """Runs on the whole frame, with its longer side resized to `scale` times `size`."""
        width, height = frame.resolution_wh
        strides_per_pixel = scale * self.size / max(width, height) / STRIDE
        input_width, input_height = (
            max(2, round(side * strides_per_pixel)) * STRIDE for side in (width, height)
        )
        region = (0, 0, width, height)
        return self.detect_regions(frame, [region], (input_width, input_height), min_confidence)[0]

    def detect_regions(
        self,
        frame: Frame,
        regions: Sequence[Region],
        size_wh: tuple[int, int],
        min_confidence: float,
    ) -> list[Detections]:
        """Resizes each region to `size_wh`. Returns its detections, in frame pixels."""
        if not regions:
            return []
        min_score = np.interp(min_confidence, (0, 0.5, 1), (0, float(self.thresholds.min()), 1))
        predictions = self.predict(np.stack([frame.to_bgr(region, size_wh) for region in regions]))
        results = []
        for region, xyxy, scores in zip(regions, *predictions, strict=True):
            raw = decode_predictions(xyxy, scores, float(min_score))
            if not len(raw):
                results.append(raw)
                continue
            boxes = raw.xyxy.clip(0, (*size_wh, *size_wh))
            detections = Detections.from_arrays(boxes, self._calibrate_scores(raw), raw.hazard)
            scale_xy = np.subtract(region[2:], region[:2]) / size_wh
            detections = detections.transform_boxes(scale_xy, region[:2])
            results.append(detections[detections.confidence >= min_confidence])
        return results

    def _calibrate_scores(self, raw: Detections) -> NDArray[np.float32]:
        """Maps 0, the hazard's threshold and 1 to 0, 0.5 and 1, linearly in between."""
        threshold = self.thresholds[raw.hazard]
        span = np.where(raw.confidence < threshold, threshold, 1 - threshold)
        return 0.5 + (raw.confidence - threshold) / span / 2

    @abstractmethod
    def predict(self, bgr: Pixels) -> RawPredictions:
        """Runs the network on (n, height, width, 3) images."""


class NativeDetector(Detector):
    # Smoke scores best at a low resolution, and flame at a high one.
    still_image_scales = (0.75, 1.25)

    def __init__(self, session: InferenceSession) -> None:
        metadata = session.info.read_export_metadata()
        if [output.name for output in session.info.outputs[:2]] != ["scores", "boxes"]:
            raise ModelError(f"{session.info.path}: this is a {metadata['model']}, not a detector")
        self.session, self.size = session, metadata["size"]
        self.thresholds = np.array([metadata["thresholds"][name] for name in HAZARDS], np.float32)

    def predict(self, bgr: Pixels) -> RawPredictions:
        scores, xyxy, *_ = self.session.run_batch(bgr)
        return xyxy, scores
