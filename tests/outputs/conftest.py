import io
import random
from contextlib import ExitStack

import pytest
from PIL import Image

from tests.support.in_process_node import InProcessNode
from tests.support.ports import wait_until
from tests.support.receivers import HttpReceiver


@pytest.fixture
def start_node(tmp_path):
    """Returns a function that starts an `InProcessNode` with the given settings."""
    with ExitStack() as stack:
        yield lambda directory="node", **settings: stack.enter_context(
            InProcessNode(tmp_path / directory, settings)
        )


@pytest.fixture
def mqtt_node(broker, panel, start_node):
    """A node that the panel has seen online and without a fault."""
    node = start_node(mqtt={"url": broker.url, "snapshots": True})
    panel.wait_for_payload("fault", "0")
    panel.wait_for_payload("status", "online")
    return node


@pytest.fixture
def raise_alarm(panel):
    """Returns a function that latches an alarm, ends the fire, and returns the alarm event."""

    def raise_alarm(node, camera="dock"):
        previous_count = len(panel.get_events("alarm", camera=camera))
        node.set_scene(camera, "flame")
        alarm = wait_until(lambda: panel.get_events("alarm", camera=camera)[previous_count:])[0]
        node.set_scene(camera, "quiet")
        wait_until(lambda: not node.get_snapshot().cameras[camera].frame_result.detections)
        return alarm

    return raise_alarm


@pytest.fixture
def receiver():
    with HttpReceiver() as http_receiver:
        yield http_receiver


@pytest.fixture
def camera_image(tmp_path):
    """A JPEG of about 300 KB, which the fake workers of the directory `node` save as evidence."""
    image = Image.frombytes("L", (800, 450), random.Random(0).randbytes(800 * 450))
    image.save(buffer := io.BytesIO(), "JPEG", quality=92)
    (tmp_path / "node").mkdir(exist_ok=True)
    (tmp_path / "node/image.jpg").write_bytes(buffer.getvalue())
    return buffer.getvalue()
