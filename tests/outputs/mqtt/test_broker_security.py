import subprocess

import pytest

from firewatchd.outputs.mqtt import event_publisher, session
from tests.support.daemon import ROOT
from tests.support.mosquitto import Mosquitto
from tests.support.ports import wait_until

PASSWORD = "s3cr@t#%/:word"
USERS = {"plant-a": PASSWORD, "plant-b": PASSWORD, "panel": "p", "viewer": "v"}
SHIPPED_ACL = (ROOT / "deploy/mosquitto/firewatchd.acl").read_text()


def create_mqtt_settings(broker, user="plant-a", password=PASSWORD, **more):
    return {"url": broker.url, "user": user, "password": password, **more}


def test_shipped_acl_covers_a_pair_and_lets_only_the_panel_command(tmp_path, caplog, start_node):
    caplog.set_level("DEBUG", "firewatchd")
    camera = {"url": "rtsp://127.0.0.1/dock", "group": "hall"}
    with Mosquitto(tmp_path, users=USERS, acl=SHIPPED_ACL) as broker:
        panel = broker.connect_panel(login=("panel", "p"))
        standby_panel = broker.connect_panel("plant-b", login=("panel", "p"))
        standby = start_node(
            "standby",
            node="plant-b",
            mqtt=create_mqtt_settings(broker, "plant-b"),
            cameras={"dock": camera | {"standby_for": "plant-a"}},
        )
        standby_panel.wait_for_payload("status", "online")
        mqtt = create_mqtt_settings(broker, home_assistant=True)
        node = start_node(mqtt=mqtt, cameras={"dock": camera})
        panel.wait_for_payload("group/hall/fault", "0")
        wait_until(lambda: standby_panel.get_state("dock").get("state") == "standby")
        for user in ("viewer", "plant-a", "plant-b"):
            broker.connect_panel(login=(user, USERS[user])).send_command("disable 1h", "dock")
        panel.send_command("test live", "dock")
        panel.wait_for_payload("group/hall/alarm", "1")
        assert not panel.get_events("disable")
        standby.stop()
        node.stop()
        assert "s3cr" not in caplog.text + str(panel.messages)
        assert "cannot publish" not in caplog.text


def test_acl_that_drops_publishes_is_a_fault_and_loses_no_event(tmp_path, monkeypatch, start_node):
    monkeypatch.setattr(session, "READ_BACK_TIMEOUT_SECONDS", 1.0)
    monkeypatch.setattr(event_publisher, "RETRY_SECONDS", 0.5)
    monkeypatch.setattr(session, "HEARTBEAT_INTERVAL_SECONDS", 1.0)
    read_only_acl = "user plant-a\ntopic read #\nuser panel\ntopic read #\n"
    with Mosquitto(tmp_path, users=USERS, acl=read_only_acl) as broker:
        panel = broker.connect_panel(login=("panel", "p"))
        node = start_node(mqtt=create_mqtt_settings(broker))
        node.set_scene("dock", "flame")
        wait_until(lambda: "ACL" in node.get_fault_detail("no_echo"))
        assert not panel.messages

        broker.set_acl(SHIPPED_ACL)
        assert panel.wait_for_event("alarm")["replayed"] is True
        panel.wait_for_payload("alarm", "1")
        panel.wait_for_event("restore", reason="no_echo")
        panel.wait_for_payload("fault", "0")


def test_refused_login_is_reported_without_the_password(tmp_path, caplog, start_node):
    caplog.set_level("DEBUG", "firewatchd")
    with Mosquitto(tmp_path, users=USERS) as broker:
        node = start_node(mqtt=create_mqtt_settings(broker, password="wrong-s3cret"))
        wait_until(lambda: "refused the login" in node.get_fault_detail("broker"))
        assert "s3cret" not in caplog.text
        assert "Traceback" not in caplog.text


@pytest.fixture
def tls_broker(tmp_path):
    """Its certificates follow mosquitto-tls(7): no keyUsage, and the host name in the CN alone."""

    def run_openssl(arguments):
        subprocess.run(
            ["openssl", *arguments.split()], cwd=tmp_path, check=True, capture_output=True
        )

    new_key = "-new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    run_openssl(f"req {new_key} -x509 -days 2 -subj /CN=ca -keyout ca.key -out ca.pem")
    for name, common_name in (("broker", "localhost"), ("node", "plant-a")):
        run_openssl(f"req {new_key} -subj /CN={common_name} -keyout {name}.key -out request.csr")
        run_openssl(f"x509 -req -in request.csr -CA ca.pem -CAkey ca.key -days 2 -out {name}.pem")
    files = {"cafile": "ca.pem", "certfile": "broker.pem", "keyfile": "broker.key"}
    settings = "".join(f"{key} {tmp_path / name}\n" for key, name in files.items())
    with Mosquitto(tmp_path, settings + "require_certificate true") as broker:
        yield broker


def test_tls_is_verified_with_a_private_ca_and_a_client_certificate(
    tmp_path, tls_broker, start_node
):
    ca, cert, key = (str(tmp_path / name) for name in ("ca.pem", "node.pem", "node.key"))
    panel = tls_broker.connect_panel(tls=(cert, key))
    mqtt = {"url": f"mqtts://localhost:{tls_broker.port}"}
    node = start_node(mqtt=mqtt)
    wait_until(lambda: "cannot be trusted" in node.get_fault_detail("broker"))

    node.reload_config(mqtt={"url": f"mqtts://127.0.0.1:{tls_broker.port}", "ca_file": ca})
    wait_until(lambda: "mismatch" in node.get_fault_detail("broker"))
    node.reload_config(mqtt=mqtt | {"ca_file": ca})
    wait_until(lambda: "client certificate" in node.get_fault_detail("broker"))
    assert not panel.messages

    node.reload_config(mqtt=mqtt | {"ca_file": ca, "cert_file": cert, "key_file": key})
    node.set_scene("dock", "flame")
    panel.wait_for_payload("alarm", "1")
    panel.wait_for_payload("fault", "0")
