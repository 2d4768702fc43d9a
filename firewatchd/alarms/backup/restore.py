"""Restores a backup. The whole archive is verified before anything is changed."""

import filecmp
import gzip
import os
import shutil
import sqlite3
import tarfile
import tempfile
import zlib
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, cast

from pydantic import ValidationError

from firewatchd.alarms.backup.archive import (
    CONFIG_DIRECTORY,
    FORMAT_VERSION,
    MANIFEST_NAME,
    STATE_DIRECTORY,
    Manifest,
)
from firewatchd.alarms.backup.journal_merge import merge_journals
from firewatchd.alarms.payloads import generate_event_id
from firewatchd.alarms.state_lock import lock_state_directory
from firewatchd.config.loader import list_camera_files, read_node_location
from firewatchd.config.yaml_editor import YamlEditError, edit_yaml
from firewatchd.core.atomic_file import make_directory, open_atomically
from firewatchd.core.errors import UsageError, UserError
from firewatchd.core.state_paths import StatePaths

MAX_MEMBER_COUNT = 1_000_000
_MAX_MANIFEST_BYTES = 4096
_ARCHIVED_PATHS = StatePaths(Path(STATE_DIRECTORY))


@dataclass(frozen=True, slots=True)
class RestoreSummary:
    manifest: Manifest
    state_dir: Path
    dropped_latches: list[str]
    """The cameras that had a latched alarm in the backup."""
    displaced_directories: list[Path]
    """These hold the files that the restore replaced."""


def restore_backup(archive_path: Path, config_path: Path) -> RestoreSummary:
    """Restores the configuration as `config_path`, and the state into its `state_dir`.

    If `config_path` exists, its `state_dir` stays in force. Raises UserError if a daemon uses it.
    """
    config_path = config_path.absolute()
    displaced_name = f"before-restore-{generate_event_id()}"
    with ExitStack() as stack:
        staging_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        try:
            archive = stack.enter_context(tarfile.open(archive_path, "r:gz"))
            manifest = _stage_archive(archive, staging_directory)
        except tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile, ValidationError:
            raise UserError(f"{archive_path}: is damaged, or is not a firewatchd backup") from None
        staged_config_path = staging_directory / CONFIG_DIRECTORY / manifest.main_file
        state_dir = _choose_state_directory(staged_config_path, config_path)
        stack.enter_context(lock_state_directory(state_dir, "Stop it before restoring"))
        if sum(member.size for member in archive) > shutil.disk_usage(state_dir).free:
            raise UserError(f"{state_dir}: has too little free space for {archive_path}")

        description = f"the backup of {manifest.node} from {manifest.created}"
        try:
            dropped_latches = merge_journals(
                staging_directory / STATE_DIRECTORY, state_dir, description
            )
        except sqlite3.Error as error:
            raise UserError(f"{state_dir}: cannot restore the journal ({error})") from None
        _restore_state_files(archive, StatePaths(state_dir), state_dir / displaced_name)
        _restore_config(staged_config_path, config_path, config_path.with_name(displaced_name))
    directories = {config_path.with_name(displaced_name), state_dir / displaced_name}
    displaced_directories = sorted(filter(Path.exists, directories))
    return RestoreSummary(manifest, state_dir, dropped_latches, displaced_directories)


