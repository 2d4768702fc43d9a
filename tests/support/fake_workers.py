"""Runs the real supervisor with workers that report a scripted scene in place of video.

A camera's scene is the content of its CAMERA.scene file: a key of SCENE_DETECTIONS (default:
quiet), `blind` (the stream is lost) or `hang` (all workers stop). Its evidence is a copy of any
.jpg, .mp4 or .npz file that the test has put beside the scene files. Each call from the supervisor
is logged to standard error as `workers: METHOD CAMERA`.
"""

import asyncio
import sys
from pathlib import Path

from firewatchd.config.loader import load_config
from firewatchd.core.health import Component, ComponentHealth
from firewatchd.core.results import FrameResult, HazardDetection
from firewatchd.daemon.supervisor import run_daemon

_FLAME = HazardDetection("flame", "alarm", 0.9, (10, 20, 30, 40), "bay", {"flicker": 0.7})
SCENE_DETECTIONS = {
    "quiet": (),
    "glow": (HazardDetection("flame", "prealarm", 0.5, (10, 20, 30, 40)),),
    "flame": (_FLAME,),
    "two_flames": (_FLAME, HazardDetection("flame", "alarm", 0.8, (90, 20, 120, 40), "racks")),
    "smoke": (HazardDetection("smoke", "alarm", 0.8, (0, 0, 90, 90)),),
}
STREAM_LOST = ComponentHealth.failed(Component.MAIN_STREAM, "no_frames", "the stream ended.")


def create_frame_result(scene, failure=None, **fields):
    """Returns a result in which every component is OK, except that of the report `failure`."""
    health = tuple(
        failure if failure and failure.component == component else ComponentHealth.ok(component)
        for component in Component
    )
    return FrameResult(0.0, (640, 360), SCENE_DETECTIONS[scene], health=health, **fields)


def _log_call(*words):
    print("workers:", *words, file=sys.stderr)


class FakeWorkers:
    def __init__(self, config, listener):
        self._config, self._listener = config, listener
        self._directory = config.state_dir.parent
        self._open_ids = set()
        self.masks = {}
        self._task = None

    async def start(self):
        self._listener.set_provider("CPUExecutionProvider")
        self._task = asyncio.create_task(self._report_scenes())

    async def stop(self):
        if self._task:
            self._task.cancel()

    async def apply_config(self, config):
        self._config = config
        self._open_ids &= config.cameras.keys()
        _log_call("apply_config")

    def start_camera(self, camera_id):
        self._open_ids.add(camera_id)

    def stop_camera(self, camera_id):
        self._open_ids.discard(camera_id)

    def update_settings(self, camera_id, settings):
        if self.masks.get(camera_id, []) != sorted(settings.masks):
            self.masks[camera_id] = sorted(settings.masks)
            _log_call("update_settings", camera_id, self.masks[camera_id])

    def reset_tracks(self, camera_id):
        _log_call("reset_tracks", camera_id)

    def accept_view(self, camera_id):
        _log_call("accept_view", camera_id)

    def record_evidence(self, camera_id, snapshot_path, clip_path, result=None):
        snapshot_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        paths = [snapshot_path.with_suffix(".sample.npz"), clip_path] if clip_path else []
        for path in (*paths, snapshot_path):
            placeholder = f"a {path.suffix} of {camera_id}".encode()
            path.write_bytes(self._read_fixture(path.suffix) or placeholder)
            self._listener.handle_file_saved(camera_id, path)

    async def get_preview(self, camera_id, captioned=False):
        return self._read_fixture(".jpg")

    def _read_fixture(self, suffix):
        return next((path.read_bytes() for path in self._directory.glob(f"*{suffix}")), None)

    def _read_scene(self, camera_id):
        path = self._directory / f"{camera_id}.scene"
        return path.read_text() if path.exists() else "quiet"

    async def _report_scenes(self):
        while True:
            scenes = {camera_id: self._read_scene(camera_id) for camera_id in self._config.cameras}
            if "hang" not in scenes.values():
                self._listener.record_heartbeat()
                for camera_id, scene in scenes.items():
                    if camera_id not in self._open_ids:
                        continue
                    if scene == "blind":
                        self._listener.handle_health(camera_id, [STREAM_LOST])
                    else:
                        self._listener.handle_frame_result(camera_id, create_frame_result(scene))
            await asyncio.sleep(0.1)


if __name__ == "__main__":
    config_path = Path(sys.argv[1])
    run_daemon(load_config(config_path, skip_invalid_cameras=True), config_path, FakeWorkers)
