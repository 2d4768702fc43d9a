"""Combines the health reports of one camera's components into one fault, or none.

Every priority, timeout and debounce period of camera health is in this module. It reads no
clock: `now` is monotonic time in the daemon, and stream time in `scan`.
"""

import math
from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from firewatchd.core.health import Component, ComponentHealth, HealthStatus

STARTUP_TIMEOUT_SECONDS = 60.0
"""How long the fault stays `starting` before a missing report becomes the reason."""
RESUME_TIMEOUT_SECONDS = 30.0
"""After a failure ends, it stays the reason for up to this long while other reports resume."""

DEBOUNCED_REASONS = frozenset(
    {"frozen", "covered", "too_dark", "dazzled", "defocused", "turned", "stream_mismatch"}
)
"""Image faults. A passing vehicle or a switch to infrared also causes them, briefly."""
DEBOUNCE_WINDOW_SECONDS = 60.0
MIN_FAILED_SECONDS = 30.0
"""The total duration of bad observations in the debounce window that makes a fault."""
RECOVERY_SECONDS = 5.0
RECURRENCE_WINDOW_SECONDS = 120.0
RECURRENCE_RECOVERY_SECONDS = 30.0
"""Replaces RECOVERY_SECONDS for a fault that returned within RECURRENCE_WINDOW_SECONDS."""
REASON_CHANGE_SECONDS = 10.0
"""How long another debounced reason must last to replace that of an active fault."""


@dataclass(frozen=True, slots=True)
class CameraFault:
    """Why a camera is not known to be monitored."""

    reason: str
    detail: str


@dataclass(frozen=True, slots=True)
class _Timeout:
    """The maximum age of a component's report, and the fault once it is exceeded."""

    seconds: float
    fault: CameraFault


STARTING = CameraFault("starting", "monitoring has not been confirmed yet.")
_NO_STREAM = CameraFault("no_frames", "no video has arrived recently. Check the camera.")
_NO_SUBSTREAM = CameraFault("no_frames", "the substream has not arrived recently. Check its URL.")
_STALLED = CameraFault("worker_failed", "the analysis process has stalled. Check the log.")
_NO_SELF_TEST = CameraFault("model_failed", "the models' self-test is overdue. Check the log.")
_NOT_ANALYZED = CameraFault("overload", "no frame has been analyzed recently. Check the CPU load.")

_TIMEOUTS = {
    Component.MAIN_STREAM: _Timeout(15.0, _NO_STREAM),
    Component.ANALYSIS_WORKER: _Timeout(8.0, _STALLED),
    Component.INFERENCE: _Timeout(15.0, _NOT_ANALYZED),
    Component.SELF_TEST: _Timeout(150.0, _NO_SELF_TEST),
    Component.SUBSTREAM: _Timeout(15.0, _NO_SUBSTREAM),
    Component.IMAGE_QUALITY: _Timeout(15.0, _NOT_ANALYZED),
    Component.COVERAGE: _Timeout(15.0, _NOT_ANALYZED),
    Component.SCHEDULING: _Timeout(15.0, _NOT_ANALYZED),
    Component.PIPELINE_LOAD: _Timeout(15.0, _NOT_ANALYZED),
    Component.STORAGE: _Timeout(math.inf, STARTING),
}
"""In order of priority: a cause comes before its effects."""


def list_required_components(has_substream: bool) -> frozenset[Component]:
    """Returns the components from which a live camera needs a recent OK."""
    optional_components = {Component.STORAGE} | (set() if has_substream else {Component.SUBSTREAM})
    return frozenset(Component) - optional_components


