"""Selects the engine that monitors a camera, and falls back to A-SVM if the detector fails."""

import math
from typing import TYPE_CHECKING

import numpy as np

from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.detections import Detections, Scores
from firewatchd.core.errors import ModelError
from firewatchd.core.frame import Frame
from firewatchd.core.health import Component, ComponentHealth
from firewatchd.core.results import EngineName, Hazard
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.pipeline.cnn_engine import CnnEngine
from firewatchd.pipeline.parameters import DEFAULT_PARAMETERS, PipelineParameters
from firewatchd.pipeline.region_filter import NO_REGIONS, RegionFilter
from firewatchd.pipeline.site_adaptation import SiteAdaptation
from firewatchd.vision.prefilter import PrefilterResult

if TYPE_CHECKING:
    from firewatchd.pipeline.asvm_engine import AsvmEngine

UNDETECTED_CONFIDENCE = 0.1
"""Stands for the detector's score of a box that it does not report."""


def get_primary_engine(settings: DetectionSettings) -> EngineName:
    return "asvm" if settings.engine == "asvm" else "detector"


class EngineSelector:
    """Each call gets the models from the registry, so a model that loads later is picked up."""

    def __init__(
        self,
        settings: DetectionSettings,
        models: ModelRegistry,
        adaptation: SiteAdaptation | None = None,
        parameters: PipelineParameters = DEFAULT_PARAMETERS,
    ) -> None:
        self._settings, self._models, self._adaptation = settings, models, adaptation
        self._parameters = parameters
        self._primary = get_primary_engine(settings)
        self._cnn_engine = CnnEngine(models, settings.verify, adaptation, parameters.cnn)
        self._asvm_engine: AsvmEngine | None = None
        self._retry_t = -math.inf
        self._primary_error: str | None = None
        self._fallback_error: str | None = None

    @property
    def name(self) -> EngineName:
        """The engine in use."""
        return "asvm" if self._is_falling_back else self._primary

    @property
    def reason(self) -> str:
        """Why that engine is in use."""
        if self._is_falling_back:
            return f"the detector failed: {self._primary_error}"
        return f"engine is set to {self._settings.engine}"

    @property
    def _is_falling_back(self) -> bool:
        return self._primary_error is not None and self._settings.engine == "auto"

    @property
    def max_wait_seconds(self) -> float:
        """How long the engine in use has deferred a candidate."""
        engine = self._asvm_engine if self.name == "asvm" else self._cnn_engine
        return engine.max_wait_seconds if engine else 0.0

    def get_supported_hazards(self) -> tuple[Hazard, ...]:
        """Returns the hazards for which the engine in use has a class."""
        return ("flame",) if self.name == "asvm" else self._cnn_engine.supported_hazards

    def get_health(self) -> ComponentHealth:
        if self._is_falling_back and self._fallback_error:
            detail = f"{self.reason}. The A-SVM fallback failed too: {self._fallback_error}"
        elif self._is_falling_back:
            detail = f"{self._primary_error}. The A-SVM fallback detects flame, but no smoke"
        elif self._primary_error:
            detail = self._primary_error
        elif error := self._cnn_engine.verifier_error:
            detail = f"{error.rstrip('.')}. The detector runs without the crop classifier"
        else:
            return ComponentHealth.ok(Component.INFERENCE)
        return ComponentHealth.failed(Component.INFERENCE, "model_failed", f"{detail}.")

    def detect(
        self,
        frame: Frame,
        tracked: Detections,
        prefiltered: PrefilterResult | None,
        regions: RegionFilter = NO_REGIONS,
    ) -> Detections:
        """Runs the engine in use. A model's failure is reported by `get_health`, not raised."""
        if not self._is_falling_back or (prefiltered and frame.t >= self._retry_t):
            try:
                detections = self._get_engine(self._primary).detect(
                    frame, tracked, prefiltered, regions
                )
            except ModelError as error:
                self._primary_error = str(error).rstrip(".")
                self._retry_t = frame.t + self._parameters.engine_retry_seconds
            else:
                if prefiltered:  # Any other pass may have run no model.
                    self._primary_error = None
                return detections
        if self._is_falling_back:
            try:
                detections = self._get_engine("asvm").detect(frame, tracked, prefiltered, regions)
            except ModelError as error:
                self._fallback_error = str(error).rstrip(".")
            else:
                self._fallback_error = None
                return detections
        return Detections.from_arrays()

    def detect_in_image(
        self, frame: Frame, min_confidence: float, regions: RegionFilter = NO_REGIONS
    ) -> Detections:
        """Runs the primary engine on a still image. Raises ModelError if a model fails."""
        return self._get_engine(self._primary).detect_in_image(frame, min_confidence, regions)

    def classify_candidates(self, frame: Frame, candidates: Detections) -> Scores:
        """Returns the (n,) confidences of the engine's classifier. Raises ModelError."""
        return self._get_engine(self.name).classify_candidates(frame, candidates)

    def score_box(self, frame: Frame, box: np.ndarray, hazard: int) -> float:
        """Returns the confidence in a (4,) `box` that a cue found, and the engine did not."""
        candidate = Detections.from_arrays([box], [UNDETECTED_CONFIDENCE], [hazard])
        try:
            return float(self.classify_candidates(frame, candidate)[0])
        except ModelError:
            return UNDETECTED_CONFIDENCE

    def _get_engine(self, name: EngineName) -> CnnEngine | AsvmEngine:
        if name == "detector":
            return self._cnn_engine
        if self._asvm_engine is None:
            svm = self._models.get_svm()
            # scikit-image and SciPy would cost every detector node memory and start-up time.
            from firewatchd.pipeline.asvm_engine import AsvmEngine

            self._asvm_engine = AsvmEngine(svm, self._adaptation, self._parameters.asvm)
        return self._asvm_engine
