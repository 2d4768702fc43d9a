"""The bacpypes3 application. All of it runs on the BACnet thread's event loop."""

import asyncio
import socket
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from bacpypes3.errors import ExecutionError
from bacpypes3.ipv4.app import NormalApplication
from bacpypes3.local.binary import BinaryInputObject
from bacpypes3.local.device import DeviceObject
from bacpypes3.pdu import IPv4Address

from firewatchd.config.outputs import BacnetConfig
from firewatchd.outputs.bacnet.points import SIGNALS, BinaryPoint

MAX_SUBSCRIPTIONS = 4096


class BacnetDevice(NormalApplication):
    """Serves reads and COV subscriptions on `udp_socket`, which is already bound."""

    def __init__(self, config: BacnetConfig, node: str, udp_socket: socket.socket) -> None:
        self._device: Any = DeviceObject(
            objectIdentifier=("device", config.device_id),
            objectName=f"firewatchd/{node}/device",
            modelName="firewatchd",
            applicationSoftwareVersion=version("firewatchd"),
        )
        super().__init__(self._device, IPv4Address(config.listen), bind_socket=udp_socket)
        self._inputs: dict[int, Any] = {}
        self._points: dict[int, BinaryPoint] = {}

    def update_points(self, points: Mapping[int, BinaryPoint]) -> None:
        """Applies `points`. An input that is no longer among them stays, and reads as a fault."""
        unused_points = {
            instance: BinaryPoint(f"unused-{instance}", "", SIGNALS[instance % 2] == "fault")
            for instance in self._inputs
        }
        changed_points = {
            instance: point
            for instance, point in (unused_points | dict(points)).items()
            if point != self._points.get(instance)
        }
        # Names must be unique at every step, also when two cameras swap their addresses.
        renamed_instances = [
            instance
            for instance, point in changed_points.items()
            if instance not in self._points or self._points[instance].name != point.name
        ]
        for instance in renamed_instances:
            self._get_input(instance).objectName = f"unused-{instance}"
            self._device.databaseRevision += 1
        for instance, point in changed_points.items():
            binary_input = self._inputs[instance]
            binary_input.objectName, binary_input.description = point.name, point.description
            binary_input.presentValue = "active" if point.is_active else "inactive"
        self._points |= changed_points

    def _get_input(self, instance: int) -> Any:
        if instance not in self._inputs:
            self._inputs[instance] = BinaryInputObject(
                objectIdentifier=("binary-input", instance),
                objectName=f"unused-{instance}",
                presentValue="inactive",
                eventState="normal",
                outOfService=False,
                polarity="normal",
                activeText=SIGNALS[instance % 2],
                inactiveText="normal",
            )
            self.add_object(self._inputs[instance])
        return self._inputs[instance]

    async def do_SubscribeCOVRequest(self, apdu: Any) -> None:
        subscription_keys = {
            (str(subscription.client_addr), subscription.proc_id, subscription.obj_id)
            for detection in self._cov_detections.values()
            for subscription in detection.cov_subscriptions
        }
        key = str(apdu.pduSource), apdu.subscriberProcessIdentifier, apdu.monitoredObjectIdentifier
        if len(subscription_keys) >= MAX_SUBSCRIPTIONS and key not in subscription_keys:
            raise ExecutionError(errorClass="resources", errorCode="noSpaceToAddListElement")
        await super().do_SubscribeCOVRequest(apdu)

    def cov_confirmation(self, cov: Any, future: asyncio.Future[Any]) -> None:
        """Discards a subscriber's error or timeout, which the base class raises into the loop."""
        if not future.cancelled():
            future.exception()

    async def _refuse_request(self, apdu: Any) -> None:
        """BACnet/IP has no authentication, so no request may change or silence the device."""
        raise ExecutionError(errorClass="property", errorCode="writeAccessDenied")

    do_WritePropertyRequest = do_WritePropertyMultipleRequest = _refuse_request
    do_DeviceCommunicationControlRequest = do_ReinitializeDeviceRequest = _refuse_request
