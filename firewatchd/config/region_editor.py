"""Reads a camera's zones and masks, and saves them without changing the rest of its file."""

import copy
import hashlib
import secrets
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, Field, ValidationError

from firewatchd.config.detection_settings import MAX_REGIONS, RegionConfig
from firewatchd.config.field_types import ConfigModel
from firewatchd.config.loader import list_camera_files, load_config
from firewatchd.config.node import NodeConfig
from firewatchd.config.yaml_document import read_yaml_document
from firewatchd.config.yaml_editor import KeyPath, Removal, RenameKey, YamlEditError, edit_yaml
from firewatchd.core.atomic_file import replace_file_content
from firewatchd.core.errors import UserError

MAX_NAME_LENGTH = 200

RegionKind = Literal["zones", "masks"]
REGION_KINDS: tuple[RegionKind, ...] = get_args(RegionKind)
Regions = dict[str, RegionConfig]
PreviousNames = dict[RegionKind, dict[str, str | None]]
"""For each kind, the name that each region had before an edit, or None for a new region."""


def _check_name(name: str) -> str:
    if not name.strip() or not name.isprintable() or len(name) > MAX_NAME_LENGTH:
        raise ValueError(f"a name is one line of up to {MAX_NAME_LENGTH} characters")
    return name


RegionName = Annotated[str, AfterValidator(_check_name)]


class CameraRegions(ConfigModel):
    zones: dict[RegionName, RegionConfig] = Field(default={}, max_length=MAX_REGIONS)
    masks: dict[RegionName, RegionConfig] = Field(default={}, max_length=MAX_REGIONS)

    @classmethod
    def from_config(cls, config: NodeConfig, camera_id: str) -> Self:
        """Includes the regions that the camera inherits from `defaults`."""
        camera = config.cameras.get(camera_id)
        if not camera:
            default_message = f'the configuration has no camera "{camera_id}"'
            raise UserError(config.invalid_cameras.get(camera_id, default_message))
        return cls.model_construct(zones=camera.zones, masks=camera.masks)

    def compute_revision(self) -> str:
        """Returns a digest of the regions, by which a concurrent edit is detected."""
        regions = [sorted(getattr(self, kind).items()) for kind in REGION_KINDS]
        return hashlib.sha256(repr(regions).encode()).hexdigest()[:16]


@dataclass(frozen=True, slots=True)
class SavedFile:
    path: Path
    previous_content: bytes

    def roll_back(self) -> None:
        replace_file_content(self.path, self.previous_content)


def read_regions(config_path: Path, camera_id: str) -> CameraRegions:
    """Raises UserError for an error in the main file or in that of the camera."""
    return CameraRegions.from_config(load_config(config_path, skip_invalid_cameras=True), camera_id)


def save_regions(
    config_path: Path,
    camera_id: str,
    regions: CameraRegions,
    base_revision: str,
    previous_names: PreviousNames | None = None,
) -> SavedFile:
    """Writes `regions` to the camera's file, or raises UserError and changes nothing.

    `base_revision` is the revision that the edit started from. Without `previous_names`, a new
    name with the polygon of a removed region counts as a rename.
    """
    config = load_config(config_path, skip_invalid_cameras=True)
    current = CameraRegions.from_config(config, camera_id)
    # A repeated request, whose first response was lost, is no conflict.
    if current.compute_revision() not in (base_revision, regions.compute_revision()):
        raise UserError(
            "someone else has changed these zones or masks since this page loaded them. "
            "Discard your changes to see the current ones."
        )
    for kind in REGION_KINDS:
        for name in getattr(config.defaults, kind).keys() - getattr(regions, kind).keys():
            raise UserError(
                f'{kind}: "{name}" comes from "defaults" in {config_path}, for every camera. '
                "Rename or delete it there."
            )
    camera_file = list_camera_files(config_path).get(camera_id)
    path, camera_keys = (camera_file, ()) if camera_file else (config_path, ("cameras", camera_id))
    try:
        saved_file = SavedFile(path, path.read_bytes())
        if current.compute_revision() == regions.compute_revision():
            return saved_file
        other_values, own_regions = _split_regions(read_yaml_document(path).data, camera_keys)
        changes = [
            ((*camera_keys, kind, *keys), value)
            for kind in REGION_KINDS
            for keys, value in _list_changes(
                getattr(current, kind),
                getattr(regions, kind),
                set(own_regions[kind] or ()),
                (previous_names or {}).get(kind),
            )
        ]
        content = edit_yaml(saved_file.previous_content.decode(), changes).encode()
        with tempfile.NamedTemporaryFile(prefix=".", dir=path.parent, buffering=0) as draft:
            draft.write(content)
            _verify_draft(Path(draft.name), camera_keys, other_values, regions, config)
        replace_file_content(path, content)
    except YamlEditError:
        raise UserError(
            f"{path}: this camera shares settings through YAML anchors, or has a layout that the "
            "editor would damage. Nothing was changed. Edit the file in a text editor."
        ) from None
    except OSError as error:
        advice = "Let the daemon's user write that directory"
        if not camera_file:
            advice = f"Move this camera to cameras.d/{camera_id}.yaml, where the daemon may write"
        raise UserError(f"cannot save {path} ({error.strerror}). {advice}.") from None
    return saved_file


