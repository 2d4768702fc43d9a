"""The main configuration file, from the options of `init`."""

import secrets
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from firewatchd.commissioning.init.file_changes import FileChanges
from firewatchd.commissioning.init.validation import get_endpoint_values, validate_section
from firewatchd.config.node import NodeConfig
from firewatchd.config.outputs import MqttConfig
from firewatchd.config.yaml_document import parse_yaml_document, read_yaml_document
from firewatchd.config.yaml_editor import format_block_mapping
from firewatchd.core.errors import UsageError

LOCAL_BROKER_URL = "mqtt://127.0.0.1:1883"
CONSOLE_ADDRESS = "127.0.0.1:8080"
CONSOLE_USER = "admin"
_FILE_COMMENT = "# Each file in cameras.d/ is one camera. After a change, run: firewatchd check"


@dataclass(frozen=True, slots=True)
class NodeOptions:
    """None keeps the existing file's value, or takes the default."""

    name: str | None = None
    mqtt_url: str | None = None
    state_directory: Path | None = None
    has_console: bool = False
    assignments: tuple[str, ...] = ()
    """Each is `KEY=VALUE`: a dotted key path of the main file, and a YAML value."""

    def get_node_name(self, existing: NodeConfig | None) -> str:
        return self.name or (existing.node if existing else socket.gethostname().partition(".")[0])


def write_node_settings(
    path: Path,
    options: NodeOptions,
    existing: NodeConfig | None,
    peers: set[str],
    files: FileChanges,
) -> list[str]:
    """Adds the main file, or its edits, to `files`. Returns a line for each change."""
    changes: dict[tuple[str, ...], Any] = {}
    if existing:
        _check_identity_unchanged(path, options, existing)
        stored_data = read_yaml_document(path).data
    else:
        stored_data = _build_initial_values(path, options)
        files.create_file(path, f"{_FILE_COMMENT}{format_block_mapping(stored_data)}\n")

    if options.mqtt_url:
        url = options.mqtt_url if "://" in options.mqtt_url else f"mqtt://{options.mqtt_url}"
        broker = get_endpoint_values(validate_section(MqttConfig, {"url": url}, "--mqtt"))
        stored_broker = get_endpoint_values(existing.mqtt) if existing and existing.mqtt else {}
        if stored_broker | broker != stored_broker:
            changes |= {("mqtt", key): value for key, value in broker.items()}
    if new_peers := peers - set(existing.peers if existing else ()):
        changes["peers",] = [*(existing.peers if existing else ()), *sorted(new_peers)]
    adds_console = options.has_console and not (existing and existing.console)
    if adds_console:
        changes["console", "listen"] = CONSOLE_ADDRESS
        changes["console", "user"] = CONSOLE_USER
        changes["console", "password"] = secrets.token_hex(12)
    for keys, value in map(_parse_assignment, options.assignments):
        if _get_nested_value(stored_data, keys) != value:
            changes[keys] = value

    if changes:
        files.edit_file(path, changes.items())
    changed_keys = ", ".join(".".join(keys) for keys in changes)
    lines = [f"Updated {path}: {changed_keys}"] * bool(changes) if existing else [f"Wrote {path}"]
    return lines + [f"The console's user and password are in {path}."] * adds_console


def _check_identity_unchanged(path: Path, options: NodeOptions, existing: NodeConfig) -> None:
    state_directory = options.state_directory and options.state_directory.absolute()
    if options.get_node_name(existing) != existing.node or (
        state_directory not in (None, existing.state_dir)
    ):
        raise UsageError(
            f'{path} exists, for the node "{existing.node}" with its state in '
            f"{existing.state_dir}. Edit it to change either, or name another file with -c"
        )


def _build_initial_values(path: Path, options: NodeOptions) -> dict[str, Any]:
    if options.state_directory:
        state_directory = options.state_directory.absolute()
    elif path.absolute().is_relative_to("/etc"):
        state_directory = NodeConfig.model_fields["state_dir"].default
    else:
        state_directory = Path("state")
    return {
        "node": options.get_node_name(None),
        "state_dir": str(state_directory),
        "mqtt": {"url": LOCAL_BROKER_URL},
    }


def _parse_assignment(assignment: str) -> tuple[tuple[str, ...], Any]:
    key_text, separator, value_text = assignment.partition("=")
    keys = tuple(key_text.strip().split("."))
    if not separator or not all(keys):
        raise UsageError("--set takes KEY=VALUE, such as timezone=Europe/Berlin")
    if keys[0] in ("node", "state_dir", "cameras"):
        raise UsageError(f"--set cannot change {keys[0]}: use --node, --state-dir or a camera list")
    if value_text.startswith(("{", "[")) and not value_text.startswith("[:"):  # Not `[::]:502`.
        return keys, parse_yaml_document(value_text, Path(f"--set {key_text}")).data
    return keys, value_text or None


def _get_nested_value(data: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data
