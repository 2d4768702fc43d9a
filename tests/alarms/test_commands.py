from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firewatchd.alarms.command_handler import BURST_SIZE
from firewatchd.alarms.commands import Command, CommandRejectedError, parse_command

TRIANGLE = [[0, 0], [1, 0], [0, 1]]
MASKS = {
    "Weld Bay": {"polygon": TRIANGLE, "schedule": "never"},
    "kiln": {"polygon": TRIANGLE, "schedule": "06:00-14:00"},
}


def get_masks_in_force(harness):
    return sorted(harness.node_state.get_camera_settings()["dock"].masks)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("DISABLE 1h 30 min\r\n", Command("disable", seconds=5400)),
        ("disable 1h 2 Men welding", Command("disable", seconds=3600, reason="2 Men welding")),
        ("disable 30m 3D printer", Command("disable", seconds=1800, reason="3D printer")),
        ("disable 1h 2 days left", Command("disable", seconds=3600, reason="2 days left")),
        ("disable 3d", Command("disable", seconds=8 * 3600)),
        ("mask Bay 2 2h No 7", Command("mask", seconds=7200, reason="No 7", mask_name="Bay 2")),
        ("mask 2h 2h", Command("mask", seconds=7200, mask_name="2h")),
        ("Acknowledge 2027-AB", Command("acknowledge", "2027-ab")),
        ("walk_test END", Command("end_walk_test")),
    ],
)
def test_parse_command(text, expected):
    assert parse_command(text) == expected


@pytest.mark.parametrize("text", ["", "disable", "disable 0", "mask 2h", "walk_test", "test \x1b"])
def test_incomplete_command_is_rejected(text):
    with pytest.raises(CommandRejectedError):
        parse_command(text)


@given(st.sampled_from(["", "disable ", "reset ", "mask a ", "walk_test 1"]), st.text())
def test_any_text_is_a_bounded_command_or_is_rejected(prefix, text):
    with suppress(CommandRejectedError):
        assert 0 <= parse_command(prefix + text).seconds <= 8 * 3600


def test_expired_command_does_not_act(harness):
    harness.process_scene("flame")
    with pytest.raises(CommandRejectedError, match="expired"):
        harness.node_state.submit_command("dock", "reset", "tester", expires_at=harness.now - 1)
    assert (harness.dock.alarm, harness.event_types[-1]) == (True, "refused")


def test_acknowledge_records_its_sender_and_leaves_the_alarm_latched(harness):
    harness.process_scene("flame")
    harness.process_scene("flame", "yard")
    [event] = harness.send_command(f"acknowledge {harness.dock.alarm_id}", None)
    harness.restart()
    assert (event.type, event.camera, event.sender) == ("acknowledge", "dock", "tester")
    assert (harness.dock.alarm, harness.dock.acknowledged_by) == (True, "tester")
    assert not harness.node.acknowledged
    harness.send_command("acknowledge", None)
    assert harness.node.acknowledged


def test_live_test_sets_the_alarm_for_ten_seconds_and_clears_no_real_one(harness):
    [event] = harness.send_command("test")
    assert (event.test, harness.node.alarm) == (True, False)
    harness.send_command("TEST  live\r\n", None)
    harness.advance_clock(9)
    assert harness.node.alarm_count == 2
    harness.process_scene("flame")
    harness.advance_clock(1)
    assert (harness.dock.alarm, harness.node.alarm_count) == (True, 1)


def test_disable_survives_a_restart_and_ends_within_eight_hours(harness):
    [event] = harness.send_command("disable 3d Hot work")
    harness.restart()
    harness.process_scene("flame")
    assert (harness.dock.state, harness.dock.fault, harness.dock.alarm) == ("disabled", True, False)
    assert (event.reason, harness.dock.disabled_reason) == ("Hot work", "Hot work")
    harness.advance_clock(8 * 3600 - 60)
    assert harness.node.disabled_count == 1
    harness.advance_clock(60)
    harness.process_scene("flame")
    assert (harness.dock.disabled, harness.dock.alarm) == (False, True)


@pytest.mark.parametrize("step_seconds", [-86400, 86400])
def test_wall_clock_step_does_not_change_a_running_timer(harness, step_seconds):
    harness.send_command("disable 30m")
    harness.unix_time_offset += step_seconds
    harness.advance_clock(20 * 60)
    harness.restart()
    harness.advance_clock(9 * 60)
    assert harness.dock.disabled
    harness.advance_clock(60)
    assert not harness.dock.disabled


