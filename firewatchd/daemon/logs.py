"""The daemon's log: one line for each message, on standard error, with secrets redacted."""

import atexit
import logging
import os
import queue
from logging.handlers import QueueHandler, QueueListener

from firewatchd.alarms.export import describe_event
from firewatchd.alarms.snapshot import NodeSnapshot, StateChange
from firewatchd.config.secrets import redact_secrets

log = logging.getLogger("firewatchd")

_MAX_QUEUED_RECORDS = 10_000
_SYSLOG_PRIORITIES = {"DEBUG": 7, "INFO": 6, "WARNING": 4, "ERROR": 3, "CRITICAL": 2}
_EVENT_LEVELS = {
    **dict.fromkeys(("alarm", "escalation", "alarm_adopted"), logging.CRITICAL),
    **dict.fromkeys(("fault", "reload_failed", "peer_lost"), logging.ERROR),
    **dict.fromkeys(("prealarm", "refused", "disable", "walk_test_start"), logging.WARNING),
    **dict.fromkeys(("monitor_alarm", "walk_test_alarm", "takeover"), logging.WARNING),
}


class _RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        text = redact_secrets(super().format(record))
        if "JOURNAL_STREAM" in os.environ:
            return f"<{_SYSLOG_PRIORITIES.get(record.levelname, 6)}>{text}"
        return f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {record.levelname:8} {text}"


class _DroppingQueueHandler(QueueHandler):
    """Drops records while the queue is full, so that a blocked log cannot delay an alarm."""

    def handleError(self, record: logging.LogRecord) -> None:
        pass


def configure_logging(level: str) -> None:
    """Sets up logging, or changes its `level`.

    Libraries stay at the warning level, because their debug messages hold credentials.
    """
    log.setLevel(level.upper())
    root_logger = logging.getLogger()
    if not any(isinstance(handler, _DroppingQueueHandler) for handler in root_logger.handlers):
        records: queue.Queue[logging.LogRecord] = queue.Queue(_MAX_QUEUED_RECORDS)
        handler = _DroppingQueueHandler(records)
        handler.setFormatter(_RedactingFormatter())
        root_logger.addHandler(handler)
        listener = QueueListener(records, logging.StreamHandler())
        listener.start()
        atexit.register(listener.stop)


def log_initial_state(snapshot: NodeSnapshot) -> None:
    """Logs the conditions that arose before `log_events` could subscribe."""
    for fault in snapshot.faults.values():
        log.error("node: fault (%s) %s", fault.reason, fault.detail)
    for camera_id, message in snapshot.config.invalid_cameras.items():
        log.error("%s: fault (invalid_config) %s", camera_id, message)
    masks = [mask for camera in snapshot.config.cameras.values() for mask in camera.masks.values()]
    if any(mask.schedule for mask in masks) and not snapshot.status.clock_synchronized:
        log.warning(
            "the clock is not synchronized, so scheduled masks are ignored until it is. "
            "Enable NTP, or set trust_clock: true."
        )


def log_events(change: StateChange) -> None:
    for event in change.events:
        line = f"{event.camera or 'node'}: {event.type} {describe_event(event)}"
        log.log(_EVENT_LEVELS.get(event.type, logging.INFO), "%s", line.rstrip())
