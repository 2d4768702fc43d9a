"""Turns changes of a fault into `fault` and `restore` events, also across a restart."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

from firewatchd.alarms.health_aggregator import STARTING, CameraFault
from firewatchd.alarms.payloads import format_timestamp
from firewatchd.alarms.snapshot import ActiveFault
from firewatchd.config.secrets import redact_secrets

DETAIL_UPDATE_INTERVAL_SECONDS = 10.0
"""A camera fault's detail may hold a measurement that changes with every frame."""
RESTORE_DELAY_SECONDS = 30.0
"""A node fault of the previous run has ended if this run has not raised it within this time."""


class CameraFaultTracker:
    """Tracks the one fault of a camera.

    `open_faults` has the start time, by reason, of a fault that the previous run left open.
    """

    def __init__(self, open_faults: Mapping[str, str], emit_event: Callable[..., None]) -> None:
        self.active_fault: ActiveFault | None = None
        self._open_faults = dict(open_faults)
        self._emit_event = emit_event
        self._detail_updated_at = -math.inf

    def set_fault(self, fault: CameraFault | None, now: float) -> None:
        """The fault `starting` has no event, and does not end an earlier fault."""
        if fault is None:
            for reason in self._open_faults:
                self._emit_event("restore", reason=reason)
            self.active_fault, self._open_faults = None, {}
        elif not self.active_fault or fault.reason != self.active_fault.reason:
            since = self._open_faults.get(fault.reason) or format_timestamp()
            self.active_fault = ActiveFault(fault.reason, redact_secrets(fault.detail), since)
            self._detail_updated_at = now
            if fault != STARTING:
                self._open_faults = {fault.reason: since}
                self._emit_event("fault", reason=fault.reason, detail=self.active_fault.detail)
        elif now - self._detail_updated_at >= DETAIL_UPDATE_INTERVAL_SECONDS:
            self.active_fault = replace(self.active_fault, detail=redact_secrets(fault.detail))
            self._detail_updated_at = now


class NodeFaultTracker:
    """Tracks the faults of the node itself, of which several can be active."""

    def __init__(
        self, open_faults: Mapping[str, str], emit_event: Callable[..., None], now: float
    ) -> None:
        self.active_faults: dict[str, ActiveFault] = {}
        self._previous_faults = dict(open_faults)
        self._emit_event = emit_event
        self._restore_due_at = now + RESTORE_DELAY_SECONDS

    def set_fault(self, reason: str, detail: str | None) -> bool:
        """Raises the fault, or clears it if `detail` is None. Returns whether anything changed."""
        previous_since = self._previous_faults.pop(reason, None)
        fault = self.active_faults.get(reason)
        if not detail:
            if fault or previous_since:
                self.active_faults.pop(reason, None)
                self._emit_event("restore", reason=reason)
            return bool(fault or previous_since)
        since = fault.since if fault else previous_since or format_timestamp()
        self.active_faults[reason] = ActiveFault(reason, redact_secrets(detail), since)
        if not fault:
            self._emit_event("fault", reason=reason, detail=self.active_faults[reason].detail)
        return self.active_faults[reason] != fault

    def restore_previous_faults(self, now: float) -> None:
        if now >= self._restore_due_at:
            for reason in list(self._previous_faults):
                self.set_fault(reason, None)
