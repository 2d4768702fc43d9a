"""The rules for names that become MQTT topic levels."""

from typing import Annotated

from pydantic import AfterValidator

MAX_NAME_BYTES = 64
NODE_TOPICS = (
    "status",
    "alarm",
    "fault",
    "fault_count",
    "disabled_count",
    "state",
    "events",
    "heartbeat",
    "command",
)


def check_name(name: str) -> str:
    """Returns `name`, or raises ValueError if it cannot be one topic level."""
    if not name or name != name.strip() or not name.isprintable() or "/" in name:
        raise ValueError('a name is printable text with no "/" and no space at either end')
    if len(name.encode()) > MAX_NAME_BYTES:
        raise ValueError(f"a name has at most {MAX_NAME_BYTES} bytes")
    return name


def check_node_name(name: str) -> str:
    """Returns `name`, or raises ValueError if no node can have it."""
    if "+" in name or "#" in name:
        raise ValueError('"+" and "#" are MQTT wildcards. Choose a name without them')
    return check_name(name)


def check_camera_id(camera_id: str) -> str:
    """Returns `camera_id`, or raises ValueError if no camera can have it."""
    if camera_id in NODE_TOPICS:
        raise ValueError("this is one of the node's own MQTT topics. Choose another name")
    return check_name(camera_id)


NodeName = Annotated[str, AfterValidator(check_node_name)]
CameraId = Annotated[str, AfterValidator(check_camera_id)]
GroupName = Annotated[str, AfterValidator(check_name)]
