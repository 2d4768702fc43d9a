import csv
import io
import socket
import threading
import time

import pytest
from pymodbus.client import ModbusTcpClient

from firewatchd.outputs import modbus
from tests.support.ports import find_free_port, is_listening, wait_until

ALARM, FAULT, HEARTBEAT, PREALARM, FLAME, SMOKE, DISABLED, TEST, GROUP_ALARM, GROUP_FAULT = range(
    10
)
ALARM_COUNT, FAULT_COUNT = 7, 8
ILLEGAL_FUNCTION, ILLEGAL_ADDRESS, DEVICE_BUSY = 1, 2, 6


def create_camera(address, **more):
    return {"url": f"rtsp://127.0.0.1/{address}", "modbus_address": address, **more}


def read_block(client, address):
    return client.read_input_registers(10 * address, count=10).registers


@pytest.fixture
def start_server(start_node):
    """Returns a function that starts a node with Modbus alone, and returns it and a client."""
    port = find_free_port()
    client = ModbusTcpClient("127.0.0.1", port=port, timeout=20)

    def start_server(**modbus_settings):
        cameras = {"dock": create_camera(3, group="a"), "yard": create_camera(999, group="a")}
        node = start_node(
            modbus={"listen": f"127.0.0.1:{port}", **modbus_settings}, cameras=cameras
        )
        wait_until(lambda: is_listening(port))
        wait_until(lambda: read_block(client, 0)[:2] == [0, 0])
        return node, client

    yield start_server
    client.close()


def test_registers_and_bits_follow_the_cameras(start_server):
    node, client = start_server()
    first_heartbeat = read_block(client, 3)[HEARTBEAT]
    wait_until(lambda: read_block(client, 3)[HEARTBEAT] > first_heartbeat)
    assert read_block(client, 4) == [0, 1, 0, 0, 0, 0, 0, 0, 0, 1]

    node.set_scene("dock", "flame")
    node.set_scene("yard", "blind")
    wait_until(lambda: read_block(client, 0)[:2] == [1, 1])
    node_block, dock, yard = (read_block(client, address) for address in (0, 3, 999))
    assert (dock[:2], dock[FLAME], yard[:2]) == ([1, 0], 1, [0, 1])
    assert dock[GROUP_ALARM:] == yard[GROUP_ALARM:] == [1, 1]
    assert (node_block[ALARM_COUNT], node_block[FAULT_COUNT]) == (1, 1)
    assert client.read_holding_registers(30, count=2, device_id=7).registers == [1, 0]
    assert client.read_discrete_inputs(30, count=2).bits[:2] == [True, False]
    assert client.read_coils(9990, count=2).bits[:2] == [False, True]
    assert client.read_input_registers(9999, count=5).exception_code == ILLEGAL_ADDRESS

    node.reload_config(cameras={"gate": create_camera(1)})
    wait_until(lambda: read_block(client, 1)[:2] == [0, 0])
    assert read_block(client, 3)[:2] == [1, 1]


def test_test_flag_never_hides_a_fire(start_server):
    node, client = start_server()
    node.send_command("test live", "yard")
    assert read_block(client, 999)[TEST] == 1
    assert client.read_input_registers(11000).registers == [1]
    node.set_scene("dock", "flame")
    wait_until(lambda: read_block(client, 3)[ALARM])
    assert client.read_input_registers(11000).registers == [0]


def test_every_function_but_the_reads_is_refused(start_server):
    _, client = start_server()
    responses = [
        client.write_coil(12000, True),
        client.write_coils(12000, [True]),
        client.write_register(30, 0),
        client.write_registers(30, [0]),
        client.mask_write_register(address=30),
        client.readwrite_registers(read_address=0, read_count=1, write_address=0, values=[0]),
        client.read_exception_status(),
        client.diag_restart_communication(True),
        client.diag_clear_counters(),
        client.report_device_id(),
        client.read_device_information(),
    ]
    assert [response.exception_code for response in responses] == [ILLEGAL_FUNCTION] * 11


def test_reset_coil_acts_on_a_rising_edge(monkeypatch, start_server):
    monkeypatch.setattr(modbus, "RESET_RELEASE_SECONDS", 600)
    node, client = start_server(reset_coil=True)

    def raise_alarms():
        for scene in ("flame", "quiet"):
            for camera in ("dock", "yard"):
                node.set_scene(camera, scene)
            cameras_with_flame = 2 * (scene == "flame")
            wait_until(lambda expected=cameras_with_flame: count_flames() == expected)

    def count_flames():
        cameras = node.get_snapshot().cameras.values()
        return sum(bool(camera.frame_result.detections) for camera in cameras)

    def write_coil(coil, value):
        assert client.write_coil(coil, value).bits[0] is value
        return read_block(client, 0)[ALARM_COUNT]

    raise_alarms()
    assert [write_coil(12003, value) for value in (True, False, True)] == [2, 2, 1]
    raise_alarms()
    assert write_coil(12003, True) == 2
    assert client.write_coil(12004, True).exception_code == ILLEGAL_ADDRESS
    assert client.write_coil(30, False).exception_code == ILLEGAL_ADDRESS
    monkeypatch.setattr(modbus, "RESET_RELEASE_SECONDS", 0)
    assert write_coil(12000, True) == 0
    assert client.read_coils(12000).bits[0] is False


def test_reset_that_waited_for_a_stalled_daemon_is_refused(start_server):
    node, client = start_server(reset_coil=True)
    node.run_on_loop(node.node_state.adopt_alarm, "dock", None)
    client.write_coil(12003, False)
    is_stalled = threading.Event()
    blocker = threading.Thread(
        target=node.run_on_loop, args=[lambda: (is_stalled.set(), time.sleep(3.2))]
    )
    blocker.start()
    is_stalled.wait(30)
    assert client.write_coil(12003, True).exception_code == DEVICE_BUSY
    blocker.join()
    assert read_block(client, 3)[ALARM]

    def pulse_coil():
        for value in (False, True):
            client.write_coil(12003, value)
        return not read_block(client, 3)[ALARM]

    wait_until(pulse_coil)


def test_point_list_gives_the_addresses_that_the_server_uses(start_server, run_cli):
    node, client = start_server(reset_coil=True)
    node.set_scene("yard", "smoke")
    wait_until(lambda: read_block(client, 0)[ALARM])
    points = list(csv.DictReader(io.StringIO(run_cli("points", "-c", node.config_path).out)))
    set_points = {
        (point["id"], point["signal"])
        for point in points
        if point["signal"] != "heartbeat" and client.read_coils(int(point["address"])).bits[0]
    }
    assert set_points == {
        *((owner, "alarm") for owner in ("plant-a", "a", "yard")),
        *((owner, "smoke") for owner in ("plant-a", "yard")),
        ("plant-a", "alarm_count"),
    }


@pytest.mark.parametrize(
    ("section", "socket_type", "more_settings"),
    [("modbus", socket.SOCK_STREAM, {}), ("bacnet", socket.SOCK_DGRAM, {"device_id": 1})],
)
def test_port_in_use_is_a_fault_and_alarms_continue(
    section, socket_type, more_settings, broker, panel, start_node
):
    with socket.socket(type=socket_type) as other_server:
        other_server.bind(("127.0.0.1", 0))
        settings = {"listen": f"127.0.0.1:{other_server.getsockname()[1]}", **more_settings}
        node = start_node(mqtt={"url": broker.url}, **{section: settings})
        node.set_scene("dock", "flame")
        panel.wait_for_event("fault", reason=section)
        panel.wait_for_payload("alarm", "1")
    node.reload_config()
    panel.wait_for_event("restore", reason=section)
