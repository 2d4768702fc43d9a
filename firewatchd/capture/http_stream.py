"""HTTP sources: snapshot URLs, MJPEG with any multipart framing, and other containers.

FFmpeg's multipart demuxer rejects the framing of many small cameras. So the response is read as
raw bytes, and JPEG images are split at their own markers.
"""

import errno
import io
import time
from collections.abc import Callable, Iterator
from typing import Any

import av

from firewatchd.capture.demuxer import Demuxer, has_mp4_signature
from firewatchd.capture.gop_buffer import MAX_BYTES
from firewatchd.capture.stream_config import StreamConfig
from firewatchd.capture.video_stream import DECODER_OPTIONS, UNDECODABLE_MESSAGE, StreamReadError

SNAPSHOT_INTERVAL_SECONDS = 0.25
"""The minimum time from one request to a snapshot URL to the next."""
SNAPSHOT_REPEAT_SECONDS = 2.0
"""An unchanged snapshot is passed on only this often, since repeats would hide flicker."""
HEADER_BYTES = 1024
"""The start of a response by which its content is recognized."""
JPEG_SIGNATURE = b"\xff\xd8\xff"

OpenContainer = Callable[..., Any]
"""Takes `av.open`'s `file` and `format`, and extra options as keywords."""


class ResponseBody:
    """The body of one HTTP response, as a file object. FFmpeg does TLS and authentication."""

    def __init__(self, url: str, open_container: OpenContainer) -> None:
        self._container = open_container(url, "data", raw_packet_size="65536")
        self._chunks = self._iterate_chunks()
        self._pending = b""
        self.has_content_length = (self._container.size or 0) > 0

    def _iterate_chunks(self) -> Iterator[bytes]:
        try:
            yield from map(bytes, self._container.demux())
        except av.FFmpegError as error:
            # FFmpeg reports the end of a response without Content-Length as an I/O error.
            if error.errno != errno.EIO:
                raise

    def peek(self, size: int) -> bytes:
        """Returns the next `size` bytes, or fewer at the end, without consuming them."""
        while len(self._pending) < size and (chunk := next(self._chunks, b"")):
            self._pending += chunk
        return self._pending[:size]

    def read(self, size: int, /) -> bytes:
        """Returns up to `size` bytes as soon as there are any; none at the end."""
        available = self._pending or next(self._chunks, b"")
        self._pending = available[size:]
        return available[:size]

    def close(self) -> None:
        self._container.close()


class _BodyDemuxer(Demuxer):
    """Demuxes a container from a response that is already open."""

    def __init__(self, container: Any, body: ResponseBody, config: StreamConfig) -> None:
        super().__init__(container, config.rotate, config.nvdec)
        self._body = body

    @property
    def is_download(self) -> bool:
        return self._body.has_content_length or super().is_download

    def close(self) -> None:
        super().close()
        self._body.close()


class JpegDemuxer(_BodyDemuxer):
    """Yields JPEG packets without timestamps. A response with one image is requested again."""

    def __init__(
        self, body: ResponseBody, config: StreamConfig, open_container: OpenContainer
    ) -> None:
        self._url, self._open_container = config.address, open_container
        self._request_time = time.monotonic()
        self._images = _split_images(body)
        self._first_image = next(self._images, b"")
        try:
            content = io.BytesIO(self._first_image)
            container = av.open(content, "r", "jpeg_pipe", options=dict(DECODER_OPTIONS))
        except av.FFmpegError:
            raise StreamReadError(UNDECODABLE_MESSAGE) from None
        super().__init__(container, body, config)

    @property
    def is_download(self) -> bool:
        return False

    def iterate_packets(self, all_tracks: bool = False) -> Iterator[Any]:
        for image in self._iterate_images():
            packet = av.Packet(image)
            packet.is_keyframe = True
            yield packet

    def _iterate_images(self) -> Iterator[bytes]:
        image, yielded_image, yield_time = self._first_image, b"", 0.0
        while image:
            if image != yielded_image or time.monotonic() >= yield_time + SNAPSHOT_REPEAT_SECONDS:
                yielded_image, yield_time = image, time.monotonic()
                yield image
            if second_image := next(self._images, b""):
                yield second_image
                yield from self._images
                return
            self._body.close()
            time.sleep(max(0.0, self._request_time + SNAPSHOT_INTERVAL_SECONDS - time.monotonic()))
            self._request_time = time.monotonic()
            self._body = ResponseBody(self._url, self._open_container)
            self._images = _split_images(self._body)
            image = next(self._images, b"")


def _split_images(body: ResponseBody) -> Iterator[bytes]:
    """Yields each JPEG image in `body`, followed by any multipart headers after it."""
    parser = av.CodecContext.create("mjpeg", "r")
    pending_bytes = 0
    while True:
        chunk = body.read(MAX_BYTES)
        packets = parser.parse(chunk or None)
        pending_bytes = 0 if packets else pending_bytes + len(chunk)
        if pending_bytes > MAX_BYTES:
            raise StreamReadError(f"no complete JPEG image in {MAX_BYTES >> 20} MB of the response")
        for content in map(bytes, packets):
            if (start := content.find(JPEG_SIGNATURE)) >= 0:
                yield content[start:]
        if not chunk:
            return


def open_http_demuxer(config: StreamConfig, open_container: OpenContainer) -> Demuxer:
    """Returns the demuxer for the content at `config.address`."""
    body = ResponseBody(config.address, open_container)
    try:
        header = body.peek(HEADER_BYTES)
        preamble, signature, _ = header.partition(JPEG_SIGNATURE)
        if signature and preamble.isascii() and b"\0" not in preamble:
            return JpegDemuxer(body, config, open_container)
        if header.lstrip().startswith(b"<"):
            raise StreamReadError("the URL returns a web page. Use the URL of the video stream")
        if not header.startswith(b"#EXTM3U") and not has_mp4_signature(header):
            return _BodyDemuxer(open_container(body), body, config)
    except BaseException:
        body.close()
        raise
    # A playlist has relative URLs and an MP4 file needs seeking, so FFmpeg must open those itself.
    body.close()
    # With persistent connections, FFmpeg aborts the process if an HLS server goes away.
    container = open_container(config.address, live_start_index="-2", http_persistent="0")
    return Demuxer(container, config.rotate, config.nvdec)
