"""JSON Schemas, for editors and for integrators."""

from typing import Any

from pydantic import BaseModel

from firewatchd.alarms.payloads import CameraStatus, Event, Heartbeat, NodeStatus
from firewatchd.config.camera import CameraConfig
from firewatchd.config.node import NodeConfig

SCHEMA_MODELS: dict[str, type[BaseModel]] = {
    "config": NodeConfig,
    "camera": CameraConfig,
    "event": Event,
    "camera-state": CameraStatus,
    "node-state": NodeStatus,
    "heartbeat": Heartbeat,
}


def build_schema(name: str) -> dict[str, Any]:
    """Returns the JSON Schema of `name`, a key of `SCHEMA_MODELS`."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | SCHEMA_MODELS[name].model_json_schema()
