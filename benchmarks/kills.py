"""Kills, freezes and partitions a standby pair and its broker, in a seeded order.

    python -m benchmarks.kills [--kills 100] [--round-size 10] [--seed 1] [--video]

Each round waits for the handbacks and latches an alarm. Its first failure then takes a node away
for long enough to time a takeover, and many of the others hit a system that is still recovering.
A camera counts as monitored while its frame counter rises on the Modbus port of a node that is not
partitioned. With `--video`, the nodes analyze real RTSP streams, and workers and the RTSP server
are killed too. Without it, the supervisors, journals and outputs are real and the workers are
fakes. Exits 1 on any violation.
"""

import argparse
import itertools
import json
import logging
import random
import signal
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, redirect_stdout, suppress
from datetime import datetime
from pathlib import Path

import psutil
from pymodbus.client import ModbusTcpClient
from pymodbus.exceptions import ModbusException

from firewatchd.alarms.journal.database import read_events
from firewatchd.commissioning.demo import synthetic_scenes
from tests.support.daemon import DaemonProcess
from tests.support.mediamtx import MediaMtx
from tests.support.mosquitto import Mosquitto
from tests.support.ports import find_free_port, wait_until
from tests.support.receivers import HttpReceiver
from tests.support.tcp_proxy import TcpProxy

SETTLE_TIMEOUT_SECONDS = 120
MAX_SILENT_GAP_SECONDS = 20
OUTAGE_SECONDS = (0.3, 3, 22)
PAUSE_SECONDS = (0.1, 2, 15)
PRIMARY_NODES = {"store": "plant-a", "dock": "plant-a", "yard": "plant-b"}
"""Each camera's standby is the other node. The fires are on `store`."""
MODBUS_ADDRESSES = {camera: index + 1 for index, camera in enumerate(PRIMARY_NODES)}
# The panel's queue must outlive the broker, as on a real site.
PERSISTENCE = "persistence true\nautosave_on_changes true\nautosave_interval 1"
VIOLATIONS = ("dropped latch", "lost event", "stale retained state", "silent gap")


class Node:
    """One daemon, with its link to the broker and the panel's subscription to it."""

    def __init__(self, stack, directory, name, broker, camera_urls, receiver, use_video):
        self.name, self.modbus_port = name, find_free_port()
        self.link = stack.enter_context(TcpProxy(broker.port))
        self.panel = broker.connect_panel(name, durable=True)
        cameras = {
            camera: {"url": camera_urls[camera], "modbus_address": MODBUS_ADDRESSES[camera]}
            | ({} if primary == name else {"standby_for": primary})
            for camera, primary in PRIMARY_NODES.items()
        }
        settings = {
            "node": name,
            "mqtt": {"url": self.link.url},
            "modbus": {"listen": f"127.0.0.1:{self.modbus_port}"},
            "notifications": [{"url": receiver.apprise_url, "events": ["alarm"]}],
            "cameras": cameras,
        }
        self.daemon = stack.enter_context(DaemonProcess(directory / name, settings, not use_video))

    def has_trouble(self):
        """Applies the panel's rule from docs/mqtt.md."""
        heartbeat_age_seconds = time.time() - self.panel.received_at.get("heartbeat", 0)
        latest = self.panel.latest
        is_healthy = latest.get("status") == "online" and latest.get("fault") == "0"
        return not is_healthy or heartbeat_age_seconds >= 30


class CoverageMonitor:
    """Measures how long each camera goes without an analyzed frame."""

    def __init__(self, nodes):
        self.current_failure = "none"
        self.max_gaps_seconds = defaultdict(float)
        """By the failure that was last injected when the gap began."""
        self.max_silent_gap_seconds = 0.0
        """The longest part of a gap in which the panel showed no trouble."""
        self._nodes = nodes
        self._last_frames = dict.fromkeys(PRIMARY_NODES, (time.monotonic(), None))
        for node in nodes:
            threading.Thread(target=self._poll_frame_counts, args=[node], daemon=True).start()
        threading.Thread(target=self._measure_gaps, daemon=True).start()

    def _poll_frame_counts(self, node):
        client = ModbusTcpClient("127.0.0.1", port=node.modbus_port, timeout=1, retries=0)
        frame_counts = {}
        while True:
            time.sleep(0.25)
            try:
                registers = client.read_input_registers(0, count=40).registers
            except ModbusException, OSError:
                client.close()
                continue
            for camera, address in MODBUS_ADDRESSES.items():
                count = registers[10 * address + 2]
                if count not in (0, frame_counts.get(camera)) and not node.link.is_partitioned:
                    self._last_frames[camera] = time.monotonic(), None
                frame_counts[camera] = count

    def _measure_gaps(self):
        last_trouble_at = 0.0
        while True:
            time.sleep(0.25)
            now = time.monotonic()
            if any(node.has_trouble() for node in self._nodes):
                last_trouble_at = now
            for camera, (frame_at, failure) in list(self._last_frames.items()):
                if now - frame_at < 2:
                    continue
                failure = failure or self.current_failure
                if self._last_frames[camera][0] == frame_at:
                    self._last_frames[camera] = frame_at, failure
                self.max_gaps_seconds[failure] = max(self.max_gaps_seconds[failure], now - frame_at)
                silent_seconds = now - max(frame_at, last_trouble_at)
                self.max_silent_gap_seconds = max(self.max_silent_gap_seconds, silent_seconds)


