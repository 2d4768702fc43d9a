"""The point list: every signal that a panel or a BMS can use, with its address."""

from collections.abc import Iterator
from typing import NamedTuple

from firewatchd.config.node import NodeConfig
from firewatchd.config.outputs import compute_bacnet_instance
from firewatchd.outputs import modbus_map
from firewatchd.outputs.bacnet.points import SIGNALS as BACNET_SIGNALS
from firewatchd.outputs.mqtt.topics import CAMERA_FLAGS, GROUP_FLAGS, NODE_VALUES, NodeTopics


class Point(NamedTuple):
    protocol: str
    scope: str
    """node, group or camera."""
    id: str
    name: str
    signal: str
    type: str
    """topic, register, coil or binary-input."""
    address: str | int


_Subject = tuple[str, str, str]
"""A point's scope, id and name."""


def list_points(config: NodeConfig) -> list[Point]:
    """Returns the points of each configured protocol: the node's, the groups', the cameras'."""
    subjects: list[_Subject] = [("node", config.node, config.node)]
    groups = dict.fromkeys(camera.group for camera in config.cameras.values() if camera.group)
    subjects += [("group", group, group) for group in groups]
    subjects += [("camera", key, camera.name or key) for key, camera in config.cameras.items()]
    listers = {"mqtt": _list_topics, "modbus": _list_registers, "bacnet": _list_binary_inputs}
    return [
        Point(protocol, scope, subject_id, name, *location)
        for protocol, list_locations in listers.items()
        if getattr(config, protocol)
        for scope, subject_id, name in subjects
        for location in list_locations(config, scope, subject_id)
    ]


_Location = tuple[str, str, str | int]
"""A point's signal, type and address."""


def _list_topics(config: NodeConfig, scope: str, subject_id: str) -> Iterator[_Location]:
    topics = NodeTopics(config.node)
    if scope == "group":
        for flag in GROUP_FLAGS:
            yield flag, "topic", topics.get_group_topic(flag, subject_id)
    elif scope == "camera":
        for leaf in (*CAMERA_FLAGS, "command"):
            yield leaf, "topic", topics.get_topic(leaf, subject_id)
    else:
        for leaf in (*NODE_VALUES, "status", "heartbeat", "command"):
            yield leaf, "topic", topics.get_topic(leaf)


def _list_registers(config: NodeConfig, scope: str, subject_id: str) -> Iterator[_Location]:
    if scope == "group":
        members = [camera for camera in config.cameras.values() if camera.group == subject_id]
        address = min(filter(None, (camera.modbus_address for camera in members)), default=None)
        offsets = {flag: modbus_map.CAMERA_SIGNALS.index(f"group_{flag}") for flag in GROUP_FLAGS}
    else:
        address = 0 if scope == "node" else config.cameras[subject_id].modbus_address
        signals = modbus_map.NODE_SIGNALS if scope == "node" else modbus_map.CAMERA_SIGNALS
        offsets = {each: signals.index(each) for each in signals if not each.startswith("group_")}
    if address is None:
        return
    for signal, offset in offsets.items():
        yield signal, "register", modbus_map.BLOCK_SIZE * address + offset
    if scope == "node":
        yield "test", "register", modbus_map.NODE_TEST_REGISTER
    if scope != "group" and config.modbus and config.modbus.reset_coil:
        yield "reset", "coil", modbus_map.RESET_COIL_BASE + address


def _list_binary_inputs(config: NodeConfig, scope: str, subject_id: str) -> Iterator[_Location]:
    first_instance = 0
    if scope == "group":
        first_instance = compute_bacnet_instance("group", subject_id)
    elif scope == "camera":
        modbus_address = config.cameras[subject_id].modbus_address
        first_instance = compute_bacnet_instance("camera", subject_id, modbus_address)
    for offset, signal in enumerate(BACNET_SIGNALS):
        yield signal, "binary-input", first_instance + offset
