"""The options that every command on files shares."""

import sys
from dataclasses import replace
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from firewatchd.core.errors import UsageError

if TYPE_CHECKING:
    from firewatchd.config.node import NodeConfig
    from firewatchd.evaluation.scanner import Scanner


class Engine(StrEnum):
    auto = "auto"
    detector = "detector"
    asvm = "asvm"


class Sensitivity(StrEnum):
    low = "low"
    normal = "normal"
    high = "high"


EngineOption = Annotated[Engine | None, Option(help="Which engine decides.")]
SensitivityOption = Annotated[Sensitivity | None, Option(help="As a camera's setting.")]
ModelOption = Annotated[
    str | None, Option(help="semafire, yolo-mfd, fsdnet, an ONNX file or an A-SVM's .npz file.")
]
ConfigOption = Annotated[Path | None, Option("--config", "-c", help="A configuration file.")]
SplitOption = Annotated[
    str | None, Option(metavar="NAME", help="The split of a YOLO data set: train, val or test.")
]
CameraOption = Annotated[
    str | None, Option(help="Use this camera's zones, settings and adaptation.")
]


def load_camera_config(config_path: Path, camera_id: str) -> NodeConfig:
    """Returns the configuration, after checking that it has the camera."""
    from firewatchd.config.loader import load_config

    config = load_config(config_path)
    if camera_id not in config.cameras:
        camera_ids = ", ".join(config.cameras)
        raise UsageError(f'{config_path}: no camera "{camera_id}". It has: {camera_ids}')
    return config


def create_scanner(
    engine: Engine | None = None,
    sensitivity: Sensitivity | None = None,
    model: str | None = None,
    config_path: Path | None = None,
    camera_id: str | None = None,
    start_time: str | None = None,
) -> Scanner:
    """Takes the options' values, which override those of the camera. Loads the models."""
    from firewatchd.adaptation.camera_adaptation import CameraAdaptation
    from firewatchd.config.detection_settings import DetectionSettings
    from firewatchd.core.errors import ModelError
    from firewatchd.evaluation.scanner import Scanner
    from firewatchd.inference.model_registry import ModelRegistry, is_svm_model
    from firewatchd.pipeline.engine_selector import get_primary_engine

    if (config_path is None) != (camera_id is None):
        raise UsageError("give both -c FILE and --camera ID, or neither")
    recording_start = _parse_start_time(start_time) if start_time else None
    config = load_camera_config(config_path, camera_id) if config_path and camera_id else None
    if model and is_svm_model(model):
        engine = engine or Engine.asvm
    options = {"engine": engine, "sensitivity": sensitivity}
    overrides = {key: option.value for key, option in options.items() if option}
    if config and camera_id:
        settings: DetectionSettings = config.cameras[camera_id].model_copy(update=overrides)
        models = ModelRegistry(model or config.model, config.accelerator)
    else:
        settings, models = (
            DetectionSettings.model_validate(overrides),
            ModelRegistry(model or "auto"),
        )
    try:  # The daemon would continue with a fault, but a command has a user to tell.
        models.check_models(settings)
    except ModelError as error:
        raise UsageError(str(error)) from None
    if not (config and camera_id):
        return Scanner(models, settings)

    adaptation = CameraAdaptation(config.get_camera_directory(camera_id), models)
    adaptation.load_adapter(get_primary_engine(settings))
    scanner = Scanner(
        models, settings, adaptation, rotation_degrees=config.cameras[camera_id].rotate
    )
    if recording_start:
        zone_info = recording_start.tzinfo or config.zone_info
        start_seconds = recording_start.replace(tzinfo=zone_info).timestamp()
        return replace(
            scanner, get_schedule_time=lambda t: config.get_schedule_time(start_seconds + t)
        )
    if settings.list_schedule_windows():
        print(
            f"{camera_id}: scheduled masks, zones and profiles are off. "
            "`scan --start-time` applies them as at the time of the recording.",
            file=sys.stderr,
        )
    return scanner


def _parse_start_time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise UsageError("--start-time: write a time such as 2027-01-08T14:30:00+01:00") from None
