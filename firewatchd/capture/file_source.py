"""A video file that serves frame requests exactly as a live stream would."""

import math
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, Self

import av

from firewatchd.capture.decoder import Decoder
from firewatchd.capture.demuxer import Demuxer, open_file
from firewatchd.capture.frame_selector import MAX_LAG_SECONDS, FrameSelector
from firewatchd.capture.gop_buffer import GopBuffer
from firewatchd.capture.timestamps import TimestampNormalizer
from firewatchd.capture.video_stream import UNDECODABLE_MESSAGE, Packet, StreamReadError
from firewatchd.core.errors import UserError
from firewatchd.core.frame import Frame
from firewatchd.core.frame_request import FrameRequest

FORMATS_WITH_DURATION = {"mov", "matroska", "avi", "flv", "asf"}
"""These store their duration; for other formats FFmpeg estimates it."""
TRUNCATION_TOLERANCE_SECONDS = 1.0
MIN_UNREADABLE_SECONDS = 5.0
"""A shorter stretch without a frame is ignored: an idle camera's frames are almost as far apart."""
MIN_SKIPPED_BYTES = 4096
"""The demuxer passes over fewer bytes between packets, unless they are damaged."""
MAX_LOSS_SECONDS = 600.0
"""A longer timestamp gap without skipped bytes is the joint of two recordings."""


