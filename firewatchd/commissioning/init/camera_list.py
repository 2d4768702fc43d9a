"""The cameras that `init` is given: URLs, addresses to query over ONVIF, and CSV files of both."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from firewatchd.config.camera import CameraConfig
from firewatchd.config.yaml_document import parse_yaml_document
from firewatchd.core.csv_table import (
    MissingHeaderError,
    TableRow,
    normalize_heading,
    read_csv_table,
)
from firewatchd.core.errors import UsageError

_HEADING_PATTERNS = {
    "id": r"(camera|cam)?id",
    "camera": r"cam|camera|kamera|caméra|cámara",
    "name": r"(camera|cam|kamera)?name|nom|nombre",
    "display_name": r"displayname",
    "url": r"(camera|rtsp|main|mainstream|stream)?(url|uri)|rtsp|(main)?stream",
    "address": r"(camera|onvif)?(address|ip|ipaddress|host|hostname)|onvif|(ip)?adresse",
    "port": r"onvifport",
    "substream": r"sub(stream)?(url|uri)?",
    "user": r"user(name)?|login|benutzer(name)?|utilisateur|usuario",
    "password": r"pass(word)?|pwd|passwort|kennwort|motdepasse|contraseña",
    "node": r"(primary)?node",
    "standby_node": r"standby(node)?",
}
"""The headings of each column, as `normalize_heading` returns them."""
_SETTING_KEYS = {
    normalize_heading(key): key for key in CameraConfig.model_fields if key not in _HEADING_PATTERNS
}
"""Any other camera key is a column too."""

_NAME_KEYS = {"id", "camera", "name", "display_name", "group", "node", "standby_node"}
"""Names that look the same must be the same. Credentials and URLs stay as they are typed."""

_ADDRESS = re.compile(r"(\[[0-9a-fA-F:]+\]|[\w.-]+)(:\d+)?")
_SPREADSHEET_DAMAGE = re.compile(r"#(NAME\?|REF!|VALUE!|N/A|DIV/0!)|\d([.,]\d+)?E\+\d+")


@dataclass(frozen=True, slots=True)
class CameraSpec:
    """One camera as it was given, not yet validated."""

    location: str
    """`FILE:LINE` or the argument's position, for messages."""
    url: str = field(repr=False)
    """A stream or a video file, or `onvif://HOST:PORT` for a camera to query."""
    name: str = ""
    """The camera's id. Empty: `init` generates one."""
    substream: str = field(default="", repr=False)
    user: str = ""
    password: str = field(default="", repr=False)
    comment: str = ""
    """For the camera's file."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Further camera keys. None stands for an empty cell."""
    node: str = ""
    standby_node: str = ""


def read_camera_specs(sources: list[str], notes: list[str]) -> list[CameraSpec]:
    """Reads the command's arguments. Each row or column that is skipped is added to `notes`."""
    specs: list[CameraSpec] = []
    for number, source in enumerate(sources, 1):
        suffix = "" if "://" in source else Path(source).suffix.lower()
        if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
            raise UsageError(f'{source}: save the sheet as "CSV UTF-8", and give that file')
        if suffix in (".csv", ".tsv", ".txt"):
            specs += _read_camera_csv(Path(source), notes)
            continue
        match = re.fullmatch(r"([^:/]+)=(.+)", source)
        name, target = match.groups() if match else ("", source)
        location = f"camera {number}"
        specs.append(CameraSpec(location, _parse_target(target, Path(), location), name))
    return specs


def select_node_cameras(
    specs: list[CameraSpec], node: str, existing_ids: Collection[str], notes: list[str]
) -> list[CameraSpec]:
    """Returns the cameras that `node` monitors, and those for which it is the standby node.

    The others are counted in `notes`, since no node takes a row whose node name is misspelled.
    `existing_ids` are the cameras that `node` has already.
    """
    if not any(spec.node or spec.standby_node for spec in specs):
        return specs
    _check_node_spelling(specs)
    selected = []
    other_counts: Counter[str] = Counter()
    for spec in specs:
        if not spec.node or spec.node == spec.standby_node:
            raise UsageError(f"{spec.location}: name a node, and another as its standby or none")
        if node in (spec.node, spec.standby_node):
            standby_for = spec.node if node == spec.standby_node else None
            selected.append(replace(spec, settings=spec.settings | {"standby_for": standby_for}))
        elif spec.name in existing_ids:
            notes.append(
                f'{spec.location}: "{spec.name}" is now for "{spec.node}", and is still configured '
                "here. Delete it once that node monitors it."
            )
        if spec.node != node:
            other_counts[spec.node] += 1
    if other_counts:
        counts = ", ".join(f"{name} ({count})" for name, count in sorted(other_counts.items()))
        notes.append(f"Cameras of other nodes: {counts}. Run init on each of them too.")
    if not selected:
        node_names = ", ".join(sorted({spec.node for spec in specs}))
        raise UsageError(f'no camera is for the node "{node}". Give --node: {node_names}')
    return selected


def apply_default_credentials(spec: CameraSpec, user: str, password: str) -> CameraSpec:
    """Gives the command's `user` and `password` to a camera that has none of its own."""
    authority = spec.url.partition("://")[2].partition("/")[0]
    if not authority or "@" in authority or spec.user not in ("", user):
        return spec
    return replace(spec, user=user, password=spec.password or password)


