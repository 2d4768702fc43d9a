"""Checks the broker's login, TLS and permissions with the daemon's own wills and filters."""

import asyncio
import ipaddress
import secrets
import socket
from contextlib import suppress

from pydantic import ValidationError

from firewatchd.alarms.payloads import NodeStatus
from firewatchd.commissioning.doctor.check_result import CheckResult
from firewatchd.config.node import NodeConfig
from firewatchd.config.outputs import MqttConfig
from firewatchd.outputs.mqtt.connection import BrokerError, MqttConnection
from firewatchd.outputs.mqtt.home_assistant import get_discovery_topic
from firewatchd.outputs.mqtt.topics import NodeTopics
from firewatchd.outputs.peers.peer_supervisor import list_peer_filters

READ_BACK_TIMEOUT_SECONDS = 5.0
_ANONYMOUS_PROBE_SECONDS = 1.0


def is_local_host(host: str) -> bool:
    """Returns whether `host` resolves to loopback addresses only."""
    try:
        addresses = [entry[4][0] for entry in socket.getaddrinfo(host, None)]
    except OSError:
        return False
    return all(ipaddress.ip_address(address).is_loopback for address in addresses)


async def check_broker(config: NodeConfig, mqtt: MqttConfig) -> CheckResult:
    """Changes no retained topic, so it is safe beside a running daemon."""
    result, topics = CheckResult("broker"), NodeTopics(config.node)
    is_remote = not is_local_host(mqtt.host)
    try:
        for will in (topics.get_status_will(), topics.get_fault_will()):
            # It disconnects at once: a broker that closed it later would send the will.
            async with _create_connection(mqtt, will):
                pass
        login = f"logged in as {mqtt.user}" if mqtt.user else "no login"
        encryption = "TLS" if mqtt.tls else "no TLS"
        result.details.append(f"{mqtt.host}:{mqtt.port}, {encryption}, {login}")
        async with _create_connection(mqtt) as connection:
            await _check_running_daemon(connection, topics, result)
            await _check_permissions(connection, topics, result)
            if is_remote and (mqtt.user or mqtt.cert_file):
                await _check_anonymous_access(connection, mqtt, topics, result)
        await _check_peers(config, mqtt, result)
    except BrokerError as error:
        result.problems.append(str(error))
    if mqtt.home_assistant and not result.problems:
        await _check_home_assistant(mqtt, config.node, result)
    _check_security_settings(mqtt, is_remote, result)
    return result


def _create_connection(mqtt: MqttConfig, will: tuple[str, bytes] | None = None) -> MqttConnection:
    return MqttConnection(mqtt, f"fw-doctor-{secrets.token_hex(4)}", will)


def _check_security_settings(mqtt: MqttConfig, is_remote: bool, result: CheckResult) -> None:
    if is_remote and not mqtt.user and not mqtt.cert_file:
        result.problems.append(
            "a remote broker is used without a login, so anyone on the network can reset an alarm "
            "or disable a camera. Require logins on it, and set mqtt's user and password."
        )
    if mqtt.password and not mqtt.tls:
        advice = "Use mqtts://" if is_remote else "Use mqtts:// if the broker leaves this machine"
        result.warnings.append(f"the password is sent unencrypted over mqtt://. {advice}.")
    if mqtt.tls and not mqtt.verify_tls:
        result.warnings.append(
            "its certificate is not checked. Set ca_file, and remove verify_tls."
        )


async def _receive_probe(
    subscriber: MqttConnection, publisher: MqttConnection, topic: str, timeout_seconds: float
) -> bool:
    """Returns whether an empty message arrives. A broker may acknowledge one that it denied."""
    received = asyncio.Event()
    subscriber.on_message = lambda message: received.set() if message.topic == topic else None
    await subscriber.subscribe([topic])
    publisher.publish(topic, b"")
    with suppress(TimeoutError):
        await asyncio.wait_for(received.wait(), timeout_seconds)
    return received.is_set()


