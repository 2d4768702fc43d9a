"""Replaces the events of a flapping fault with summaries."""

from collections import deque
from dataclasses import dataclass, field

from firewatchd.alarms.payloads import Event

FAULT_TYPES = ("fault", "peer_lost")
RESTORE_TYPES = ("restore", "peer_restored")
FLAP_FAULT_COUNT = 3
FLAP_WINDOW_SECONDS = 600.0
FIRST_SUMMARY_SECONDS = 60.0
MAX_SUMMARY_SECONDS = 1800.0


@dataclass(slots=True)
class _FaultHistory:
    fault_times: deque[float] = field(default_factory=lambda: deque(maxlen=FLAP_FAULT_COUNT))
    summary_due_at: float | None = None
    """None unless the fault is flapping."""
    summary_interval_seconds: float = FIRST_SUMMARY_SECONDS
    flap_count: int = 0
    """Faults since the flapping began."""
    last_sent_type: str = ""
    withheld_event: Event | None = None
    """The newest event that the receiver has not been told of."""


class FlapSuppressor:
    """Tracks each camera, peer and node fault separately. Times are monotonic seconds.

    A fault flaps from its `FLAP_FAULT_COUNT`th occurrence within `FLAP_WINDOW_SECONDS` until a
    summary interval passes without an event. A fault event is withheld only while the receiver
    already shows a fault, so it never believes that a faulted camera is monitored.
    """

    def __init__(self) -> None:
        self._histories: dict[tuple[str | None, str | None], _FaultHistory] = {}

    def filter_event(self, event: Event, now: float) -> Event | None:
        """Returns the event to send in place of `event`, or None if it is withheld."""
        is_fault = event.type in FAULT_TYPES
        if not is_fault and event.type not in RESTORE_TYPES:
            return event
        node_fault = None if event.camera else event.peer or event.reason
        history = self._histories.setdefault((event.camera, node_fault), _FaultHistory())
        if is_fault:
            history.fault_times.append(now)
            history.flap_count += 1
        if history.summary_due_at is None:
            recent_count = sum(now - time < FLAP_WINDOW_SECONDS for time in history.fault_times)
            if not is_fault or recent_count < FLAP_FAULT_COUNT:
                return event
            history.flap_count = recent_count
            history.summary_interval_seconds = FIRST_SUMMARY_SECONDS
            history.summary_due_at = now + FIRST_SUMMARY_SECONDS
        elif not is_fault or history.last_sent_type in FAULT_TYPES:
            history.withheld_event = event
            return None
        return self._summarize(history, event)

    def collect_summaries(self, now: float) -> list[Event]:
        """Returns a summary, with the current state, of each fault whose interval has ended."""
        summaries = []
        for history in self._histories.values():
            if history.summary_due_at is None or now < history.summary_due_at:
                continue
            if history.withheld_event is None:
                history.summary_due_at = None
                continue
            summaries.append(self._summarize(history, history.withheld_event))
            interval_seconds = min(2 * history.summary_interval_seconds, MAX_SUMMARY_SECONDS)
            history.summary_interval_seconds = interval_seconds
            history.summary_due_at = now + interval_seconds
        return summaries

    def _summarize(self, history: _FaultHistory, event: Event) -> Event:
        history.withheld_event, history.last_sent_type = None, event.type
        detail = f"flapping: {history.flap_count} faults so far. {event.detail or ''}".strip()
        return event.model_copy(update={"detail": detail, "flap_count": history.flap_count})
