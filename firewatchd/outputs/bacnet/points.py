"""The binary inputs of the BACnet device."""

from dataclasses import dataclass

from firewatchd.alarms.snapshot import NodeSnapshot
from firewatchd.config.outputs import compute_bacnet_instance
from firewatchd.outputs.groups import compute_group_flags

SIGNALS = ("alarm", "fault")
"""The signal at each offset from a subject's first instance number."""


@dataclass(frozen=True, slots=True)
class BinaryPoint:
    name: str
    description: str
    is_active: bool


def compute_points(snapshot: NodeSnapshot) -> dict[int, BinaryPoint]:
    """Returns the points by instance number."""
    points: dict[int, BinaryPoint] = {}

    def add_points(first_instance: int, prefix: str, label: str, alarm: bool, fault: bool) -> None:
        for offset, (signal, is_active) in enumerate(zip(SIGNALS, (alarm, fault), strict=True)):
            point = BinaryPoint(prefix + signal, f"{label}: {signal}", is_active)
            points[first_instance + offset] = point

    add_points(0, "", snapshot.config.node, snapshot.status.alarm, snapshot.status.fault)
    for group, flags in compute_group_flags(snapshot).items():
        add_points(compute_bacnet_instance("group", group), f"group/{group}/", group, **flags)
    # A removed camera comes last: its alarm stays visible even if its address was reassigned.
    for camera_id, camera in sorted(snapshot.cameras.items(), key=lambda item: not item[1].config):
        instance = compute_bacnet_instance("camera", camera_id, camera.modbus_address)
        status = camera.status
        add_points(instance, f"{camera_id}/", status.name or camera_id, status.alarm, status.fault)
    return points
