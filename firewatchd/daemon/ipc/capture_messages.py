"""The messages of a capture worker."""

from pathlib import Path
from typing import NamedTuple

from firewatchd.capture.stream_config import StreamConfig
from firewatchd.core.results import FrameResult

# Between the supervisor and a capture worker.


class OpenStreams(NamedTuple):
    camera_id: str
    streams: tuple[StreamConfig, ...]
    """The main stream, then the substream if there is one."""


class RecordEvidence(NamedTuple):
    snapshot_path: Path
    clip_path: Path | None
    result: FrameResult | None
    """Its detections are drawn on the snapshot."""
    caption: str


class PreviewRequest(NamedTuple):
    caption: str | None


class PreviewResponse(NamedTuple):
    jpeg: bytes | None
    caption: str | None
    """That of the request."""


# From a capture worker to an analysis worker, which answers with the next `FrameRequest`.


class SharedMemoryHandle(NamedTuple):
    """The first message. It carries the file that frames are written to."""


class FrameReady(NamedTuple):
    """A frame is in the shared memory, until the next request."""

    t: float
    luma_shape: tuple[int, ...]
    chroma_shape: tuple[int, ...]
    full_range: bool
    bt709: bool
    is_keyframe: bool
    gop_index: int | None
    decoded_at: float
    """On `time.monotonic`."""
    has_skipped: bool
    """Whether decoding fell behind the live stream and left frames out."""
