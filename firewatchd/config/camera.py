"""The configuration of one camera, and the defaults that all cameras inherit."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.config.endpoints import EndpointConfig, Url, check_url, has_credentials
from firewatchd.config.field_types import (
    Choice,
    ConfigKeyError,
    ReadableFile,
    Seconds,
    resolve_config_path,
)
from firewatchd.config.names import GroupName, NodeName
from firewatchd.config.secrets import Secret, resolve_secret
from firewatchd.core.results import HAZARDS

MAX_MODBUS_ADDRESS = 999
MAX_DISPLAY_NAME_LENGTH = 100
MAX_CREDENTIAL_BYTES = 127
"""FFmpeg silently truncates a longer "user:password"."""
_KEYS_MERGED_BY_NAME = ("zones", "masks", "profiles")


def _parse_rotation(value: Any) -> Any:
    match = re.fullmatch(r"(-?\d{1,3})(?:[.,]0+)? *\N{DEGREE SIGN}?", str(value))
    return int(match[1]) % 360 if match else value


class CameraDefaults(DetectionSettings):
    """The keys that `defaults` gives to every camera."""

    user: str | None = None
    password: Secret | None = None
    transport: Choice[Literal["tcp", "udp"]] = "tcp"
    ca_file: ReadableFile | None = Field(
        default=None, description="The CA of the camera's certificate."
    )
    verify_tls: bool = Field(
        default=True, description="Check the certificate of rtsps:// and https://."
    )
    decoder: Choice[Literal["auto", "cpu", "nvdec"]] = "auto"
    rotate: Annotated[Literal[0, 90, 180, 270], BeforeValidator(_parse_rotation)] = Field(
        default=0, description="Degrees clockwise that make the image upright."
    )
    group: GroupName | None = Field(default=None, description="The panel's fire zone.")
    mode: Choice[Literal["protect", "monitor"]] = Field(
        default="protect", description="monitor records would-be alarms, and drives no output."
    )
    standby_for: NodeName | None = Field(
        default=None,
        description="Open the camera only while this node is not known to monitor it.",
    )
    clear_after: Seconds | None = Field(
        default=None, gt=0, description="Reset an alarm once the fire has been gone for this long."
    )

    @field_validator("clear_after", mode="before")
    @classmethod
    def _parse_never(cls, value: Any) -> Any:
        """A blank value inherits from `defaults`, so only `never` can turn the timer off."""
        return None if isinstance(value, str) and value.strip().lower() == "never" else value


class CameraConfig(CameraDefaults, EndpointConfig):
    """One camera."""

    url: Url = Field(
        repr=False, description="rtsp://, rtsps://, http://, https://, or a video file to loop."
    )
    substream: Url | None = Field(
        default=None,
        repr=False,
        description="A smaller stream of the same view, with the same credentials.",
    )
    name: str | None = Field(
        default=None, description="The name that people see. Default: the camera's id."
    )
    modbus_address: int | None = Field(
        default=None,
        ge=1,
        le=MAX_MODBUS_ADDRESS,
        description="The camera's position in the Modbus map.",
    )

    @field_validator("url", "substream")
    @classmethod
    def _check_stream_or_file(cls, url: str | None, info: ValidationInfo) -> str | None:
        if url is None:
            return None
        if "://" in url and not url.startswith("file://"):
            return check_url(url, ("rtsp", "rtsps", "http", "https"))
        path = resolve_config_path(Path(url.removeprefix("file://")), info)
        if not path.is_file():
            raise ValueError("is neither a URL such as rtsp://HOST/PATH nor a file that exists")
        return str(path)

    @field_validator("name")
    @classmethod
    def _check_display_name(cls, name: str | None) -> str | None:
        if name and (not name.isprintable() or len(name) > MAX_DISPLAY_NAME_LENGTH):
            raise ValueError(f"write one line of up to {MAX_DISPLAY_NAME_LENGTH} characters")
        return name or None

    @model_validator(mode="after")
    def _check_credential_length(self) -> CameraConfig:
        if (byte_count := len(self._encode_credentials())) > MAX_CREDENTIAL_BYTES:
            raise ConfigKeyError(
                f"is too long: user and password take {byte_count} bytes when percent-encoded, and "
                f"the limit is {MAX_CREDENTIAL_BYTES}. Set a shorter password in the camera",
                "password" if self.password else "user",
            )
        return self

    @property
    def is_file(self) -> bool:
        return "://" not in self.url

    def get_stream_url(self) -> str:
        """Returns the URL with its credentials, or the file's path. The result is a secret."""
        return self._insert_credentials(self.url)

    def get_substream_url(self) -> str | None:
        return self._insert_credentials(self.substream) if self.substream else None


def apply_defaults(camera: Any, defaults: dict[str, Any], info: ValidationInfo) -> Any:
    """Returns the unvalidated keys of `camera`, over those of `defaults`.

    Zones, masks, profiles and the sensitivity of each hazard are merged by name. A camera with
    another user, or with credentials in its URL, inherits no credentials.
    """
    if not isinstance(camera, dict):
        return camera
    own = {key: value for key, value in camera.items() if value is not None}
    inherited = {key: value for key, value in defaults.items() if value is not None}
    if own.get("user") not in (None, inherited.get("user")) or _has_url_credentials(own, info):
        inherited = {key: inherited[key] for key in inherited.keys() - {"user", "password"}}
    merged = camera | inherited | own
    if isinstance(level := inherited.get("sensitivity"), str):
        inherited["sensitivity"] = dict.fromkeys(HAZARDS, level)
    for key in (*_KEYS_MERGED_BY_NAME, "sensitivity"):
        if isinstance(own.get(key), dict) and isinstance(inherited.get(key), dict):
            merged[key] = inherited[key] | own[key]
    return merged


def _has_url_credentials(camera: dict[str, Any], info: ValidationInfo) -> bool:
    try:
        return has_credentials(str(resolve_secret(camera.get("url"), info)))
    except ValueError:  # The camera's own validation reports it.
        return False