def _stage_archive(archive: tarfile.TarFile, directory: Path) -> Manifest:
    """Checks every member and the gzip checksum. Extracts the configuration and the journal."""
    first_member = archive.next()
    if not first_member or first_member.name != MANIFEST_NAME or not first_member.isfile():
        raise tarfile.TarError
    manifest_file = cast(IO[bytes], archive.extractfile(first_member))
    manifest = Manifest.model_validate_json(manifest_file.read(_MAX_MANIFEST_BYTES))
    if manifest.firewatchd_backup > FORMAT_VERSION:
        raise UserError(f"{archive.name!s}: written by a later firewatchd. Upgrade")
    for index, member in enumerate(archive):
        path = PurePosixPath(member.name)
        is_plain = (member.isfile() or member.isdir()) and ".." not in path.parts
        if not is_plain or path.is_absolute() or index > MAX_MEMBER_COUNT:
            raise tarfile.TarError
        if path.is_relative_to(CONFIG_DIRECTORY) or path == _ARCHIVED_PATHS.journal:
            if member.size > shutil.disk_usage(directory).free:
                raise UserError(f"{directory}: has too little free space for {member.name}")
            archive.extract(member, directory, filter=_keep_owner_and_mode)
    while cast(IO[bytes], archive.fileobj).read(1 << 20):
        pass
    staged_files = (directory / CONFIG_DIRECTORY).glob("*")
    if manifest.main_file not in {path.name for path in staged_files}:
        raise tarfile.TarError
    return manifest


def _keep_owner_and_mode(member: tarfile.TarInfo, directory: str) -> tarfile.TarInfo:
    """The service's user must be able to read the configuration, and others not its secrets."""
    tarfile.data_filter(member, directory)
    return member.replace(mode=member.mode & 0o777)


def _choose_state_directory(staged_config_path: Path, config_path: Path) -> Path:
    """Edits the staged configuration if the existing one names another `state_dir`."""
    _, archived_state_dir = read_node_location(staged_config_path, config_path.parent)
    state_dir = archived_state_dir
    with suppress(UsageError):
        _, state_dir = read_node_location(config_path)
    if state_dir != archived_state_dir:
        text = staged_config_path.read_text(encoding="utf-8-sig")
        try:
            staged_config_path.write_text(edit_yaml(text, [(("state_dir",), str(state_dir))]))
        except YamlEditError:
            raise UsageError(
                f"{config_path}: its state_dir differs from the backup's, {archived_state_dir}. "
                "Make them equal, or delete this file"
            ) from None
    return state_dir


def _restore_state_files(
    archive: tarfile.TarFile, paths: StatePaths, displaced_directory: Path
) -> None:
    """Replaces `cameras/` as a whole, since its files belong together. Adds to the evidence."""
    if paths.cameras_directory.exists():
        make_directory(displaced_directory)
        paths.cameras_directory.rename(displaced_directory / paths.cameras_directory.name)
    directories = (_ARCHIVED_PATHS.cameras_directory, _ARCHIVED_PATHS.evidence_directory)
    for member in archive:
        path = Path(member.name)
        if member.isfile() and any(map(path.is_relative_to, directories)):
            target_path = paths.directory / path.relative_to(STATE_DIRECTORY)
            with open_atomically(target_path) as temporary_path:
                with temporary_path.open("wb") as file:
                    shutil.copyfileobj(cast(IO[bytes], archive.extractfile(member)), file)
                # `evidence.max_age` counts from the modification time.
                os.utime(temporary_path, (member.mtime, member.mtime))


def _restore_config(staged_config_path: Path, config_path: Path, displaced_directory: Path) -> None:
    """Moves changed files, and camera files that the backup lacks, to `displaced_directory`."""
    staged_directory, directory = staged_config_path.parent, config_path.parent
    sources = {
        directory / path.relative_to(staged_directory): path
        for path in sorted(staged_directory.rglob("*"))
        if path != staged_config_path
    }
    sources[config_path] = staged_config_path
    make_directory(directory, private=False)
    for path in [*list_camera_files(config_path).values(), *sources]:
        source = sources.get(path)
        if path.is_file() and not (source and filecmp.cmp(source, path, shallow=False)):
            displaced_path = displaced_directory / path.relative_to(directory)
            make_directory(displaced_path.parent)
            shutil.move(path, displaced_path)
    for path, source in sources.items():
        if path.exists():
            continue
        if source.is_dir():
            make_directory(path, private=False)
        else:
            with open_atomically(path) as temporary_path:
                shutil.copyfile(source, temporary_path)
        shutil.copymode(source, path)
        if os.geteuid() == 0:
            os.chown(path, source.stat().st_uid, source.stat().st_gid)
