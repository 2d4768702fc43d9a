"""The `mqtt`, `modbus` and `bacnet` sections."""

import zlib
from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from firewatchd.config.endpoints import EndpointConfig, ListenerConfig, Url, check_url
from firewatchd.config.field_types import ConfigKeyError, ReadableFile


class MqttConfig(EndpointConfig):
    """The broker."""

    url: Url = Field(repr=False, description="mqtt://HOST:1883, or mqtts://HOST:8883 for TLS.")
    ca_file: ReadableFile | None = Field(default=None, description="A private CA, in PEM.")
    cert_file: ReadableFile | None = Field(
        default=None, description="A client certificate, in PEM."
    )
    key_file: ReadableFile | None = Field(default=None, description="Its key, with no passphrase.")
    verify_tls: bool = Field(default=True, description="Check the broker's certificate and name.")
    snapshots: bool | None = Field(
        default=None,
        description="Retain each camera's last alarm image. Default: as home_assistant.",
    )
    home_assistant: bool = Field(
        default=False, description="Announce the cameras to Home Assistant."
    )

    @field_validator("url")
    @classmethod
    def _check_broker_url(cls, url: str) -> str:
        return check_url(url, ("mqtt", "mqtts"))

    @model_validator(mode="after")
    def _check_certificate_keys(self) -> MqttConfig:
        for key in ("ca_file", "cert_file", "key_file"):
            if getattr(self, key) and not self.tls:
                raise ConfigKeyError("has no effect without TLS. Start the url with mqtts://", key)
        if self.key_file and not self.cert_file:
            raise ConfigKeyError('needs a "cert_file" beside it', "key_file")
        return self

    @property
    def publishes_snapshots(self) -> bool:
        return self.home_assistant if self.snapshots is None else self.snapshots

    @property
    def tls(self) -> bool:
        return self.url.startswith("mqtts:")

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def port(self) -> int:
        return urlsplit(self.url).port or (8883 if self.tls else 1883)


class ModbusConfig(ListenerConfig):
    """The Modbus TCP server."""

    reset_coil: bool = Field(
        default=False, description="Let any client that reaches the port reset alarms."
    )


class BacnetConfig(ListenerConfig):
    """The read-only BACnet/IP device."""

    device_id: int = Field(
        ge=0, le=4_194_302, description="The device instance, unique on the BACnet network."
    )

    @model_validator(mode="after")
    def _check_ipv4(self) -> BacnetConfig:
        if ":" in self.host:
            message = 'BACnet/IP needs an IPv4 address, such as "0.0.0.0:47808"'
            raise ConfigKeyError(message, "listen")
        return self


def compute_bacnet_instance(
    kind: Literal["camera", "group"], name: str, modbus_address: int | None = None
) -> int:
    """Returns the even instance number of an alarm input. The fault input has the next one.

    It depends on no other camera or group, so a reload never renumbers a point.
    """
    if modbus_address:
        return 10 * modbus_address
    return 10_000 + 2 * (zlib.crc32(f"{kind}/{name}".encode()) % 2_000_000)
