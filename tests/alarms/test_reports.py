"""Monitor mode, walk tests and incidents, through `firewatchd events`."""

import csv
import io
import json
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from firewatchd.alarms.journal.database import append_event
from tests.support.fake_workers import SCENE_DETECTIONS, STREAM_LOST


@pytest.fixture
def run_events(run_cli, tmp_path, state_dir):
    """Runs `firewatchd events` for the cameras dock and yard, and returns its output."""

    def run(*options, **camera_settings):
        cameras = {
            camera_id: {"url": f"rtsp://127.0.0.1/{camera_id}", **camera_settings}
            for camera_id in ("dock", "yard")
        }
        settings = {"node": "n", "timezone": "Asia/Tokyo", "mqtt": {"url": "mqtt://127.0.0.1"}}
        config_path = tmp_path / "firewatchd.yaml"
        config_path.write_text(json.dumps(settings | {"state_dir": "state", "cameras": cameras}))
        return run_cli("events", "-c", config_path, *options).out

    return run


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_events_are_filtered_and_exported_and_a_formula_stays_text(create_harness, run_events):
    harness = create_harness(["=1+1"])
    harness.process_scene("flame", "=1+1")
    append_event(harness.state_dir, "adapted", "yard")
    append_event(harness.state_dir, "test", "yard", ts="2001-01-01T00:00:00.000Z")
    assert "flame 0.90 in bay" in run_events("--type", "alarm")
    rows = parse_csv(run_events("--csv"))
    assert [row["camera"] for row in rows] == ["'=1+1", "yard", "yard"]
    assert json.loads(rows[0]["reasons"]) == {"flicker": 0.7}
    [event] = parse_json_lines(run_events("--json", "--camera", "yard", "--since", "1h"))
    assert event["type"] == "adapted"


def test_monitor_mode_sets_no_alarm_output_and_shows_that_it_does_not_protect(create_harness):
    harness = create_harness(["dock"], mode="monitor")
    for scene in ("glow", "flame"):
        harness.play_scene(scene, 3)
        assert not (harness.node.alarm or harness.node.prealarm or harness.node.flame)
    assert (harness.dock.state, harness.dock.fault_reason) == ("monitor", "monitor_only")
    assert harness.event_types == ["monitor_prealarm", "monitor_alarm"]
    assert [(bool(each.snapshot), bool(each.clip)) for each in harness.events] == [(1, 0), (1, 1)]
    harness.node_state.handle_health("dock", [STREAM_LOST])
    assert (harness.dock.state, harness.dock.fault_reason) == ("fault", "no_frames")


def test_monitor_report_gives_rates_per_monitored_hour(create_harness, run_events):
    harness = create_harness(["dock"], mode="monitor")
    for _ in range(2):
        harness.play_scene("quiet", 3, new_candidates=SCENE_DETECTIONS["glow"])
        harness.play_scene("glow", 2)
        harness.play_scene("flame", 10)
        harness.play_scene("quiet", 165)
    harness.play_scene("quiet", 100, failure=STREAM_LOST)
    harness.node_state.stop()
    harness.close()
    [report] = parse_json_lines(run_events("--monitor", "--json", "--since", "1h"))
    assert report["hours"] == pytest.approx(0.1)
    rates = [report[f"{name}_per_hour"] for name in ("candidates", "prealarms", "alarms")]
    assert (rates, len(report["events"])) == ([60, 20, 20], 6)
    assert f"{harness.state_dir}/{report['events'][0]['snapshot']}" in run_events("--monitor")
    assert "2 (20.00/h)" in run_events(mode="monitor")
    assert parse_csv(run_events("--monitor", "--csv"))[0]["candidates"] == "6"


def test_walk_test_keeps_fires_off_the_outputs_for_a_bounded_time(harness):
    harness.send_command("walk_test 1m")
    harness.restart()
    harness.play_scene("flame", 59)
    assert (harness.dock.state, harness.dock.fault, harness.node.alarm) == ("walk_test", 1, 0)
    assert harness.event_types == ["walk_test_start", "walk_test_alarm"]
    harness.process_scene("flame", "yard")
    assert harness.node.alarm_count == 1
    harness.play_scene("flame", 2)
    assert (harness.dock.alarm, harness.dock.fault) == (True, False)


def test_walk_test_record_lists_each_camera(harness, run_events):
    harness.send_command("walk_test 30m Annual test", None)
    harness.play_scene("two_flames", 3)
    harness.send_command("walk_test end", None)
    dock, yard = parse_json_lines(run_events("--walk-test", "--json"))
    assert (dock["result"], yard["result"]) == ("detected", "not detected")
    assert [event["zone"] for event in dock["events"]] == ["bay", "racks"]
    text = run_events("--walk-test")
    assert "1 of 2 cameras" in text
    assert "by tester: Annual test" in text


def test_incident_is_one_row_from_alarm_to_reset_in_local_time(create_harness, run_events):
    harness = create_harness(["old-id"], name="Loading dock")
    harness.process_scene("two_flames", "old-id")
    for text in ("acknowledge", "false_alarm"):
        harness.send_command(text, "old-id")
    harness.restart(["dock"])
    harness.process_scene("smoke")
    false_row, open_row = parse_csv(run_events("--incidents", "--csv", "--type", "alarm"))
    local_time = datetime.fromisoformat(harness.events[0].ts).astimezone(ZoneInfo("Asia/Tokyo"))
    assert false_row["started"] == f"{local_time:%Y-%m-%d %H:%M:%S}" <= false_row["ended"]
    assert (false_row["camera"], false_row["camera_name"]) == ("old-id", "Loading dock")
    assert (false_row["is_false"], false_row["acknowledged_by"]) == ("True", "tester")
    assert len(false_row["evidence_ids"].split()) == 2
    assert (open_row["is_false"], open_row["ended"]) == ("False", "")
    assert "FALSE flame in bay" in run_events("--incidents")


def test_incidents_show_a_crash_and_one_fault_across_restarts(harness, run_events):
    harness.node_state.record_event("started")
    harness.node_state.handle_health("dock", [STREAM_LOST])
    harness.restart()
    harness.node_state.record_event("started", last_seen=harness.events[-1].ts)
    harness.node_state.handle_health("dock", [STREAM_LOST])
    harness.node_state.stop()
    harness.restart()
    harness.node_state.record_event("started")
    harness.process_scene("quiet")
    incidents = parse_json_lines(run_events("--incidents", "--json"))
    assert [(each["kind"], each["reason"], bool(each["ended"])) for each in incidents] == [
        ("fault", "no_frames", True),
        ("outage", "crash", True),
        ("outage", "stopped", True),
    ]
    assert incidents[1]["started"] == harness.events[1].ts
