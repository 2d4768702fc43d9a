import dataclasses

import pytest

from firewatchd.alarms.journal.database import read_events
from firewatchd.core.health import Component, ComponentHealth
from tests.support.fake_workers import STREAM_LOST

COVERED = ComponentHealth.failed(Component.IMAGE_QUALITY, "covered", "the lens is covered.")


def test_camera_has_a_fault_until_every_component_reports(harness):
    assert (harness.dock.state, harness.dock.fault) == ("starting", True)
    harness.process_scene("quiet")
    assert (harness.dock.state, harness.node.fault, harness.node.fault_count) == ("normal", True, 1)
    harness.process_scene("quiet", "yard")
    assert (harness.node.state, harness.node.fault, harness.event_types) == ("normal", False, [])


def test_fault_does_not_hide_an_alarm(harness):
    harness.process_scene("smoke", failure=COVERED)
    assert (harness.dock.state, harness.dock.alarm, harness.dock.fault) == ("alarm", True, True)


def test_lasting_fault_is_one_event_without_the_password(harness):
    report = dataclasses.replace(STREAM_LOST, detail="cannot open rtsp://admin:hunter2@camera/1")
    for _ in range(3):
        harness.node_state.handle_health("dock", [report])
    assert "hunter2" not in harness.dock.model_dump_json() + harness.events[0].to_json()
    assert harness.dock.fault_since <= harness.events[0].ts
    harness.process_scene("quiet")
    assert (harness.event_types, harness.dock.fault_since) == (["fault", "restore"], None)


@pytest.mark.parametrize("action", ["restart", "reload", "remove", "restart_removed"])
def test_fault_that_ends_by_restart_or_reload_has_one_restore_event(harness, action):
    harness.node_state.handle_health("dock", [STREAM_LOST])
    harness.camera_settings = {"transport": "udp"}
    cameras = ["yard"] if "remove" in action else ["dock", "yard"]
    if action.startswith("restart"):
        harness.restart(cameras)
    else:
        harness.node_state.apply_config(harness.create_config(cameras))
    harness.process_scene("quiet")
    harness.restart(cameras)
    harness.process_scene("quiet")
    events = read_events(harness.state_dir, camera="dock")
    assert [(event.type, event.reason) for event in events] == [
        ("fault", "no_frames"),
        ("restore", "no_frames"),
    ]


def test_node_fault_of_the_previous_run_is_restored_unless_it_returns(harness):
    harness.node_state.set_fault("modbus", "the port is in use.")
    harness.node_state.set_fault("broker", "connection refused.")
    harness.restart()
    harness.node_state.set_fault("broker", "connection refused.")
    harness.advance_clock(31)
    assert [event.reason for event in harness.events if event.type == "restore"] == ["modbus"]


def test_changing_a_mask_or_a_name_causes_no_fault(harness):
    harness.process_scene("quiet")
    harness.camera_settings = {
        "name": "Dock",
        "masks": {"m": {"polygon": [[0, 0], [1, 0], [0, 1]]}},
    }
    harness.node_state.apply_config(harness.create_config())
    assert (harness.dock.name, harness.dock.fault) == ("Dock", False)


def test_intermittent_prealarm_is_one_event(harness):
    for scene in ("glow", "quiet", "glow", "quiet"):
        harness.play_scene(scene, 1)
        assert harness.dock.state == "prealarm"
    harness.advance_clock(2)
    assert (harness.dock.state, harness.event_types) == ("normal", ["prealarm"])


def test_second_hazard_escalates_the_alarm(harness):
    for scene in ("smoke", "smoke", "flame", "flame"):
        harness.process_scene(scene)
    assert harness.event_types == ["alarm", "escalation"]
    assert (harness.dock.flame, harness.dock.smoke) == (True, True)
    harness.send_command(f"reset {harness.events[0].id}")
    assert (harness.dock.alarm, harness.dock.flame, harness.dock.smoke) == (False, False, False)


def test_fire_in_another_zone_has_one_event_with_evidence_and_needs_acknowledging(harness):
    harness.process_scene("flame")
    harness.send_command("acknowledge")
    harness.process_scene("two_flames")
    harness.restart()
    harness.process_scene("two_flames")
    alarm, _, escalation = harness.events
    assert (escalation.type, escalation.zone, escalation.alarm_id) == (
        "escalation",
        "racks",
        alarm.id,
    )
    assert escalation.snapshot == f"evidence/v1/{escalation.id}.jpg"
    assert (harness.dock.alarm_id, harness.dock.acknowledged) == (alarm.id, False)
    harness.send_command(f"false_alarm {escalation.id}")
    harness.send_command(f"acknowledge {escalation.id}")
    assert (harness.dock.alarm, harness.dock.acknowledged) == (True, True)


def test_reset_during_a_fire_alarms_again_and_the_old_id_is_ignored(harness):
    harness.process_scene("flame")
    first_id = harness.dock.alarm_id
    harness.send_command("reset")
    harness.process_scene("flame")
    harness.send_command(f"reset {first_id}")
    assert harness.event_types == ["alarm", "reset", "alarm", "ignored"]
    assert harness.dock.alarm


