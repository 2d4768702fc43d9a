"""Measures a daemon, a peer design and `doctor` on live streams."""

import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, redirect_stdout, suppress
from dataclasses import dataclass
from itertools import batched, cycle
from statistics import fmean

import psutil

from benchmarks.cameras_scenes import IGNITION_SECONDS
from tests.support.browser import ConsoleClient, launch_chromium
from tests.support.daemon import ROOT, DaemonProcess, run_firewatchd
from tests.support.mosquitto import Mosquitto
from tests.support.ports import wait_until

FRAME_RATE = 25
SETTLE_SECONDS = 12
"""For the packet buffers to fill, and for each scene's lamps to be verified."""
MAX_DELAY_SECONDS = 6.0
ALARM_TIMEOUT_SECONDS = 9.0
CONSOLE_VIEWPORT = {"width": 1920, "height": 1600}
PROCESS_ROLES = {"fw-capture": "capture", "fw-analysis": "analysis", "fw-inference": "analysis"}


@dataclass
class PeerCost:
    cpu_ms: float
    """Per camera and second."""
    pss_mb: float


@dataclass
class NodeRun:
    camera_count: int
    cpu_ms_by_role: Counter
    """Per second, for all cameras."""
    pss_mb: float
    alarm_delays: list[float | None]
    fault_reasons: list[str]
    false_alarm_count: int

    @property
    def cpu_ms_per_camera(self):
        return sum(self.cpu_ms_by_role.values()) / self.camera_count

    @property
    def is_held(self):
        """Whether both fires alarmed in time, with no fault from the start."""
        is_in_time = all(delay and delay <= MAX_DELAY_SECONDS for delay in self.alarm_delays)
        return is_in_time and not self.fault_reasons


def get_cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def get_pss_mb(processes):
    pss_bytes = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            pss_bytes += process.memory_full_info().pss
    return pss_bytes / 1e6


def measure_peer(design, model_path, urls, seconds):
    """Runs one process a stream, two a core at a time. The cost is per second of decoded video."""

    def sample_peer(peer):
        frame_count = int(wait_until(peer.stdout.read).split()[-1])
        return get_cpu_seconds(peer), frame_count / FRAME_RATE

    cpu_ms, pss_mb = [], []
    for url_batch in batched(urls, 2 * (os.cpu_count() or 1), strict=False):
        with ExitStack() as stack:
            peers = []
            for url in url_batch:
                command = [sys.executable, "-m", "benchmarks.cameras_peer", design, url, model_path]
                output = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
                peers.append(stack.enter_context(psutil.Popen(command, cwd=ROOT, **output)))
                stack.callback(peers[-1].kill)
            for peer in peers:
                peer.stdout.readline()
                os.set_blocking(peer.stdout.fileno(), False)
            time.sleep(1)
            first_samples = [sample_peer(peer) for peer in peers]
            time.sleep(seconds)
            for peer, (first_cpu, first_video) in zip(peers, first_samples, strict=True):
                last_cpu, last_video = sample_peer(peer)
                cpu_ms.append(1000 * (last_cpu - first_cpu) / (last_video - first_video))
                pss_mb.append(get_pss_mb([peer]))
    return PeerCost(fmean(cpu_ms), fmean(pss_mb))


def create_cameras(urls, camera_count):
    """Returns the `cameras` key. The query makes each URL unique, and mediamtx ignores it."""
    numbered_urls = zip(range(camera_count), cycle(urls), strict=False)
    return {f"c{index}": {"url": f"{url}?camera={index}"} for index, url in numbered_urls}


