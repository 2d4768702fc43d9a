"""Spreads out the first scans of a worker's cameras. It reads no clock."""

from dataclasses import dataclass, field

ADMISSION_INTERVAL_SECONDS = 0.1
MAX_DENSE_CAMERA_COUNT = 2
"""About as many as one core can decode and verify."""
MAX_WAIT_SECONDS = 6.0
"""Short enough for a standby node to take over within 20 s."""


@dataclass(slots=True)
class StartupQueue:
    """A first scan finds every lamp in view, and verifying them all at once overloads the node.

    A camera that waits here is `starting`, with fault 1.
    """

    _queued_at: dict[str, float] = field(default_factory=dict)
    _next_admission_at: float = 0.0

    def __len__(self) -> int:
        return len(self._queued_at)

    def add_camera(self, camera_id: str, now: float) -> None:
        self._queued_at[camera_id] = now

    def remove_camera(self, camera_id: str) -> None:
        self._queued_at.pop(camera_id, None)

    def pop_admitted_camera(self, now: float, dense_camera_count: int) -> tuple[str, float] | None:
        """Returns the camera that may start and the time at which it was added, or None.

        `dense_camera_count` is the number of the worker's cameras that verify a candidate.
        """
        if not self._queued_at or now < self._next_admission_at:
            return None
        camera_id, queued_at = next(iter(self._queued_at.items()))
        if dense_camera_count >= MAX_DENSE_CAMERA_COUNT and now - queued_at < MAX_WAIT_SECONDS:
            return None
        del self._queued_at[camera_id]
        self._next_admission_at = now + ADMISSION_INTERVAL_SECONDS
        return camera_id, queued_at
