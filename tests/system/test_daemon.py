"""The whole daemon, with the bundled models, between mediamtx and mosquitto."""

import signal
from contextlib import ExitStack

import av
import cv2
import numpy as np
import pytest

from firewatchd.commissioning.demo import synthetic_scenes
from firewatchd.commissioning.demo.synthetic_scenes import create_store_scene, render_video
from tests.support.daemon import DaemonProcess
from tests.support.mediamtx import MediaMtx, Recording
from tests.support.ports import wait_until

PASSWORD = "hunter2@#!"
TIMEOUT_SECONDS = 120


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    directory = tmp_path_factory.mktemp("videos")
    return {
        name: render_video(directory / f"{name}.mp4", create_store_scene(ignition_seconds), 8)
        for name, ignition_seconds in (("quiet", None), ("fire", -10))
    }


@pytest.fixture
def server(tmp_path):
    with MediaMtx(tmp_path, login=("viewer", PASSWORD)) as mediamtx:
        yield mediamtx


@pytest.fixture
def start_daemon(tmp_path, broker, panel, server, videos):
    """Yields a function that publishes quiet cameras, and returns them with a healthy daemon."""
    with ExitStack() as stack:

        def start(*camera_ids):
            recording = Recording(videos["quiet"])
            publishers = {name: server.publish_file(name, recording) for name in camera_ids}
            cameras = {
                name: {"url": publisher.url, "user": "viewer", "password": PASSWORD}
                for name, publisher in publishers.items()
            }
            settings = {"mqtt": {"url": broker.url}, "cameras": cameras, "log_level": "debug"}
            daemon = stack.enter_context(DaemonProcess(tmp_path / "node", settings))
            panel.wait_for_payload("fault", "0", TIMEOUT_SECONDS)
            return daemon, publishers

        yield start


def check_clean_stop(daemon, panel):
    arguments = [process.cmdline() for process in daemon.list_processes()]
    assert daemon.stop() == 0
    assert "hunter2" not in f"{daemon.log}{panel.messages}{arguments}{daemon.notifications}"
    assert "Traceback" not in daemon.log


def test_daemon_recovers_from_faults_and_then_alarms_with_evidence(
    start_daemon, panel, server, videos
):
    daemon, publishers = start_daemon("dock", "yard")

    publishers["dock"].is_paused = True
    publishers["yard"].stop()
    for camera_id in publishers:
        panel.wait_for_event("fault", TIMEOUT_SECONDS, camera=camera_id, reason="no_frames")
    publishers["dock"].is_paused = False
    server.publish_file("yard", videos["quiet"])
    panel.wait_for_payload("fault", "0", TIMEOUT_SECONDS)

    worker = next(each for each in daemon.list_processes() if each.name() == "fw-analysis")
    worker.send_signal(signal.SIGKILL)
    panel.wait_for_event("restore", TIMEOUT_SECONDS, reason="worker_failed")
    panel.wait_for_payload("fault", "0", TIMEOUT_SECONDS)

    event_count = len(panel.get_events(camera="dock"))
    cameras = daemon.settings["cameras"]
    daemon.reload_config(cameras=cameras | {"yard": cameras["yard"] | {"password": "hunter2-bad"}})
    panel.wait_for_event("fault", TIMEOUT_SECONDS, camera="yard", reason="login_refused")
    assert (len(panel.get_events(camera="dock")), panel.latest["dock/fault"]) == (event_count, "0")
    assert not panel.get_events("alarm")

    publishers["dock"].play_file(videos["fire"])
    alarm = panel.wait_for_event("alarm", TIMEOUT_SECONDS, camera="dock")
    left, top, right, bottom = synthetic_scenes.FIRE_BOX
    x1, y1, x2, y2 = alarm["box"]
    assert left < (x1 + x2) / 2 < right
    assert top < (y1 + y2) / 2 < bottom
    panel.send_command("reset", "dock")
    wait_until(lambda: len(panel.get_events("alarm")) == 2, TIMEOUT_SECONDS)
    wait_until((daemon.state_dir / alarm["clip"]).exists, TIMEOUT_SECONDS)
    assert (daemon.state_dir / alarm["snapshot"]).read_bytes().startswith(b"\xff\xd8")
    with av.open(str(daemon.state_dir / alarm["clip"])) as clip:
        assert next(clip.decode(video=0)).width == synthetic_scenes.WIDTH

    libraries = " ".join(region.path for region in daemon.list_processes()[0].memory_maps())
    assert not [name for name in ("libavcodec", "onnxruntime", "cv2") if name in libraries]
    assert set(panel.get_history("yard/alarm")) == {"0"}
    check_clean_stop(daemon, panel)


def test_bad_image_is_a_fault_and_a_corrupted_stream_is_still_monitored(
    tmp_path, start_daemon, panel, videos
):
    render_store = create_store_scene(ignition_seconds=None)
    generator = np.random.default_rng(0)
    scenes = {
        "frozen": (lambda t: render_store(0), 2),
        "covered": (lambda t: generator.integers(88, 93, (360, 640, 3), np.uint8), 4),
        "turned": (synthetic_scenes.create_yard_scene(), 4),
        "corrupted": (lambda t: cv2.resize(render_store(t), (800, 450)), 4),
    }
    paths = {name: render_video(tmp_path / f"{name}.mp4", *each) for name, each in scenes.items()}
    daemon, publishers = start_daemon(*scenes)
    for name, publisher in publishers.items():
        publisher.play_file(paths[name])
    corrupted = publishers["corrupted"]
    corrupted.stream_time += 3600
    corrupted.transform = lambda data: (
        data[: len(data) // 2] if corrupted.sent_packet_count % 23 == 0 else data
    )

    for name in ("frozen", "covered", "turned"):
        panel.wait_for_event("fault", TIMEOUT_SECONDS, camera=name, reason=name)
    corrupted.transform = None
    panel.send_command("accept_view", "turned")
    panel.wait_for_payload("turned/fault", "0", TIMEOUT_SECONDS)
    panel.wait_for_payload("corrupted/fault", "0", TIMEOUT_SECONDS)
    assert not panel.get_events("alarm")
    corrupted.play_file(videos["fire"])
    panel.wait_for_event("alarm", TIMEOUT_SECONDS, camera="corrupted")
    check_clean_stop(daemon, panel)
