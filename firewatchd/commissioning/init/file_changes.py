"""The configuration files that one run of `init` creates or edits: all are written, or none."""

import os
import pwd
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from firewatchd.config.loader import load_config
from firewatchd.config.yaml_editor import YamlEditError, edit_yaml
from firewatchd.core.atomic_file import replace_file_content, write_file_atomically
from firewatchd.core.errors import UsageError

SERVICE_USER = "firewatchd"


class FileChanges:
    """Collects new file contents for the configuration at `config_path`."""

    def __init__(self, config_path: Path) -> None:
        self._config_path = config_path
        self._text_by_path: dict[Path, str] = {}

    def create_file(self, path: Path, text: str) -> None:
        self._text_by_path[path] = text

    def edit_file(self, path: Path, changes: Iterable[tuple[tuple[str, ...], Any]]) -> None:
        """Sets each key path to its value, or removes it for None. Comments are kept."""
        text = self._text_by_path.get(path) or path.read_bytes().decode()
        try:
            self._text_by_path[path] = edit_yaml(text, changes)
        except YamlEditError:
            raise UsageError(
                f"{path}: init cannot update settings that YAML anchors share. Edit it by hand"
            ) from None

    def commit(self) -> None:
        """Writes the files, and restores all of them unless the configuration then loads."""
        previous_contents: dict[Path, bytes | None] = {}
        try:
            self._make_directories()
            for path, text in self._text_by_path.items():
                if path.exists():
                    previous_contents[path] = path.read_bytes()
                    replace_file_content(path, text.encode())
                else:
                    previous_contents[path] = None
                    write_file_atomically(path, text.encode())
                    _grant_service_access(path, 0o640, is_writable=path != self._config_path)
            load_config(self._config_path)
        except BaseException:
            for path, content in previous_contents.items():
                if content is None:
                    path.unlink(missing_ok=True)
                else:
                    replace_file_content(path, content)
            raise

    def _make_directories(self) -> None:
        cameras_directory = self._config_path.parent / "cameras.d"
        for directory in (self._config_path.parent, cameras_directory):
            if not directory.is_dir():
                directory.mkdir(mode=0o700, parents=True)
                _grant_service_access(directory, 0o750, is_writable=directory == cameras_directory)


def _grant_service_access(path: Path, mode: int, is_writable: bool) -> None:
    """Under root, lets the service read `path`, and own it if its zone editor must write it."""
    with suppress(KeyError):
        if os.geteuid() == 0:
            service = pwd.getpwnam(SERVICE_USER)
            os.chown(path, service.pw_uid if is_writable else 0, service.pw_gid)
            path.chmod(mode)
