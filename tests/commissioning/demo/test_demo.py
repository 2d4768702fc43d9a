import json
import os
import re
import signal
import subprocess
import sys
import urllib.request

import numpy as np

from firewatchd.commissioning.demo import synthetic_scenes
from tests.support.daemon import run_firewatchd
from tests.support.ports import find_free_port


def parse_events(output):
    return [json.loads(text) for text in re.findall(r"/events +(\{.*)", output)]


def test_rendered_fire_flickers_inside_its_box_and_only_after_it_starts():
    fire_scene, empty_scene = (
        synthetic_scenes.create_store_scene(ignition_seconds=3),
        synthetic_scenes.create_store_scene(ignition_seconds=None),
    )
    assert np.array_equal(fire_scene(2.9), empty_scene(2.9))
    x1, y1, x2, y2 = synthetic_scenes.FIRE_BOX
    flames = [fire_scene(t)[..., 2].astype(int) - empty_scene(t)[..., 2] > 140 for t in (5, 5.2, 9)]
    for flame in flames:
        assert flame[y1:y2, x1:x2].sum() >= 0.98 * flame.sum() > 1000
    assert (flames[0] != flames[1]).sum() > 0.1 * flames[0].sum()


def test_demo_alarms_on_the_burning_camera_alone_and_leaves_nothing(tmp_path):
    result = run_firewatchd("demo", "--once", env=os.environ | {"TMPDIR": str(tmp_path)})
    assert result.returncode == 0, result.stdout + result.stderr
    assert "rendered" in result.stderr and "Traceback" not in result.stderr
    assert re.search(r"demo/store/alarm +1", result.stdout)
    deleted_topics = re.findall(r"(firewatchd/\S+) *$", result.stdout, re.MULTILINE)
    assert not deleted_topics
    assert not re.search(r"demo/yard/(pre)?alarm +1", result.stdout)
    (alarm,) = [event for event in parse_events(result.stdout) if event["type"] == "alarm"]
    assert (
        alarm["hazard"] == "flame"
        and alarm["box"][0] < synthetic_scenes.FIRE_BASE_XY[0] < alarm["box"][2]
    )
    assert not list(tmp_path.iterdir())


def test_demo_names_an_unreachable_camera_serves_the_console_and_stops_on_ctrl_c():
    url = f"rtsp://admin:s3cret@127.0.0.1:{find_free_port()}/dock"
    command = [sys.executable, "-m", "firewatchd", "demo", url]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **options) as demo:
        try:
            output = ""
            while not parse_events(output) or "Console" not in output:
                output += (line := demo.stdout.readline())
                assert line, output
            with urllib.request.urlopen(re.search(r"http://\S+", output)[0]) as page:
                assert page.status == 200
        finally:
            demo.send_signal(signal.SIGINT)
        output += demo.stdout.read()
    assert demo.returncode == 0
    assert "connection was refused" in output and "s3cret" not in output


def test_demo_refuses_a_bad_source_in_one_line(tmp_path):
    missing = run_firewatchd("demo", tmp_path / "missing.mp4")
    assert missing.returncode == 1 and re.fullmatch(
        ".*missing.mp4: no such file.*\n", missing.stderr
    )
    unsupported = run_firewatchd("demo", "ftp://127.0.0.1/dock")
    assert unsupported.returncode == 2 and re.fullmatch(
        ".*must start with rtsp.*\n", unsupported.stderr
    )
