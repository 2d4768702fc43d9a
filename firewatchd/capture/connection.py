"""Opens a stream, and translates FFmpeg's errors, whose text contains the password."""

import errno
import socket
import ssl
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import av

from firewatchd.capture.certificate import find_certificate_name
from firewatchd.capture.decoder import check_nvdec
from firewatchd.capture.demuxer import Demuxer, open_file
from firewatchd.capture.http_stream import open_http_demuxer
from firewatchd.capture.stream_config import StreamConfig
from firewatchd.capture.timestamps import TimestampNormalizer
from firewatchd.capture.video_stream import DECODER_OPTIONS, Packet, StreamReadError

MIN_TIMEOUT_SECONDS = 10.0
MAX_TIMEOUT_SECONDS = 40.0
UDP_BUFFER_BYTES = 2 << 20
"""A keyframe arrives as one burst."""
PROTOCOLS = {
    "rtsp": "rtsp,rtsps,rtp,udp,tcp,tls",
    "rtsps": "rtsps,rtp,tcp,tls",
    "http": "http,https,tcp,tls,crypto",
    "https": "http,https,tcp,tls,crypto",
}
"""By scheme: the protocols that a source, its redirects and its playlists may use."""


class AuthenticationError(StreamReadError):
    """The camera rejected the credentials."""


class StreamTimeoutError(StreamReadError):
    """The camera did not answer, or stopped sending."""


class _NegotiationError(StreamReadError):
    """The camera answered, but the session failed. Another transport or TLS name may work."""


class StreamConnection:
    """Connects to one source, repeatedly, and adapts its timeout to that source."""

    def __init__(self, config: StreamConfig) -> None:
        self.config = config
        self.timeout_seconds = MIN_TIMEOUT_SECONDS
        """For opening; half of it applies between packets. Each timeout doubles it."""
        self.transport = config.transport
        """The RTSP transport of the current connection."""
        self.normalizer = TimestampNormalizer()
        self._certificate_name: str | None = None
        self._wait_start_time = 0.0
        self._connect_time = 0.0

    def open_demuxer(self) -> Demuxer:
        """Connects. The caller closes the result. Raises StreamReadError."""
        config = self.config
        if config.nvdec == "required":
            check_nvdec()
        self.normalizer.start_connection()
        if config.is_file:
            return Demuxer(open_file(Path(config.address)), config.rotate, config.nvdec)
        self.transport = "tcp" if config.scheme == "rtsps" else config.transport
        self._certificate_name = None
        try:
            return self._connect()
        except (_NegotiationError, StreamTimeoutError) as error:
            if not self._select_fallback(error):
                raise
            try:
                return self._connect()
            except _NegotiationError, StreamTimeoutError:
                raise error from None

    def iterate_packets(self, demuxer: Demuxer) -> Iterator[Packet]:
        """Yields the packets of `demuxer` in stream time. Raises StreamReadError."""
        is_live = not (self.config.is_file or demuxer.is_download)
        create_packet, normalizer = demuxer.video_stream.create_packet, self.normalizer
        startup_seconds = None
        try:
            for data in demuxer.iterate_packets():
                now = time.monotonic()
                if startup_seconds is None:
                    startup_seconds = now - self._connect_time
                    if not self.config.is_file:
                        self._set_timeout(3 * startup_seconds)
                yield create_packet(data, normalizer, now if is_live else None)
                self._wait_start_time = now
        except av.FFmpegError as error:
            raise self._translate_error(error, self.timeout_seconds / 2) from None

    def _connect(self) -> Demuxer:
        config, timeout_seconds = self.config, self.timeout_seconds
        self._connect_time = self._wait_start_time = time.monotonic()
        try:
            if config.scheme.startswith("http"):
                return open_http_demuxer(config, self._open_container)
            # The SDP names the codec, so probing would only delay the first frame.
            options = {"probesize": "32", "allowed_media_types": "video"}
            if self.transport == "udp":
                options["buffer_size"] = str(UDP_BUFFER_BYTES)
            container = self._open_container(
                config.address, rtsp_transport=self.transport, **options
            )
            return Demuxer(container, config.rotate, config.nvdec)
        except av.FFmpegError as error:
            raise self._translate_error(error, timeout_seconds) from None

    def _open_container(self, file: Any, format_name: str | None = None, **extra: str) -> Any:
        options = {
            **DECODER_OPTIONS,
            "fpsprobesize": "0",
            "timeout": str(round(self.timeout_seconds * 1e6)),
            "tls_verify": str(int(self.config.verify_tls)),
            "protocol_whitelist": PROTOCOLS[self.config.scheme],
            **extra,
        }
        # The FFmpeg in PyAV's wheels does not know where this system keeps its CA certificates.
        if ca_file := self.config.ca_file or ssl.get_default_verify_paths().cafile:
            options["ca_file"] = str(ca_file)
        if self._certificate_name:
            options["verifyhost"] = self._certificate_name
        timeouts = self.timeout_seconds, self.timeout_seconds / 2
        return av.open(file, "r", format_name, options=options, timeout=timeouts)

    def _select_fallback(self, error: StreamReadError) -> bool:
        """Changes the setting that may have caused `error`. Returns whether there is one."""
        is_timeout = isinstance(error, StreamTimeoutError)
        if self.config.scheme == "rtsp":
            # A firewall drops UDP silently, but a camera without TCP says so.
            if is_timeout and self.transport == "tcp":
                return False
            self.transport = "udp" if self.transport == "tcp" else "tcp"
            return True
        if is_timeout or self.config.scheme == "http" or not self.config.verify_tls:
            return False
        self._certificate_name = find_certificate_name(self.config, self.timeout_seconds)
        return self._certificate_name is not None

    def _set_timeout(self, seconds: float) -> None:
        self.timeout_seconds = min(max(seconds, MIN_TIMEOUT_SECONDS), MAX_TIMEOUT_SECONDS)

    def _translate_error(self, error: av.FFmpegError, timeout_seconds: float) -> StreamReadError:
        """Returns the cause of `error` and its fix, without the address."""
        if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
            status = 401 if isinstance(error, av.HTTPUnauthorizedError) else 403
            return AuthenticationError(
                f"the camera refused the login ({status}). Check its user and password"
            )
        if isinstance(error, av.HTTPNotFoundError):
            return StreamReadError("there is no such stream (404). Check the path in the URL")
        if error.errno == errno.ECONNREFUSED:
            return StreamReadError("the connection was refused. Check the address and the port")
        if error.errno in (errno.EHOSTUNREACH, errno.ENETUNREACH):
            return StreamReadError("the host is unreachable. Check the address and the network")
        # FFmpeg reports a timeout in the middle of an RTSP reply as invalid data.
        waited_seconds = time.monotonic() - self._wait_start_time
        is_timeout = isinstance(error, av.ExitError) or error.errno == errno.ETIMEDOUT
        if is_timeout or waited_seconds >= 0.95 * timeout_seconds:
            self._set_timeout(2 * self.timeout_seconds)
            return StreamTimeoutError(
                f"timed out after {waited_seconds:.0f} s without an answer or video. "
                "Check the camera and the network"
            )
        if error.errno == errno.EIO and not self._can_resolve_host():
            return StreamReadError("the host name does not resolve. Check the URL and DNS")
        return _NegotiationError(
            f"cannot read the stream ({error.strerror}). Check the URL, the camera and the network"
        )

    def _can_resolve_host(self) -> bool:
        try:
            socket.getaddrinfo(urlsplit(self.config.address).hostname or "localhost", None)
        except socket.gaierror:
            return False
        return True
