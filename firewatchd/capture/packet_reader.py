"""The thread that reads one source's packets, and reconnects until it is stopped."""

import gc
import logging
import math
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing

from firewatchd.capture.connection import AuthenticationError, StreamConnection
from firewatchd.capture.gop_buffer import MAX_BYTES
from firewatchd.capture.stream_config import StreamConfig
from firewatchd.capture.video_stream import Packet, StreamReadError
from firewatchd.core.backoff import Backoff

RETRY_SECONDS = (0.5, 4.0)
AUTHENTICATION_RETRY_SECONDS = (5.0, 30.0, 120.0, 600.0, 1800.0)
"""A booting recorder rejects valid credentials briefly; a camera locks after a few failures."""
STABLE_CONNECTION_SECONDS = 5.0
"""A connection that lasted this long resets the backoff."""
MAX_LAG_SECONDS = 10.0
"""A stream that is further behind real time is reconnected, which discards its queued video."""
PERSISTENT_LAG_COUNT, PERSISTENT_LAG_SECONDS = 3, 300.0
"""So many such reconnects within this time mean that reconnecting does not remove the lag."""
FILE_PACING_TOLERANCE_SECONDS = 1.0
BATCH_SECONDS = 0.4
"""An idle RTSP/TCP stream is read this often: each wakeup costs more CPU than its packet does."""
MAX_BATCH_LAG_SECONDS = 0.05
MAX_QUEUE_BYTES = MAX_BYTES // 4

log = logging.getLogger(__name__)


class _Disconnect(Exception):
    """Ends a connection that is to be reopened at once, without a failure."""


