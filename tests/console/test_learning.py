"""The Learning page: from a false alarm to an adaptation or a mask, and back."""

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from firewatchd.alarms.journal.database import append_event
from firewatchd.core.alarm_sample import STORED_CROP_SIZE, AlarmSample
from firewatchd.core.atomic_file import write_file_atomically
from firewatchd.core.npz_format import pack_npz
from tests.console.console_page import on_each_device
from tests.support.ports import wait_until

ALARM_BOX = (10 / 640, 20 / 360, 30 / 640, 40 / 360)
"""The box of the fake workers' flame."""


def create_lamp_crops():
    crop = np.full((STORED_CROP_SIZE, STORED_CROP_SIZE, 3), 40, np.uint8)
    return np.stack([cv2.rectangle(crop, (30, 40), (66, 56), (255, 240, 230), -1)] * 5)


def trigger_alarm_with_sample(node):
    sample = AlarmSample(0, create_lamp_crops(), {}, ALARM_BOX)
    (node.directory / "sample.npz").write_bytes(sample.to_bytes())
    alarm_id = node.trigger_alarm("dock")
    wait_until(node.supervisor.node_state.evidence.get_snapshot_path(alarm_id).exists)
    return alarm_id


@on_each_device
def test_page_shows_refusals_and_effects_and_links_to_a_mask(start_node, open_console):
    node = start_node()
    alarm_id = trigger_alarm_with_sample(node)
    node.submit_command("dock", "false_alarm")
    refusal = "Refused: reference fires would be missed."
    append_event(node.state_dir, "adaptation_refused", "dock", alarm_id=alarm_id, detail=refusal)
    directory = node.snapshot.config.state_paths.get_camera_paths("yard").adaptation_sets_directory
    arrays = {"crops": create_lamp_crops(), "hazards": np.zeros(5), "burns": np.zeros(5, bool)}
    original_format = {"source": "night.mp4", "ts": "2027-01-01T00:00:00Z"}
    delay_only = original_format | {"effect": "delay", "delay_seconds": 20}
    delay_only["event_id"] = node.trigger_alarm("yard")
    for number, metadata in enumerate((original_format, delay_only), start=1):
        write_file_atomically(directory / f"{number}.npz", pack_npz("lesson", metadata, **arrays))
    (directory / "3.npz").write_bytes(b"damaged")

    console = open_console(node.client, "#learning")
    cards = console.view.get_by_role("article")
    expect(cards).to_have_count(4)
    sample_card, delay_card = cards.filter(has_text=refusal), cards.filter(has_text="Adaptation 2")
    expect(delay_card).to_contain_text("Only delays an alarm, by up to 20 s")
    expect(cards.last).to_contain_text("damaged")
    for card in (sample_card, delay_card, cards.filter(has_text="night.mp4").first):
        card.scroll_into_view_if_needed()
        expect(card.locator("img")).to_have_js_property("naturalWidth", 5 * STORED_CROP_SIZE)
    console.assert_fits_viewport()

    for label, card, expected_title in (
        ("Discard", sample_card, "Discard this sample of dock?"),
        ("Undo", delay_card, "Undo adaptation 2 of yard?"),
        ("Evidence", delay_card, "Flame at yard"),
    ):
        console.press_button(label, card)
        expect(console.dialog.get_by_role("heading")).to_have_text(expected_title)
        console.press_button("Close")
        expect(console.page.locator("dialog")).to_have_count(0)

    console.activate(sample_card.get_by_role("link", name="Mask this region"))
    console.press_button("Save")
    mask = wait_until(node.get_masks)["mask-1"]
    assert (mask.hazards, mask.delay) == (("flame",), 30)
    top_left, bottom_right = np.min(mask.polygon, axis=0), np.max(mask.polygon, axis=0)
    assert top_left * (640, 360) == pytest.approx((5, 15), abs=0.5)
    assert bottom_right * (640, 360) == pytest.approx((35, 45), abs=0.5)


def test_sample_is_learned_once_and_can_be_undone(start_node, open_console):
    node = start_node(cameras={"dock": {"engine": "asvm"}})
    alarm_id = trigger_alarm_with_sample(node)
    console = open_console(node.client, "#learning")
    console.press_button("False alarm")
    console.confirm("False alarm", "Mark the alarm at dock as false?")
    console.press_button("Approve")
    assert not node.read_events("adapted")
    console.confirm("Approve", "Approve this sample for dock?")
    expect(console.view).to_contain_text("Working")
    decision = {"camera": "dock", "action": "approve", "id": alarm_id}
    assert node.client.send_request("api/learning", decision).status == 409
    expect(console.view).to_contain_text("Adaptation 1")
    assert node.wait_for_event("learning").sender == "console 127.0.0.1"

    node.submit_command("dock", f"false_alarm {alarm_id}")
    console.press_button("Evidence", console.view.get_by_role("article").last)
    console.press_button("Close")
    assert node.client.send_request("api/samples").json() == []
    assert len(node.read_events("adapted")) == 1

    console.press_button("Undo")
    console.confirm("Undo", "Undo adaptation 1 of dock?")
    expect(console.view).to_contain_text("No camera has an adaptation.")
