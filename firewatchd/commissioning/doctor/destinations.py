"""Checks the notification destinations, by sending a test message if the user asks for it."""

import io
from collections.abc import Iterator
from dataclasses import replace

from firewatchd.alarms.payloads import Event
from firewatchd.commissioning.doctor.check_result import CheckResult
from firewatchd.config.node import NodeConfig
from firewatchd.outputs.notifications.dispatcher import list_destinations
from firewatchd.outputs.notifications.message import build_message
from firewatchd.outputs.notifications.senders import DeliveryError, create_sender


def check_destinations(config: NodeConfig, send_test: bool) -> Iterator[CheckResult]:
    """With `send_test`, each destination gets a `test` event, whatever its `events` are."""
    for destination in list_destinations(config):
        result = CheckResult(destination.name)
        if send_test:
            camera_id = next(iter(config.cameras), None)
            event = Event.create("test", camera_id, test=True, live=False, sender="doctor")
            message = build_message(event, config)
            sender = create_sender(destination.config)
            if sender.uses_image:
                message = replace(message, image=_render_test_image())
            try:
                sender.send_message(message)
                result.details.append("accepted a test message")
            except DeliveryError as error:
                result.problems.append(f"{error} Check its url and the receiver.")
        else:
            result.details.append("not tried. Add --notify to send it a test message.")
        yield result


def _render_test_image() -> bytes:
    from PIL import Image, ImageDraw

    image = Image.new("RGB", (640, 360), "dimgray")
    ImageDraw.Draw(image).text((320, 180), "firewatchd test", "white", font_size=48, anchor="mm")
    image.save(buffer := io.BytesIO(), "JPEG")
    return buffer.getvalue()
