"""A guard's and an installer's whole task, on the real daemon with real video and models."""

from playwright.sync_api import expect

from firewatchd.commissioning.demo.synthetic_scenes import WIDTH, create_store_scene, render_video
from tests.support.browser import ConsoleClient
from tests.support.daemon import DaemonProcess
from tests.support.mediamtx import MediaMtx
from tests.support.ports import wait_until

TIMEOUT_SECONDS = 120


def test_alarm_is_shown_played_reset_and_silenced_by_a_drawn_mask(
    tmp_path, broker, panel, open_console
):
    client, directory = ConsoleClient(), tmp_path / "node"
    (camera_path := directory / "cameras.d/store.yaml").parent.mkdir(parents=True)
    quiet_video = render_video(tmp_path / "quiet.mp4", create_store_scene(ignition_seconds=None), 4)
    fire_video = render_video(tmp_path / "fire.mp4", create_store_scene(ignition_seconds=-10), 8)
    with MediaMtx(tmp_path) as server:
        stream = server.publish_file("store", quiet_video)
        camera_text = f"# Above door 3.\nurl: {stream.url}  # the recorder's second channel\n"
        camera_path.write_text(camera_text)
        with DaemonProcess(directory, {"mqtt": {"url": broker.url}, "console": client.settings}):
            client.wait_until_healthy(TIMEOUT_SECONDS)
            console = open_console(client)
            page = console.page
            expect(page.locator(".tile img")).to_have_js_property("naturalWidth", WIDTH)

            stream.play_file(fire_video)
            expect(console.summary).to_contain_text("at store")
            expect(console.alerts.locator("img")).to_have_js_property("naturalWidth", WIDTH)
            console.press_button("Play clip")
            expect(console.dialog).to_contain_text("Observed for")
            expect(console.dialog).to_contain_text("Looks like ")
            video = page.locator("video")
            wait_until(lambda: video.evaluate("video => video.currentTime") > 0.5, TIMEOUT_SECONDS)
            assert video.evaluate("video => video.duration") > 10
            page.keyboard.press("Escape")

            page.locator(".tile").click()
            console.press_button("Add mask")
            box = page.locator(".surface").bounding_box()
            for x, y in ((0.3, 0.01), (0.95, 0.01), (0.95, 0.95), (0.3, 0.95)):
                console.press_at(box["x"] + x * box["width"], box["y"] + y * box["height"])
            console.press_button("Finish")
            page.get_by_label("Name").fill("forge")
            console.press_button("Save")
            expect(console.toast).to_have_text("store: saved and in force.")
            assert camera_path.read_text().startswith(f"{camera_text}masks:\n  forge:\n")

            console.press_button("Reset")
            console.confirm("Reset", "Reset the alarm at store?")
            panel.wait_for_payload("alarm", "0")
            frame_count = client.get_camera("store")["analyses"]
            wait_until(
                lambda: client.get_camera("store")["analyses"] >= frame_count + 5, TIMEOUT_SECONDS
            )
            assert not client.get_camera("store")["alarm"]

            console.press_button("Delete this mask")
            console.press_button("Save")
            expect(console.alerts).to_contain_text("at store")
