"""Selects the camera whose frame an analysis worker processes next. It reads no clock."""

from dataclasses import dataclass, field

from firewatchd.core.health import Component, ComponentHealth

IDLE_DEADLINE_SECONDS = 1.0
"""How long an idle camera's frame gives way to cameras that verify a candidate."""
PREALARM_LEAD_SECONDS = 1.0
"""How far a camera in pre-alarm goes ahead of the others that verify a candidate."""
OVERLOAD_WAIT_SECONDS = 3.0
"""A frame that waited longer shows that the worker cannot keep up."""
OVERLOAD_HOLD_SECONDS = 15.0
"""An overload ends once no frame was late for this long, so that the fault does not flap."""

_ON_TIME = ComponentHealth.ok(Component.SCHEDULING)
_OVERLOADED = ComponentHealth.degraded(
    Component.SCHEDULING,
    "overload",
    "this node cannot keep up. Move cameras to another node, or give them substreams.",
)


@dataclass(slots=True)
class FrameScheduler:
    """Earliest deadline first, so no number of candidates starves an idle camera."""

    _queue: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The deadline and the decode time of each camera's waiting frame."""
    _last_late_at: dict[str, float] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self._queue)

    def enqueue_frame(
        self,
        camera_id: str,
        decoded_at: float,
        is_dense: bool,
        has_skipped: bool = False,
        is_prealarm: bool = False,
    ) -> None:
        """`is_dense`: the frame verifies a candidate. `has_skipped`: its decoder fell behind."""
        delay_seconds = -PREALARM_LEAD_SECONDS * is_prealarm if is_dense else IDLE_DEADLINE_SECONDS
        self._queue[camera_id] = (decoded_at + delay_seconds, decoded_at)
        if has_skipped:
            self._last_late_at[camera_id] = decoded_at

    def pop_next_camera(self, now: float) -> str:
        camera_id = min(self._queue, key=self._queue.__getitem__)
        _, decoded_at = self._queue.pop(camera_id)
        if now - decoded_at > OVERLOAD_WAIT_SECONDS:
            self._last_late_at[camera_id] = now
        return camera_id

    def get_health(self, camera_id: str, now: float) -> ComponentHealth:
        late_at = self._last_late_at.get(camera_id)
        is_overloaded = late_at is not None and now - late_at < OVERLOAD_HOLD_SECONDS
        return _OVERLOADED if is_overloaded else _ON_TIME

    def remove_camera(self, camera_id: str) -> None:
        self._queue.pop(camera_id, None)
        self._last_late_at.pop(camera_id, None)
