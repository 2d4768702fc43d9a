"""The demux loop that files, live streams and `doctor` share."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av

from firewatchd.capture.stream_config import NvdecPolicy
from firewatchd.capture.video_stream import DECODER_OPTIONS, StreamReadError, VideoStream

TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}
"""FFmpeg renders text files as video."""
UPRIGHT_COMMENT = "firewatchd: upright"
"""Tags a clip whose display matrix already holds its camera's `rotate`."""


class Demuxer:
    """Reads the packets of one video track from a PyAV container, which it owns."""

    def __init__(
        self, container: Any, rotate: int = 0, nvdec: NvdecPolicy = "never", track_index: int = 0
    ) -> None:
        """`track_index` counts the video tracks that are not cover art. Raises StreamReadError."""
        self.container = container
        self.format_name: str = container.format.name.split(",")[0]
        cover_art = av.stream.Disposition.attached_pic
        tracks = [each for each in container.streams.video if not each.disposition & cover_art]
        self.track_count = len(tracks)
        try:
            if track_index >= len(tracks) or self.format_name in TEXT_FORMATS:
                raise StreamReadError("no video stream")
            self.stream = tracks[track_index]
            is_upright = container.metadata.get("comment") == UPRIGHT_COMMENT
            self.video_stream = VideoStream(self.stream, 0 if is_upright else rotate, nvdec)
        except StreamReadError:
            container.close()
            raise

    @property
    def is_download(self) -> bool:
        """Whether packets arrive as fast as they are read, instead of in real time."""
        if self.format_name == "rtsp":
            return False
        return self.format_name == "hls" or bool(self.container.duration)

    def iterate_packets(self, all_tracks: bool = False) -> Iterator[Any]:
        """Yields the non-empty PyAV packets of the track, or of `all_tracks` of any type."""
        for data in self.container.demux(() if all_tracks else self.stream):
            if data.size:
                yield data

    def close(self) -> None:
        self.container.close()


def open_file(path: Path) -> Any:
    """Returns the PyAV container of a local file. Raises StreamReadError."""
    try:
        if not path.stat().st_size and path.is_file():
            raise StreamReadError("the file is empty")
        if not path.is_file():
            raise StreamReadError("not a file")
        with path.open("rb") as file:
            is_mp4 = has_mp4_signature(file.read(8))
    except OSError as error:
        raise StreamReadError(str(error.strerror).lower()) from None
    # Without `resync_size`, MPEG-TS ends at the first 64 KB of damage.
    options = {**DECODER_OPTIONS, "protocol_whitelist": "file", "resync_size": str(2**31 - 1)}
    try:
        return av.open(f"file:{path}", options=options)
    except av.FFmpegError:
        if is_mp4:
            raise StreamReadError(
                "the file is truncated or damaged: its index is missing"
            ) from None
        raise StreamReadError("not a video, or too damaged to open") from None


def has_mp4_signature(header: bytes) -> bool:
    return header[4:8] == b"ftyp"
