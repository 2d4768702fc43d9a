"""The BACnet device against a bacpypes3 client. Both use unicast on 127.0.0.1 only."""

import asyncio
import csv
import io
import socket

import pytest
from bacpypes3.apdu import DeviceCommunicationControlRequest, ErrorRejectAbortNack
from bacpypes3.ipv4.app import NormalApplication
from bacpypes3.local.device import DeviceObject
from bacpypes3.pdu import IPv4Address
from bacpypes3.primitivedata import ObjectIdentifier

from tests.support.ports import find_free_port


def create_client():
    udp_socket = socket.socket(type=socket.SOCK_DGRAM)
    udp_socket.bind(("127.0.0.1", 0))
    device = DeviceObject(objectIdentifier=("device", 9), objectName="bms", numberOfApduRetries=20)
    return NormalApplication(device, IPv4Address(udp_socket.getsockname()), bind_socket=udp_socket)


async def wait_for_notification(subscription, expected_value):
    while True:
        property_id, value = await subscription.get_value()
        if str(property_id) == "present-value" and str(value) == expected_value:
            return


def test_bms_discovers_reads_and_subscribes_but_cannot_write(start_node, run_cli):
    listen = f"127.0.0.1:{find_free_port()}"
    dock = {"url": "rtsp://127.0.0.1/dock", "modbus_address": 3, "group": "hall"}
    cameras = {"dock": dock, "=yärd": {"url": "rtsp://127.0.0.1/yard"}}
    node = start_node(bacnet={"listen": listen, "device_id": 1001}, cameras=cameras)
    points = list(csv.DictReader(io.StringIO(run_cli("points", "-c", node.config_path).out)))
    assert "'=yärd" in [point["id"] for point in points]
    address = IPv4Address(listen)

    async def read_inputs(client):
        """Returns the instance and the value of each binary input, by object name."""
        inputs = {}
        for object_id in (await client.read_property(address, "device,1001", "object-list"))[1:]:
            name = await client.read_property(address, object_id, "object-name")
            value = await client.read_property(address, object_id, "present-value")
            inputs[str(name)] = object_id[1], str(value)
        return inputs

    async def run_bms():
        client = create_client()
        while not (i_ams := await client.who_is(address=address, timeout=0.5)):
            pass
        assert i_ams[0].iAmDeviceIdentifier[1] == 1001

        alarm_id, fault_id = (ObjectIdentifier(f"binary-input,{number}") for number in (30, 31))
        async with client.change_of_value(address, alarm_id, 1, True, 60) as alarm_subscription:
            await wait_for_notification(alarm_subscription, "inactive")
            node.set_scene("dock", "flame")
            await wait_for_notification(alarm_subscription, "active")
        inputs = await read_inputs(client)
        assert [instance for instance, _ in inputs.values()] == [int(p["address"]) for p in points]
        active_names = {name for name, (_, value) in inputs.items() if value == "active"}
        assert active_names == {"alarm", "group/hall/alarm", "dock/alarm"}

        with pytest.raises(ErrorRejectAbortNack, match="write-access-denied"):
            await client.write_property(address, alarm_id, "present-value", "inactive")
        with pytest.raises(ErrorRejectAbortNack):
            await client.request(
                DeviceCommunicationControlRequest(enableDisable="disable", destination=address)
            )

        async with client.change_of_value(address, fault_id, 2, False, 60) as fault_subscription:
            await wait_for_notification(fault_subscription, "inactive")
            node.reload_config(cameras=cameras | {"dock": dock | {"modbus_address": 4}})
            await wait_for_notification(fault_subscription, "active")
        moved_inputs = await read_inputs(client)
        assert moved_inputs["dock/alarm"] == (40, "active")
        assert moved_inputs["=yärd/alarm"] == inputs["=yärd/alarm"]
        client.close()

    asyncio.run(asyncio.wait_for(run_bms(), 120))
