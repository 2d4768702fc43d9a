import json
import re
import subprocess

from prometheus_client import generate_latest

from firewatchd.core.output_status import DestinationStatus, OutputsStatus, PeerStatus
from firewatchd.outputs.metrics import create_registry, list_problems
from tests.support.daemon import ROOT
from tests.support.node_state_harness import NodeStateHarness

RULES_PATH = ROOT / "deploy/prometheus/firewatchd.rules.yml"


def test_metrics_follow_the_node_and_cover_the_rules(tmp_path):
    camera = '<script>"\\'
    harness = NodeStateHarness(tmp_path, [camera, "yard"])
    outputs_status = OutputsStatus(
        (PeerStatus("plant-b", "lost", "", {}),), (DestinationStatus("vms", 2, "", "HTTP 503"),)
    )
    registry = create_registry(harness.node_state, lambda: outputs_status)
    alarm_labels = {"camera": camera, "type": "alarm"}
    assert registry.get_sample_value("firewatchd_events_total", alarm_labels) == 0
    harness.process_scene("flame", camera)
    harness.node_state.set_fault("broker", "unreachable.")

    assert registry.get_sample_value("firewatchd_events_total", alarm_labels) == 1
    assert registry.get_sample_value("firewatchd_camera_alarm", {"camera": camera}) == 1
    assert registry.get_sample_value("firewatchd_camera_fault", {"camera": "yard"}) == 1
    assert registry.get_sample_value("firewatchd_peer_lost", {"peer": "plant-b"}) == 1
    page = generate_latest(registry)
    subprocess.run(["promtool", "check", "metrics"], input=page, check=True)
    served_names = set(re.findall(r"^firewatchd_\w+", page.decode(), re.MULTILINE))
    assert set(re.findall(r"firewatchd_\w+", RULES_PATH.read_text())) <= served_names


def test_fire_alert_outlives_the_node_and_catches_a_short_first_alarm(tmp_path):
    def create_case(alarm_values, count_values, is_firing, test_values="0x60", node_values=None):
        series = {
            'firewatchd_camera_alarm{job="f", camera="dock"}': alarm_values,
            'firewatchd_camera_test{job="f", camera="dock"}': test_values,
            'firewatchd_alarm{job="f"}': node_values or alarm_values,
            'firewatchd_events_total{job="f", camera="dock", type="alarm"}': count_values,
        }
        alert = {
            "exp_labels": {"severity": "critical", "job": "f", "camera": "dock"},
            "exp_annotations": {"summary": "Fire alarm on camera dock"},
        }
        check = {
            "eval_time": "10m",
            "alertname": "FirewatchdAlarm",
            "exp_alerts": [alert] * is_firing,
        }
        return {
            "interval": "10s",
            "input_series": [{"series": key, "values": value} for key, value in series.items()],
            "alert_rule_test": [check],
        }

    cases = [
        create_case("0 1x60", "0 1x60", True),
        create_case("0 1 1 stale", "0 1 1 stale", True),  # The node dies in alarm.
        create_case("0x60", "0x57 1 1 1", True),  # Raised and reset between two scrapes.
        create_case("0 1 0 stale", "0 1 1 stale", False),  # It dies after a reset.
        create_case("0 1 stale", "0 0 stale", False, "0 1 stale"),  # It dies in a live test.
        create_case("0 1 stale", "0 1x60", False, node_values="0 1 0x60"),  # A removed camera.
    ]
    test_path = tmp_path / "rules_test.yml"
    test_path.write_text(json.dumps({"rule_files": [str(RULES_PATH)], "tests": cases}))
    subprocess.run(["promtool", "test", "rules", test_path], check=True)


def test_health_check_reports_faults_and_not_alarms(tmp_path):
    harness = NodeStateHarness(tmp_path, ["dock"])
    assert list_problems(harness.node_state)
    harness.process_scene("flame")
    assert not list_problems(harness.node_state)
    harness.advance_clock(9)
    assert "the analysis loop makes no progress." in list_problems(harness.node_state)
