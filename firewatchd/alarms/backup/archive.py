"""Writes a backup: a gzip-compressed tar file.

Its members are `manifest.json`, `config/` (the main file as `config/MAIN_FILE`, and the files
beside it that it needs) and `state/` (the journal, `cameras/` and `evidence/`).
"""

import io
import sqlite3
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import BaseModel

from firewatchd.alarms.journal import database
from firewatchd.alarms.payloads import format_timestamp
from firewatchd.config.loader import list_camera_files, read_node_location
from firewatchd.config.secrets import ENVIRONMENT_FILE
from firewatchd.config.yaml_document import read_yaml_document
from firewatchd.core.atomic_file import open_atomically
from firewatchd.core.errors import UsageError
from firewatchd.core.state_paths import StatePaths

FORMAT_VERSION = 1
MANIFEST_NAME = "manifest.json"
CONFIG_DIRECTORY = PurePosixPath("config")
STATE_DIRECTORY = PurePosixPath("state")


class Manifest(BaseModel, frozen=True):
    firewatchd_backup: int
    """The format version."""
    node: str
    created: str
    main_file: str


@dataclass(frozen=True, slots=True)
class BackupSummary:
    config_file_count: int
    state_file_count: int
    external_files: list[Path]
    """Files that the configuration names outside its directory. They are not in the archive."""


def write_backup(config_path: Path, archive_path: Path) -> BackupSummary:
    """Writes the archive with mode 0600. The daemon may be running."""
    node, state_dir = read_node_location(config_path)
    config_directory = config_path.absolute().parent
    config_files, external_files = _find_config_files(config_path.absolute())
    if archive_path.is_dir():
        raise UsageError(f"{archive_path}: is a directory. Name a file, such as backup.tar.gz")
    if archive_path.exists() and not _is_replaceable(archive_path):
        raise UsageError(f"{archive_path}: exists and is not an archive. Choose another name")
    manifest = Manifest(
        firewatchd_backup=FORMAT_VERSION,
        node=node,
        created=format_timestamp(),
        main_file=config_path.name,
    )
    paths = StatePaths(state_dir)
    with (
        open_atomically(archive_path) as temporary_path,
        tarfile.open(temporary_path, "w:gz", compresslevel=1, dereference=True) as archive,
    ):
        content = manifest.model_dump_json().encode()
        member = tarfile.TarInfo(MANIFEST_NAME)
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
        subdirectories = {path.parent for path in config_files} - {config_directory}
        for path in sorted({*subdirectories, *config_files}):
            name = CONFIG_DIRECTORY / path.relative_to(config_directory)
            archive.add(path, str(name), recursive=False)
        state_file_count = int(_add_journal(archive, paths))
        for directory in (paths.cameras_directory, paths.evidence_directory):
            for path in _list_files(directory):
                # The daemon may prune a file meanwhile. It replaces files, never rewrites them.
                with suppress(FileNotFoundError), path.open("rb") as file:
                    name = STATE_DIRECTORY / path.relative_to(paths.directory)
                    archive.addfile(archive.gettarinfo(arcname=str(name), fileobj=file), file)
                    state_file_count += 1
    return BackupSummary(len(config_files), state_file_count, external_files)


def _is_replaceable(path: Path) -> bool:
    return path.is_file() and (not path.stat().st_size or tarfile.is_tarfile(path))


def _list_files(directory: Path) -> Iterator[Path]:
    """Yields every file below `directory`, except temporary ones. Raises if one is unreadable."""

    def raise_unless_missing(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    for parent, _, names in directory.walk(on_error=raise_unless_missing):
        yield from (parent / name for name in sorted(names) if not name.startswith("."))


def _add_journal(archive: tarfile.TarFile, paths: StatePaths) -> bool:
    """Copies one committed state with SQLite's backup API, which includes the write-ahead log."""
    with tempfile.TemporaryDirectory() as directory:
        copy_path = Path(directory, paths.journal.name)
        with database.translate_errors(paths.directory):
            if not (source := database.open_for_reading(paths.directory)):
                return False
            with closing(source), closing(sqlite3.connect(copy_path)) as copy:
                source.backup(copy)
        archive.add(copy_path, str(STATE_DIRECTORY / copy_path.name))
    return True


def _find_config_files(config_path: Path) -> tuple[set[Path], list[Path]]:
    """Returns the files that the configuration needs: in its directory, and elsewhere."""
    directory = config_path.parent
    documents = [config_path, *list_camera_files(config_path).values()]
    values = [str(ENVIRONMENT_FILE)]
    for path in documents:
        with suppress(UsageError):
            values += _iterate_strings(read_yaml_document(path).data)
    candidates = {directory / value.removeprefix("file://") for value in values}
    files = {*documents, *(path for path in candidates if path.is_file())}
    inner_files = {
        path
        for path in files
        if path.is_relative_to(directory) and ".." not in path.relative_to(directory).parts
    }
    return inner_files, sorted(files - inner_files)


def _iterate_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_strings(item)