class Trial:
    def __init__(self, stack, directory, seed, use_video):
        self.failure_counts, self.violation_counts = Counter(), Counter()
        self.mqtt_delays_seconds, self.notification_delays_seconds = [], []
        self.event_count = 0
        self._random = random.Random(seed)
        self._broker = stack.enter_context(Mosquitto(directory, PERSISTENCE))
        self._receiver = stack.enter_context(HttpReceiver())
        self._failures = ["kill", "kill", "freeze", "partition", "broker"]
        self._takeover_failures = itertools.cycle(["freeze", "partition", "kill"])
        self._rtsp_server = None
        camera_urls = {camera: f"rtsp://127.0.0.1/{camera}" for camera in PRIMARY_NODES}
        if use_video:
            self._failures += ["worker", "cameras"]
            camera_urls = self._start_cameras(stack, directory)
        self._nodes = [
            Node(stack, directory, name, self._broker, camera_urls, self._receiver, use_video)
            for name in ("plant-a", "plant-b")
        ]
        wait_until(self._is_settled, SETTLE_TIMEOUT_SECONDS)
        self.coverage = CoverageMonitor(self._nodes)

    def run_round(self, failure_count):
        alarm = self._latch_new_alarm()
        panel = self._nodes[0].panel
        first_index = len(panel.get_history("store/alarm"))
        for index in range(failure_count):
            if index == 0:
                self._inject_failure(next(self._takeover_failures), max(OUTAGE_SECONDS))
            else:
                failure = self._random.choice(self._failures)
                self._inject_failure(failure, self._random.choice(OUTAGE_SECONDS))
            time.sleep(self._random.choice(PAUSE_SECONDS))
        self._wait_or_count_violation("stale retained state", self._is_settled)
        for node in self._nodes:
            journaled_ids = {event.id for event in read_events(node.daemon.state_dir)}
            self._wait_or_count_violation(
                "lost event",
                lambda ids=journaled_ids, panel=node.panel: (
                    ids <= {event["id"] for event in panel.get_events()}
                ),
            )
        self.event_count = sum(len(read_events(node.daemon.state_dir)) for node in self._nodes)
        has_same_latch = panel.get_state("store")["alarm_id"] == alarm["id"]
        if not has_same_latch or "0" in panel.get_history("store/alarm")[first_index:]:
            self.violation_counts["dropped latch"] += 1

    def _start_cameras(self, stack, directory):
        self._videos = {
            scene: synthetic_scenes.render_video(
                directory / f"{scene}.mp4", synthetic_scenes.create_store_scene(ignition_seconds), 8
            )
            for scene, ignition_seconds in (("quiet", None), ("flame", -10))
        }
        self._rtsp_server = stack.enter_context(MediaMtx(directory))
        self._publishers = {
            camera: self._rtsp_server.publish_file(camera, self._videos["quiet"])
            for camera in PRIMARY_NODES
        }
        return {camera: publisher.url for camera, publisher in self._publishers.items()}

    def _set_store_scene(self, scene):
        if self._rtsp_server:
            self._publishers["store"].play_file(self._videos[scene])
        else:
            self._nodes[0].daemon.set_scene("store", scene)

    def _latch_new_alarm(self):
        """Resets, starts a fire and ends it. Returns the alarm event of `plant-a`."""
        panel = self._nodes[0].panel
        for node in self._nodes:
            node.panel.send_command("reset")
            node.panel.wait_for_payload("alarm", "0")
        wait_until(self._has_handed_back, SETTLE_TIMEOUT_SECONDS)
        known_ids = {event["id"] for event in panel.get_events("alarm")}
        self._set_store_scene("flame")
        alarm = wait_until(
            lambda: [event for event in panel.get_events("alarm") if event["id"] not in known_ids],
            SETTLE_TIMEOUT_SECONDS,
        )[0]
        raised_at = datetime.fromisoformat(alarm["ts"]).timestamp()
        self.mqtt_delays_seconds.append(panel.received_at["store/alarm"] - raised_at)
        request = self._receiver.wait_for_request(alarm["id"])
        if not request.attachments:
            self.violation_counts["notification without its image"] += 1
        self.notification_delays_seconds.append(request.received_at - raised_at)
        self._set_store_scene("quiet")
        return alarm

    def _inject_failure(self, failure, outage_seconds):
        node = self._random.choice(self._nodes)
        worker_fraction = self._random.random()
        is_pair_healthy = all(not other.has_trouble() for other in self._nodes)
        self.coverage.current_failure = failure if is_pair_healthy else "overlapping failures"
        self.failure_counts[failure] += 1
        if failure == "freeze":
            node.daemon.process.send_signal(signal.SIGSTOP)
            time.sleep(outage_seconds)
            node.daemon.process.send_signal(signal.SIGCONT)
        elif failure == "partition":
            node.link.is_partitioned = True
            time.sleep(outage_seconds)
            node.link.close_connections()
            node.link.is_partitioned = False
        elif failure == "worker":
            workers = wait_until(lambda: node.daemon.list_processes()[1:])
            with suppress(psutil.NoSuchProcess):
                workers[int(worker_fraction * len(workers))].kill()
        else:
            part = {"kill": node.daemon, "broker": self._broker, "cameras": self._rtsp_server}
            part[failure].kill()
            time.sleep(outage_seconds)
            part[failure].start()

    def _has_handed_back(self):
        return all(
            node.panel.get_state(camera)["standby"] == (node.name != primary)
            for node in self._nodes
            for camera, primary in PRIMARY_NODES.items()
        )

    def _is_settled(self):
        """Returns whether the broker retains a healthy state from each node's current process."""
        for node in self._nodes:
            retained = self._broker.read_retained(node.name)
            if (retained.get("status"), retained.get("fault")) != ("online", "0"):
                return False
            state_topics = ["state", *(f"{camera}/state" for camera in PRIMARY_NODES)]
            states = [json.loads(retained[topic]) for topic in state_topics]
            started_at = read_events(node.daemon.state_dir, types=["started"])[-1].ts
            if len({state["boot_id"] for state in states}) > 1 or states[0]["ts"] < started_at:
                return False
        return not any(node.has_trouble() for node in self._nodes)

    def _wait_or_count_violation(self, violation, condition):
        try:
            wait_until(lambda: time.sleep(0.5) or condition(), SETTLE_TIMEOUT_SECONDS)
        except AssertionError:
            self.violation_counts[violation] += 1


