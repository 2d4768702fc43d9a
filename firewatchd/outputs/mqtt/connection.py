"""One MQTT connection, driven by the event loop.

A connection is never reused, so no stale message waits in paho's queue across a reconnect. There
is no network thread, so a blocked event loop stops the pings and the broker sends the will.
"""

import asyncio
import socket
import ssl
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Self

from paho.mqtt.client import Client, MQTTMessage, topic_matches_sub
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from firewatchd.config.outputs import MqttConfig
from firewatchd.core.errors import UserError
from firewatchd.core.tls import create_client_context
from firewatchd.outputs.daemon_thread import run_in_daemon_thread

KEEPALIVE_SECONDS = 7
"""Brokers wait 1.5 times this, and mosquitto up to 5 s more, before they send the will."""
MAX_STALL_SECONDS = 8.0
"""After a longer stall of the event loop, the socket may hold stale commands and heartbeats."""
RESPONSE_TIMEOUT_SECONDS = 5.0
"""For the TCP connection, and for each CONNACK, SUBACK and awaited PUBACK."""
_RETAINED_WAIT_SECONDS = 0.2
"""Some brokers send retained messages asynchronously, after the SUBACK."""

MessageHandler = Callable[[MQTTMessage], None]


class BrokerError(UserError):
    """The connection failed, or the broker refused a request. The message gives the fix."""


class BrokerUnreachableError(BrokerError):
    """The TCP connection or the TLS handshake failed."""