class PacketReader(threading.Thread):
    """Queues packets, and calls `wake` only for one that the consumer waits for."""

    def __init__(self, config: StreamConfig, wake: Callable[[], None]) -> None:
        super().__init__(daemon=True)
        self.config = config
        self.error: StreamReadError | None = None
        """Why the last connection failed, until the next one gives a packet."""
        self.last_arrival_time = -math.inf
        """In monotonic seconds."""
        self.wake_time = self.keyframe_wake_time = math.inf
        """The stream times from which any packet, or a keyframe, calls `wake`."""
        self.is_batching_allowed = True
        """Whether packets other than keyframes may be read up to BATCH_SECONDS late."""
        self._wake = wake
        self._connection = StreamConnection(config)
        self._queue: deque[Packet] = deque()
        self._enqueued_bytes = self._dequeued_bytes = 0
        self._disconnect_requested = False
        self._stopped = threading.Event()
        self._lag_reconnect_times: deque[float] = deque(maxlen=PERSISTENT_LAG_COUNT)
        self._file_start_time = -math.inf
        self._played_keyframes: deque[int] = deque(maxlen=1000)
        """Checksums of the last keyframes of HLS segments."""
        self._ended_download_checksum: int | None = None

    @property
    def has_persistent_lag(self) -> bool:
        times = self._lag_reconnect_times
        is_full = len(times) == PERSISTENT_LAG_COUNT
        return is_full and time.monotonic() - times[0] < PERSISTENT_LAG_SECONDS

    def take_packets(self) -> list[Packet]:
        packets = [self._queue.popleft() for _ in range(len(self._queue))]
        self._dequeued_bytes += sum(packet.size for packet in packets)
        return packets

    def reconnect(self) -> None:
        self._disconnect_requested = True

    def stop(self) -> None:
        self._stopped.set()
        self._disconnect_requested = True

    def run(self) -> None:
        backoff, rejection_count = Backoff(*RETRY_SECONDS), 0
        while not self._stopped.is_set():
            start_time, error = time.monotonic(), None
            try:
                self._read_connection()
            except _Disconnect:
                pass
            except StreamReadError as read_error:
                error = read_error.with_traceback(None)
            except Exception:
                log.exception("reading %s failed", self.config.display_address)
                error = StreamReadError("reading failed. See the log")
            if self.last_arrival_time > start_time:
                rejection_count = 0
            if self.last_arrival_time > start_time + STABLE_CONNECTION_SECONDS:
                backoff.reset()
            gc.collect()  # PyAV's objects form reference cycles that hold large buffers.
            if error is None:
                continue
            self.error = error
            self._wake()
            if isinstance(error, AuthenticationError):
                delays = AUTHENTICATION_RETRY_SECONDS
                self._stopped.wait(delays[min(rejection_count, len(delays) - 1)])
                rejection_count += 1
            else:
                self._stopped.wait(backoff.next_delay())

    def _read_connection(self) -> None:
        """Reads one connection. It returns only at the end of a local file, which then loops."""
        connection = self._connection
        with closing(connection.open_demuxer()) as demuxer:
            self._disconnect_requested = self._stopped.is_set()
            packets = connection.iterate_packets(demuxer)
            if self.config.is_file:
                packets = self._pace_file(packets)
            elif demuxer.format_name == "hls":
                if demuxer.container.duration:
                    raise StreamReadError("the HLS playlist has ended. Check its encoder")
                packets = self._pace_download(self._skip_played_segments(packets))
            elif demuxer.is_download:
                packets = self._pace_download(self._reject_replay(packets))
            else:
                is_rtsp_tcp = demuxer.format_name == "rtsp" and connection.transport == "tcp"
                packets = self._follow_live_stream(packets, can_batch=is_rtsp_tcp)
            previous_bytes = self._enqueued_bytes
            for packet in packets:
                if self._disconnect_requested:
                    raise _Disconnect
                self._enqueue(packet)
        if not self.config.is_file or self._enqueued_bytes == previous_bytes:
            raise StreamReadError("the stream ended. Check the camera and the network")

    def _follow_live_stream(self, packets: Iterator[Packet], can_batch: bool) -> Iterator[Packet]:
        normalizer = self._connection.normalizer
        keyframe_time = next_keyframe_time = -math.inf
        for packet in packets:
            self._check_lag(normalizer.lag_seconds)
            yield packet
            if packet.is_keyframe:
                keyframe_time, next_keyframe_time = packet.t, 2 * packet.t - keyframe_time
            is_current = normalizer.lag_seconds < MAX_BATCH_LAG_SECONDS
            if is_current and can_batch and self.is_batching_allowed:
                # The batch ends when the next keyframe is expected, so that it is not delayed.
                delay = min(BATCH_SECONDS, next_keyframe_time - packet.t)
                if delay > 0 and normalizer.is_following_source and not packet.is_keyframe:
                    time.sleep(delay)

    def _pace_file(self, packets: Iterator[Packet]) -> Iterator[Packet]:
        for packet in packets:
            now, t = time.monotonic(), self._connection.normalizer.latest_time or 0.0
            if self._file_start_time + t < now - FILE_PACING_TOLERANCE_SECONDS:
                self._file_start_time = now - t
            time.sleep(max(0.0, self._file_start_time + t - now))
            yield packet

    def _pace_download(self, packets: Iterator[Packet]) -> Iterator[Packet]:
        start_time = None
        for packet in packets:
            now, t = time.monotonic(), self._connection.normalizer.latest_time or 0.0
            if start_time is None:
                start_time = now - t
            self._check_lag(now - start_time - t)
            time.sleep(max(0.0, start_time + t - now))
            yield packet

    def _check_lag(self, lag_seconds: float) -> None:
        if lag_seconds > MAX_LAG_SECONDS:
            address = self.config.display_address
            log.warning("%s is %.0f s behind real time; reconnecting", address, lag_seconds)
            self._lag_reconnect_times.append(time.monotonic())
            raise _Disconnect

    def _skip_played_segments(self, packets: Iterator[Packet]) -> Iterator[Packet]:
        """Drops what an earlier connection delivered: a stalled playlist lists it for ever."""
        is_new = False
        for packet in packets:
            if packet.is_keyframe:
                checksum = _compute_checksum(packet)
                if is_new := is_new or checksum not in self._played_keyframes:
                    self._played_keyframes.append(checksum)
            if is_new:
                yield packet

    def _reject_replay(self, packets: Iterator[Packet]) -> Iterator[Packet]:
        """Plays a file on a web server once."""
        checksum = None
        for packet in packets:
            if checksum is None:
                checksum = _compute_checksum(packet)
                if checksum == self._ended_download_checksum:
                    raise StreamReadError("the URL is a recording, which has ended. Use a live one")
            yield packet
        self._ended_download_checksum = checksum

    def _enqueue(self, packet: Packet) -> None:
        self.error, self.last_arrival_time = None, time.monotonic()
        self._queue.append(packet)
        self._enqueued_bytes += packet.size
        if packet.t >= (self.keyframe_wake_time if packet.is_keyframe else self.wake_time):
            self._wake()
        while self._enqueued_bytes - self._dequeued_bytes > MAX_QUEUE_BYTES:
            if self._disconnect_requested:
                return
            self._wake()
            time.sleep(0.01)


def _compute_checksum(packet: Packet) -> int:
    """Identifies a packet by its content and by the source's DTS, which is left unchanged."""
    return zlib.crc32(packet.data, (packet.data.dts or 0) & 0xFFFFFFFF)