def print_report(trial):
    print(f"failures: {dict(trial.failure_counts)}; events journaled: {trial.event_count}")
    for violation in dict.fromkeys([*VIOLATIONS, *trial.violation_counts]):
        print(f"{violation}: {trial.violation_counts[violation]}")
    for failure, gap_seconds in sorted(trial.coverage.max_gaps_seconds.items()):
        print(f"longest unmonitored time after {failure}: {gap_seconds:.1f} s")
    print(f"longest without trouble at the panel: {trial.coverage.max_silent_gap_seconds:.1f} s")
    for route, delays in (
        ("MQTT subscriber", trial.mqtt_delays_seconds),
        ("notification with JPEG", trial.notification_delays_seconds),
    ):
        median, worst = 1000 * statistics.median(delays), 1000 * max(delays)
        print(f"alarm to {route}: median {median:.0f} ms, worst {worst:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--round-size", type=int, default=10)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--video", action="store_true")
    options = parser.parse_args()
    logging.getLogger("pymodbus").setLevel(logging.CRITICAL)
    with (
        tempfile.TemporaryDirectory() as directory,
        redirect_stdout(sys.stderr),
        ExitStack() as stack,
    ):
        trial = Trial(stack, Path(directory), options.seed, options.video)
        for done_count in range(0, options.kills, options.round_size):
            trial.run_round(min(options.round_size, options.kills - done_count))
            print_report(trial)
    is_gap_too_long = trial.coverage.max_silent_gap_seconds > MAX_SILENT_GAP_SECONDS
    trial.violation_counts["silent gap"] += is_gap_too_long
    print_report(trial)
    sys.exit(bool(trial.violation_counts.total()))


if __name__ == "__main__":
    main()
