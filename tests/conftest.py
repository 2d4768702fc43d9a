import sys
from contextlib import ExitStack

import pytest
from hypothesis import settings

from firewatchd.cli.app import main
from tests.support.daemon import DaemonProcess
from tests.support.mosquitto import Mosquitto

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as mosquitto:
        yield mosquitto


@pytest.fixture
def panel(broker):
    return broker.connect_panel()


@pytest.fixture
def start_fake_daemon(tmp_path):
    """Starts daemons with fake workers. The default cameras are `dock` and `yard`."""
    with ExitStack() as stack:

        def start(directory="node", **settings):
            cameras = {name: {"url": f"rtsp://127.0.0.1/{name}"} for name in ("dock", "yard")}
            daemon = DaemonProcess(
                tmp_path / directory, {"cameras": cameras, **settings}, use_fake_workers=True
            )
            return stack.enter_context(daemon)

        yield start


@pytest.fixture
def node(start_fake_daemon, broker, panel):
    """A daemon with fake workers that the panel has seen online and without a fault."""
    daemon = start_fake_daemon(mqtt={"url": broker.url})
    panel.wait_for_payload("fault", "0")
    panel.wait_for_payload("status", "online")
    return daemon


@pytest.fixture
def run_cli(monkeypatch, capsys):
    """Runs a command in this process, checks its exit status, and returns its `out` and `err`."""

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["firewatchd", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        output = capsys.readouterr()
        assert exit_info.value.code == status, output.err
        return output

    return run
