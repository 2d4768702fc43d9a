"""The event loop's side of the journal. A failing disk causes a fault, never an exception."""

import logging
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from firewatchd.alarms.journal import database
from firewatchd.alarms.journal.loader import load_journal
from firewatchd.alarms.journal.writer import ExternalChanges, JournalWriter, WriteBatch
from firewatchd.alarms.payloads import Event, format_timestamp
from firewatchd.alarms.persisted_state import PersistedCameraState
from firewatchd.alarms.retention import MAX_EVENT_COUNT

log = logging.getLogger(__name__)

MAX_WAIT_SECONDS = 0.08
"""The event loop waits for the disk for at most this long in each second."""
STALL_TIMEOUT_SECONDS = 10.0
"""A commit that takes longer is a `disk` fault."""
_POLL_INTERVAL_SECONDS = 0.5


class Journal:
    """Passes changes to a writer thread, so that a stalled disk cannot delay an alarm."""

    def __init__(
        self,
        state_dir: Path,
        max_event_count: int = MAX_EVENT_COUNT,
        max_wait_seconds: float = MAX_WAIT_SECONDS,
    ) -> None:
        self.contents = load_journal(state_dir)
        """As found at start-up."""
        self.max_event_count = max_event_count
        self.loss = self.contents.notes.get(database.LOSS_NOTE) or None
        """Why earlier alarms may be missing, until an operator acknowledges it."""
        self._state_dir = state_dir
        self._writer = JournalWriter(state_dir, self.contents, max_event_count)
        self._max_wait_seconds = self._wait_budget_seconds = max_wait_seconds
        self._budget_updated_at = time.monotonic()
        self._condition = threading.Condition()
        self._batch = WriteBatch()
        self._external_changes: list[ExternalChanges] = []
        self._requested_count = self._completed_count = 0
        self._commit_started_at: float | None = None
        self._is_closing = False
        if self.contents.loss_cause:
            self.report_loss(self.contents.loss_cause)
        self._thread = threading.Thread(target=self._run_writer, name="journal", daemon=True)
        self._thread.start()
        self.flush(STALL_TIMEOUT_SECONDS)

    @property
    def failure(self) -> str | None:
        """Why the journal cannot be written, or None if it can."""
        if self._get_commit_seconds() > STALL_TIMEOUT_SECONDS:
            return (
                f"a write to {self._state_dir} has taken more than {STALL_TIMEOUT_SECONDS:g} s. "
                "Alarms are still published. Check the disk."
            )
        return self._writer.failure

    def write(self, events: Iterable[Event], states: Mapping[str, PersistedCameraState]) -> None:
        """Saves `events` and `states` in one transaction.

        Waits for the commit if there are events, within the budget of `max_wait_seconds`.
        """
        events = list(events)
        with self._condition:
            self._batch.events += events
            self._batch.states |= states
        if not events:
            return
        started_at = time.monotonic()
        refill_seconds = (started_at - self._budget_updated_at) * self._max_wait_seconds
        budget_seconds = min(self._wait_budget_seconds + refill_seconds, self._max_wait_seconds)
        self.flush(max(budget_seconds - self._get_commit_seconds(), 0.0))
        self._budget_updated_at = time.monotonic()
        self._wait_budget_seconds = max(budget_seconds - (self._budget_updated_at - started_at), 0)

    def advance_cursor(self, destination: str, delivered_ids: Sequence[str]) -> None:
        """Records that `destination` has received `delivered_ids`, which are oldest first."""
        with self._condition:
            if destination == database.MQTT_DESTINATION:
                self._batch.delivered_ids += delivered_ids
            else:
                self._batch.notes[database.CURSOR_NOTE_PREFIX + destination] = delivered_ids[-1]

    def delete_cursor(self, destination: str) -> None:
        with self._condition:
            self._batch.notes[database.CURSOR_NOTE_PREFIX + destination] = None

    def add_statistics(self, camera_id: str, increments: Mapping[str, float]) -> None:
        """Adds `increments`, by counter name, to the camera's counters of the current hour."""
        hour = format_timestamp(time.time() // 3600 * 3600)
        with self._condition:
            self._batch.statistics.update(
                {(camera_id, hour, name): value for name, value in increments.items()}
            )

    def report_loss(self, cause: str) -> None:
        """Sets `loss`, unless an earlier loss is still unacknowledged."""
        self._set_loss(
            self.loss
            or f"{cause}, so an earlier alarm may be missing. Check the site, then send reset to "
            "the node's command topic, or run: firewatchd command reset"
        )

    def acknowledge_loss(self) -> None:
        self._set_loss(None)

    def take_external_changes(self) -> list[ExternalChanges]:
        """Returns and forgets the external changes that the writer thread has found."""
        with self._condition:
            changes, self._external_changes = self._external_changes, []
        return changes

    def flush(self, timeout_seconds: float) -> bool:
        """Starts a commit. Returns whether the attempt ended within `timeout_seconds`."""
        with self._condition:
            request_index = self._requested_count = self._requested_count + 1
            self._condition.notify_all()
            return self._condition.wait_for(
                lambda: self._completed_count >= request_index, timeout_seconds
            )

    def close(self) -> None:
        """Commits the remaining changes, unless the disk is stalled."""
        with self._condition:
            self._is_closing = True
            self._condition.notify_all()
        self._thread.join(STALL_TIMEOUT_SECONDS)

    def _set_loss(self, loss: str | None) -> None:
        self.loss = loss
        with self._condition:
            self._batch.notes[database.LOSS_NOTE] = loss or ""

    def _get_commit_seconds(self) -> float:
        """Returns how long the running commit has taken so far, or 0."""
        started_at = self._commit_started_at
        return 0.0 if started_at is None else time.monotonic() - started_at

    def _run_writer(self) -> None:
        is_closing = False
        while not is_closing:
            with self._condition:
                self._condition.wait_for(
                    lambda: self._is_closing or self._requested_count > self._completed_count,
                    _POLL_INTERVAL_SECONDS,
                )
                batch, self._batch = self._batch, WriteBatch()
                request_index, is_closing = self._requested_count, self._is_closing
                self._commit_started_at = time.monotonic()
            changes = self._commit_batch(batch)
            with self._condition:
                self._completed_count, self._commit_started_at = request_index, None
                if changes != ExternalChanges():
                    self._external_changes.append(changes)
                self._condition.notify_all()
        self._writer.close()

    def _commit_batch(self, batch: WriteBatch) -> ExternalChanges:
        try:
            return self._writer.commit_batch(batch)
        except Exception as error:
            if not self._writer.failure:
                log.exception("the journal writer failed")
            self._writer.failure = f"the journal writer failed ({error!r}). See the log."
            return ExternalChanges()
