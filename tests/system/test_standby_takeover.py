"""A real standby daemon, with real video, takes over from a frozen peer and notifies a fire."""

import io
import signal

from PIL import Image

from firewatchd.commissioning.demo import synthetic_scenes
from tests.support.daemon import DaemonProcess
from tests.support.mediamtx import MediaMtx
from tests.support.ports import wait_until
from tests.support.receivers import HttpReceiver

TIMEOUT_SECONDS = 120


def test_standby_detects_and_notifies_a_fire_after_its_peer_freezes(tmp_path, node, broker, panel):
    quiet_video, fire_video = (
        synthetic_scenes.render_video(
            tmp_path / f"{name}.mp4", synthetic_scenes.create_store_scene(ignition_seconds), 6
        )
        for name, ignition_seconds in (("quiet", None), ("fire", -10))
    )
    standby_panel = broker.connect_panel("plant-b")
    with MediaMtx(tmp_path) as server, HttpReceiver() as receiver:
        camera = server.publish_file("dock", quiet_video)
        settings = {
            "node": "plant-b",
            "mqtt": {"url": broker.url},
            "notifications": [{"url": receiver.apprise_url}],
            "cameras": {"dock": {"url": camera.url, "name": "Dock", "standby_for": "plant-a"}},
        }
        with DaemonProcess(tmp_path / "standby", settings) as standby:
            wait_until(lambda: standby_panel.get_state("dock").get("standby"), TIMEOUT_SECONDS)
            wait_until((standby.state_dir / "cameras/dock/view.npz").exists, TIMEOUT_SECONDS)
            standby_panel.wait_for_payload("fault", "0")

            node.process.send_signal(signal.SIGSTOP)
            standby_panel.wait_for_event("takeover", camera="dock", peer="plant-a")
            receiver.wait_for_request("Peer lost: plant-a")
            panel.wait_for_payload("status", "offline")
            panel.wait_for_payload("fault", "1")
            camera.play_file(fire_video)
            notification = receiver.wait_for_request("FIRE ALARM: Dock (plant-b)", TIMEOUT_SECONDS)
            [jpeg] = notification.attachments
            assert Image.open(io.BytesIO(jpeg)).width == synthetic_scenes.WIDTH
            standby_panel.wait_for_payload("alarm", "1")

            node.process.send_signal(signal.SIGCONT)
            panel.wait_for_payload("status", "online")
            receiver.wait_for_request("Peer restored: plant-a")
            assert "Traceback" not in standby.log