class FileError(UserError):
    """A file cannot be read. `reason` is the message without the file's name."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path}: {reason}")
        self.reason = reason


class TruncatedFileError(FileError):
    """Part of a file is missing or unreadable. It is raised after all readable frames."""


class FileFrameSource:
    """Reads a file only as far as each request needs. Use `read_frame` or `iterate_frames`."""

    def __init__(
        self,
        path: Path | str,
        *,
        rotate: int = 0,
        track_index: int = 0,
        start_seconds: float = 0.0,
        end_seconds: float = math.inf,
    ) -> None:
        """Opens video track `track_index`, and rotates it clockwise by `rotate` degrees.

        Only frames from `start_seconds` to `end_seconds` are decoded. They keep the times that they
        have in the whole file. Raises FileError.
        """
        self.path = Path(path)
        try:
            self._demuxer = Demuxer(open_file(self.path), rotate, track_index=track_index)
        except StreamReadError as error:
            raise FileError(self.path, str(error)) from None
        self.track_count = self._demuxer.track_count
        self.frame_rate = self._demuxer.video_stream.frame_rate
        duration = self._demuxer.container.duration
        self.estimated_duration_seconds = float(duration / av.time_base) if duration else None
        self.unreadable_ranges: list[tuple[float, float]] = []
        """The (start, end) times of each stretch so far that has no decodable frame."""
        self._start_seconds, self._end_seconds = start_seconds, end_seconds
        start_ticks = self._demuxer.stream.start_time
        tick_seconds = self._demuxer.video_stream.tick_seconds
        offset = None if start_ticks is None else -start_ticks * tick_seconds
        self._normalizer = TimestampNormalizer(1 / self.frame_rate, offset)
        self._selector = FrameSelector(GopBuffer(MAX_LAG_SECONDS))
        self._packets = self._iterate_packets()
        self._is_ended = False
        self._truncation_reason: str | None = None
        self._has_decoded_frame = False
        self._failure_range: tuple[float, float] | None = None
        """The times of the first and last packet that were due to give a frame, and gave none."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._demuxer.close()

    @property
    def latest_time(self) -> float:
        """The stream time of the newest packet that was read."""
        return max(self._normalizer.latest_time or 0.0, 0.0)

    @property
    def duration_seconds(self) -> float:
        """The duration that was read so far: after the end, that of the video."""
        return self.latest_time + 1 / self.frame_rate

    def read_frame(self, request: FrameRequest) -> Frame | None:
        """Returns the frame for `request`, or None at the end.

        At the end of a file that was not wholly readable, it raises FileError instead.
        """
        if self._start_seconds and request.earliest < self._start_seconds:
            request = FrameRequest(self._start_seconds, request.max_wait_seconds)
        deadline = request.earliest + request.max_wait_seconds
        packet = None
        while (frame := self._selector.select_frame(request, self._is_ended)) is None:
            if packet and packet.t >= deadline:
                self._record_failure(packet.t)
            if self._is_ended:
                if self._has_decoded_frame or request.is_dense:
                    self._check_complete(request.earliest)
                    return None
                request = FrameRequest(request.earliest)  # Shorter than the wait for a keyframe.
            elif packet := next(self._packets, None):
                self._selector.buffer.add_packet(packet)
            else:
                self._is_ended = True
        self._record_success()
        return frame

    def iterate_frames(self) -> Iterator[Frame]:
        """Yields every frame in presentation order, and then raises as `read_frame` does."""
        buffer = self._selector.buffer
        while self._start_seconds > self.latest_time and (packet := next(self._packets, None)):
            buffer.add_packet(packet)
        first_packets = buffer.get_packets_from(
            buffer.find_keyframe_before(self._start_seconds) or 0
        )
        video_stream = self._demuxer.video_stream
        decoder = None
        for packet in chain(first_packets, self._packets, [None]):
            if packet and packet.is_keyframe and decoder is None:
                decoder = Decoder(video_stream)
                decoder.restart(packet)
            frames = decoder.decode_packet(packet) if decoder else []
            if frames:
                self._record_success()
            elif packet:
                self._record_failure(packet.t)
            yield from (frame for frame in frames if frame.t >= self._start_seconds)
        self._check_complete(self._start_seconds)

    def _iterate_packets(self) -> Iterator[Packet]:
        """Yields the track's packets, and records gaps and truncation."""
        demuxer = self._demuxer
        end_time, end_position, is_corrupt, skipped_bytes = 0.0, 0, False, 0
        try:
            # Another track can be longer than the video, and the stated duration includes it.
            for data in demuxer.iterate_packets(all_tracks=True):
                if data.pos is not None:
                    skipped_bytes = max(skipped_bytes, data.pos - end_position)
                    end_position = max(end_position, data.pos + data.size * 11 // 10)
                is_video = data.stream is demuxer.stream
                tick_seconds = (
                    demuxer.video_stream.tick_seconds if is_video else float(data.time_base or 0)
                )
                end_ticks = (data.pts or data.dts or 0) + (data.duration or 0)
                end_time = max(end_time, end_ticks * tick_seconds)
                was_corrupt, is_corrupt = is_corrupt, data.is_corrupt
                if not is_video:
                    continue
                if skipped_bytes >= MIN_SKIPPED_BYTES:
                    self._record_gap(data, math.inf)
                elif is_corrupt or was_corrupt:
                    self._record_gap(data, MAX_LOSS_SECONDS)
                skipped_bytes = 0
                yield demuxer.video_stream.create_packet(data, self._normalizer)
                if self.latest_time >= self._end_seconds:
                    return
        except av.FFmpegError:
            self._truncation_reason = (
                f"the file is truncated or damaged after {self.duration_seconds:.1f} s"
            )
        stated_seconds = self._get_stated_duration()
        if stated_seconds and (
            is_corrupt or end_time < stated_seconds - TRUNCATION_TOLERANCE_SECONDS
        ):
            self._truncation_reason = (
                f"the file is truncated: it ends after {self.duration_seconds:.1f} "
                f"of {stated_seconds:.1f} s"
            )

    def _record_gap(self, data: Any, max_gap_seconds: float) -> None:
        """Records the time that the demuxer lost in damaged bytes before the packet `data`."""
        normalizer, ticks = self._normalizer, data.dts if data.pts is None else data.pts
        if ticks is None or normalizer.offset is None or normalizer.latest_time is None:
            return
        t = ticks * self._demuxer.video_stream.tick_seconds + normalizer.offset
        min_gap_seconds = max(MIN_UNREADABLE_SECONDS, 3 * normalizer.frame_period)
        if min_gap_seconds <= t - normalizer.latest_time <= max_gap_seconds:
            self._add_unreadable_range(normalizer.latest_time, t)
            normalizer.latest_time = t - normalizer.frame_period

    def _record_failure(self, t: float) -> None:
        start, end = self._failure_range or (t, t)
        self._failure_range = start, max(end, t)

    def _record_success(self) -> None:
        self._has_decoded_frame = True
        self._close_failure_range()

    def _close_failure_range(self) -> None:
        if self._failure_range is None:
            return
        (start, end), self._failure_range = self._failure_range, None
        # B-frames delay the decoder's output by a few packets, which is long at a low frame rate.
        if end - start >= max(MIN_UNREADABLE_SECONDS, 4 * self._normalizer.frame_period):
            self._add_unreadable_range(start, end)

    def _add_unreadable_range(self, start: float, end: float) -> None:
        if end <= self._start_seconds:
            return
        ranges = self.unreadable_ranges
        while ranges and ranges[-1][1] >= start:
            previous_start, previous_end = ranges.pop()
            start, end = min(start, previous_start), max(end, previous_end)
        ranges.append((start, end))

    def _check_complete(self, requested_time: float) -> None:
        self._close_failure_range()
        reasons = [self._truncation_reason] if self._truncation_reason else []
        is_undecodable = not self._has_decoded_frame and requested_time <= self.latest_time
        if is_undecodable and not reasons and not self._start_seconds:
            raise FileError(self.path, UNDECODABLE_MESSAGE)
        if ranges := self.unreadable_ranges:
            listed = ", ".join(f"from {start:.1f} to {end:.1f} s" for start, end in ranges[:3])
            remainder = f" and in {len(ranges) - 3} more stretches" if ranges[3:] else ""
            reasons.append(f"the video is damaged, and cannot be decoded {listed}{remainder}")
        if reasons:
            raise TruncatedFileError(self.path, "; ".join(reasons))

    def _get_stated_duration(self) -> float | None:
        demuxer = self._demuxer
        if demuxer.format_name == "avi":
            # FFmpeg shortens the duration of a truncated AVI file, but not its frame count.
            return float(demuxer.stream.frames * demuxer.video_stream.tick_seconds)
        if demuxer.format_name in FORMATS_WITH_DURATION:
            return self.estimated_duration_seconds
        return None
