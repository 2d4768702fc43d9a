import json

from firewatchd.outputs.mqtt import connection, session
from tests.support.daemon import ROOT
from tests.support.mosquitto import Mosquitto

USERS = {"plant-a": "a", "plant-b": "b", "panel": "p"}
SHIPPED_ACL = (ROOT / "deploy/mosquitto/firewatchd.acl").read_text()


def test_retire_clears_only_a_dead_node(tmp_path, monkeypatch, start_node, run_cli):
    monkeypatch.setattr(session, "HEARTBEAT_INTERVAL_SECONDS", 0.3)
    monkeypatch.setattr(connection, "_RETAINED_WAIT_SECONDS", 0)
    monkeypatch.setenv("FIREWATCHD_MQTT_PASSWORD", "a")
    with Mosquitto(tmp_path, users=USERS, acl=SHIPPED_ACL) as broker:
        panel = broker.connect_panel(login=("panel", "p"))
        node = start_node(
            mqtt={"url": broker.url, "user": "plant-a", "password": "a", "snapshots": True}
        )
        node.set_scene("dock", "flame")
        panel.wait_for_payload("dock/snapshot", "a .jpg of dock")
        mqtt = {"url": broker.url, "user": "plant-b", "password": "b"}
        config_path = tmp_path / "plant-b.yaml"
        config_path.write_text(json.dumps(node.settings | {"node": "plant-b", "mqtt": mqtt}))
        retire = ("retire", "-c", config_path, "plant-a")

        assert "is running" in run_cli(*retire, "--user", "plant-a", "--force", status=1).err
        node.stop()
        assert "--force" in run_cli(*retire, "--user", "plant-a", status=1).err
        assert "--user plant-a" in run_cli(*retire, "--force", status=1).err
        run_cli(*retire, "--user", "plant-a", "--force")

        panel.wait_for_payload("alarm", "")
        assert panel.get_history("alarm")[-2] == "0"
        checker = broker.connect_panel(login=("plant-a", "a"))
        checker.publish("doctor/barrier", "x")
        checker.wait_for_payload("doctor/barrier", "x")
        assert list(checker.latest) == ["doctor/barrier"]
