"""Drives a LiveFrameSource as the capture worker does: it polls again only when woken."""

import threading
import time

from firewatchd.capture.live_source import LiveFrameSource
from firewatchd.capture.stream_config import StreamConfig
from firewatchd.core.frame_request import FrameRequest
from firewatchd.pipeline.stream_pair_monitor import StreamPairMonitor
from tests.support.ports import wait_until

TIMEOUT_SECONDS = 60


class FrameConsumer:
    """Takes one or two StreamConfigs or addresses. Use it in `with`."""

    def __init__(self, *streams):
        self._wakeup = threading.Event()
        configs = [s if isinstance(s, StreamConfig) else StreamConfig(str(s)) for s in streams]
        self.source = LiveFrameSource(configs, self._wakeup.set, StreamPairMonitor())
        self.t = -100

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.source.close()

    def get_frame(self, request):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (frame := self.source.poll_frame(request)):
            is_woken = self._wakeup.wait(deadline - time.monotonic())
            assert is_woken and time.monotonic() < deadline, (request, self.source.get_health())
            self._wakeup.clear()
        self.t = frame.t
        return frame

    def get_idle_frame(self):
        return self.get_frame(FrameRequest(self.t + 0.2, 2))

    def wait_for_frame(self, condition):
        return wait_until(lambda: condition(f := self.get_idle_frame()) and f, TIMEOUT_SECONDS)

    def wait_for_failure(self, text=""):
        """Returns the first stream's report once it has a reason, and `text` in its detail."""

        def get_failure():
            report = self.source.get_health()[0]
            return report.reason and text in report.detail and report

        return wait_until(get_failure, TIMEOUT_SECONDS)
