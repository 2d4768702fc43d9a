"""The routes that scripts use, and their guards."""

import csv
import json
import socket
import subprocess
import time

from firewatchd.console import command_routes
from tests.console.console_node import SQUARE
from tests.support.browser import ConsoleClient
from tests.support.ports import is_listening, wait_until


def test_other_sites_can_neither_read_nor_command(start_node):
    node = start_node()
    client = node.client
    for headers in (
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Origin": f"http://127.0.0.1:{client.port + 1}"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Host": f"other.example:{client.port}", "Origin": f"http://other.example:{client.port}"},
        {"Host": f"192.0.2.1:{client.port}"},
    ):
        assert client.send_request("api/state", **headers).status == 403, headers
        assert client.send_command("disable 1h", **headers).status == 403, headers
    assert client.send_command("disable 1h", Content_Type="text/plain").status == 415
    assert not node.get_status("dock").disabled

    response = client.send_request("", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document")
    assert response.status == 200
    assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
    assert client.send_command("test", Origin=client.url.rstrip("/")).status == 200


def test_command_expires_by_its_deadline_or_in_the_socket_queue(start_node, monkeypatch):
    monkeypatch.setattr(command_routes, "MAX_QUEUE_SECONDS", 1.0)
    node = start_node()
    node.trigger_alarm("dock")
    response = node.client.send_request(
        "api/command", {"command": "reset", "expires_at": time.time() - 1}
    )
    assert (response.status, "expired" in response.text) == (409, True)

    body = json.dumps({"command": "reset"})
    with socket.create_connection(("127.0.0.1", node.client.port), timeout=60) as connection:
        with node.stall():
            connection.sendall(
                "POST /api/command HTTP/1.1\r\nHost: localhost\r\n"
                "Content-Type: application/json\r\n"
                f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
            )
            time.sleep(1.2)
        assert connection.recv(100).startswith(b"HTTP/1.1 409")
    assert node.get_status("dock").alarm


def test_no_response_contains_a_password_and_a_formula_stays_text(start_node):
    cameras = {"=1+1": {"url": "rtsp://admin:hunter2-a@127.0.0.1/live?password=hunter2-b"}}
    node = start_node(console={"user": "guard", "password": "hunter2-c"}, cameras=cameras)
    alarm_id = node.trigger_alarm("=1+1")
    names = "state events events.csv incidents incidents.csv samples adaptations walk_test session"
    paths = ["", "healthz", "metrics", "api/areas?camera==1%2B1", f"evidence/{alarm_id}.jpg"]
    paths += [f"api/{name}" for name in names.split()]
    responses = [node.client.send_request(path) for path in paths]
    assert {response.status for response in responses} == {200}

    node.get_camera_path("=1+1").write_text(
        "{url: 'rtsp://a:hunter2#d@127.0.0.1/a b', pasword: hunter2}"
    )
    assert node.reload()
    responses += [node.client.send_request(path) for path in paths]
    assert "hunter2" not in str(responses)
    for name in ("events.csv?type=alarm", "incidents.csv?kind=alarm"):
        lines = node.client.send_request(f"api/{name}").body.decode("utf-8-sig").splitlines()
        assert [row["camera"] for row in csv.DictReader(lines)] == ["'=1+1"]


def test_invalid_request_gets_its_reason_and_changes_nothing(start_node):
    node = start_node()
    original_text = node.get_camera_path("dock").read_text()
    revision = node.client.send_request("api/areas?camera=dock").json()["revision"]

    def create_edit(revision=revision, **keys):
        return {"camera": "dock", "revision": revision, "masks": {"a": {"polygon": SQUARE} | keys}}

    for path, body, expected_status, expected_text in (
        ("api/command", {"command": "explode"}, 409, "unknown command"),
        ("api/command", {"command": "reset", "camera": "gate"}, 409, "no camera"),
        ("api/command", b"[" * 100_000, 400, "JSON"),
        ("api/command", {"comand": "reset"}, 400, 'did you mean "command"'),
        ("api/command", b"{", 400, "while parsing"),
        ("api/command", b" " * 600_000, 413, "size"),
        ("api/areas", create_edit(polygon=[[0, 0], [640, 0], [640, 360]]), 400, "fractions"),
        ("api/areas", create_edit(delay="5"), 400, "unit"),
        ("api/areas", create_edit(delay="15m"), 400, "10m"),
        ("api/areas", create_edit(revision="old"), 409, "someone else"),
        ("api/learning", {"camera": "dock", "action": "undo", "id": "--refit"}, 400, "id"),
        ("api/incidents?from=yesterday", None, 400, "from"),
        ("api/incidents?from=2027-01-01&timezone=Mars", None, 400, "timezone"),
        ("api/incidents?timezone=../x", None, 400, "timezone"),
        ("api/monitor_report?hours=nan", None, 400, "hours"),
        ("api/evidence?id=1", None, 404, "not in the journal"),
        ("api/sample?camera=dock&id=../../journal", None, 404, "gone"),
        ("evidence/..%2F..%2Fjournal.sqlite", None, 404, ""),
        ("evidence/1.jpg", None, 404, ""),
    ):
        response = node.client.send_request(path, body)
        assert (response.status, expected_text in response.text) == (expected_status, True), (
            response
        )
    assert node.get_camera_path("dock").read_text() == original_text


def test_daemon_starts_moves_and_stops_the_console_on_reload(node, panel):
    first, second = ConsoleClient(), ConsoleClient()
    with socket.create_server(("127.0.0.1", first.port)):
        node.reload_config(console=first.settings)
        wait_until(lambda: f"cannot listen on 127.0.0.1:{first.port}" in node.log)
        node.set_scene("dock", "flame")
        panel.wait_for_payload("alarm", "1")
    node.reload_config(console=second.settings)
    second.wait_until_healthy()

    node.set_scene("yard", "blind")
    panel.wait_for_payload("yard/fault", "1")
    health = second.send_request("healthz")
    assert (health.status, health.json()["problems"]) == (503, ["yard: the stream ended."])
    metrics = second.send_request("metrics").body
    assert b'firewatchd_camera_alarm{camera="dock"} 1.0' in metrics
    subprocess.run(["promtool", "check", "metrics"], input=metrics, check=True)
    libraries = " ".join(region.path for region in node.list_processes()[0].memory_maps())
    assert not [name for name in ("libavcodec", "onnxruntime", "cv2") if name in libraries]

    node.reload_config(console=None)
    wait_until(lambda: not is_listening(second.port))
