"""Creates the pipelines of an analysis worker, on the models that they share."""

import logging

from firewatchd.adaptation.camera_adaptation import CameraAdaptation
from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.state_paths import CameraPaths
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.pipeline.camera_pipeline import CameraPipeline
from firewatchd.pipeline.engine_selector import get_primary_engine

REFIT_TIMEOUT_SECONDS = 1.0
"""How long a worker's cameras wait for the refit of one camera's adaptation."""

log = logging.getLogger(__name__)


class PipelineFactory:
    def __init__(self, models: ModelRegistry) -> None:
        self._models = models

    def create_pipeline(
        self, settings: DetectionSettings, paths: CameraPaths, reference_view: bytes | None
    ) -> tuple[CameraPipeline, CameraAdaptation]:
        """Returns a pipeline and its adaptation, which the caller must refresh."""
        engine = get_primary_engine(settings)
        name = paths.directory.name
        log.info("%s: monitored by %s, as engine is set to %s", name, engine, settings.engine)
        adaptation = CameraAdaptation(paths.directory, self._models, REFIT_TIMEOUT_SECONDS)
        return CameraPipeline(settings, self._models, reference_view, adaptation), adaptation
