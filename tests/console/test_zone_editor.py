"""Drawing zones and masks, and saving them."""

import pytest
from playwright.sync_api import expect

from tests.console.console_page import get_center, on_each_device
from tests.support.ports import wait_until

CAMERA_FILE = """\
url: rtsp://127.0.0.1/dock
masks:
  # Agreed with the insurer.
  forge:
    polygon: [[0.1, 0.1], [0.3, 0.1], [0.3, 0.3]]  # by the door
  # Steam.
  vent:
    polygon: [[0.7, 0.1], [0.9, 0.1], [0.9, 0.3]]
"""


def get_save_status(console):
    return console.page.locator(".save-status")


def drag_pointers(console, *paths):
    """Moves one pointer along each ((x, y), (x, y)) of `paths`, all at once."""
    page = console.page
    if not console.is_phone:
        ((start, end),) = paths
        page.mouse.move(*start)
        page.mouse.down()
        page.mouse.move(*end, steps=3)
        page.mouse.up()
        return
    session = page.context.new_cdp_session(page)
    for step in range(5):
        points = [
            {"id": index, "x": x1 + (x2 - x1) * step / 4, "y": y1 + (y2 - y1) * step / 4}
            for index, ((x1, y1), (x2, y2)) in enumerate(paths)
        ]
        event_type = "touchMove" if step else "touchStart"
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
    # A pointer that lifts while it moves starts a fling, and Chromium spends the next tap on
    # stopping it.
    page.wait_for_timeout(200)
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


@on_each_device
def test_small_mask_is_drawn_with_zoom_and_pan(start_node, open_console):
    node = start_node()
    console = open_console(node.client, "#camera/dock")
    page, surface = console.page, console.page.locator(".surface")
    initial_box = surface.bounding_box()
    console.press_button("Add mask")
    x, y = get_center(surface)
    console.press_at(x, y)
    page.keyboard.press("Escape")
    expect(surface.locator("polygon")).to_have_count(0)

    console.press_button("Add mask")
    node.trigger_alarm("yard")
    node.set_scene("yard", "blind")
    expect(console.summary).to_have_text("Flame at yard")
    assert surface.bounding_box() == initial_box

    if console.is_phone:
        drag_pointers(console, ((x - 20, y), (x - 120, y)), ((x + 20, y), (x + 120, y)))
    else:
        for _ in range(4):
            console.press_button("Zoom in")
    zoomed_box = surface.bounding_box()
    assert zoomed_box["width"] > 5 * initial_box["width"]
    drag_pointers(console, ((x, y), (x - 60, y - 40)))
    box = surface.bounding_box()
    assert box["x"] == pytest.approx(zoomed_box["x"] - 60, abs=2)

    left, top = (x - box["x"]) / box["width"], (y - box["y"]) / box["height"]
    expected_polygon = [
        (left, top),
        (left + 0.02, top),
        (left + 0.02, top + 0.03),
        (left, top + 0.03),
    ]
    for fraction_x, fraction_y in expected_polygon:
        console.press_at(
            box["x"] + fraction_x * box["width"], box["y"] + fraction_y * box["height"]
        )
    console.press_at(x, y)  # The first corner closes the polygon.
    start_x, start_y = get_center(console.get_button("Point 3"))
    drag_pointers(console, ((start_x, start_y), (start_x + 0.02 * box["width"], start_y)))
    expected_polygon[2] = (left + 0.04, top + 0.03)
    assert ("arrow keys" in page.locator(".hint").text_content()) != console.is_phone

    console.press_button("30s")
    console.press_button("Add hours")
    console.press_button("Sat")
    page.get_by_label("Until").fill("18:30")
    console.assert_fits_viewport()
    console.press_button("Save")
    expect(get_save_status(console)).to_have_text("In force")
    mask = node.get_masks()["mask-1"]
    assert (mask.delay, mask.schedule) == (30, ("mon-sat 07:00-18:30",))
    assert list(mask.polygon) == [pytest.approx(vertex, abs=0.002) for vertex in expected_polygon]

    for label in ("Delay", "Schedule"):
        field = page.get_by_label(label, exact=True)
        field.fill(field.get_attribute("placeholder"))
    console.press_button("Save")
    expect(get_save_status(console)).to_have_text("In force")
    assert node.get_masks()["mask-1"].delay is None
    assert "mask-1" in node.snapshot.config.cameras["dock"].resolve(None).masks


@on_each_device
def test_page_shows_what_is_in_force_and_keeps_edits_during_a_slow_save(start_node, open_console):
    node = start_node(cameras={"dock": CAMERA_FILE})
    console = open_console(node.client, "#camera/dock")
    page, camera_path = console.page, node.get_camera_path("dock")
    console.activate(page.get_by_role("button", name="forge"))
    page.get_by_label("Name").fill("furnace")

    node.write_config(node="renamed")
    console.press_button("Save")
    expect(console.view.locator(".error")).to_contain_text("Not saved, because the reload failed")
    expect(get_save_status(console)).to_have_text("Not saved, not in force")
    assert camera_path.read_text() == CAMERA_FILE

    node.write_config(node="plant-a")
    held_routes = []
    page.route("**/api/areas?", lambda route: held_routes.append(route), times=1)
    console.press_button("Save")
    expect(get_save_status(console)).to_have_text("Saving")
    page.get_by_label("Name").fill("kiln")
    console.press_button("Save")
    page.get_by_label("Delay").fill("1m")
    held_routes[0].continue_()
    expect(get_save_status(console)).to_have_text("In force")
    expect(console.view.locator(".error")).to_be_hidden()
    expected_text = CAMERA_FILE.replace("forge", "kiln").replace("door\n", "door\n    delay: 1m\n")
    assert camera_path.read_text() == expected_text
    assert node.get_masks()["kiln"].delay == 60

    camera_path.write_text(CAMERA_FILE)
    page.reload()
    expect(console.view).to_contain_text("not in force yet")
    expect(page.locator(".regions")).to_contain_text("kiln")
    console.press_button("Reload the configuration")
    expect(page.locator(".regions")).to_contain_text("forge")


def test_keyboard_edit_cannot_overwrite_that_of_another_editor(start_node, open_console):
    node = start_node()
    first, second = (open_console(node.client, "#camera/dock") for _ in range(2))
    for console, noun in ((first, "zone"), (second, "mask")):
        expect(console.get_button(f"Add {noun}")).to_be_enabled()
        console.get_button(f"Add {noun}").focus()
        for key in ("Enter", "Enter", "Shift+ArrowLeft"):
            console.page.keyboard.press(key)
    first.get_button("Save").press("Enter")
    zones = wait_until(lambda: node.snapshot.config.cameras["dock"].zones)
    assert zones["zone-1"].polygon[0] == (0.35, 0.4)
    assert node.wait_for_event("zones_saved").sender == "console 127.0.0.1"

    second.press_button("Save")
    expect(second.view.locator(".error")).to_contain_text("someone else")
    expect(second.page.locator(".regions")).to_contain_text("mask-1")
    second.press_button("Discard changes")
    second.confirm("Discard", "Discard the changes to dock?")
    expect(second.page.locator(".regions")).to_contain_text("zone-1")
    assert not node.get_masks()
