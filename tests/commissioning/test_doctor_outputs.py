import asyncio
import socket

import pytest

from firewatchd.commissioning.doctor import broker as broker_check
from firewatchd.commissioning.doctor.destinations import check_destinations
from firewatchd.commissioning.doctor.host_checks import check_port
from firewatchd.config.node import NodeConfig
from tests.support.daemon import ROOT
from tests.support.mosquitto import Mosquitto
from tests.support.receivers import HttpReceiver
from tests.support.tcp_proxy import TcpProxy

USERS = {"plant-a": "hunter2", "viewer": "hunter2"}
LOGIN = {"user": "plant-a", "password": "hunter2"}
SHIPPED_ACL = (ROOT / "deploy/mosquitto/firewatchd.acl").read_text()


def create_config(**settings):
    return NodeConfig(node="plant-a", cameras={"dock": {"url": "rtsp://127.0.0.1/a"}}, **settings)


def check_broker(peers=(), **mqtt):
    config = create_config(mqtt=mqtt, peers=peers)
    return asyncio.run(broker_check.check_broker(config, config.mqtt))


def test_login_and_permissions_are_checked(tmp_path, monkeypatch):
    with Mosquitto(tmp_path, users=USERS, acl=SHIPPED_ACL) as broker:
        result = check_broker(url=broker.url, home_assistant=True, **LOGIN)
        assert not result.problems
        assert "Home Assistant" not in str(result)
        assert '"plant-b" is not online' in str(check_broker(["plant-b"], url=broker.url, **LOGIN))
        assert "refused the login" in str(
            check_broker(url=broker.url, user="plant-a", password="x")
        )
        monkeypatch.setattr(broker_check, "READ_BACK_TIMEOUT_SECONDS", 0.2)
        result = check_broker(url=broker.url, **LOGIN | {"user": "viewer"})
        assert "Its ACL must let" in result.problems[0]


@pytest.mark.parametrize("refused_bytes", [b"plant-a/+/command", b"plant-a/fault\0\1"])
def test_refusal_of_the_daemons_filter_or_will_fails_and_sends_no_will(refused_bytes, broker):
    with TcpProxy(broker.port, lambda chunk: refused_bytes in chunk) as proxy:
        assert check_broker(url=proxy.url).problems
    assert broker.read_retained() == {}


def test_remote_broker_needs_a_login_and_should_have_tls(tmp_path, monkeypatch, broker):
    assert broker_check.is_local_host("localhost")
    assert not broker_check.is_local_host("192.0.2.1")
    assert not check_broker(url=broker.url).problems

    monkeypatch.setattr(broker_check, "is_local_host", lambda host: False)
    assert "without a login" in check_broker(url=broker.url).problems[0]
    assert "accepts commands without a login" in check_broker(url=broker.url, **LOGIN).problems[0]
    with Mosquitto(tmp_path, users=USERS) as closed_broker:
        result = check_broker(url=closed_broker.url, **LOGIN)
    assert not result.problems
    assert "unencrypted" in result.warnings[0]


def test_bacnet_port_in_use_is_reported():
    with socket.socket(type=socket.SOCK_DGRAM) as other_server:
        other_server.bind(("127.0.0.1", 0))
        bacnet = {"listen": f"127.0.0.1:{other_server.getsockname()[1]}", "device_id": 1}
        assert "in use" in str(check_port("bacnet", create_config(bacnet=bacnet).bacnet, True))


def test_destinations_are_tried_only_on_request():
    with HttpReceiver() as receiver:
        receiver.get_status = lambda request: 401 if "s3cret" in request.path else 200
        config = create_config(
            notifications=[{"url": receiver.apprise_url}],
            webhooks=[{"url": receiver.url + "s3cret"}],
        )
        assert not any(result.problems for result in check_destinations(config, send_test=False))
        assert not receiver.requests
        accepted, refused = check_destinations(config, send_test=True)

    assert not accepted.problems
    assert receiver.requests[0].attachments[0].startswith(b"\xff\xd8")
    assert "HTTP 401" in refused.problems[0]
    assert "s3cret" not in str(refused)
