"""The frame that a pipeline needs next."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class FrameRequest:
    """Requests one frame from a frame source. Times are stream time in seconds.

    With `max_wait_seconds` above 0 (keyframe sampling), the source returns the newest keyframe at
    or after `earliest`. If none arrives by `earliest + max_wait_seconds`, it decodes up to its
    newest packet instead.

    With `max_wait_seconds` 0 (dense sampling), it returns the first frame at or after `earliest`.
    That time may be in the past: the source then decodes its buffered packets.
    """

    earliest: float
    max_wait_seconds: float = 0.0

    @property
    def is_dense(self) -> bool:
        return self.max_wait_seconds == 0
