"""What the camera grid and the alert panel show for each state of a camera, peer or output."""

import re
from functools import partial
from typing import get_args

from playwright.sync_api import expect

from firewatchd.console.server import STATIC_DIRECTORY
from firewatchd.core.health import Component, ComponentHealth, FaultReason
from tests.console.console_node import SQUARE
from tests.console.console_page import on_each_device
from tests.support import fake_workers
from tests.support.ports import find_free_port, wait_until


@on_each_device
def test_image_that_fails_to_load_is_marked_with_its_age(start_node, open_console):
    node = start_node(cameras={"dock": {}})
    node.set_scene("dock", "glow")
    console = open_console(node.client)
    tile = console.view.locator(".tile")
    expect(tile.locator(".box")).to_have_count(1)

    jpeg_path = node.directory / "preview.jpg"
    jpeg = jpeg_path.read_bytes()
    if console.is_phone:
        console.page.route("**/api/preview*", lambda route: route.abort())
    else:
        jpeg_path.write_bytes(b"not a JPEG")
    expect(tile).to_contain_text(re.compile(r"Not live: \d+ s old"))
    expect(tile.locator(".box")).to_have_count(0)

    console.page.unroute("**/api/preview*")
    jpeg_path.write_bytes(jpeg)
    expect(tile.locator(".box")).to_have_count(1)
    expect(tile).not_to_contain_text("Not live")


@on_each_device
def test_names_stay_text_and_every_page_fits(start_node, open_console):
    cameras = {
        "100% #1?+": {"group": "<b>hall"},
        "<img src=x onerror=alert(1)>": {"group": "<b>hall"},
        "dock": {"name": "<script>" + "w" * 80},
    }
    node = start_node(cameras=cameras)
    node.trigger_alarm("dock")
    node.set_scene("<img src=x onerror=alert(1)>", "blind")
    console = open_console(node.client)
    for name, selector in (
        ("Alerts", "article.fault"),
        ("History", ".history li"),
        ("Learning", "#view h1"),
        ("Reports", "#view h1"),
        ("Cameras", ".tile"),
    ):
        console.navigate(name)
        expect(console.page.locator(selector).first).to_be_visible()
        console.assert_fits_viewport()
        assert not console.page.locator("body script, img[src=x], h2 b").count()
    expect(console.view.get_by_role("heading")).to_have_text(["<b>hall", "No group"])
    console.activate(console.view.get_by_text("100% #1?+"))
    console.press_button("Test")
    assert node.wait_for_event("test").camera == "100% #1?+"
    console.assert_fits_viewport()


def test_every_fault_reason_has_a_label():
    source = (STATIC_DIRECTORY / "format.js").read_text()
    labeled_reasons = re.findall(r"(?m)^  (\w+): ", source.partition("FAULT_LABELS = {")[2])
    assert set(get_args(FaultReason)) <= set(labeled_reasons)


def test_camera_under_a_whole_image_mask_is_shown_as_not_monitored(
    start_node, open_console, monkeypatch
):
    failure = ComponentHealth.failed(Component.COVERAGE, "masked", 'the mask "all" covers it.')
    create_masked_result = partial(fake_workers.create_frame_result, failure=failure)
    monkeypatch.setattr(fake_workers, "create_frame_result", create_masked_result)
    console = open_console(start_node(cameras={"dock": {}}).client)
    expect(console.summary).to_have_text("1 of 1 camera not protecting")
    expect(console.view.locator(".badge")).to_have_text("Masked")
    expect(console.alerts).to_contain_text("Not monitored: a mask covers the image")


def test_permit_turns_a_mask_on_and_off(start_node, open_console):
    masks = {"welding bay": {"polygon": SQUARE, "schedule": "never"}, "lamp": {"polygon": SQUARE}}
    node = start_node(cameras={"dock": {"masks": masks}})
    console = open_console(node.client, "#camera/dock")
    console.press_button("Start permit")
    console.dialog.get_by_label("Duration").select_option("2h")
    console.dialog.get_by_label("Reason").fill("Permit 114")
    console.confirm("Start permit", "Turn on the mask welding bay at dock?")
    expect(console.alerts).to_contain_text("Permit 114")
    assert "welding bay" in node.snapshot.cameras["dock"].settings.masks

    console.press_button("End permit", console.alerts)
    console.confirm("End permit", "End the permit for welding bay at dock?")
    wait_until(lambda: list(node.snapshot.cameras["dock"].settings.masks) == ["lamp"])


def test_monitor_only_and_walk_test_are_reported_and_raise_no_alarm(start_node, open_console):
    node = start_node(cameras={"dock": {}, "gate": {}, "yard": {"mode": "monitor"}})
    console = open_console(node.client)
    expect(console.summary).to_have_text("1 of 3 cameras not protecting")
    expect(console.view.locator(".badge")).to_have_text(
        ["Monitoring", "Monitoring", "Not protecting"]
    )

    console.navigate("Reports")
    node.set_scene("yard", "flame")
    report = console.view.get_by_role("article")
    expect(report).to_contain_text(re.compile(r"Would-be alarms1[\d.]+ per hour"))
    expect(report.locator("img").first).to_have_js_property("naturalWidth", 640)
    node.set_scene("yard", "quiet")

    console.press_button("Start walk test")
    console.confirm("Start walk test", "Start a walk test of all cameras?")
    expect(console.alerts).to_contain_text("Walk test: no alarm reaches the panel")
    node.set_scene("dock", "flame")
    node.wait_for_event("walk_test_alarm")
    node.set_scene("dock", "quiet")
    console.press_button("End walk test", console.alerts)
    console.confirm("End walk test", "End the walk test of all cameras?")
    rows = console.view.get_by_role("listitem")
    expect(rows.filter(has_text="dock")).to_contain_text("Detected")
    expect(rows.filter(has_text="gate")).to_contain_text("Not detected")
    assert not node.read_events("alarm")


def test_peer_standby_camera_and_failing_destination_are_shown(start_node, open_console, broker):
    mqtt = {"url": broker.url}
    peer = start_node(node="plant-b", mqtt=mqtt, cameras={"kiln": {"name": "Kiln 2"}, "yard": {}})
    node = start_node(
        mqtt=mqtt,
        cameras={"dock": {}, "yard": {"standby_for": "plant-b"}},
        webhooks=[{"url": f"http://127.0.0.1:{find_free_port()}/hunter2"}],
    )
    console = open_console(node.client)
    expect(console.view.locator("a.tile").last).to_contain_text("Monitored by plant-b")
    peer_tile = console.view.locator(".peer").filter(has_text="Kiln 2")
    expect(peer_tile).to_contain_text("Monitoring")

    peer.trigger_alarm("kiln")
    expect(console.summary).to_have_text("Flame at Kiln 2")
    expect(console.alerts).to_contain_text("on the console of plant-b")
    peer.submit_command("kiln", "reset")
    expect(peer_tile).to_contain_text("Monitoring")

    peer.stop()
    expect(console.alerts).to_contain_text("The peer node is lost")
    expect(peer_tile).to_contain_text("Unknown")
    node.trigger_alarm("dock")
    expect(console.alerts).to_contain_text("Notifications are not delivered")
    assert "hunter2" not in console.page.content()