def _serialize_region(region: RegionConfig) -> dict[str, Any]:
    """Returns the keys that differ from their defaults, with a unit on the delay."""
    values = region.model_dump(mode="json", exclude_defaults=True)
    if region.delay is not None:
        is_whole_minutes = region.delay and not region.delay % 60
        values["delay"] = f"{region.delay / 60:g}m" if is_whole_minutes else f"{region.delay:g}s"
    return values


def _infer_previous_names(old: Regions, new: Regions) -> dict[str, str | None]:
    removed_names = {region.polygon: name for name, region in old.items() if name not in new}
    return {
        name: name if name in old else removed_names.pop(region.polygon, None)
        for name, region in new.items()
    }


def _list_changes(
    old: Regions, new: Regions, own_names: set[str], previous_names: dict[str, str | None] | None
) -> Iterator[tuple[KeyPath, Any]]:
    """Yields the smallest edits from `old` to `new`, so that unchanged keys keep their spelling.

    `own_names` are the regions of `old` that the camera's file defines. The others are inherited.
    """
    if previous_names is None:
        previous_names = _infer_previous_names(old, new)
    new_names = {
        old_name: name
        for name, old_name in previous_names.items()
        if name in new and old_name is not None and old_name in own_names
    }
    for old_name in own_names - new_names.keys():
        yield (old_name,), Removal.WITH_COMMENTS
    # Temporary names let two regions swap theirs.
    renames = [(key, secrets.token_hex(8), name) for key, name in new_names.items() if key != name]
    for old_name, temporary_name, _ in renames:
        yield (old_name,), RenameKey(temporary_name)
    for _, temporary_name, name in renames:
        yield (temporary_name,), RenameKey(name)
    for old_name, name in new_names.items():
        for key in RegionConfig.model_fields:
            if getattr(new[name], key) != getattr(old[old_name], key):
                yield (name, key), _serialize_region(new[name]).get(key)
    for name, region in new.items():
        is_inherited = name not in own_names and region == old.get(name)
        if name not in new_names.values() and not is_inherited:
            yield (name,), _serialize_region(region)


def _split_regions(data: Any, camera_keys: KeyPath) -> tuple[Any, dict[str, Any]]:
    """Returns a file's values without the camera's regions, and those regions by kind."""
    other_values = camera = copy.copy(data)
    for key in camera_keys:
        camera[key] = copy.copy(camera[key])
        camera = camera[key]
    return other_values, {kind: camera.pop(kind, None) for kind in REGION_KINDS}


def _verify_draft(
    path: Path,
    camera_keys: KeyPath,
    expected_other_values: Any,
    expected_regions: CameraRegions,
    config: NodeConfig,
) -> None:
    """Raises YamlEditError unless the file at `path` has exactly the expected content."""
    try:
        other_values, own_values = _split_regions(read_yaml_document(path).data, camera_keys)
        own_regions = CameraRegions.model_validate(own_values)
    except UserError, ValidationError:
        raise YamlEditError from None
    has_expected_regions = all(
        getattr(config.defaults, kind) | getattr(own_regions, kind)
        == getattr(expected_regions, kind)
        for kind in REGION_KINDS
    )
    if not has_expected_regions or other_values != expected_other_values:
        raise YamlEditError