async def _check_permissions(
    connection: MqttConnection, topics: NodeTopics, result: CheckResult
) -> None:
    daemon_filters = [*topics.list_state_filters(), *topics.list_command_filters()]
    if refused_filters := await connection.subscribe(daemon_filters):
        result.problems.append(
            f"it refuses the subscription to {', '.join(refused_filters)}. Its ACL must let this "
            f"user read {topics.get_topic('#')}."
        )
        return
    probe_topic = topics.get_topic(f"doctor/{secrets.token_hex(4)}")
    if await _receive_probe(connection, connection, probe_topic, READ_BACK_TIMEOUT_SECONDS):
        result.details.append(f"may publish and read under {topics.get_topic('')}")
    else:
        result.problems.append(
            f"what was published did not come back. Its ACL must let this user read "
            f"{topics.get_topic('#')}, and write the node's topics and "
            f"{topics.get_topic('doctor/#')}."
        )


async def _check_anonymous_access(
    connection: MqttConnection, mqtt: MqttConfig, topics: NodeTopics, result: CheckResult
) -> None:
    """Sends an empty command, which a daemon ignores, for a camera that does not exist."""
    no_login = dict.fromkeys(("user", "password", "cert_file", "key_file"))
    topic = topics.get_topic("command", f"doctor-{secrets.token_hex(4)}")
    with suppress(BrokerError):
        async with _create_connection(mqtt.model_copy(update=no_login)) as anonymous:
            if await _receive_probe(connection, anonymous, topic, _ANONYMOUS_PROBE_SECONDS):
                result.problems.append(
                    "it accepts commands without a login, so anyone on the network can reset an "
                    "alarm or disable a camera. Turn off anonymous access on the broker."
                )


async def _check_running_daemon(
    connection: MqttConnection, topics: NodeTopics, result: CheckResult
) -> None:
    status_topic, state_topic = topics.get_topic("status"), topics.get_topic("state")
    payloads = await connection.read_retained([status_topic, state_topic])
    if payloads.get(status_topic) == b"online":
        result.details.append(f'a daemon named "{topics.node}" is online')
        with suppress(ValidationError):
            state = NodeStatus.model_validate_json(payloads.get(state_topic, b""))
            if state.fault_reason in ("no_echo", "duplicate_node"):
                result.problems.append(f"it reports that {state.fault_detail}")


async def _check_peers(config: NodeConfig, mqtt: MqttConfig, result: CheckResult) -> None:
    for peer, topic_filters in list_peer_filters(config).items():
        async with _create_connection(mqtt) as connection:
            payloads = await connection.read_retained(topic_filters)
        peer_topics = NodeTopics(peer)
        if payloads.get(peer_topics.get_topic("status")) != b"online":
            result.warnings.append(
                f'peer "{peer}" is not online. If it runs, check its name, and that the ACL lets '
                "this user read its status, heartbeat and camera states."
            )
            continue
        result.details.append(f'peer "{peer}" is online')
        for camera_id, camera in config.cameras.items():
            is_reported = peer_topics.get_topic("state", camera_id) in payloads
            if camera.standby_for == peer and not is_reported:
                result.warnings.append(
                    f'peer "{peer}" has no camera "{camera_id}", so this node always monitors it. '
                    "Use the same camera id on both nodes."
                )


async def _check_home_assistant(mqtt: MqttConfig, node: str, result: CheckResult) -> None:
    """Deletes nothing: the probe is not retained, and its entity does not exist."""
    topic = get_discovery_topic(node, "sensor", f"doctor-{secrets.token_hex(4)}")
    with suppress(BrokerError):
        async with _create_connection(mqtt) as connection:
            if await _receive_probe(connection, connection, topic, READ_BACK_TIMEOUT_SECONDS):
                return
    result.warnings.append(
        "Home Assistant will discover nothing. The ACL must let this user read and write "
        f"{get_discovery_topic(node)}."
    )
