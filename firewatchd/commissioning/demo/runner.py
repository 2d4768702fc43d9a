"""The real daemon with default settings, an embedded broker, and a subscriber that prints."""

import math
import os
import signal
import socket
import sys
import tempfile
import time
from pathlib import Path
from threading import Event, Thread

from ruamel.yaml import YAML

from firewatchd.capture.file_source import FileFrameSource
from firewatchd.commissioning.demo import synthetic_scenes
from firewatchd.commissioning.demo.broker import HOST, find_free_port, run_embedded_broker
from firewatchd.commissioning.demo.subscriber import DemoSubscriber
from firewatchd.config.loader import load_config
from firewatchd.core.errors import UsageError, UserError
from firewatchd.core.frame_request import FrameRequest
from firewatchd.daemon.supervisor import run_daemon
from firewatchd.daemon.worker_manager import WorkerManager

NODE_NAME = "demo"
IGNITION_SECONDS = 3.0
STORE_LOOP_SECONDS = 20.0
ALARM_TIMEOUT_SECONDS = 30.0
"""How long `--once` waits after the end of a video, or while no camera is monitored."""
URL_VARIABLE = "FIREWATCHD_DEMO_URL"
"""Keeps a camera's password out of the configuration file."""


def run_demo(source: str | None, stop_at_alarm: bool) -> None:
    """Runs on `source`, a video file or a URL, or on two rendered cameras, until interrupted."""
    with (
        tempfile.TemporaryDirectory(prefix="firewatchd-demo-") as directory_name,
        run_embedded_broker() as broker_port,
    ):
        directory, console_port = Path(directory_name), find_free_port()
        urls, duration_seconds = (
            _prepare_user_camera(source, stop_at_alarm) if source else _render_cameras(directory)
        )
        settings = {
            "node": NODE_NAME,
            "state_dir": "state",
            "log_level": "error",
            "mqtt": {"url": f"mqtt://{HOST}:{broker_port}"},
            "console": {"listen": f"{HOST}:{console_port}"},
            "cameras": {camera_id: {"url": url} for camera_id, url in urls.items()},
        }
        YAML().dump(settings, config_path := directory / "firewatchd.yaml")
        try:
            config = load_config(config_path)
        except UsageError as error:  # The user wrote no file, so the message names none.
            raise UsageError(str(error).partition(": ")[2]) from None
        _print_notice(f"Broker:  mqtt://{HOST}:{broker_port}")
        with DemoSubscriber(HOST, broker_port, NODE_NAME) as subscriber:
            stopped = Event()
            Thread(target=_announce_console, args=(console_port, stopped), daemon=True).start()
            if stop_at_alarm:
                arguments = subscriber, duration_seconds, stopped
                Thread(target=_stop_after_alarm, args=arguments, daemon=True).start()
            try:
                run_daemon(config, config_path, WorkerManager)
            finally:
                stopped.set()
    if stop_at_alarm and not subscriber.alarm_received.is_set():
        raise UserError("no alarm was raised")


def _render_cameras(directory: Path) -> tuple[dict[str, str], float]:
    """Returns the URLs by camera id, and the duration in seconds of the video with the fire."""
    _print_notice(
        "Two cameras show rendered scenes, not real footage. "
        f'A fire starts in "store" after {IGNITION_SECONDS:g} s; "yard" has none.'
    )
    store_scene = synthetic_scenes.create_store_scene(IGNITION_SECONDS)
    synthetic_scenes.render_video(directory / "store.mp4", store_scene, STORE_LOOP_SECONDS)
    yard_scene, yard_seconds = (
        synthetic_scenes.create_yard_scene(),
        synthetic_scenes.YARD_LOOP_SECONDS,
    )
    synthetic_scenes.render_video(directory / "yard.mp4", yard_scene, yard_seconds)
    return {"store": "store.mp4", "yard": "yard.mp4"}, STORE_LOOP_SECONDS


def _prepare_user_camera(source: str, needs_duration: bool) -> tuple[dict[str, str], float]:
    """Returns the URL by camera id, and the video's duration in seconds (inf: not known)."""
    duration_seconds = math.inf
    if "://" not in source:
        with FileFrameSource(source) as file_source:
            file_source.read_frame(FrameRequest(0.0))
            if needs_duration:
                file_source.read_frame(FrameRequest(math.inf))
                duration_seconds = file_source.duration_seconds
        source = str(Path(source).absolute())
        _print_notice("The video plays in real time, in a loop.")
    os.environ[URL_VARIABLE] = source
    return {"camera": f"${{{URL_VARIABLE}}}"}, duration_seconds


def _announce_console(port: int, stopped: Event) -> None:
    while not stopped.wait(0.1):
        with socket.socket() as probe:
            if probe.connect_ex((HOST, port)) == 0:
                _print_notice(f"Console: http://{HOST}:{port}/  (Ctrl-C stops the demo)")
                return


def _stop_after_alarm(subscriber: DemoSubscriber, duration_seconds: float, stopped: Event) -> None:
    """Stops the daemon at the alarm, or once none can be expected."""
    started_at = monitored_at = time.monotonic()
    while not subscriber.alarm_received.wait(0.2) and not stopped.is_set():
        now = time.monotonic()
        if subscriber.payload_by_topic.get("fault") == "0":
            monitored_at = now
        if now > min(started_at + duration_seconds, monitored_at) + ALARM_TIMEOUT_SECONDS:
            break
    if not stopped.is_set():
        os.kill(os.getpid(), signal.SIGTERM)


def _print_notice(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
