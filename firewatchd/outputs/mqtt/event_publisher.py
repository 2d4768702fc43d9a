"""Publishes the outbox in order, until each event has been read back from the broker.

A PUBACK proves nothing: an MQTT 3.1.1 broker also sends one for a message that its ACL dropped.
"""

from collections.abc import Callable

from firewatchd.alarms.outbox import OutboxCursor

WINDOW_SIZE = 50
"""The most events that await read-back, so that a backlog never queues ahead of an alarm topic."""
RETRY_SECONDS = 3.0


class EventPublisher:
    """The events of one connection. `publish(json_text)` sends to the events topic."""

    def __init__(
        self, cursor: OutboxCursor, publish: Callable[[str], None], clock: Callable[[], float]
    ) -> None:
        self._cursor, self._publish, self._clock = cursor, publish, clock
        self._replayed_ids = {event.id for event in cursor.peek()}
        self._sent_ids: set[str] = set()
        self._retried_at: float | None = None
        self.unconfirmed_since: float | None = None
        """When the oldest event began to wait for its read-back."""

    def publish_pending(self) -> None:
        # A broker that allows writing but not reading must still get every event.
        for event in self._cursor.peek(None if self._retried_at else WINDOW_SIZE):
            if event.id not in self._sent_ids:
                self._sent_ids.add(event.id)
                self.unconfirmed_since = self.unconfirmed_since or self._clock()
                self._publish(event.to_json(replayed=event.id in self._replayed_ids))

    def handle_read_back(self, event_id: str) -> None:
        """Acknowledges `event_id` if it is the oldest pending event."""
        if [event.id for event in self._cursor.peek(1)] != [event_id]:
            return
        self._cursor.acknowledge(event_id)
        self._replayed_ids.discard(event_id)
        self._sent_ids.discard(event_id)
        if self._retried_at:
            self._replayed_ids |= self._sent_ids
            self._sent_ids, self._retried_at = set(), None
        self.unconfirmed_since = self._clock() if self._sent_ids and len(self._cursor) else None
        self.publish_pending()

    def retry_oldest(self) -> None:
        """Repeats the oldest event alone. Once it is read back, the others are sent again."""
        last_sent_at = self._retried_at or self.unconfirmed_since
        if last_sent_at and self._clock() - last_sent_at > RETRY_SECONDS:
            for event in self._cursor.peek(1):
                self._retried_at = self._clock()
                self._publish(event.to_json(replayed=True))
        self.publish_pending()
