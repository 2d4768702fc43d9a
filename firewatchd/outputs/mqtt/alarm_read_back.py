"""Reads the alarms that the broker retains, which are a second copy of the node's latches."""

from collections.abc import Iterable
from dataclasses import dataclass

from pydantic import BaseModel, ValidationError

from firewatchd.config.names import check_camera_id
from firewatchd.core.results import Hazard
from firewatchd.outputs.mqtt.connection import MqttConnection
from firewatchd.outputs.mqtt.topics import NodeTopics


class _RetainedCameraState(BaseModel):
    """The keys of a `state` payload that describe its alarm, in any release's format."""

    alarm_id: str | None = None
    alarm_since: str | None = None
    zone: str | None = None
    flame: bool = False
    smoke: bool = False
    test: bool = False


@dataclass(frozen=True, slots=True)
class RetainedAlarm:
    camera: str
    alarm_id: str | None
    hazards: tuple[Hazard, ...]
    zone: str | None
    since: str | None


async def read_retained_alarms(
    connection: MqttConnection, topics: NodeTopics, cameras: Iterable[str]
) -> list[RetainedAlarm]:
    """Returns every camera `alarm` that is 1, other than live tests. `cameras` are configured."""
    node_alarm_topic = topics.get_topic("alarm")
    leaves = ("alarm", "state")
    wildcard_filters = [topics.get_camera_filter(leaf) for leaf in leaves]
    payloads = await connection.read_retained([node_alarm_topic, *wildcard_filters])
    if payloads == {node_alarm_topic: b"1"}:
        # RabbitMQ sends no retained message to a wildcard subscription.
        exact_topics = [topics.get_topic(leaf, camera) for camera in cameras for leaf in leaves]
        payloads = await connection.read_retained(exact_topics)

    alarms = []
    for topic, payload in payloads.items():
        leaf, camera = topics.parse_topic(topic)
        if leaf != "alarm" or payload != b"1" or camera is None or not _is_camera_id(camera):
            continue
        state = _parse_state(payloads.get(topics.get_topic("state", camera), b"{}"))
        if not state.test:
            all_hazards: tuple[Hazard, ...] = ("flame", "smoke")
            hazards = tuple(hazard for hazard in all_hazards if getattr(state, hazard))
            alarm = RetainedAlarm(camera, state.alarm_id, hazards, state.zone, state.alarm_since)
            alarms.append(alarm)
    return alarms


def _is_camera_id(name: str) -> bool:
    try:
        check_camera_id(name)
    except ValueError:
        return False
    return True


def _parse_state(payload: bytes) -> _RetainedCameraState:
    try:
        return _RetainedCameraState.model_validate_json(payload)
    except ValidationError:
        return _RetainedCameraState()
