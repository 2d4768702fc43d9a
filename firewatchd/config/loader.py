"""Reads a configuration file and the `cameras.d` directory beside it."""

import difflib
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from firewatchd.config.error_messages import explain_errors
from firewatchd.config.names import MAX_NAME_BYTES, check_camera_id, check_name
from firewatchd.config.node import MAX_CAMERAS, NodeConfig
from firewatchd.config.secrets import redact_secrets
from firewatchd.config.yaml_document import KeyPath, YamlDocument, read_yaml_document
from firewatchd.core.errors import UsageError

MAX_ERRORS_SHOWN = 10
_YAML_SUFFIXES = (".yaml", ".yml")


def load_config(path: Path | str, skip_invalid_cameras: bool = False) -> NodeConfig:
    """Returns the configuration, or raises UsageError with a `FILE:LINE: fix` line for each error.

    With `skip_invalid_cameras`, a file of `cameras.d` that has an error is left out, and is
    listed in the result's `invalid_cameras`.
    """
    path = Path(path)
    main_document = read_yaml_document(path)
    data = main_document.data
    if data is None:
        raise UsageError(f"{path}: the file is empty. It needs node, mqtt and cameras")
    camera_documents, errors_by_file = _read_camera_documents(main_document)
    if errors_by_file and not skip_invalid_cameras:
        raise UsageError(_format_errors(list(errors_by_file.values())))

    def locate(keys: KeyPath) -> tuple[YamlDocument, KeyPath]:
        if len(keys) > 1 and keys[0] == "cameras" and keys[1] in camera_documents:
            return camera_documents[str(keys[1])], keys[2:]
        return main_document, keys

    inline_cameras = _get_inline_cameras(main_document)
    camera_data = {document.path: document.data for document in camera_documents.values()}
    while True:
        if inline_cameras is not None:
            file_cameras = {key: document.data for key, document in camera_documents.items()}
            data = data | {"cameras": inline_cameras | file_cameras}
        used_ids = {*camera_documents, *(inline_cameras or ())}
        context: dict[str, Any] = {"invalid_cameras": {}, "invalid_camera_groups": {}}
        context["directory"] = path.absolute().parent
        for file, message in errors_by_file.items():
            camera_id = _choose_invalid_camera_id(file, used_ids)
            context["invalid_cameras"][camera_id] = message
            with suppress(ValueError):
                context["invalid_camera_groups"][camera_id] = _get_group(camera_data.get(file))
        try:
            return NodeConfig.model_validate(data, context=context)
        except ValidationError as error:
            problems = [(*locate(keys), message) for keys, message in explain_errors(error, data)]
        lines = [
            (document.path, redact_secrets(f"{document.get_location(keys)}: {message}"))
            for document, keys, message in problems
        ]
        if not skip_invalid_cameras or any(file == path for file, _ in lines):
            raise UsageError(_format_errors([line for _, line in lines]))
        for file, line in lines:
            errors_by_file.setdefault(file, line)
            camera_documents.pop(file.stem, None)


def read_node_location(path: Path, directory: Path | None = None) -> tuple[str, Path]:
    """Returns `node` and `state_dir`, which is relative to `directory` (None: that of `path`).

    It validates no other key, so it works without the secrets, and after an invalid edit.
    """
    data = read_yaml_document(path).data
    if not isinstance(data, dict):
        raise UsageError(f"{path}: is not a firewatchd configuration")
    state_dir = data.get("state_dir") or NodeConfig.model_fields["state_dir"].default
    return str(data.get("node")), (directory or path.absolute().parent) / str(state_dir)


def list_camera_files(path: Path) -> dict[str, Path]:
    """Returns the files in the `cameras.d` beside the configuration file `path`, by camera id."""
    files = [file for file in _list_camera_directory(path) if file.suffix.lower() != ".txt"]
    return {file.stem: file for file in reversed(files)}


def _list_camera_directory(path: Path) -> list[Path]:
    directory = path.parent / "cameras.d"
    try:
        files = [
            file
            for file in sorted(directory.iterdir())
            if file.name.lower().removesuffix(".txt").endswith(_YAML_SUFFIXES)
            and not file.name.startswith(".")
        ]
    except FileNotFoundError:
        return []
    except OSError as error:
        raise UsageError(f"{directory}: {error.strerror}") from None
    if len(files) > MAX_CAMERAS:
        raise UsageError(f"{directory}: has {len(files)} cameras; the limit is {MAX_CAMERAS}")
    return files


def _get_inline_cameras(main_document: YamlDocument) -> dict[str, object] | None:
    """Returns None if the file's top level, or its `cameras`, is not a mapping."""
    if not isinstance(main_document.data, dict):
        return None
    cameras = main_document.data.get("cameras") or {}
    return cameras if isinstance(cameras, dict) else None


def _read_camera_documents(
    main_document: YamlDocument,
) -> tuple[dict[str, YamlDocument], dict[Path, str]]:
    """Returns the documents of `cameras.d` by camera id, and the error of each other file."""
    documents: dict[str, YamlDocument] = {}
    errors_by_file: dict[Path, str] = {}
    inline_cameras = _get_inline_cameras(main_document) or {}
    for file in _list_camera_directory(main_document.path):
        camera_id = file.stem
        try:
            if file.suffix.lower() == ".txt":
                raise UsageError(f'{file}: this camera would not be monitored. Remove the ".txt"')
            if camera_id in documents:
                other_file = documents[camera_id].path
                raise UsageError(f"{file}: {other_file} is the same camera. Keep one of them")
            if camera_id in inline_cameras:
                location = main_document.get_location(("cameras", camera_id))
                raise UsageError(f'{file}:1: "{camera_id}" is also at {location}. Keep one')
            documents[camera_id] = read_yaml_document(file)
        except UsageError as error:
            errors_by_file[file] = str(error)
    return documents, errors_by_file


def _choose_invalid_camera_id(file: Path, used_ids: set[str]) -> str:
    """Returns the id under which the fault of `file` is published: its stem, where possible."""
    try:
        if file.stem not in used_ids:
            return check_camera_id(file.stem)
    except ValueError:
        pass
    return ascii(file.name)[1:-1][-MAX_NAME_BYTES:].strip()


def _get_group(camera: Any) -> str | None:
    """Returns the `group` key of an invalid camera. Raises ValueError if it may be damaged."""
    if not isinstance(camera, dict):
        raise ValueError("the file holds no keys")
    other_keys = [str(key).lower() for key in camera if key != "group"]
    if difflib.get_close_matches("group", other_keys):
        raise ValueError('"group" is misspelled')
    group = camera.get("group")
    if not isinstance(group, str | None):
        raise ValueError('"group" is not text')
    return group and check_name(group)


def _format_errors(lines: list[str]) -> str:
    lines = list(dict.fromkeys(lines))
    if len(lines) > MAX_ERRORS_SHOWN:
        lines[MAX_ERRORS_SHOWN:] = [f"and {len(lines) - MAX_ERRORS_SHOWN} more"]
    return "\n".join(lines)
