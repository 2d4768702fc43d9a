"""The daemon in its own process, with a receiver for its systemd notifications."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]


def run_firewatchd(*arguments, **options):
    """Runs a command in a new process, and returns its CompletedProcess."""
    command = [sys.executable, "-m", "firewatchd", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


class DaemonProcess:
    """Runs `firewatchd run` with `settings`, inside a `with` block.

    With `use_fake_workers`, `set_scene` replaces the cameras' video.
    """

    def __init__(self, directory, settings, use_fake_workers=False):
        self.directory = directory
        directory.mkdir(parents=True, exist_ok=True)
        self.config = directory / "firewatchd.yaml"
        self.state_dir = directory / "state"
        self.settings = {"node": "plant-a", "state_dir": str(self.state_dir), **settings}
        self.config.write_text(json.dumps(self.settings, indent=2))
        self.process = None
        self.log = ""
        self.notifications = []
        self._module_arguments = (
            ["tests.support.fake_workers"] if use_fake_workers else ["firewatchd", "run", "-c"]
        )
        self._notify_address = f"firewatchd-test-{uuid.uuid4().hex}"
        self._notify_socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._notify_socket.bind("\0" + self._notify_address)
        threading.Thread(target=self._read_notifications, daemon=True).start()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._notify_socket.shutdown(socket.SHUT_RDWR)
        print(self.log)

    def start(self):
        self.process = subprocess.Popen(
            [sys.executable, "-m", *self._module_arguments, self.config],
            cwd=ROOT,
            env=os.environ | {"NOTIFY_SOCKET": "@" + self._notify_address},
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        threading.Thread(target=self._read_log, args=[self.process], daemon=True).start()

    def kill(self):
        """Sends SIGKILL to the supervisor, and not to its workers."""
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Sends SIGTERM, and returns the exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def reload_config(self, **changes):
        self.settings |= changes
        self.config.write_text(json.dumps(self.settings, indent=2))
        self.process.send_signal(signal.SIGHUP)

    def list_processes(self):
        """Returns the supervisor, then all its workers."""
        supervisor = psutil.Process(self.process.pid)
        return [supervisor, *supervisor.children(recursive=True)]

    def set_scene(self, camera, scene):
        """Sets a camera's scene. fake_workers.py lists the scenes."""
        (self.directory / "scene").write_text(scene)
        (self.directory / "scene").replace(self.directory / f"{camera}.scene")

    @property
    def status(self):
        """The line that `systemctl status` would show."""
        lines = (line for line in reversed(self.notifications) if line.startswith("STATUS="))
        return next(lines, "")

    def _read_log(self, process):
        with process.stderr:
            for line in process.stderr:
                self.log += line

    def _read_notifications(self):
        with self._notify_socket:
            while message := self._notify_socket.recv(4096):
                self.notifications += message.decode().splitlines()
