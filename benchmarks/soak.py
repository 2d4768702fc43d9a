"""Cameras that keep reconnecting: memory, threads and file descriptors must stay constant.

    python -m benchmarks.soak [--minutes 30] [--cameras 8]

Each camera's stream ends or stalls every 10 to 20 seconds. The first and the last third of the
samples after a warm-up are compared. Exits 1 on growth, a worker's restart or an alarm.
"""

import argparse
import random
import statistics
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks.markdown import print_table
from firewatchd.commissioning.demo import synthetic_scenes
from tests.support.daemon import DaemonProcess
from tests.support.mediamtx import MediaMtx, Recording
from tests.support.mosquitto import Mosquitto

WARM_UP_SECONDS = 45
SAMPLE_INTERVAL_SECONDS = 5
RESOURCE_NAMES = ("PSS, MB", "Threads", "File descriptors")
MAX_MEMORY_GROWTH = 1.05


def sample_resources(daemon):
    processes = daemon.list_processes()
    return (
        sum(process.memory_full_info().pss for process in processes) / 1e6,
        sum(process.num_threads() for process in processes),
        sum(process.num_fds() for process in processes),
    )


def interrupt_streams(server, daemon, recording, publishers, seconds):
    """Returns the resource samples and the number of interruptions. All streams end up running."""
    rng, started_at = random.Random(1), time.monotonic()
    change_at = {camera_id: rng.uniform(5, 15) for camera_id in publishers}
    samples, interruption_count = [], 0
    while (now := time.monotonic() - started_at) < seconds:
        for camera_id, publisher in publishers.items():
            if now < change_at[camera_id]:
                continue
            if publisher.is_paused or not publisher.is_alive():
                publisher.stop()
                publishers[camera_id] = server.publish_file(camera_id, recording)
                change_at[camera_id] = now + rng.uniform(7, 14)
            else:
                interruption_count += 1
                publisher.is_paused = rng.random() < 0.3
                change_at[camera_id] = now + (7 if publisher.is_paused else rng.uniform(0.5, 3))
                if not publisher.is_paused:
                    publisher.stop()
        if now > WARM_UP_SECONDS + len(samples) * SAMPLE_INTERVAL_SECONDS:
            samples.append(sample_resources(daemon))
        time.sleep(0.2)
    for camera_id, publisher in publishers.items():
        publisher.stop()
        server.publish_file(camera_id, recording)
    return samples, interruption_count


def run_soak(directory, camera_count, seconds):
    """Returns the samples, and the counts of interruptions, restarted workers and alarms."""
    scene, scene_seconds = synthetic_scenes.create_yard_scene(), synthetic_scenes.YARD_LOOP_SECONDS
    recording = Recording(synthetic_scenes.render_video(directory / "v.mp4", scene, scene_seconds))
    with MediaMtx(directory) as server, Mosquitto(directory) as broker:
        publishers = {f"c{n}": server.publish_file(f"c{n}", recording) for n in range(camera_count)}
        cameras = {camera_id: {"url": each.url} for camera_id, each in publishers.items()}
        panel = broker.connect_panel()
        settings = {"mqtt": {"url": broker.url}, "cameras": cameras}
        with DaemonProcess(directory / "node", settings) as daemon:
            panel.wait_for_payload("fault", "0", 60)
            first_processes = set(daemon.list_processes())
            samples, interruptions = interrupt_streams(
                server, daemon, recording, publishers, seconds
            )
            time.sleep(SAMPLE_INTERVAL_SECONDS)
            panel.wait_for_payload("fault", "0", 60)
            restart_count = len(first_processes - set(daemon.list_processes()))
            daemon.log = ""
            return samples, interruptions, restart_count, len(panel.get_events("alarm"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--cameras", type=int, default=8)
    options = parser.parse_args()
    if options.minutes * 60 < WARM_UP_SECONDS + 4 * SAMPLE_INTERVAL_SECONDS:
        parser.error("--minutes is too short to compare the start with the end")
    with tempfile.TemporaryDirectory() as name, redirect_stdout(sys.stderr):
        samples, interruptions, restarts, alarms = run_soak(
            Path(name), options.cameras, options.minutes * 60
        )
    third = len(samples) // 3
    first, last = (
        [statistics.median(values) for values in zip(*part, strict=True)]
        for part in (samples[:third], samples[-third:])
    )
    print(
        f"{options.cameras} cameras, {options.minutes:g} minutes, {interruptions} interruptions: "
        f"{restarts} workers restarted, {alarms} alarms.\n"
    )
    rows = zip(RESOURCE_NAMES, map(round, first), map(round, last), strict=True)
    print_table(("Resource", "First third", "Last third"), *rows)
    # A camera that is between two connections has one socket fewer.
    limits = first[0] * MAX_MEMORY_GROWTH, first[1] + 1, first[2] + options.cameras
    has_grown = any(value > limit for value, limit in zip(last, limits, strict=True))
    sys.exit(int(has_grown or restarts > 0 or alarms > 0))


if __name__ == "__main__":
    main()
