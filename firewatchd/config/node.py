"""The whole configuration of a node."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from firewatchd.config.camera import CameraConfig, CameraDefaults, apply_defaults
from firewatchd.config.console import ConsoleConfig
from firewatchd.config.field_types import (
    Bytes,
    Choice,
    CommaSeparated,
    ConfigKeyError,
    ConfigModel,
    ConfigPath,
    Seconds,
    resolve_config_path,
)
from firewatchd.config.names import CameraId, NodeName
from firewatchd.config.notifications import MAX_DESTINATIONS, NotificationConfig, WebhookConfig
from firewatchd.config.outputs import (
    BacnetConfig,
    ModbusConfig,
    MqttConfig,
    compute_bacnet_instance,
)
from firewatchd.config.schedule import ScheduleTime, parse_days, parse_window
from firewatchd.core.state_paths import StatePaths

BUNDLED_MODELS = ("semafire", "yolo-mfd", "fsdnet")
MAX_CAMERAS = 256
MAX_WORKERS = 256
MAX_PEERS = 32
MAX_HOLIDAYS = 1000


class EvidenceConfig(ConfigModel):
    """The retention limits of snapshots, clips and samples."""

    max_age: Seconds = Field(default=30 * 86400, gt=0)
    max_size: Bytes = Field(default=2 * 10**9, gt=0)


class NodeConfig(ConfigModel):
    """A firewatchd node."""

    node: NodeName = Field(description="This node's name, unique on its broker.")
    state_dir: ConfigPath = Field(
        default=Path("/var/lib/firewatchd"),
        description="Holds the journal, evidence and adaptations.",
    )
    timezone: str | None = Field(
        default=None, description="For schedules and exports, such as Europe/Berlin."
    )
    holidays: Annotated[tuple[str, ...], CommaSeparated] = Field(
        default=(),
        max_length=MAX_HOLIDAYS,
        description='The days that schedules call holidays: "2027-04-05", "dec 24..dec 26".',
    )
    trust_clock: bool = Field(
        default=False, description="Apply scheduled masks although NTP does not set the clock."
    )
    mqtt: MqttConfig | None = None
    peers: Annotated[tuple[NodeName, ...], CommaSeparated] = Field(
        default=(), max_length=MAX_PEERS, description="The nodes that this one supervises."
    )
    defaults: CameraDefaults = Field(
        default_factory=CameraDefaults, description="Camera keys for every camera."
    )
    cameras: dict[CameraId, CameraConfig] = Field(default={}, max_length=MAX_CAMERAS)
    model: str = Field(default="auto", description="auto, a bundled model, or an ONNX file.")
    accelerator: Choice[Literal["auto", "cpu", "cuda", "tensorrt"]] = "auto"
    workers: Literal["auto"] | int = Field(
        default="auto", description="The number of analysis processes."
    )
    console: ConsoleConfig | None = None
    modbus: ModbusConfig | None = None
    bacnet: BacnetConfig | None = None
    notifications: tuple[NotificationConfig, ...] = Field(default=(), max_length=MAX_DESTINATIONS)
    webhooks: tuple[WebhookConfig, ...] = Field(default=(), max_length=MAX_DESTINATIONS)
    evidence: EvidenceConfig = Field(default_factory=EvidenceConfig)
    log_level: Choice[Literal["debug", "info", "warning", "error"]] = "info"

    _invalid_cameras: dict[str, str] = PrivateAttr(default_factory=dict)
    _invalid_camera_groups: dict[str, str | None] = PrivateAttr(default_factory=dict)

    def model_post_init(self, context: Any) -> None:
        self._invalid_cameras = dict((context or {}).get("invalid_cameras", {}))
        self._invalid_camera_groups = dict((context or {}).get("invalid_camera_groups", {}))

    @property
    def invalid_cameras(self) -> dict[str, str]:
        """The error message of each camera that `skip_invalid_cameras` left out, by camera id."""
        return self._invalid_cameras

    @property
    def state_paths(self) -> StatePaths:
        return StatePaths(self.state_dir)

    @property
    def zone_info(self) -> ZoneInfo | None:
        """None stands for the system's time zone, as it does in `datetime.astimezone`."""
        return ZoneInfo(self.timezone) if self.timezone else None

    def list_possible_groups(self, invalid_camera_id: str) -> list[str]:
        """Returns the group of one of `invalid_cameras`, or every group if its file is unclear."""
        if invalid_camera_id in self._invalid_camera_groups:
            groups = [self._invalid_camera_groups[invalid_camera_id] or self.defaults.group]
        else:
            groups = [self.defaults.group, *(camera.group for camera in self.cameras.values())]
        return list(filter(None, dict.fromkeys(groups)))

    def get_camera_directory(self, camera_id: str) -> Path:
        """Returns the directory of the camera's stored files, which need not exist yet."""
        return self.state_paths.get_camera_paths(camera_id).directory

    def get_schedule_time(self, unix_seconds: float) -> ScheduleTime:
        local_time = datetime.fromtimestamp(unix_seconds, self.zone_info)
        return ScheduleTime(local_time, parse_days(",".join(self.holidays)))

    @model_validator(mode="before")
    @classmethod
    def _apply_camera_defaults(cls, data: Any, info: ValidationInfo) -> Any:
        match data:
            case {"defaults": dict(defaults), "cameras": dict(cameras)}:
                merged = {key: apply_defaults(own, defaults, info) for key, own in cameras.items()}
                return data | {"cameras": merged}
        return data

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, timezone: str) -> str:
        try:
            return ZoneInfo(timezone).key
        except KeyError, ValueError, OSError:
            raise ValueError("write an IANA time zone name, such as Europe/Berlin") from None

    @field_validator("holidays")
    @classmethod
    def _check_holidays(cls, holidays: tuple[str, ...]) -> tuple[str, ...]:
        try:
            days = parse_days(",".join(holidays))
            if not days.weekdays and not days.includes_holidays:
                return holidays
        except ValueError:
            pass
        raise ValueError('write dates or ranges, such as 2027-04-05, "dec 25" or "aug 1..aug 14"')

    @field_validator("workers", mode="before")
    @classmethod
    def _parse_worker_count(cls, workers: Any) -> str | int:
        if (text := str(workers).strip().lower()) == "auto":
            return text
        if not text.isdecimal() or not 1 <= int(text) <= MAX_WORKERS:
            raise ValueError(f"write auto, or a number from 1 to {MAX_WORKERS}")
        return int(text)

    @field_validator("model")
    @classmethod
    def _check_model_name_or_file(cls, model: str, info: ValidationInfo) -> str:
        names = ("auto", *BUNDLED_MODELS)
        if model.lower() in names:
            return model.lower()
        path = resolve_config_path(Path(model), info)
        if not path.is_file():
            raise ValueError(f"choose {', '.join(names)}, or an ONNX file that exists")
        return str(path)

    @model_validator(mode="after")
    def _check_alarm_path(self) -> NodeConfig:
        if not self.cameras and not self.invalid_cameras:
            message = "there is no camera. Add one here, or as cameras.d/ID.yaml"
            raise ConfigKeyError(message, "cameras")
        destinations = (*self.notifications, *self.webhooks)
        is_notified = any(destination.accepts_event_type("alarm") for destination in destinations)
        if not (self.mqtt or self.modbus or self.bacnet or is_notified):
            message = (
                "alarms would go nowhere. Add a broker's url, or modbus, bacnet, notifications "
                "or webhooks"
            )
            raise ConfigKeyError(message, "mqtt")
        return self

    @model_validator(mode="after")
    def _check_bacnet_instances(self) -> NodeConfig:
        owners: dict[int, str] = {}
        for camera_id, camera in self.cameras.items() if self.bacnet else ():
            instances = {}
            if not camera.modbus_address:
                instances[f'camera "{camera_id}"'] = compute_bacnet_instance("camera", camera_id)
            if group := camera.group:
                instances[f'group "{group}"'] = compute_bacnet_instance("group", group)
            for owner, instance in instances.items():
                if owners.setdefault(instance, owner) != owner:
                    message = f"{owner} has the BACnet instance of {owners[instance]}. Rename one"
                    raise ConfigKeyError(message, "cameras", camera_id)
        return self

    @model_validator(mode="after")
    def _check_peer_names(self) -> NodeConfig:
        references = [(("peers",), peer) for peer in self.peers] + [
            (("cameras", camera_id, "standby_for"), camera.standby_for)
            for camera_id, camera in self.cameras.items()
            if camera.standby_for
        ]
        for keys, peer in references:
            if peer == self.node:
                raise ConfigKeyError("is this node's own name. Name another node", *keys)
        return self

    @model_validator(mode="after")
    def _check_cameras(self) -> NodeConfig:
        camera_ids_by_address: dict[int, str] = {}
        for camera_id, camera in self.cameras.items():
            if address := camera.modbus_address:
                first_id = camera_ids_by_address.setdefault(address, camera_id)
                if first_id != camera_id:
                    message = f'camera "{first_id}" has this address too. Choose another'
                    raise ConfigKeyError(message, "cameras", camera_id, "modbus_address")
            windows = map(parse_window, camera.list_schedule_windows())
            if not self.holidays and any(window.uses_holidays for window in windows):
                message = 'a schedule names holidays. List them under "holidays" in the main file'
                raise ConfigKeyError(message, "cameras", camera_id)
        return self
