"""The Modbus register map: a block of ten registers for the node, and one for each camera."""

from firewatchd.alarms.snapshot import NodeSnapshot
from firewatchd.config.camera import MAX_MODBUS_ADDRESS
from firewatchd.outputs.groups import compute_group_flags

BLOCK_SIZE = 10
_COMMON_SIGNALS = ("alarm", "fault", "heartbeat", "prealarm", "flame", "smoke", "disabled")
CAMERA_SIGNALS = (*_COMMON_SIGNALS, "test", "group_alarm", "group_fault")
NODE_SIGNALS = (*_COMMON_SIGNALS, "alarm_count", "fault_count", "disabled_count")
"""The signal at each offset of a block."""
NODE_TEST_REGISTER = 11000
RESET_COIL_BASE = 12000
"""This coil resets every camera, and the one at this plus `modbus_address` resets one."""
_BLOCK_REGISTER_COUNT = BLOCK_SIZE * (MAX_MODBUS_ADDRESS + 1)
_FAULT_OFFSETS = (CAMERA_SIGNALS.index("fault"), CAMERA_SIGNALS.index("group_fault"))


def map_cameras_by_address(snapshot: NodeSnapshot) -> dict[int, str]:
    """A removed camera that is still latched keeps its address, even if it was reassigned."""
    configured_first = sorted(snapshot.cameras.items(), key=lambda item: not item[1].config)
    return {
        camera.modbus_address: camera_id
        for camera_id, camera in configured_first
        if camera.modbus_address
    }


class RegisterMap:
    """The register values of one snapshot."""

    def __init__(self, snapshot: NodeSnapshot) -> None:
        self._snapshot = snapshot
        self._camera_ids = map_cameras_by_address(snapshot)
        self._group_flags = compute_group_flags(snapshot)

    def read_register(self, register: int) -> int | None:
        """Returns a 16-bit value, or None if the map has no such register."""
        node = self._snapshot.status
        address, offset = divmod(register, BLOCK_SIZE)
        if register == NODE_TEST_REGISTER:
            # Every alarm must be a test, so that a test never hides a fire.
            statuses = [camera.status for camera in self._snapshot.cameras.values()]
            return int(node.alarm and all(status.test for status in statuses if status.alarm))
        if register >= _BLOCK_REGISTER_COUNT:
            return None
        if address == 0:
            signal, status = NODE_SIGNALS[offset], node
            derived_values = {
                "heartbeat": self._snapshot.heartbeat_count,
                "disabled": node.disabled_count > 0,
            }
            return int(derived_values.get(signal, getattr(status, signal, 0))) % 65536
        if address not in self._camera_ids:
            return int(offset in _FAULT_OFFSETS)
        camera = self._snapshot.cameras[self._camera_ids[address]]
        group_flags = self._group_flags.get(camera.status.group or "", {})
        derived_values = {
            "heartbeat": camera.analyzed_frame_count,
            "group_alarm": group_flags.get("alarm", False),
            "group_fault": group_flags.get("fault", False),
        }
        signal = CAMERA_SIGNALS[offset]
        return int(derived_values.get(signal, getattr(camera.status, signal, 0))) % 65536

    def read_bit(self, register: int) -> bool | None:
        """A heartbeat toggles, and any other value is true unless it is 0."""
        value = self.read_register(register)
        if value is None:
            return None
        is_heartbeat = CAMERA_SIGNALS[register % BLOCK_SIZE] == "heartbeat"
        return bool(value % 2 if is_heartbeat else value)
