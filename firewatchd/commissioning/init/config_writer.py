"""Writes a node's configuration with a file for each camera, or updates one that exists."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from firewatchd.commissioning.init.camera_list import CameraSpec
from firewatchd.commissioning.init.file_changes import FileChanges
from firewatchd.commissioning.init.node_options import NodeOptions, write_node_settings
from firewatchd.commissioning.init.validation import get_endpoint_values, validate_section
from firewatchd.config.camera import CameraConfig
from firewatchd.config.consistency import find_duplicate_streams
from firewatchd.config.endpoints import has_credentials
from firewatchd.config.loader import list_camera_files, load_config
from firewatchd.config.names import check_camera_id
from firewatchd.config.node import MAX_CAMERAS, NodeConfig
from firewatchd.config.yaml_document import read_yaml_document
from firewatchd.config.yaml_editor import format_block_mapping
from firewatchd.core.errors import UsageError, UserError

_KEYS_KEPT_WHEN_EMPTY = ("zones", "masks")
"""The console's editor writes these, so an empty cell must not remove them."""


@dataclass(frozen=True, slots=True)
class _Camera:
    spec: CameraSpec
    config: CameraConfig

    @property
    def values(self) -> dict[str, Any]:
        """The keys of its file. None stands for an empty cell."""
        substream = {"substream": self.config.substream} if self.config.substream else {}
        return get_endpoint_values(self.config) | self.spec.settings | substream


def load_existing_config(path: Path) -> NodeConfig | None:
    """Returns None if `init` can start a new configuration at `path`."""
    if path.exists():
        return load_config(path)
    if list_camera_files(path):
        raise UsageError(f"{path.parent / 'cameras.d'} holds cameras. Choose another directory")
    return None


def write_configuration(
    path: Path, specs: list[CameraSpec], options: NodeOptions, existing: NodeConfig | None
) -> list[str]:
    """Adds and updates the cameras of `specs`. Returns a line for each change, and a summary.

    `existing` is the result of `load_existing_config(path)`.
    """
    if len(specs) > MAX_CAMERAS:
        raise UsageError(f"that is {len(specs)} cameras; the limit for one node is {MAX_CAMERAS}")
    existing_cameras = existing.cameras if existing else {}
    cameras = _assign_camera_ids(specs, existing_cameras, path.parent)
    _check_unique_streams(cameras, existing_cameras)
    peers = {spec.standby_node for spec in specs} | {
        camera.config.standby_for or "" for camera in cameras.values()
    }
    peers -= {"", options.get_node_name(existing)}

    files = FileChanges(path)
    added_count = updated_count = 0
    try:
        lines = write_node_settings(path, options, existing, peers, files)
        camera_files = list_camera_files(path)
        for camera_id, camera in cameras.items():
            if camera_id not in existing_cameras:
                file = path.parent / "cameras.d" / f"{camera_id}.yaml"
                files.create_file(file, _format_camera_file(camera))
                lines.append(f"Wrote {file}")
                added_count += 1
                continue
            file = camera_files.get(camera_id, path)
            key_prefix = ("cameras", camera_id) if file == path else ()
            if keys := _update_camera(camera, existing_cameras[camera_id], file, key_prefix, files):
                lines.append(f"Updated {camera_id} in {file}: {', '.join(keys)}")
                updated_count += 1
        files.commit()
    except OSError as error:
        raise UserError(
            f"cannot write {error.filename or path} ({error.strerror}). "
            "Use sudo, or name a file of your own with -c firewatchd.yaml"
        ) from None
    summary = f"{path} has {added_count} new camera{'s' * (added_count != 1)}."
    if existing:
        unchanged_count = len(existing_cameras) - updated_count
        summary += f" {updated_count} updated, {unchanged_count} unchanged."
    return [*lines, summary]


def _assign_camera_ids(
    specs: list[CameraSpec], existing_cameras: dict[str, CameraConfig], directory: Path
) -> dict[str, _Camera]:
    """A camera without a name keeps the id under which its URL is already configured."""
    cameras: dict[str, _Camera] = {}
    existing_ids_by_url = {camera.url: key for key, camera in existing_cameras.items()}
    reserved_ids = {*existing_cameras, *(spec.name for spec in specs)}
    for spec in specs:
        values = {key: getattr(spec, key) or None for key in ("substream", "user", "password")}
        values = spec.settings | values | {"url": spec.url}
        config = validate_section(CameraConfig, values, spec.location, directory)
        camera_id = (
            spec.name
            or existing_ids_by_url.get(config.url)
            or _generate_camera_id(config, reserved_ids)
        )
        reserved_ids.add(camera_id)
        if other := cameras.get(camera_id):
            raise UsageError(
                f'{spec.location}: {other.spec.location} has a camera "{camera_id}" too. Rename one'
            )
        try:
            if check_camera_id(camera_id).startswith("."):
                raise ValueError("a file that starts with a dot would be hidden. Choose another")
        except ValueError as error:
            raise UsageError(f"{spec.location}: the name cannot be used: {error}") from None
        cameras[camera_id] = _Camera(spec, config)
    return cameras


def _generate_camera_id(config: CameraConfig, reserved_ids: set[str]) -> str:
    """Uses the host, since a URL's path may hold a password. RabbitMQ turns dots into slashes."""
    source = Path(config.url).stem if config.is_file else urlsplit(config.url).hostname or ""
    stem = re.sub(r"[.:]+", "-", source).strip("-") or "camera"
    candidates = (stem, *(f"{stem}-{number}" for number in range(2, len(reserved_ids) + 2)))
    return next(candidate for candidate in candidates if candidate not in reserved_ids)


def _check_unique_streams(
    cameras: dict[str, _Camera], existing_cameras: dict[str, CameraConfig]
) -> None:
    configs = {key: config for key, config in existing_cameras.items() if key not in cameras}
    configs |= {key: camera.config for key, camera in cameras.items()}
    for first_id, second_id in find_duplicate_streams(configs):
        if second_id in cameras:
            raise UsageError(
                f'{cameras[second_id].spec.location}: camera "{first_id}" has the same URL. '
                "Correct the URL or, to rename a camera, rename its file in cameras.d"
            )


def _format_camera_file(camera: _Camera) -> str:
    values = {key: value for key, value in camera.values.items() if value is not None}
    comment = f"{camera.spec.comment} The file's name is the camera's id.".strip()
    return f"# {comment}{format_block_mapping(values)}\n"


def _update_camera(
    camera: _Camera,
    existing: CameraConfig,
    file: Path,
    key_prefix: tuple[str, ...],
    files: FileChanges,
) -> list[str]:
    """Adds the edits of the camera at `key_prefix` in `file` to `files`. Returns their keys."""
    stored_values = read_yaml_document(file).data
    for key in key_prefix:
        stored_values = stored_values[key]
    changes = {}
    for key, value in camera.values.items():
        if value is None:
            is_changed = stored_values.get(key) is not None and key not in _KEYS_KEPT_WHEN_EMPTY
        else:
            is_changed = value != stored_values.get(key) and (
                getattr(camera.config, key) != getattr(existing, key)
            )
        if is_changed:
            changes[key] = value
    changed_keys = list(changes)
    if changes.keys() & {"url", "user", "password"} and has_credentials(str(stored_values["url"])):
        changes |= get_endpoint_values(existing) | get_endpoint_values(camera.config)
    if changes:
        files.edit_file(file, [((*key_prefix, key), value) for key, value in changes.items()])
    return changed_keys
