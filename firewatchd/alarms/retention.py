"""Selects the events to drop when the journal or an outbox queue is full."""

from collections.abc import Collection, Sequence
from itertools import chain, islice
from typing import NamedTuple

MAX_EVENT_COUNT = 50_000
RETAINED_FRACTION = 0.99
"""A trim goes below the limit, so that its cost is spread over many writes."""
PROTECTED_FRACTION = 0.02
"""The newest events are never dropped, whatever their type."""

ALARM_TYPES = frozenset(
    {"alarm", "alarm_adopted", "escalation", "acknowledge", "reset", "false_alarm"}
)
_ROUTINE_TYPES = frozenset(
    {"fault", "restore", "prealarm", "refused", "ignored", "monitor_candidate", "monitor_prealarm"}
)


class EventSummary(NamedTuple):
    id: str
    type: str
    alarm_id: str | None
    is_delivered: bool


def select_events_to_drop(
    events: Sequence[EventSummary], max_count: int, protected_ids: Collection[str] = ()
) -> list[str]:
    """Returns the ids to drop from `events`, which are oldest first, in linear time.

    The order is: routine events, other events without an alarm, false alarms, real alarms. Within
    each class, delivered events go first, then the oldest.
    """
    false_alarm_ids = {event.alarm_id for event in events if event.type == "false_alarm"}
    buckets: list[list[str]] = [[] for _ in range(8)]
    for event in events[: len(events) - int(max_count * PROTECTED_FRACTION)]:
        if event.type in ALARM_TYPES:
            rank = 2 if (event.alarm_id or event.id) in false_alarm_ids else 3
        else:
            rank = 0 if event.type in _ROUTINE_TYPES else 1
        if event.id not in protected_ids:
            buckets[2 * rank + (not event.is_delivered)].append(event.id)
    drop_count = max(len(events) - int(max_count * RETAINED_FRACTION), 0)
    return list(islice(chain.from_iterable(buckets), drop_count))