def measure_node(directory, shared_urls, fire_sources, camera_count, seconds, console_mode):
    """Monitors fire-free cameras for `seconds`, then starts a fire on the first two at once.

    `fire_sources` holds (publisher, fire-free recording, fire recording) for each of the two.
    """
    cameras = create_cameras(shared_urls, camera_count)
    fires = {}
    for camera_id, (publisher, negative, fire) in zip(cameras, fire_sources, strict=False):
        cameras[camera_id], fires[camera_id] = {"url": publisher.url}, (publisher, fire)
        publisher.play_file(negative)
    with Mosquitto(directory) as broker, redirect_stdout(sys.stderr), ExitStack() as stack:
        panel = broker.connect_panel()
        settings = {"mqtt": {"url": broker.url}, "cameras": cameras, "log_level": "warning"}
        if console_mode:
            settings["console"] = (console := ConsoleClient()).settings
        daemon = stack.enter_context(DaemonProcess(directory / "node", settings))

        def has_started():
            states = (panel.get_state(camera_id).get("state") for camera_id in cameras)
            return not {None, "starting"} & set(states)

        wait_until(has_started, 120)
        if console_mode == "open":
            browser = stack.enter_context(launch_chromium())
            browser.new_page(viewport=CONSOLE_VIEWPORT).goto(console.url)
        time.sleep(SETTLE_SECONDS)
        cpu_ms_by_role = measure_cpu_by_role(daemon.list_processes(), seconds)
        pss_mb = get_pss_mb(daemon.list_processes())
        false_alarm_count = len(panel.get_events("alarm"))
        for camera_id in fires:
            if panel.latest.get(f"{camera_id}/alarm") == "1":
                panel.send_command("reset", camera_id)
                panel.wait_for_payload(f"{camera_id}/alarm", "0")
        alarm_delays = measure_alarm_delays(panel, fires)
        reasons = sorted({event["reason"] for event in panel.get_events("fault")})
    return NodeRun(camera_count, cpu_ms_by_role, pss_mb, alarm_delays, reasons, false_alarm_count)


def measure_cpu_by_role(processes, seconds):
    """Leaves out a worker that exits. Its fault marks the run as not held."""
    started_at, first_samples, cpu_ms_by_role = time.monotonic(), {}, Counter()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            first_samples[process] = get_cpu_seconds(process)
    time.sleep(seconds)
    for process, first_sample in first_samples.items():
        with suppress(psutil.NoSuchProcess):
            cpu_ms = 1000 * (get_cpu_seconds(process) - first_sample)
            role = PROCESS_ROLES.get(process.name(), "supervisor")
            cpu_ms_by_role[role] += cpu_ms / (time.monotonic() - started_at)
    return cpu_ms_by_role


def measure_alarm_delays(panel, fires):
    """Returns the seconds from each fire's first frame on the wire to its alarm at the panel."""
    for publisher, recording in fires.values():
        publisher.play_file(recording)
    alarmed_at, deadline = {}, time.monotonic() + max(IGNITION_SECONDS) + ALARM_TIMEOUT_SECONDS
    while len(alarmed_at) < len(fires) and time.monotonic() < deadline:
        for camera_id in fires:
            if panel.latest.get(f"{camera_id}/alarm") == "1":
                alarmed_at.setdefault(camera_id, time.monotonic())
        time.sleep(0.02)
    delays = []
    for (camera_id, (publisher, _)), ignition in zip(fires.items(), IGNITION_SECONDS, strict=False):
        ignited_at = publisher.playing_since + ignition
        delays.append(alarmed_at[camera_id] - ignited_at if camera_id in alarmed_at else None)
    return delays


def read_doctor_estimate(directory, urls):
    """Returns the number of cameras like these that `doctor` expects the machine to hold."""
    with Mosquitto(directory) as broker:
        settings = {"node": "bench", "state_dir": str(directory / "doctor-state")}
        settings |= {"mqtt": {"url": broker.url}, "cameras": create_cameras(urls, len(urls))}
        (path := directory / "doctor.yaml").write_text(json.dumps(settings))
        output = run_firewatchd("doctor", "-c", path, cwd=ROOT).stdout
    print(output[output.find("capacity") :], file=sys.stderr)
    estimate = re.search(r"about (\d+) cameras", output)
    return estimate and int(estimate[1])
