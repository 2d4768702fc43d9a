"""The last few seconds of a stream, still compressed."""

import math
from collections import deque
from itertools import islice

from firewatchd.capture.video_stream import Packet

MAX_BYTES = 32 << 20
MAX_PACKETS = 10_000


class GopBuffer:
    """Holds the whole GOPs that cover `retention_seconds`. Packets are indexed in arrival order.

    Past MAX_BYTES or MAX_PACKETS it drops the oldest GOP, or the oldest packets of the only one.
    """

    def __init__(self, retention_seconds: float) -> None:
        self.retention_seconds = retention_seconds
        self.latest_time = -math.inf
        """The stream time of the newest packet."""
        self.start_index = 0
        self.end_index = 0
        """The buffer holds `range(start_index, end_index)`."""
        self.keyframe_indices: deque[int] = deque()
        self.byte_count = 0
        self._packets: deque[Packet] = deque()

    def __getitem__(self, index: int) -> Packet:
        if index < self.start_index:
            raise IndexError(index)
        return self._packets[index - self.start_index]

    def __len__(self) -> int:
        return len(self._packets)

    def add_packet(self, packet: Packet) -> None:
        """Appends `packet`, unless it precedes the first keyframe of its stream."""
        packets = self._packets
        if packet.is_keyframe:
            self.keyframe_indices.append(self.end_index)
        elif not packets or packets[-1].video_stream is not packet.video_stream:
            return
        packets.append(packet)
        self.end_index += 1
        self.byte_count += packet.size
        if packet.t > self.latest_time:
            self.latest_time = packet.t
        if packet.is_keyframe:
            self._drop_expired_gops()
        while packets and (self.byte_count > MAX_BYTES or len(packets) > MAX_PACKETS):
            later_keyframes = (i for i in self.keyframe_indices if i > self.start_index)
            self._drop_before(next(later_keyframes, self.start_index + 1))

    def find_keyframe_before(self, t: float) -> int | None:
        """Returns the index of the last keyframe at or before `t`, else of the oldest one."""
        indices = self.keyframe_indices
        return next((i for i in reversed(indices) if self[i].t <= t), next(iter(indices), None))

    def get_packets_from(self, index: int) -> list[Packet]:
        return list(islice(self._packets, max(index - self.start_index, 0), None))

    def _drop_expired_gops(self) -> None:
        oldest_time = self.latest_time - self.retention_seconds
        index = self.find_keyframe_before(oldest_time)
        if index is not None and self[index].t <= oldest_time:
            self._drop_before(index)

    def _drop_before(self, index: int) -> None:
        for _ in range(index - self.start_index):
            self.byte_count -= self._packets.popleft().size
        self.start_index = index
        while self.keyframe_indices and self.keyframe_indices[0] < index:
            self.keyframe_indices.popleft()
