"""The text that a notification gives for an event."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from urllib.parse import urlsplit

from firewatchd.alarms.payloads import Event
from firewatchd.config.node import NodeConfig

_MAX_DIGEST_LINES = 40
_HEADLINES = {
    "alarm": ("FIRE ALARM", "failure"),
    "escalation": ("FIRE ALARM, spreading", "failure"),
    "alarm_adopted": ("FIRE ALARM, still latched", "failure"),
    "prealarm": ("Pre-alarm", "warning"),
    "fault": ("Fault", "warning"),
    "restore": ("Fault restored", "success"),
    "peer_lost": ("Peer lost", "warning"),
    "peer_restored": ("Peer restored", "success"),
    "notification_failed": ("Notifications failing", "warning"),
    "test": ("Test, no fire", "info"),
}
"""The headline and the Apprise notification type of an event type."""


@dataclass(frozen=True, slots=True)
class Message:
    """An event, with all that a sender needs to present it."""

    event: Event
    title: str
    body: str
    severity: str
    """info, success, warning or failure."""
    node: str
    camera_name: str | None
    camera_host: str | None
    group: str | None
    image: bytes | None = None
    """A JPEG."""


def build_message(event: Event, config: NodeConfig) -> Message:
    """Describes `event` in plain text, with its time in the node's time zone."""
    camera = config.cameras.get(event.camera or "")
    camera_name = camera.name if camera and camera.name else event.camera
    default_headline = event.type.replace("_", " ").capitalize(), "info"
    headline, severity = _HEADLINES.get(event.type, default_headline)
    subject = camera_name or event.peer
    title = f"{headline}: {subject} ({config.node})" if subject else f"{headline}: {config.node}"
    local_time = datetime.fromisoformat(event.ts).astimezone(config.zone_info)
    group = camera.group if camera else None
    fields = {
        "Time": f"{local_time:%Y-%m-%d %H:%M:%S %Z}",
        "Camera": event.camera,
        "Group": group,
        "Zone": event.zone,
        "Hazard": event.hazard,
        "Looks like": event.description,
        "Confidence": event.confidence and f"{event.confidence:.2f}",
        "Reason": event.reason,
        "Detail": event.detail,
        "Until": event.until,
        "Sender": event.sender,
        "Event": f"{event.type} {event.id}",
    }
    body = "\n".join([title, *(f"{label}: {value}" for label, value in fields.items() if value)])
    camera_host = urlsplit(camera.url).hostname if camera else None
    return Message(event, title, body, severity, config.node, camera_name, camera_host, group)


def build_digest(events: Sequence[Event], config: NodeConfig) -> Message:
    """Combines several fault and restore events into one message, with a line for each."""
    messages = [build_message(event, config) for event in events]
    title = f"{len(events)} fault changes: {config.node}"
    lines = [title]
    if len(messages) > _MAX_DIGEST_LINES:
        lines.append(f"The last {_MAX_DIGEST_LINES}:")
    for message in messages[-_MAX_DIGEST_LINES:]:
        local_time = datetime.fromisoformat(message.event.ts).astimezone(config.zone_info)
        lines.append(f"{local_time:%m-%d %H:%M:%S} {message.title} {message.event.reason or ''}")
    has_fault = any(message.severity == "warning" for message in messages)
    severity = "warning" if has_fault else "success"
    return replace(messages[-1], title=title, body="\n".join(lines), severity=severity)
