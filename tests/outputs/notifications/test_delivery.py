"""Notifications and webhooks, from the real supervisor to real HTTP and SMTP servers."""

import base64
import json
import re
import threading
from xml.etree import ElementTree

import pytest
from ruamel.yaml import YAML

from firewatchd.outputs.notifications import destination
from tests.support.daemon import ROOT
from tests.support.ports import wait_until
from tests.support.receivers import HttpReceiver, SmtpReceiver


@pytest.fixture(autouse=True)
def shorten_retries(monkeypatch):
    monkeypatch.setattr(destination, "FIRST_RETRY_SECONDS", 0.02)
    monkeypatch.setattr(destination, "MAX_RETRY_SECONDS", 0.1)


@pytest.mark.parametrize("name", ['<a>&"', "{{ 7*7 }}"])
def test_alarm_arrives_with_its_image_and_the_name_as_text(
    name, camera_image, receiver, start_node
):
    json_body = '{"camera": "{{ event.camera }}", "jpeg": "{{ snapshot }}"}'
    xml_body = "<Alarm>{{ event.camera }}</Alarm>"
    with SmtpReceiver() as smtp:
        node = start_node(
            cameras={name: {"url": "rtsp://127.0.0.1/a"}},
            timezone="Asia/Tokyo",
            notifications=[
                {"url": receiver.apprise_url + "apprise"},
                {"url": smtp.apprise_url + "&format=html"},
            ],
            webhooks=[
                {"url": receiver.url + "default", "user": "vms", "password": "p@ss"},
                {"url": receiver.url + "json", "body": json_body, "headers": {"X-Key": "k"}},
                {"url": receiver.url + "xml", "body": xml_body, "content_type": "text/xml"},
            ],
        )
        node.set_scene(name, "flame")
        wait_until(lambda: len(receiver.requests) == 4 and smtp.messages)

    requests = {request.path[1:]: request for request in receiver.requests}
    assert requests["apprise"].json["title"] == f"FIRE ALARM: {name} (plant-a)"
    assert re.search(r"Time: .* JST", requests["apprise"].json["message"])
    assert requests["apprise"].attachments == [camera_image]
    assert requests["default"].json.items() >= {("camera", name), ("type", "alarm")}
    assert requests["default"].headers["Authorization"] == "Basic dm1zOnBAc3M="
    assert requests["json"].json == {
        "camera": name,
        "jpeg": base64.b64encode(camera_image).decode(),
    }
    assert requests["json"].headers["X-Key"] == "k"
    assert ElementTree.fromstring(requests["xml"].body).text == name
    [mail] = smtp.messages
    assert name in mail["Subject"]
    assert "<a>" not in mail.get_body(["html"]).get_content()
    assert [part.get_content() for part in mail.iter_attachments()] == [camera_image]


def test_documented_milestone_recipe_and_test_command(camera_image, receiver, start_node):
    page = (ROOT / "docs/notifications.md").read_text()
    recipe = re.search(r"### Milestone.*?```yaml(.*?)```", page, re.DOTALL)[1]
    [webhook] = YAML(typ="safe").load(recipe)["webhooks"]
    node = start_node(
        webhooks=[webhook | {"url": receiver.url}],
        notifications=[{"url": receiver.apprise_url, "events": ["test"]}],
    )
    node.send_command("test", "dock")
    assert receiver.wait_for_request("Test, no fire").attachments == [camera_image]

    node.set_scene("dock", "flame")
    root = ElementTree.fromstring(receiver.wait_for_request("AnalyticsEvent").body)
    assert root.findtext(".//{urn:milestone-systems}Source/{*}Name") == "127.0.0.1"
    assert len(receiver.requests) == 2


def test_alarm_survives_a_down_receiver_and_a_kill(
    start_fake_daemon, broker, panel, camera_image, receiver
):
    receiver.stop()
    node = start_fake_daemon(
        mqtt={"url": broker.url}, notifications=[{"url": receiver.apprise_url}]
    )
    node.set_scene("dock", "flame")
    alarm = panel.wait_for_event("alarm", timeout=60)
    wait_until(lambda: "delivery failed" in node.log)
    node.kill()
    receiver.start()
    node.start()
    assert receiver.wait_for_request(alarm["id"], timeout=60).attachments == [camera_image]


def test_blocked_receivers_delay_neither_mqtt_nor_another_destination(
    broker, panel, receiver, start_node
):
    blocked_requests, release = [], threading.Event()

    def block_request(request):
        blocked_requests.append(request)
        return 200 if release.wait(60) else 500

    with HttpReceiver() as blocked_receiver:
        blocked_receiver.get_status = block_request
        # More than the threads of the event loop's default executor on a small machine.
        blocked_webhooks = [{"url": f"{blocked_receiver.url}{index}"} for index in range(12)]
        node = start_node(
            mqtt={"url": broker.url}, webhooks=[*blocked_webhooks, {"url": receiver.url}]
        )
        node.send_command("test", "dock")
        wait_until(lambda: len(blocked_requests) >= 12)
        node.set_scene("dock", "flame")

        panel.wait_for_payload("alarm", "1")
        receiver.wait_for_request("FIRE ALARM")
        assert all(request.json["type"] == "test" for request in blocked_requests)
        release.set()
        wait_until(lambda: sum(b"FIRE" in each.body for each in blocked_receiver.requests) >= 12)