@pytest.mark.parametrize(("duration", "uptime_seconds"), [("8h", 3600), ("40s", 5)])
def test_setting_the_clock_back_at_each_restart_does_not_extend_disable(
    harness, duration, uptime_seconds
):
    harness.send_command(f"disable {duration}")
    for _ in range(8):
        harness.advance_clock(uptime_seconds)
        harness.unix_time_offset -= 86400
        harness.restart()
    harness.advance_clock(0)
    assert not harness.dock.disabled


def test_past_alarm_can_be_marked_false_without_resetting_the_current_one(harness):
    harness.process_scene("flame")
    past_id = harness.dock.alarm_id
    harness.send_command("reset")
    harness.restart()
    harness.process_scene("flame")
    [event] = harness.send_command(f"false_alarm {past_id}")
    assert (event.type, event.alarm_id, harness.dock.alarm) == ("false_alarm", past_id, True)


def test_command_flood_is_rejected_with_one_event_and_spares_other_cameras(harness):
    rejected_count = 0
    for _ in range(500):
        try:
            harness.send_command("test")
        except CommandRejectedError:
            rejected_count += 1
    assert (rejected_count, len(harness.events)) == (500 - BURST_SIZE, BURST_SIZE + 1)
    assert harness.send_command("test", "yard")
    harness.advance_clock(1)
    assert harness.send_command("test")


def test_permit_activates_one_mask_for_a_bounded_time(create_harness):
    harness = create_harness(masks={"Weld Bay": MASKS["Weld Bay"]})
    [start] = harness.send_command("mask weld bay 2h Permit 17")
    harness.restart()
    assert (start.type, start.mask, start.reason) == ("mask_start", "Weld Bay", "Permit 17")
    assert get_masks_in_force(harness) == [harness.dock.permits[0].mask] == ["Weld Bay"]
    assert not harness.get_status("yard").permits
    harness.advance_clock(7200)
    assert not get_masks_in_force(harness)
    assert [event.sender for event in harness.events if event.type == "mask_end"] == ["timer"]
    assert not harness.dock.active_masks


def test_unknown_mask_is_rejected_and_unmask_ends_a_permit(create_harness):
    harness = create_harness(masks=MASKS)
    with pytest.raises(CommandRejectedError, match="Weld Bay, kiln"):
        harness.send_command("mask welding 2h")
    assert len(harness.send_command("mask Weld Bay 2h", None)) == 2
    harness.send_command("unmask Weld Bay")
    assert "Weld Bay" not in get_masks_in_force(harness)


def start_before_shift(create_harness, is_clock_synchronized, **node_settings):
    """Returns a harness at 05:59 in Berlin. Its mask and its profile start at 06:00."""
    harness = create_harness(["dock"])
    harness.node_settings = {"timezone": "Europe/Berlin", **node_settings}
    profiles = {"shift": {"schedule": "06:00-14:00", "sensitivity": {"smoke": "low"}}}
    harness.camera_settings = {"masks": MASKS, "profiles": profiles}
    harness.is_clock_synchronized = is_clock_synchronized
    start = datetime(2027, 7, 1, 5, 59, tzinfo=ZoneInfo("Europe/Berlin"))
    harness.unix_time_offset = start.timestamp() - harness.now
    harness.restart(["dock"])
    return harness


def test_scheduled_mask_and_profile_start_and_end_with_events(create_harness):
    harness = start_before_shift(create_harness, is_clock_synchronized=True)
    assert not get_masks_in_force(harness)
    harness.play_scene("quiet", 60)
    assert harness.event_types == ["mask_start", "profile_start"]
    assert (harness.dock.active_masks, harness.dock.active_profiles) == (("kiln",), ("shift",))
    assert harness.node_state.get_camera_settings()["dock"].get_sensitivity("smoke") == "low"
    harness.restart(["dock"])
    harness.advance_clock(8 * 3600)
    assert [each for each in harness.event_types[2:] if each != "fault"] == [
        "mask_end",
        "profile_end",
    ]


def test_scheduled_mask_is_ignored_until_the_clock_is_synchronized(create_harness):
    harness = start_before_shift(create_harness, is_clock_synchronized=False)
    harness.advance_clock(120)
    assert (get_masks_in_force(harness), harness.node.clock_synchronized) == ([], False)
    harness.is_clock_synchronized = True
    harness.advance_clock(1)
    assert (get_masks_in_force(harness), harness.node.clock_synchronized) == (["kiln"], True)


def test_trust_clock_applies_scheduled_masks_without_synchronization(create_harness):
    harness = start_before_shift(create_harness, is_clock_synchronized=False, trust_clock=True)
    harness.advance_clock(120)
    assert get_masks_in_force(harness) == ["kiln"]
