"""A fork server whose pipelines read the number in each frame of `video.write_video`.

A result gives that number and the pipeline's counters in `engine_reason`, as JSON. The number
also selects the behavior. With FAKE_GPU in the environment, provider `cuda` runs on the CPU.
"""

import json
import os
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from firewatchd.core.frame_request import FrameRequest
from firewatchd.core.results import FrameResult, HazardDetection
from firewatchd.daemon import scheduler, startup_queue
from firewatchd.daemon.ipc.worker_messages import WorkerKind
from firewatchd.daemon.workers import analysis_worker, fork_server_main
from firewatchd.inference import failover_session, providers
from tests.support.video import read_frame_number

FIRE, BUSY, BROKEN, SLOW = 1000, 2000, 2500, 3000
"""The first frame number that alarms, takes most of a worker's time, raises, or is overdue."""


class FakePipeline:
    def __init__(self, settings, models, reference_view):
        self.request = FrameRequest(0, 2)
        self.reference_view = reference_view
        self._settings, self._models = settings, models
        self._reset_count = self._frame_count = 0

    def process_frame(self, frame):
        number = read_frame_number(frame)
        if number >= SLOW:
            time.sleep(scheduler.OVERLOAD_WAIT_SECONDS + 1)
        elif number >= BROKEN:
            raise ValueError("a broken pipeline")
        elif number >= BUSY:
            time.sleep(0.2)
        self._models.get_detector().detect_full_frame(frame, 0.5)
        self.reference_view = self.reference_view or f"view {number}".encode()
        self._frame_count += 1
        fields = {
            "number": number,
            "pid": os.getpid(),
            "view": self.reference_view.decode(),
            "sensitivity": self._settings.get_sensitivity("flame"),
            "frame_count": self._frame_count,
            "reset_count": self._reset_count,
        }
        is_fire = FIRE <= number < BUSY
        self.request = FrameRequest(frame.t + 0.2, 0 if is_fire else 2)
        alarm = HazardDetection("flame", "alarm", 0.9, (100, 80, 200, 160))
        detections = (alarm,) if is_fire else ()
        return FrameResult(
            frame.t, frame.resolution_wh, detections, engine_reason=json.dumps(fields)
        )

    def update_settings(self, settings):
        self._settings = settings

    def reset_tracks(self):
        self._reset_count += 1

    def accept_view(self):
        self.reference_view = None

    def dump_alarm_sample(self):
        return b"a sample"


class FakePipelineFactory:
    def __init__(self, models):
        self._models = models
        while Path(os.environ["FAKE_HANG_FILE"]).exists():
            time.sleep(0.1)

    def create_pipeline(self, settings, paths, reference_view):
        adaptation = SimpleNamespace(refresh=lambda: None)
        return FakePipeline(settings, self._models, reference_view), adaptation


if __name__ == "__main__":
    scheduler.OVERLOAD_WAIT_SECONDS = 1.0
    startup_queue.MAX_WAIT_SECONDS = 2.0
    analysis_worker.HEARTBEAT_INTERVAL_SECONDS = 0.25
    failover_session.PROVIDER_RETRY_SECONDS = (1.0, 1.0)
    if "FAKE_GPU" in os.environ:
        providers.PROVIDER_NAMES["cuda"] = providers.PROVIDER_NAMES["cpu"]
    run_worker = partial(analysis_worker.run_analysis_worker, create_factory=FakePipelineFactory)
    fork_server_main.run_fork_server(
        {**fork_server_main.ENTRY_POINTS, WorkerKind.ANALYSIS: run_worker}
    )
