"""`firewatchd doctor` on real mediamtx and mosquitto."""

import json
import re

import cv2
import pytest

from firewatchd.commissioning.demo import synthetic_scenes as scene
from tests.support.browser import ConsoleClient
from tests.support.daemon import run_firewatchd
from tests.support.mediamtx import MediaMtx
from tests.support.ports import find_free_port

LOGIN = {"user": "viewer", "password": "hunter2@#!"}
STORE = scene.create_store_scene(ignition_seconds=None)


def infrared(t):
    return cv2.cvtColor(cv2.cvtColor(STORE(t), cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)


def verdicts(output):
    """Returns (mark, text) by subject."""
    found = re.findall(r"(?m)^(ok|FAIL) +(.*?): (.*(?:\n .*)*)", output)
    return {subject: (mark, text) for mark, subject, text in found}


@pytest.fixture
def server(tmp_path):
    with MediaMtx(tmp_path, login=tuple(LOGIN.values())) as mediamtx:
        yield mediamtx


def test_a_sound_site_is_described_and_its_running_daemon_is_left_alone(
    tmp_path, start_fake_daemon, broker, panel, server
):
    cameras = {
        name: {
            "url": server.publish_file(
                name, scene.render_video(tmp_path / f"{name}.mp4", view, 4)
            ).url
        }
        | LOGIN
        for name, view in {"dock": STORE, "yard": infrared}.items()
    }
    node = start_fake_daemon(
        mqtt={"url": broker.url}, cameras=cameras, console=ConsoleClient().settings
    )
    panel.wait_for_payload("fault", "0")
    node.set_scene("dock", "flame")
    panel.wait_for_event("alarm")
    panel.wait_for_payload("status", "online")
    retained, files = broker.read_retained(), set(node.directory.rglob("*"))
    seen = len(panel.messages)

    result = run_firewatchd("doctor", "-c", node.config)

    assert result.returncode == 0, result.stdout + result.stderr
    said = {subject: text for subject, (_, text) in verdicts(result.stdout).items()}
    assert re.match(r"H.264, 640x360, 10 fps, .* keyframes every 2.0 s", said["camera dock"])
    assert "day image; the smallest flame is about" in said["camera dock"]
    assert "infrared image" in said["camera yard"]
    assert '"plant-a" is online' in said["broker"]
    assert "in use" in said["console"]
    assert re.match(r"about \d+ cameras", said["capacity"])
    assert {"clock", "accelerator", "state directory"} <= said.keys()
    topics = {topic.partition("/")[0] for topic, *_ in panel.messages[seen:]}
    assert topics <= {"doctor", "heartbeat", "alarm", "fault", "end-of-retained"}
    assert (broker.read_retained(), set(node.directory.rglob("*"))) == (retained, files)


def test_each_problem_comes_with_its_fix_and_exits_1(tmp_path, server):
    dark = scene.render_video(tmp_path / "dark.mp4", lambda t: STORE(t) // 64, 4)
    url = server.publish_file("dark", dark).url
    (tmp_path / "file").touch()
    (tmp_path / "model.onnx").write_text("no model")
    settings = {
        "node": "plant-a",
        "state_dir": "file/state",
        "model": "model.onnx",
        "modbus": {"listen": "192.0.2.1:5020"},
        "mqtt": {"url": f"mqtt://127.0.0.1:{find_free_port()}"},
        "cameras": {
            "locked": {"url": url, **LOGIN, "password": "hunter2"},
            "typo": {"url": server.get_url("drak"), **LOGIN},
            "off": {"url": f"rtsp://127.0.0.1:{find_free_port()}/a", **LOGIN},
            "dark": {"url": url, **LOGIN},
        },
    }
    (path := tmp_path / "firewatchd.yaml").write_text(json.dumps(settings))

    result = run_firewatchd("doctor", "-c", path)

    assert result.returncode == 1
    assert not re.search("hunter2|Traceback", result.stdout + result.stderr)
    found = verdicts(result.stdout)
    for subject, fix in {
        "state directory": "set state_dir",
        "broker": "Check mqtt's url",
        "modbus": "an address of this machine",
        "accelerator": "model.onnx",
        "camera locked": "Check its user and password",
        "camera typo": "Check the path",
        "camera off": "Check the address",
        "camera dark": "too dark",
    }.items():
        assert (found[subject][0], fix in found[subject][1]) == ("FAIL", True), found[subject]