def test_failing_destination_is_reported_without_its_token_and_keeps_its_order(
    caplog, broker, panel, receiver, start_node
):
    receiver.get_status = lambda request: 503
    node = start_node(
        mqtt={"url": broker.url},
        notifications=[{"url": receiver.apprise_url + "s3cret", "events": "test", "name": "phone"}],
        webhooks=[{"url": receiver.url + "s3cret", "events": "test, alarm, reset", "name": "vms"}],
    )
    node.send_command("test", "dock")
    node.set_scene("dock", "flame")
    for name in ("phone", "vms"):
        assert "503" in panel.wait_for_event("notification_failed", destination=name)["detail"]
    panel.wait_for_payload("fault", "0")
    panel.wait_for_event("alarm")

    receiver.get_status = lambda request: 503 if request.path == "/s3cret" else 200
    node.reload_config(webhooks=[node.settings["webhooks"][0] | {"url": receiver.url}])
    receiver.wait_for_request("FIRE ALARM")
    events = [request.json for request in receiver.requests]
    assert [(event["type"], event["replayed"]) for event in events] == [
        ("test", True),
        ("alarm", True),
    ]
    receiver.get_status = lambda request: 200
    for name in ("phone", "vms"):
        panel.wait_for_event("notification_restored", destination=name)
    assert "s3cret" not in caplog.text + json.dumps(panel.messages)


def test_alarm_ends_the_retry_delay(monkeypatch, caplog, receiver, start_node):
    monkeypatch.setattr(destination, "FIRST_RETRY_SECONDS", 600)
    monkeypatch.setattr(destination, "MAX_RETRY_SECONDS", 600)
    receiver.stop()
    node = start_node(webhooks=[{"url": receiver.url}])
    node.send_command("test", "dock")
    wait_until(lambda: "delivery failed" in caplog.text)
    receiver.start()
    node.set_scene("dock", "flame")
    receiver.wait_for_request("FIRE ALARM")


def test_rejected_content_blocks_no_alarm(camera_image, receiver, start_node):
    receiver.get_status = lambda request: 413 if len(request.body) > 100_000 else 200
    node = start_node(
        notifications=[{"url": receiver.apprise_url, "events": ["alarm"]}],
        webhooks=[{"url": receiver.url, "body": '{"percent": {{ event.confidence * 100 }}}'}],
    )
    node.send_command("test", "dock")
    node.set_scene("dock", "flame")
    assert receiver.wait_for_request("FIRE ALARM").attachments == []
    assert receiver.wait_for_request("percent").json == {"percent": 90}


def test_flapping_and_simultaneous_faults_do_not_flood(receiver, start_node):
    node = start_node(notifications=[{"url": receiver.apprise_url}])

    def record_faults():
        for event_type in ("fault", "restore") * 50:
            node.node_state.record_event(event_type, "dock", reason="no_frames")
        for index in range(40):
            node.node_state.record_event("fault", f"camera-{index}", reason="no_frames")

    node.run_on_loop(record_faults)
    node.set_scene("yard", "flame")
    receiver.wait_for_request("FIRE ALARM")
    titles = [request.json["title"] for request in receiver.requests]
    assert titles == ["45 fault changes: plant-a", "FIRE ALARM: yard (plant-a)"]


@pytest.mark.parametrize(
    ("settings", "expected_error"),
    [
        ({"notifications": [{"url": "nope://s3cret@127.0.0.1"}]}, "not a URL that Apprise accepts"),
        ({"webhooks": [{"url": "ftp://127.0.0.1/s3cret"}]}, "must start with http://"),
        ({"webhooks": [{"url": "http://127.0.0.1/", "events": ["alarms"]}]}, "'alarm'"),
        ({"webhooks": [{"url": "http://127.0.0.1/", "body": "{{ a"}]}, "line 1 of the template"),
        ({"webhooks": [{"url": "http://127.0.0.1/", "body": "{{ evnt }}"}]}, 'variable "evnt"'),
        (
            {"webhooks": [{"url": "http://127.0.0.1/", "headers": {"A": "s3cret\nB: 1"}}]},
            "one line",
        ),
        ({"webhooks": [{"url": "http://127.0.0.1/", "events": ["test"]}]}, "would go nowhere"),
    ],
)
def test_check_names_a_bad_destination_without_its_secret(
    settings, expected_error, tmp_path, run_cli
):
    config = {"node": "n", "cameras": {"dock": {"url": "rtsp://127.0.0.1/a"}}, **settings}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    error = run_cli("check", "-c", tmp_path / "config.yaml", status=2).err
    assert expected_error in error
    assert "s3cret" not in error