class MqttConnection:
    """A clean session. As a context manager, it connects on entry and disconnects on exit.

    `will` is a retained (topic, payload). The protocol is MQTT 3.1.1 unless `use_mqtt5` is set.
    """

    def __init__(
        self,
        config: MqttConfig,
        client_id: str,
        will: tuple[str, bytes] | None = None,
        use_mqtt5: bool = False,
    ) -> None:
        self.use_mqtt5 = use_mqtt5
        self.on_message: MessageHandler = lambda message: None
        self._config = config
        self._broker_name = f"the broker at {config.host}:{config.port}"
        self._loop = asyncio.get_running_loop()
        self.closed: asyncio.Future[str] = self._loop.create_future()
        """Resolves to the reason when the connection ends."""
        self._accepted: asyncio.Future[None] = self._loop.create_future()
        self._pending_acks: dict[int, asyncio.Future[list[ReasonCode]]] = {}
        self._socket: Any = None
        self._keepalive_checked_at = 0.0
        self._client = Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            protocol=MQTTProtocolVersion.MQTTv5 if use_mqtt5 else MQTTProtocolVersion.MQTTv311,
            reconnect_on_failure=False,
        )
        self._client.connect_timeout = RESPONSE_TIMEOUT_SECONDS
        if will:
            self._client.will_set(*will, qos=1, retain=True)
        if config.user:
            password = config.password.get_secret_value() if config.password else None
            self._client.username_pw_set(config.user, password)

    async def __aenter__(self) -> Self:
        await self.connect()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.disconnect()

    async def connect(self, connack_timeout_seconds: float = RESPONSE_TIMEOUT_SECONDS) -> None:
        """Returns once the broker has accepted the session. Raises BrokerError otherwise."""
        try:
            await run_in_daemon_thread(self._open_socket)
        except ssl.SSLCertVerificationError as error:
            raise BrokerUnreachableError(
                f"{self._broker_name} has a certificate that cannot be trusted "
                f"({error.verify_message}). Set mqtt's ca_file, and use the host name that is on "
                "the certificate."
            ) from None
        except OSError as error:
            raise BrokerUnreachableError(
                f"cannot reach {self._broker_name} ({error.strerror or error}). Check mqtt's url."
            ) from None
        self._socket = self._client.socket()
        if self._socket is None:
            raise BrokerError(self._describe_close())
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._client.on_connect = self._handle_connack
        self._client.on_subscribe = self._client.on_unsubscribe = self._handle_ack
        self._client.on_publish = self._handle_ack
        self._client.on_message = self._queue_message
        self._client.on_socket_close = lambda *_: self._detach_socket()
        self._loop.add_reader(self._socket.fileno(), self._read_packets)
        self._keepalive_checked_at = time.monotonic()
        self._run_keepalive()
        try:
            await self._wait_for_response(
                self._accepted, self._describe_close(), connack_timeout_seconds
            )
        except BaseException:
            self.abort_connection()
            raise

    async def subscribe(
        self, topic_filters: Iterable[str], qos: int = 0, keep_retain_flag: bool = False
    ) -> list[str]:
        """Subscribes with one packet per filter, and returns the filters that were refused.

        With `keep_retain_flag` on MQTT 5, stored messages are not sent, and a live message keeps
        the retain flag that its publisher set.
        """
        options: dict[str, Any] = {"qos": qos}
        if keep_retain_flag and self.use_mqtt5:
            skip_stored = SubscribeOptions.RETAIN_DO_NOT_SEND
            options = {
                "options": SubscribeOptions(qos, retainAsPublished=True, retainHandling=skip_stored)
            }
        acks = {
            topic_filter: self._expect_ack(self._client.subscribe(topic_filter, **options)[1])
            for topic_filter in topic_filters
        }
        refused_filters = []
        for topic_filter, ack in acks.items():
            try:
                reasons = await self._wait_for_response(ack, self._describe_timeout())
            except BrokerError as error:
                raise BrokerError(
                    f"the subscription to {topic_filter} failed: {error} The broker's ACL must "
                    "let this user read that topic."
                ) from None
            if reasons[0].is_failure:
                refused_filters.append(topic_filter)
        return refused_filters

    async def read_retained(self, topic_filters: list[str]) -> dict[str, bytes]:
        """Returns the payloads that the broker retains under `topic_filters`, by topic.

        `on_message` receives nothing meanwhile, and the filters are unsubscribed afterwards.
        """
        payloads: dict[str, bytes] = {}

        def store_payload(message: MQTTMessage) -> None:
            # amqtt also sends a new client what matches other clients' filters. Callers delete
            # the topics that they do not expect, so those must not be returned.
            is_match = any(topic_matches_sub(each, message.topic) for each in topic_filters)
            if is_match and message.retain and message.payload:
                payloads[message.topic] = bytes(message.payload)

        previous_handler, self.on_message = self.on_message, store_payload
        try:
            await self.subscribe(topic_filters)
            await asyncio.sleep(_RETAINED_WAIT_SECONDS)
            # Each UNSUBACK follows the messages that the broker had already queued.
            acks = [self._expect_ack(self._client.unsubscribe(each)[1]) for each in topic_filters]
            for ack in acks:
                await self._wait_for_response(ack, self._describe_timeout())
        finally:
            self.on_message = previous_handler
        return payloads

    def publish(self, topic: str, payload: bytes | str, retain: bool = False) -> None:
        """Queues a message at QoS 1."""
        self._call_client(lambda: self._client.publish(topic, payload, qos=1, retain=retain))

    async def publish_retained(
        self, topic: str, payload: bytes, expiry_seconds: int | None = None
    ) -> None:
        """Publishes at QoS 1 and waits for the PUBACK. `expiry_seconds` needs MQTT 5.

        Raises BrokerError if it is refused. MQTT 3.1.1 acknowledges even a denied message.
        """
        properties = None
        if expiry_seconds and self.use_mqtt5:
            properties = Properties(PacketTypes.PUBLISH)
            properties.MessageExpiryInterval = min(expiry_seconds, 2**31 - 1)
        message_id = self._client.publish(topic, payload, 1, True, properties).mid
        ack = self._expect_ack(message_id)
        [reason] = await self._wait_for_response(ack, self._describe_timeout())
        if reason.is_failure:
            raise BrokerError(f"{self._broker_name} refused a message on {topic} ({reason}).")

    def disconnect(self) -> None:
        """Sends DISCONNECT, so that the broker discards the will."""
        self._call_client(self._client.disconnect)
        self.abort_connection()

    def abort_connection(self) -> None:
        """Closes the socket without DISCONNECT, so that the broker sends the will."""
        if open_socket := self._socket:
            self._detach_socket()
            with suppress(OSError):
                open_socket.close()

    def _open_socket(self) -> None:
        config = self._config
        if config.tls:
            try:
                context = create_client_context(config.ca_file, config.verify_tls)
                if config.cert_file:
                    # Without a password, OpenSSL would prompt for an encrypted key's.
                    context.load_cert_chain(config.cert_file, config.key_file, password="")
            except OSError as error:
                raise BrokerUnreachableError(
                    f"cannot load mqtt's certificates ({error.strerror}). ca_file, cert_file and "
                    "key_file must be PEM, and the key must have no passphrase."
                ) from None
            self._client.tls_set_context(context)
        self._client.connect(config.host, config.port, KEEPALIVE_SECONDS)

    def _expect_ack(self, message_id: int | None) -> asyncio.Future[list[ReasonCode]]:
        ack = self._pending_acks[message_id or 0] = self._loop.create_future()
        self._call_client(lambda: None)
        return ack

    async def _wait_for_response[T](
        self,
        response: asyncio.Future[T],
        timeout_message: str,
        timeout_seconds: float = RESPONSE_TIMEOUT_SECONDS,
    ) -> T:
        futures: list[asyncio.Future[Any]] = [response, self.closed]
        await asyncio.wait(futures, timeout=timeout_seconds, return_when=asyncio.FIRST_COMPLETED)
        if not response.done():
            raise BrokerError(self.closed.result() if self.closed.done() else timeout_message)
        return response.result()

    def _describe_timeout(self) -> str:
        return f"{self._broker_name} did not respond within {RESPONSE_TIMEOUT_SECONDS:g} s."

    def _describe_close(self) -> str:
        if self._accepted.done():
            return f"lost the connection to {self._broker_name}."
        return (
            f"{self._broker_name} did not accept an MQTT connection. Check the port, mqtt:// "
            "against mqtts://, and whether it requires a client certificate."
        )

    def _handle_connack(self, _: Any, __: Any, ___: Any, reason: ReasonCode, ____: Any) -> None:
        if reason.is_failure:
            self._set_closed(
                f"{self._broker_name} refused the login ({reason}). Check mqtt's user and password."
            )
        elif not self._accepted.done():
            self._accepted.set_result(None)

    def _handle_ack(self, _: Any, __: Any, message_id: int, reasons: Any, ___: Any) -> None:
        if ack := self._pending_acks.pop(message_id, None):
            ack.set_result(reasons if isinstance(reasons, list) else [reasons])

    def _queue_message(self, _: Any, __: Any, message: MQTTMessage) -> None:
        # Dispatched outside paho's callback, where an exception would end the connection.
        self._loop.call_soon(self._dispatch_message, message)

    def _dispatch_message(self, message: MQTTMessage) -> None:
        if self._socket:
            self.on_message(message)

    def _read_packets(self) -> None:
        self._call_client(self._client.loop_read)
        # TLS may buffer decrypted bytes, which the selector cannot see.
        while isinstance(self._socket, ssl.SSLSocket) and self._socket.pending():
            self._call_client(self._client.loop_read)

    def _run_keepalive(self) -> None:
        if self._socket:
            self._call_client(self._client.loop_misc)
            self._keepalive_checked_at = time.monotonic()
            self._loop.call_later(0.5, self._run_keepalive)

    def _call_client(self, action: Callable[[], object]) -> None:
        """Runs a paho call, then watches the socket for writability while output is queued."""
        if self._socket and time.monotonic() - self._keepalive_checked_at > MAX_STALL_SECONDS:
            self._set_closed(f"the daemon was stalled, and reconnects to {self._broker_name}.")
            self.abort_connection()
        if not self._socket:
            return
        try:
            action()
        except Exception as error:
            self._set_closed(
                f"the connection to {self._broker_name} failed ({type(error).__name__})."
            )
            self.abort_connection()
        if self._socket and self._client.want_write():
            self._loop.add_writer(self._socket.fileno(), self._call_client, self._client.loop_write)
        elif self._socket:
            self._loop.remove_writer(self._socket.fileno())

    def _detach_socket(self) -> None:
        if self._socket:
            self._loop.remove_reader(self._socket.fileno())
            self._loop.remove_writer(self._socket.fileno())
            self._socket = None
            self._set_closed(self._describe_close())

    def _set_closed(self, reason: str) -> None:
        if not self.closed.done():
            self.closed.set_result(reason)