@pytest.mark.parametrize("failure", [COVERED, STREAM_LOST])
def test_clear_after_counts_only_proven_monitoring(create_harness, failure):
    harness = create_harness(clear_after="10s")
    harness.process_scene("flame")
    harness.deliver_events()
    # A cover is debounced for 30 s, during which `fault` is still 0.
    harness.play_scene("quiet", 25, failure=failure)
    harness.play_scene("quiet", 10)
    assert harness.dock.alarm
    harness.process_scene("quiet")
    assert (harness.dock.alarm, harness.events[-1].sender) == (False, "clear_after")


def test_clear_after_pauses_while_a_profile_or_a_new_mask_could_hide_the_fire(create_harness):
    masks = {"weld": {"polygon": [[0, 0], [1, 0], [0, 1]], "schedule": "never"}}
    harness = create_harness(clear_after="5s", masks=masks)
    harness.process_scene("smoke")
    harness.deliver_events()
    harness.play_scene("quiet", 10, monitored_hazards=("flame",))
    harness.send_command("mask weld 10s")
    harness.play_scene("quiet", 15)
    assert harness.dock.alarm
    harness.process_scene("quiet")
    assert not harness.dock.alarm


def test_clear_after_waits_until_the_broker_has_had_the_alarm(create_harness):
    harness = create_harness(clear_after="20s")
    harness.process_scene("flame")
    harness.play_scene("quiet", 60)
    harness.restart()
    harness.play_scene("quiet", 30)
    harness.deliver_events()
    harness.play_scene("quiet", 10)
    assert harness.dock.alarm
    harness.play_scene("quiet", 2)
    assert not harness.dock.alarm


def test_clear_after_needs_no_delivery_without_a_broker(create_harness):
    node_settings = {"mqtt": None, "modbus": {"listen": "127.0.0.1:5020"}}
    harness = create_harness(node_settings=node_settings, clear_after="5s")
    harness.process_scene("flame")
    harness.play_scene("quiet", 8)
    assert not harness.dock.alarm


def test_broker_latch_is_adopted_unless_the_journal_has_its_reset(harness):
    harness.process_scene("flame")
    reset_id = harness.dock.alarm_id
    harness.send_command("reset")
    harness.restart()
    assert not harness.node_state.adopt_alarm("dock", reset_id)
    assert not harness.node.alarm
    assert harness.node_state.adopt_alarm("dock", "20270101-000000-abc", ["smoke"], "racks")
    assert harness.node_state.adopt_alarm("renamed", None)
    harness.restart()
    assert (harness.dock.alarm_id, harness.dock.smoke) == ("20270101-000000-abc", True)
    assert harness.get_status("renamed").fault_reason == "removed"
    assert (harness.node.alarm_count, harness.node.fault_reason) == (2, "journal_lost")


def test_standby_camera_has_no_fault_and_must_be_proven_after_a_takeover(create_harness):
    harness = create_harness(["dock"], standby_for="plant-b")
    node_state = harness.node_state
    assert (harness.dock.state, node_state.get_camera_settings()["dock"]) == ("starting", None)
    node_state.set_standby_mode("dock", "standby")
    harness.advance_clock(3600)
    assert (harness.dock.state, harness.node.state, harness.node.fault) == ("standby", "normal", 0)
    node_state.set_standby_mode("dock", "active")
    assert (harness.dock.state, harness.dock.fault) == ("starting", True)
    harness.process_scene("quiet")
    assert (harness.dock.state, harness.event_types) == ("normal", [])


def test_undecided_standby_camera_is_opened(create_harness):
    harness = create_harness(["dock"], standby_for="plant-b")
    harness.advance_clock(30)
    assert harness.node_state.get_camera_settings()["dock"]


def test_snapshot_does_not_change_afterwards(harness):
    snapshot = harness.node_state.get_snapshot()
    harness.process_scene("flame")
    harness.node_state.set_fault("broker", "connection refused.")
    assert (snapshot.status.alarm, snapshot.cameras["dock"].status.alarm) == (False, False)
    assert not snapshot.faults


def test_event_is_on_disk_before_subscribers_run_and_a_failing_one_is_isolated(harness):
    saved_events = []
    harness.node_state.subscribe(lambda change: 1 / 0)
    harness.node_state.subscribe(lambda change: saved_events.extend(read_events(harness.state_dir)))
    harness.process_scene("flame")
    assert [event.type for event in saved_events] == ["alarm"]


def test_change_caused_by_a_subscriber_reaches_others_in_order(harness):
    sequence_numbers = []
    harness.node_state.subscribe(lambda change: harness.node_state.set_fault("modbus", "failed."))
    harness.node_state.subscribe(lambda change: sequence_numbers.append(change.snapshot.status.seq))
    harness.process_scene("flame")
    assert len(sequence_numbers) == 2
    assert sequence_numbers[0] < sequence_numbers[1]
