"""The events that each destination has yet to receive."""

from collections import OrderedDict
from collections.abc import Collection, Iterable, Sequence
from itertools import islice

from firewatchd.alarms.journal.database import MQTT_DESTINATION
from firewatchd.alarms.journal.store import Journal
from firewatchd.alarms.payloads import Event
from firewatchd.alarms.retention import EventSummary, select_events_to_drop

__all__ = ["MQTT_DESTINATION", "Outbox", "OutboxCursor"]


class OutboxCursor:
    """One destination's pending events, oldest first. Its position survives a restart."""

    def __init__(self, journal: Journal, destination: str, events: Iterable[Event]) -> None:
        self._journal = journal
        self._destination = destination
        self._events: OrderedDict[str, Event] = OrderedDict()
        self.append_events(events)

    def __len__(self) -> int:
        return len(self._events)

    def __contains__(self, event_id: object) -> bool:
        return event_id in self._events

    def peek(self, limit: int | None = None) -> list[Event]:
        """Returns the oldest `limit` pending events (None: all) without removing them."""
        return list(islice(self._events.values(), limit))

    def acknowledge(self, event_id: str) -> None:
        """Marks `event_id` and all earlier events as delivered.

        The position is saved within a second. A crash before that only repeats events.
        """
        delivered_ids = []
        while event_id in self._events:
            delivered_ids.append(self._events.popitem(last=False)[0])
        if delivered_ids:
            self._journal.advance_cursor(self._destination, delivered_ids)

    def append_events(self, events: Iterable[Event]) -> None:
        self._events.update((event.id, event) for event in events)
        if len(self._events) > self._journal.max_event_count:
            summaries = [
                EventSummary(event.id, event.type, event.alarm_id, is_delivered=False)
                for event in self._events.values()
            ]
            for event_id in select_events_to_drop(summaries, self._journal.max_event_count):
                del self._events[event_id]


class Outbox:
    """Holds one independent cursor for each destination."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._cursors = {
            destination: OutboxCursor(journal, destination, events)
            for destination, events in journal.contents.pending_events.items()
        }
        self._newest_event_id = journal.contents.newest_event_id
        self._startup_events: OutboxCursor | None = OutboxCursor(journal, "", ())
        """The events of this run, until `retain_destinations` shows that outputs have started."""

    def open_cursor(self, destination: str) -> OutboxCursor:
        """Returns the cursor of `destination`, a stable id that holds no secret.

        A new destination starts after the newest event. During start-up it starts with the first
        event of this run.
        """
        if destination not in self._cursors:
            events, position = [], self._newest_event_id
            if self._startup_events is not None:
                events = self._startup_events.peek()
                position = self._journal.contents.newest_event_id
            self._cursors[destination] = OutboxCursor(self._journal, destination, events)
            self._journal.advance_cursor(destination, [position])
        return self._cursors[destination]

    def retain_destinations(self, destinations: Collection[str]) -> None:
        """Deletes every cursor except MQTT's and those of `destinations`."""
        for destination in destinations:
            self.open_cursor(destination)
        self._startup_events = None
        for destination in self._cursors.keys() - {MQTT_DESTINATION, *destinations}:
            del self._cursors[destination]
            self._journal.delete_cursor(destination)

    def append_events(self, events: Sequence[Event]) -> None:
        if not events:
            return
        self._newest_event_id = events[-1].id
        for cursor in (*self._cursors.values(), self._startup_events):
            if cursor is not None:
                cursor.append_events(events)
