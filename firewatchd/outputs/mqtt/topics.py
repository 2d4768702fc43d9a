"""The names of a node's MQTT topics."""

from dataclasses import dataclass
from urllib.parse import unquote

CAMERA_FLAGS = ("alarm", "fault", "prealarm", "flame", "smoke")
GROUP_FLAGS = ("alarm", "fault")
NODE_VALUES = ("alarm", "fault", "fault_count", "disabled_count")
_ESCAPES = str.maketrans({"%": "%25", "+": "%2B", "#": "%23"})


@dataclass(frozen=True, slots=True)
class NodeTopics:
    """Builds and parses the topics under `firewatchd/<node>/`. A leaf is a topic's last level."""

    node: str

    def get_topic(self, leaf: str, camera: str | None = None) -> str:
        """Returns a camera's topic, or the node's if `camera` is None."""
        camera_level = "" if camera is None else camera.translate(_ESCAPES) + "/"
        return f"firewatchd/{self.node}/{camera_level}{leaf}"

    def get_group_topic(self, leaf: str, group: str) -> str:
        return self.get_topic(f"group/{group.translate(_ESCAPES)}/{leaf}")

    def get_camera_filter(self, leaf: str) -> str:
        """Returns the filter that matches `leaf` of every camera."""
        return self.get_topic(f"+/{leaf}")

    def list_state_filters(self) -> list[str]:
        """Returns the filters through which the node reads back what it publishes."""
        camera_filters = [self.get_camera_filter(leaf) for leaf in (*CAMERA_FLAGS, "state")]
        return [self.get_topic("+"), *camera_filters, self.get_topic("group/+/+")]

    def list_command_filters(self) -> list[str]:
        return [self.get_topic("command"), self.get_camera_filter("command")]

    def get_status_will(self) -> tuple[str, bytes]:
        return self.get_topic("status"), b"offline"

    def get_fault_will(self) -> tuple[str, bytes]:
        return self.get_topic("fault"), b"1"

    def parse_topic(self, topic: str) -> tuple[str | None, str | None]:
        """Returns (leaf, camera) for a node or camera topic of this node, else (None, None)."""
        match topic.split("/"):
            case ["firewatchd", self.node, leaf]:
                return leaf, None
            case ["firewatchd", self.node, camera, leaf]:
                return leaf, unquote(camera)
        return None, None

    def is_state_topic(self, topic: str) -> bool:
        """Returns whether `topic` is a retained flag or state of some camera or group."""
        match topic.split("/"):
            case ["firewatchd", self.node, "group", _, leaf]:
                return leaf in GROUP_FLAGS
            case ["firewatchd", self.node, _, leaf]:
                return leaf in (*CAMERA_FLAGS, "state")
        return False
