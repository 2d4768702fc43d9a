"""Delivers the events of one outbox cursor to one receiver, in order and at least once."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from firewatchd.alarms.node_state import NodeState
from firewatchd.alarms.payloads import Event, format_timestamp
from firewatchd.config.notifications import DestinationConfig, NotificationConfig
from firewatchd.core.backoff import Backoff
from firewatchd.core.output_status import DestinationStatus
from firewatchd.outputs.daemon_thread import run_in_daemon_thread
from firewatchd.outputs.notifications.flap_suppressor import (
    FAULT_TYPES,
    RESTORE_TYPES,
    FlapSuppressor,
)
from firewatchd.outputs.notifications.message import Message, build_digest, build_message
from firewatchd.outputs.notifications.senders import DeliveryError, Sender, create_sender

log = logging.getLogger(__name__)

MIN_DIGEST_EVENTS = 4
FAULT_BATCH_SECONDS = 1.0
"""Fault events wait this long, so that cameras that fail together share one message."""
FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS = 0.5, 15.0
FAILING_ATTEMPT_COUNT = 6
"""Consecutive failures, over about 15 s, that raise `notification_failed`."""
MAX_REJECTION_COUNT = 3
"""Rejections of a message's content after which it yields to newer events."""
_MAX_BATCH_EVENTS = 1000
_POLL_SECONDS = 5.0

ImageLoader = Callable[[Event], Awaitable[bytes | None]]


def _is_fault_change(event: Event) -> bool:
    return event.type in (*FAULT_TYPES, *RESTORE_TYPES)


async def _wait_for_signal(signal: asyncio.Event, timeout_seconds: float) -> None:
    """Returns when `signal` is next set, or after `timeout_seconds`."""
    signal.clear()
    with suppress(TimeoutError):
        await asyncio.wait_for(signal.wait(), timeout_seconds)


