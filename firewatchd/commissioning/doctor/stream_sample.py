"""Records a few seconds of a camera's streams, with the daemon's own reader."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from firewatchd.capture.gop_buffer import MAX_BYTES
from firewatchd.capture.packet_reader import PacketReader
from firewatchd.capture.stream_config import StreamConfig
from firewatchd.capture.video_stream import Packet, StreamReadError

MIN_SAMPLE_SECONDS, MAX_SAMPLE_SECONDS = 4.0, 12.0
"""A sample lasts the minimum, or up to the maximum until it has two keyframes."""
MIN_PAIR_SAMPLE_SECONDS = 8.0
"""Comparing two streams takes more keyframes."""
TIMEOUT_SECONDS = 30.0
POLL_SECONDS = 0.2
CODEC_NAMES = {"h264": "H.264", "hevc": "H.265"}


@dataclass(frozen=True, slots=True)
class StreamSample:
    packets: list[Packet]
    """The first is a keyframe."""
    cpu_seconds: float
    """Spent on receiving them."""

    @property
    def duration_seconds(self) -> float:
        return max(packet.t for packet in self.packets) - self.packets[0].t

    @property
    def keyframe_interval_seconds(self) -> float | None:
        """The longest interval, or None without a second keyframe."""
        times = [packet.t for packet in self.packets if packet.is_keyframe]
        return max((later - earlier for earlier, later in pairwise(times)), default=None)

    @property
    def frame_rate(self) -> float:
        return (len(self.packets) - 1) / self.duration_seconds

    def format_summary(self, resolution_wh: tuple[int, int]) -> str:
        codec_name = self.packets[0].video_stream.codec_name
        byte_count = sum(packet.size for packet in self.packets[:-1])
        interval = self.keyframe_interval_seconds
        return (
            f"{CODEC_NAMES.get(codec_name, codec_name.upper())}, "
            f"{resolution_wh[0]}x{resolution_wh[1]}, {self.frame_rate:.0f} fps, "
            f"{byte_count * 8 / self.duration_seconds / 1e6:.1f} Mbit/s, keyframes "
            + (
                f"every {interval:.1f} s"
                if interval
                else f"over {self.duration_seconds:.0f} s apart"
            )
        )


class _StreamRecorder:
    def __init__(self, config: StreamConfig, label: str) -> None:
        self.packets: list[Packet] = []
        self._label = label
        self._reader = PacketReader(config, wake=lambda: None)
        self._reader.start()
        self._cpu_clock = time.pthread_getcpuclockid(self._reader.ident or 0)
        self._start_cpu_seconds = 0.0

    def receive_packets(self) -> None:
        if self._reader.error:
            raise self._create_error(str(self._reader.error))
        if not self.packets:
            self._start_cpu_seconds = time.clock_gettime(self._cpu_clock)
        for packet in self._reader.take_packets():
            if self.packets or packet.is_keyframe:
                self.packets.append(packet)

    def has_recorded(self, min_seconds: float) -> bool:
        if not (packets := self.packets):
            return False
        keyframe_count = sum(packet.is_keyframe for packet in packets)
        required_seconds = min_seconds if keyframe_count > 1 else MAX_SAMPLE_SECONDS
        is_long_enough = packets[-1].t - packets[0].t >= required_seconds
        return is_long_enough or sum(packet.size for packet in packets) > MAX_BYTES

    def create_sample(self) -> StreamSample:
        cpu_seconds = time.clock_gettime(self._cpu_clock) - self._start_cpu_seconds
        sample = StreamSample(self.packets, cpu_seconds)
        if not self.packets or not sample.duration_seconds:
            raise self._create_error(
                "no keyframe with video after it arrived. In the camera, turn off its smart codec "
                "and set a keyframe every 2 s"
            )
        return sample

    def stop(self) -> None:
        self._reader.stop()

    def _create_error(self, cause: str) -> StreamReadError:
        return StreamReadError(f"{self._label}{self._reader.config.display_address}: {cause}.")


def sample_streams(configs: Sequence[StreamConfig]) -> list[StreamSample]:
    """Records the main stream and any substream at the same time.

    Raises StreamReadError, with the address and the fix, at the first failure of a connection.
    """
    min_seconds = MIN_PAIR_SAMPLE_SECONDS if len(configs) > 1 else MIN_SAMPLE_SECONDS
    recorders = [_StreamRecorder(configs[0], "")]
    deadline = time.monotonic() + TIMEOUT_SECONDS
    try:
        while time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            for recorder in recorders:
                recorder.receive_packets()
            # The substream waits, since a second rejected login brings a lockout closer.
            if recorders[0].packets and len(recorders) < len(configs):
                recorders.append(_StreamRecorder(configs[1], "its substream at "))
            if all(recorder.has_recorded(min_seconds) for recorder in recorders):
                break
        return [recorder.create_sample() for recorder in recorders]
    finally:
        for recorder in recorders:
            recorder.stop()
