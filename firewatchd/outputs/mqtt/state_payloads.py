"""The retained payloads that describe a snapshot, by topic, in the order of publication."""

from collections.abc import Iterable

from firewatchd.alarms.snapshot import NodeSnapshot
from firewatchd.outputs.groups import compute_group_flags
from firewatchd.outputs.mqtt.topics import CAMERA_FLAGS, NODE_VALUES, NodeTopics


def build_alarm_payloads(snapshot: NodeSnapshot, camera_ids: Iterable[str]) -> dict[str, bytes]:
    """Returns the alarms that are raised among `camera_ids`, and the node's. None of them is a 0.

    A camera's `state` precedes its `alarm`, so that a retained 1 always has its `alarm_id` and
    `test` beside it when the next process reads it back.
    """
    topics = NodeTopics(snapshot.config.node)
    payloads = {}
    for camera_id in camera_ids:
        status = snapshot.cameras[camera_id].status
        if status.alarm:
            payloads[topics.get_topic("state", camera_id)] = status.model_dump_json().encode()
            payloads[topics.get_topic("alarm", camera_id)] = b"1"
    if snapshot.status.alarm:
        payloads[topics.get_topic("alarm")] = b"1"
    return payloads


def build_state_payloads(snapshot: NodeSnapshot, camera_ids: Iterable[str]) -> dict[str, bytes]:
    """Returns every retained topic of `camera_ids`, of all groups, and of the node but `status`."""
    topics = NodeTopics(snapshot.config.node)
    payloads = {}
    for camera_id in camera_ids:
        status = snapshot.cameras[camera_id].status
        for flag in CAMERA_FLAGS:
            payloads[topics.get_topic(flag, camera_id)] = b"%d" % getattr(status, flag)
        payloads[topics.get_topic("state", camera_id)] = status.model_dump_json().encode()
    for group, flags in compute_group_flags(snapshot).items():
        for flag, value in flags.items():
            payloads[topics.get_group_topic(flag, group)] = b"%d" % value
    for leaf in NODE_VALUES:
        payloads[topics.get_topic(leaf)] = b"%d" % getattr(snapshot.status, leaf)
    payloads[topics.get_topic("state")] = snapshot.status.model_dump_json().encode()
    return payloads