class Destination:
    """`cursor_id` names its durable position in the outbox. `name` appears in logs and events."""

    def __init__(
        self,
        node_state: NodeState,
        config: DestinationConfig,
        cursor_id: str,
        name: str,
        load_image: ImageLoader,
    ) -> None:
        self.config, self.name = config, name
        self._node_state, self._load_image = node_state, load_image
        self._cursor = node_state.outbox.open_cursor(cursor_id)
        self._backlog_ids = {event.id for event in self._cursor.peek()}
        self._suppressor = FlapSuppressor()
        self._has_new_events = asyncio.Event()
        self._has_new_alarm = asyncio.Event()
        """Ends a backoff delay, since the receiver may have recovered."""
        self._sender: Sender | None = None
        self._failure_count = 0
        self._failing_since: str | None = None
        self._error: str | None = None

    def notify_new_events(self, events: Iterable[Event]) -> None:
        self._has_new_events.set()
        if any(event.type == "alarm" for event in events):
            self._has_new_alarm.set()

    def get_status(self) -> DestinationStatus:
        pending_count = sum(map(self._accepts_event, self._cursor.peek(_MAX_BATCH_EVENTS)))
        return DestinationStatus(self.name, pending_count, self._failing_since, self._error)

    async def run_forever(self) -> None:
        with suppress(Exception):  # Loads the libraries ahead of an alarm. A send reports failure.
            await run_in_daemon_thread(self._get_sender)
        while True:
            await self._wait_for_batch()
            events = self._cursor.peek(_MAX_BATCH_EVENTS)
            for message in self._build_messages(events):
                await self._deliver_message(message)
                if message.event.id in self._cursor:
                    self._cursor.acknowledge(message.event.id)
            if events and events[-1].id in self._cursor:
                self._cursor.acknowledge(events[-1].id)
            for summary in self._suppressor.collect_summaries(self._node_state.clock()):
                if self._accepts_event(summary):
                    await self._deliver_message(build_message(summary, self._node_state.config))

    async def _wait_for_batch(self) -> None:
        if not len(self._cursor):
            await _wait_for_signal(self._has_new_events, _POLL_SECONDS)
        deadline = time.monotonic() + FAULT_BATCH_SECONDS
        while (remaining_seconds := deadline - time.monotonic()) > 0:
            events = list(filter(self._accepts_event, self._cursor.peek(_MAX_BATCH_EVENTS)))
            if not events or not all(map(_is_fault_change, events)):
                return
            await _wait_for_signal(self._has_new_events, remaining_seconds)

    def _accepts_event(self, event: Event) -> bool:
        is_about_self = getattr(event, "destination", None) == self.name
        return self.config.accepts_event_type(event.type) and not is_about_self

    def _build_messages(self, events: list[Event]) -> list[Message]:
        config, now = self._node_state.config, self._node_state.clock()
        unsuppressed = filter(None, (self._suppressor.filter_event(e, now) for e in events))
        # A webhook's receiver is a program, which needs each camera's own event.
        allows_digest = isinstance(self.config, NotificationConfig)
        messages = []
        for is_fault_run, run in groupby(
            filter(self._accepts_event, unsuppressed), _is_fault_change
        ):
            run_events = list(run)
            if allows_digest and is_fault_run and len(run_events) >= MIN_DIGEST_EVENTS:
                messages.append(build_digest(run_events, config))
            else:
                messages += [build_message(event, config) for event in run_events]
        return messages

    def _get_sender(self) -> Sender:
        self._sender = self._sender or create_sender(self.config)
        return self._sender

    async def _deliver_message(self, message: Message) -> None:
        """Retries until `message` is delivered, or is rejected and blocks a newer event."""
        backoff = Backoff(FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS)
        event = message.event
        replayed_event = event.model_copy(update={"replayed": True})
        if event.id in self._backlog_ids:
            message = replace(message, event=replayed_event)
        rejection_count = 0
        while True:
            try:
                # A receiver that rejects the image must still get the text.
                await self._send_message(message, with_image=rejection_count == 0)
            except DeliveryError as error:
                self._record_failure(str(error))
                rejection_count += error.is_content_rejected
            except Exception as error:
                self._record_failure(f"an internal error occurred ({type(error).__name__}).")
            else:
                self._record_success()
                return
            if rejection_count >= MAX_REJECTION_COUNT and self._has_newer_event(event):
                log.error("%s: skipped event %s, which it keeps rejecting", self.name, event.id)
                return
            message = replace(message, event=replayed_event)
            await _wait_for_signal(self._has_new_alarm, backoff.next_delay())

    async def _send_message(self, message: Message, with_image: bool) -> None:
        sender = self._sender or await run_in_daemon_thread(self._get_sender)
        if with_image and sender.uses_image:
            message = replace(message, image=await self._load_image(message.event))
        await run_in_daemon_thread(sender.send_message, message)

    def _has_newer_event(self, event: Event) -> bool:
        accepted_events = list(filter(self._accepts_event, self._cursor.peek()))
        return bool(accepted_events) and accepted_events[-1].id != event.id

    def _record_failure(self, error: str) -> None:
        self._failure_count += 1
        self._failing_since, self._error = self._failing_since or format_timestamp(), error
        if self._failure_count == 1:
            log.warning("%s: delivery failed, and is retried: %s", self.name, error)
        if self._failure_count == FAILING_ATTEMPT_COUNT:
            self._node_state.failed_destinations.add(self.name)
            self._node_state.record_event(
                "notification_failed", destination=self.name, detail=f"{self.name}: {error}"
            )

    def _record_success(self) -> None:
        if self.name in self._node_state.failed_destinations:
            self._node_state.failed_destinations.remove(self.name)
            detail = f"{self.name} accepts messages again."
            self._node_state.record_event(
                "notification_restored", destination=self.name, detail=detail
            )
        self._failure_count, self._failing_since, self._error = 0, None, None
