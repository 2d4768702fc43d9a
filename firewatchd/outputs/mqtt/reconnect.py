"""Connection policies: protocol negotiation, reconnection, and retried one-shot jobs."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from firewatchd.config.outputs import MqttConfig
from firewatchd.core.backoff import Backoff
from firewatchd.outputs.mqtt.connection import (
    RESPONSE_TIMEOUT_SECONDS,
    BrokerError,
    BrokerUnreachableError,
    MqttConnection,
)

log = logging.getLogger(__name__)

_MAX_RECONNECT_DELAY_SECONDS = 3.0
_MAX_JOB_DELAY_SECONDS = 300.0


async def connect_preferring_mqtt5(
    config: MqttConfig,
    client_id: str,
    will: tuple[str, bytes] | None = None,
    initialize: Callable[[MqttConnection], Awaitable[None]] | None = None,
    mqtt5_timeout_seconds: float = RESPONSE_TIMEOUT_SECONDS,
) -> MqttConnection:
    """Connects and awaits `initialize` on MQTT 5, or on 3.1.1 if the broker fails either step.

    Some 3.1.1 brokers never answer an MQTT 5 CONNECT, which `mqtt5_timeout_seconds` bounds.
    """

    async def connect(use_mqtt5: bool) -> MqttConnection:
        connection = MqttConnection(config, client_id, will, use_mqtt5)
        await connection.connect(mqtt5_timeout_seconds if use_mqtt5 else RESPONSE_TIMEOUT_SECONDS)
        try:
            if initialize:
                await initialize(connection)
        except BaseException:
            connection.abort_connection()
            raise
        return connection

    try:
        return await connect(use_mqtt5=True)
    except BrokerUnreachableError:
        raise
    except BrokerError:
        return await connect(use_mqtt5=False)


async def run_with_reconnect(
    run_session: Callable[[], Awaitable[str]], on_disconnect: Callable[[str], None]
) -> None:
    """Repeats `run_session`, which returns why it ended, and passes that to `on_disconnect`."""
    backoff = Backoff(0.25, _MAX_RECONNECT_DELAY_SECONDS)
    while True:
        started_at = time.monotonic()
        try:
            reason = await run_session()
        except BrokerError as error:
            reason = str(error)
        except Exception:
            log.exception("an MQTT session failed, and restarts")
            reason = "the MQTT output failed. See the log."
        on_disconnect(reason)
        if time.monotonic() - started_at > 2 * _MAX_RECONNECT_DELAY_SECONDS:
            backoff.reset()
        await asyncio.sleep(backoff.next_delay())


class RetriedJob:
    """Runs `job` on request, and retries it with backoff. A failure is logged, and is no fault.

    `job` returns the seconds until it must run again unrequested, or None.
    """

    def __init__(self, description: str, job: Callable[[], Awaitable[float | None]]) -> None:
        self._description, self._job = description, job
        self._requested = asyncio.Event()

    def request_run(self) -> None:
        self._requested.set()

    async def run_forever(self) -> None:
        backoff = Backoff(1.0, _MAX_JOB_DELAY_SECONDS)
        delay_seconds, last_error = None, None
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._requested.wait(), delay_seconds)
            self._requested.clear()
            try:
                delay_seconds, last_error = await self._job(), None
                backoff.reset()
            except Exception as error:
                if str(error) != last_error:
                    log.warning("cannot publish %s: %s", self._description, error)
                delay_seconds, last_error = backoff.next_delay(), str(error)
