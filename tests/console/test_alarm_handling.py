"""A guard sees and hears every alarm, and resets only the one that was meant."""

import re

from playwright.sync_api import expect

from tests.console.console_node import USERS, get_credentials
from tests.console.console_page import get_center, is_topmost, on_each_device
from tests.support.ports import wait_until

AUDIO_PROBE = """{
    const connect = AudioNode.prototype.connect;
    let analyser;
    AudioNode.prototype.connect = function (destination) {
        analyser ??= new AnalyserNode(this.context, { fftSize: 32768 });
        connect.call(this, analyser);
        return connect.call(this, destination);
    };
    window.isSounding = () => {
        const samples = new Float32Array(32768);
        analyser?.getFloatTimeDomainData(samples);
        return samples.some((sample) => Math.abs(sample) > 0.1);
    };
}"""
"""Defines `isSounding()`: whether the last 0.7 s of audio output has a signal."""


def wait_for_sound(console):
    wait_until(lambda: console.page.evaluate("isSounding()"))


def assert_sound_stops(console):
    """The alarm pattern pauses for 1.5 s, so silence is checked over a longer time."""
    wait_until(lambda: not console.page.evaluate("isSounding()"))
    for _ in range(4):
        console.page.wait_for_timeout(400)
        assert not console.page.evaluate("isSounding()")


@on_each_device
def test_double_click_resets_one_alarm_and_no_control_moves(start_node, open_console):
    node = start_node(cameras={"dock": {"name": "Loading dock"}, "gate": {}, "yard": {}})
    node.trigger_alarm("dock")
    node.trigger_alarm("yard", "smoke")
    console = open_console(node.client)
    page, cards = console.page, console.alerts.get_by_role("article")
    reset_button = console.get_button("Reset", cards.filter(has_text="Loading dock"))

    reset_button.dblclick()
    expect(page.get_by_role("dialog")).to_have_count(1)
    assert not node.read_events("reset")
    expect(console.dialog).to_contain_text("Reset the alarm at Loading dock?")
    console.get_button("Reset", console.dialog).dblclick()
    expect(console.toast).to_have_text("Loading dock: alarm reset.")
    page.mouse.move(0, 0)
    expect(cards.get_by_role("heading")).to_have_text(["Smoke at yard"])
    assert [event.camera for event in node.read_events("reset")] == ["dock"]

    # Another client resets the alarm under the pointer, and a new alarm arrives.
    position = get_center(console.get_button("Reset"))
    touch = page.context.new_cdp_session(page)
    if console.is_phone:
        touch_points = [{"x": position[0], "y": position[1]}]
        touch.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": touch_points})
    else:
        page.mouse.move(*position)
    node.submit_command("yard", "reset")
    node.trigger_alarm("gate")
    expect(console.summary).to_have_text("Flame at gate")
    if console.is_phone:
        touch.send("Input.dispatchTouchEvent", {"type": "touchCancel", "touchPoints": []})
    assert page.evaluate("([x, y]) => document.elementFromPoint(x, y).id", position) == "alerts"

    page.mouse.move(0, 0)
    expect(console.alerts.locator("h2")).to_have_text(["Flame at gate"])
    assert node.get_status("gate").alarm


@on_each_device
def test_new_alarm_is_seen_and_heard_until_acknowledged(start_node, open_console):
    node = start_node(cameras={f"camera-{index:02}": {} for index in range(12)})
    console = open_console(node.client, init_script=AUDIO_PROBE)
    page, last_tile = console.page, console.view.locator(".tile").last
    last_tile.scroll_into_view_if_needed()
    tile_box = last_tile.bounding_box()
    node.set_scene("camera-01", "blind")
    expect(console.summary).to_have_text("1 of 12 cameras not protecting")
    assert last_tile.bounding_box() == tile_box

    console.activate(last_tile)
    console.press_button("Disable")
    node.set_scene("camera-00", "flame")
    expect(console.summary).to_have_text("Flame at camera-00")
    expect(page).to_have_title(re.compile("^ALARM"))
    assert is_topmost(console.summary)
    wait_for_sound(console)

    console.press_button("Acknowledge")
    expect(console.toast).to_have_text("camera-00: acknowledged.")
    expect(console.dialog).to_be_visible()
    assert node.wait_for_event("acknowledge").sender == "console 127.0.0.1"
    assert_sound_stops(console)

    console.press_button("Cancel")
    console.navigate("History")
    node.set_scene("camera-00", "two_flames")
    wait_for_sound(console)
    assert is_topmost(console.summary)
    assert node.get_status("camera-00").alarm


def test_viewer_silences_only_the_own_browser(start_node, open_console):
    node = start_node(console={"users": USERS})
    console = open_console(node.client, "", get_credentials("viewer"), AUDIO_PROBE)
    node.trigger_alarm("dock")
    wait_for_sound(console)
    console.press_button("Silence")
    assert_sound_stops(console)
    assert not node.get_status("dock").acknowledged
    node.trigger_alarm("yard")
    wait_for_sound(console)


@on_each_device
def test_command_reported_as_failed_expires(start_node, open_console):
    node = start_node()
    node.trigger_alarm("dock")
    console = open_console(node.client)
    console.press_button("Reset")
    with node.stall():
        console.confirm("Reset", "Reset the alarm at dock?")
        expect(console.page.locator("#status")).to_contain_text("No contact with the daemon")
        expect(console.toast).to_contain_text("dock: no response")
    expect(console.page.locator("#status")).not_to_contain_text("No contact")
    assert node.get_status("dock").alarm
    assert not node.read_events("reset")


@on_each_device
def test_focus_survives_commands_and_a_fault_shows_its_start(start_node, open_console):
    node = start_node(timezone="Asia/Tokyo")
    console = open_console(node.client, "#camera/dock", locale="en-GB")
    page = console.page

    def confirm_by_keyboard(button):
        button.focus()
        page.keyboard.press("Enter")
        expect(console.dialog.locator(".primary")).to_be_enabled()
        if console.dialog.get_by_label("Reason").count():
            console.dialog.get_by_label("Reason").fill("Welding <b>")
            page.keyboard.press("Tab")
        page.keyboard.press("Enter")

    confirm_by_keyboard(console.get_button("Disable"))
    expect(console.toast).to_have_text("dock: disabled.")
    expect(console.get_button("Disable")).to_be_focused()
    console.navigate("Alerts")
    expect(console.alerts).to_contain_text("Welding <b>")

    confirm_by_keyboard(console.get_button("Enable", console.alerts))
    expect(console.toast).to_have_text("dock: enabled.")
    expect(console.alerts).not_to_contain_text("Disabled")
    assert page.evaluate("document.activeElement.closest('#alert-panel') !== null")

    node.set_scene("yard", "blind")
    hour, minute = node.wait_for_event("fault").ts[11:16].split(":")
    row = console.alerts.get_by_role("article").filter(has_text="yard")
    expect(row).to_contain_text("No video")
    expect(row).to_contain_text(f"Since {(int(hour) + 9) % 24:02}:{minute}")