class _ComponentMonitor:
    """The latest report of one component, and its failure after the debounce."""

    def __init__(self, timeout_seconds: float) -> None:
        self.failure: ComponentHealth | None = None
        self.status = HealthStatus.UNKNOWN
        self._timeout_seconds = timeout_seconds
        self._reason: str | None = None
        self._observed_at = -math.inf
        self._unchanged_since = -math.inf
        self._failed_intervals: deque[tuple[float, float]] = deque()
        self._recovery_seconds = RECOVERY_SECONDS
        self._recovered_reason: str | None = None
        self._recovered_at = -math.inf

    def has_recent_report(self, now: float) -> bool:
        is_recent = now - self._observed_at <= self._timeout_seconds
        return is_recent and self.status != HealthStatus.UNKNOWN

    def skip_recovery_period(self) -> None:
        self._recovery_seconds = 0.0
        self._failed_intervals.clear()

    def update(self, report: ComponentHealth, now: float) -> None:
        is_continuous = self.has_recent_report(now)
        if is_continuous and self._reason and now > self._observed_at:
            self._failed_intervals.append((self._observed_at, now))
        window_start = now - DEBOUNCE_WINDOW_SECONDS
        while self._failed_intervals and self._failed_intervals[0][1] <= window_start:
            self._failed_intervals.popleft()
        if not is_continuous or report.reason != self._reason:
            self._unchanged_since = now
        self.status, self._reason, self._observed_at = report.status, report.reason, now
        if report.status == HealthStatus.OK:
            self._handle_success(now)
        elif report.status != HealthStatus.UNKNOWN:
            self._handle_failure(report, now, is_continuous)

    def _handle_success(self, now: float) -> None:
        if not self.failure:
            return
        if self.failure.reason in DEBOUNCED_REASONS:
            if now - self._unchanged_since < self._recovery_seconds:
                return
            self._recovered_reason, self._recovered_at = self.failure.reason, now
        self.failure = None
        self._failed_intervals.clear()

    def _handle_failure(self, report: ComponentHealth, now: float, is_continuous: bool) -> None:
        if report.reason not in DEBOUNCED_REASONS:
            self.failure = report
        elif self.failure and self.failure.reason in DEBOUNCED_REASONS:
            if now - self._unchanged_since >= REASON_CHANGE_SECONDS:
                self.failure = report
        elif self.failure or not is_continuous or self._sum_failed(now) >= MIN_FAILED_SECONDS:
            is_recent = now - self._recovered_at < RECURRENCE_WINDOW_SECONDS
            is_recurrence = is_recent and report.reason == self._recovered_reason
            self._recovery_seconds = (
                RECURRENCE_RECOVERY_SECONDS if is_recurrence else RECOVERY_SECONDS
            )
            self.failure = report

    def _sum_failed(self, now: float) -> float:
        """Returns the seconds of bad observations in the debounce window that ends at `now`."""
        window_start = now - DEBOUNCE_WINDOW_SECONDS
        return sum(end - max(start, window_start) for start, end in self._failed_intervals)


class CameraHealthAggregator:
    """A camera has no fault only while each of `required_components` has a recent OK.

    Any component's failure is a fault, whether or not the component is required.
    """

    _held_fault: CameraFault
    _held_until: float

    def __init__(self, required_components: Collection[Component], now: float) -> None:
        self._monitors = {
            component: _ComponentMonitor(timeout.seconds)
            for component, timeout in _TIMEOUTS.items()
        }
        self.restart(required_components, now)

    def restart(self, required_components: Collection[Component], now: float) -> None:
        """Discards the reports on the camera's streams and pipeline, which start again."""
        for component in _TIMEOUTS.keys() - {Component.ANALYSIS_WORKER, Component.SELF_TEST}:
            self._monitors[component] = _ComponentMonitor(_TIMEOUTS[component].seconds)
        self._required_components = [each for each in _TIMEOUTS if each in required_components]
        self._hold_fault(STARTING, now + STARTUP_TIMEOUT_SECONDS)

    def accept_view(self) -> None:
        """Lets the next OK end an image fault, without the recovery period."""
        self._monitors[Component.IMAGE_QUALITY].skip_recovery_period()

    def update(self, reports: Iterable[ComponentHealth], now: float) -> None:
        """Takes undebounced reports. One without `observed_at` counts as observed at `now`."""
        previous_fault = self.get_fault(now)
        was_held = now < self._held_until
        for report in reports:
            observed_at = now if report.observed_at is None else report.observed_at
            self._monitors[report.component].update(report, observed_at)
        if self._find_failure() or not self._find_timeout(now):
            self._held_until = -math.inf
        elif previous_fault is None:
            self._hold_fault(STARTING, now + STARTUP_TIMEOUT_SECONDS)
        elif not was_held and self.get_fault(now) != previous_fault:
            self._hold_fault(previous_fault, now + RESUME_TIMEOUT_SECONDS)

    def get_fault(self, now: float) -> CameraFault | None:
        """Returns the fault with the highest priority, or None if the camera is monitored."""
        if failure := self._find_failure():
            return CameraFault(str(failure.reason), failure.detail)
        if timeout := self._find_timeout(now):
            return self._held_fault if now < self._held_until else timeout.fault
        return None

    def is_proven_healthy(self, now: float) -> bool:
        """Whether there is no fault, and no bad observation that the debounce still hides."""
        good_statuses = (HealthStatus.OK, HealthStatus.UNKNOWN)
        is_good = all(monitor.status in good_statuses for monitor in self._monitors.values())
        return is_good and self.get_fault(now) is None

    def _hold_fault(self, fault: CameraFault, until: float) -> None:
        """Reports `fault` in place of any missing report, up to the time `until`."""
        self._held_fault, self._held_until = fault, until

    def _find_failure(self) -> ComponentHealth | None:
        failures = [monitor.failure for monitor in self._monitors.values() if monitor.failure]
        return min(failures, key=lambda each: each.status != HealthStatus.FAILED, default=None)

    def _find_timeout(self, now: float) -> _Timeout | None:
        for component in self._required_components:
            if not self._monitors[component].has_recent_report(now):
                return _TIMEOUTS[component]
        return None