def _check_node_spelling(specs: list[CameraSpec]) -> None:
    spellings: dict[str, str] = {}
    for spec in specs:
        for name in (spec.node, spec.standby_node):
            if (first_spelling := spellings.setdefault(name.casefold(), name)) != name:
                raise UsageError(
                    f'{spec.location}: "{name}" and "{first_spelling}" would be two nodes. '
                    "Use one spelling"
                )


def _parse_target(target: str, directory: Path, location: str) -> str:
    if "://" in target:
        return re.sub(r"(?i)^http(://[^/]+)/onvif/device_service$", r"onvif\1", target)
    if (file := directory / target).is_file():
        return str(file.absolute())
    is_video = re.search(r"(?i)\.(mp4|mkv|mov|avi|ts)$", target)
    if is_video or not _ADDRESS.fullmatch(target.rpartition("@")[2]):
        raise UsageError(
            f"{location}: not a URL such as rtsp://HOST/PATH, a camera's address, "
            "or an existing file"
        )
    return f"onvif://{target}"


def _read_camera_csv(path: Path, notes: list[str]) -> list[CameraSpec]:
    try:
        table = read_csv_table(path, _get_column_key, ["url", "address"], "name,url,user,password")
    except MissingHeaderError as error:
        return _read_headerless_list(path, error)
    if table.unknown_headings:
        notes.append(f"{path}: ignored the columns {', '.join(table.unknown_headings)}.")
    if not table.rows:
        raise UsageError(f"{path}: there is no camera under the headings")
    specs = []
    for row in table.rows:
        filled_keys = [key for key, cell in row.cells.items() if cell]
        if row is not table.rows[-1] and _is_section_title(row, filled_keys):
            title = row.cells[filled_keys[0]]
            notes.append(f'{row.location}: skipped "{title}" as a section title: it has no URL.')
        else:
            specs.append(_parse_row(row, table.keys, path.parent))
    return specs


def _get_column_key(heading: str) -> str | None:
    word = normalize_heading(heading)
    keys = (key for key, pattern in _HEADING_PATTERNS.items() if re.fullmatch(pattern, word))
    return next(keys, _SETTING_KEYS.get(word))


def _is_section_title(row: TableRow, filled_keys: list[str]) -> bool:
    if len(filled_keys) != 1 or filled_keys[0] in ("user", "password", "substream"):
        return False
    text = row.cells[filled_keys[0]]
    return filled_keys[0] not in ("url", "address") or (" " in text and not re.search("[/@]", text))


def _parse_row(row: TableRow, column_keys: list[str], directory: Path) -> CameraSpec:
    if any("://" in cell.partition("\n")[2] for cell in row.cells.values()):
        raise UsageError(f"{row.location}: one cell runs over several cameras. Close its quotes")
    cells = {key: row.cells.get(key, "") for key in (*_HEADING_PATTERNS, *column_keys)}
    for key, cell in cells.items():
        if _SPREADSHEET_DAMAGE.fullmatch(cell):
            raise UsageError(
                f"{row.location}: the spreadsheet took the {key} for a number or a formula. "
                "Format the column as text, and type it again"
            )
    for key in cells.keys() & _NAME_KEYS:
        cells[key] = unicodedata.normalize("NFC", " ".join(cells[key].split()))
    if not (cells["url"] or cells["address"]):
        raise UsageError(f"{row.location}: this row has no URL or address. Fill in or remove it")
    target = cells["url"] or ":".join(filter(None, [cells["address"], cells["port"]]))

    settings = {
        key: _parse_setting(cells[key], row.location)
        for key in column_keys
        if key not in _HEADING_PATTERNS
    }
    if "substream" in column_keys and cells["url"] and not cells["substream"]:
        settings["substream"] = None
    # The first of these names is the camera's id, and the last is its display name.
    names = [cells[key] for key in ("id", "camera", "name") if cells[key]]
    if display_name := cells["display_name"] or (names[-1] if len(names) > 1 else ""):
        settings["name"] = display_name
    return CameraSpec(
        row.location,
        _parse_target(target, directory, row.location),
        name=names[0] if names else "",
        substream=cells["substream"],
        user=cells["user"],
        password=cells["password"],
        settings=settings,
        node=cells["node"],
        standby_node=cells["standby_node"],
    )


def _parse_setting(cell: str, location: str) -> Any:
    """A cell that starts with a bracket is YAML, such as `{smoke: low}`. Any other is text."""
    if cell.startswith(("{", "[")):
        return parse_yaml_document(cell, Path(location)).data
    return cell or None


def _read_headerless_list(path: Path, error: MissingHeaderError) -> list[CameraSpec]:
    """Reads a file in which each row is a URL, or a name and a URL. Otherwise raises `error`."""
    for rows in error.rows_by_delimiter:
        filled_rows = [(line, [cell for cell in cells if cell]) for line, cells in rows]
        if filled_rows and all(
            len(cells) <= 2 and re.fullmatch(r"\w+://[^\s;|]+", cells[-1])
            for _, cells in filled_rows
        ):
            return [
                CameraSpec(f"{path}:{line}", cells[-1], "".join(cells[:-1]))
                for line, cells in filled_rows
            ]
    raise error
