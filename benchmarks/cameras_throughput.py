"""The frames a second that saturated analysis workers process.

Run as a module, this is a fork server whose pipelines scan every frame instead of one in 1.5 s.
The video is small and has only keyframes, so that analysis and not decoding is the limit.
"""

import asyncio
import time
from dataclasses import replace
from functools import partial

import uvloop

from firewatchd.config.node import NodeConfig
from firewatchd.daemon.fork_server import ForkServer
from firewatchd.daemon.worker_manager import WorkerManager
from tests.support.video import run_ffmpeg

CAMERA_COUNT = 24
FRAME_RATE = 25
WARM_UP_SECONDS = 2
START_TIMEOUT_SECONDS = 20
"""Saturated workers may keep some cameras waiting, which does not change the total."""


class FrameCounter:
    """A `WorkerListener` that counts results."""

    def __init__(self):
        self.frame_count, self.camera_ids = 0, set()

    def handle_frame_result(self, camera_id, result):
        self.frame_count += 1
        self.camera_ids.add(camera_id)

    def __getattr__(self, name):
        return lambda *_: None


def measure_throughput(directory, scene_path, worker_count, seconds):
    """Returns the frames a second of `worker_count` workers."""
    video_path = scene_path.with_suffix(".intra.mp4")
    if not video_path.exists():
        options = "-vf scale=640:360 -c:v libx264 -g 1 -tune fastdecode -crf 28"
        run_ffmpeg("-i", scene_path, *options.split(), video_path)
    directory.mkdir()
    cameras = {}
    for index in range(CAMERA_COUNT):
        (path := directory / f"c{index}.mp4").write_bytes(video_path.read_bytes())
        cameras[path.stem] = {"url": str(path)}
    mqtt = {"url": "mqtt://127.0.0.1:1"}
    config = NodeConfig(
        node="bench", state_dir=directory, mqtt=mqtt, workers=worker_count, cameras=cameras
    )

    async def count_frames():
        counter = FrameCounter()
        manager = WorkerManager(config, counter, ForkServer(__name__))
        try:
            await manager.start()
            deadline = time.monotonic() + START_TIMEOUT_SECONDS
            while len(counter.camera_ids) < CAMERA_COUNT and time.monotonic() < deadline:
                await asyncio.sleep(0.1)
            await asyncio.sleep(WARM_UP_SECONDS)
            counter.frame_count = 0
            await asyncio.sleep(seconds)
            return counter.frame_count / seconds
        finally:
            await manager.stop()

    return uvloop.run(count_frames())


def run_fork_server():
    from firewatchd.daemon.workers import fork_server_main, pipeline_factory
    from firewatchd.pipeline.parameters import DEFAULT_PARAMETERS

    interval_seconds = 1 / FRAME_RATE
    sampling = replace(
        DEFAULT_PARAMETERS.sampling,
        full_scan_interval_seconds=interval_seconds,
        min_interval_seconds=interval_seconds,
    )
    parameters = replace(DEFAULT_PARAMETERS, sampling=sampling)
    pipeline_factory.CameraPipeline = partial(
        pipeline_factory.CameraPipeline, parameters=parameters
    )
    fork_server_main.run_fork_server()


if __name__ == "__main__":
    run_fork_server()
