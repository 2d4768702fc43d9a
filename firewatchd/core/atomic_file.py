"""File writes that leave either the old or the new content after a power failure."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def open_atomically(path: Path, private: bool = True) -> Iterator[Path]:
    """Yields an empty temporary file, which replaces `path` if the block raises no error.

    A `private` file has mode 0600 and the owner of its directory, also when root writes it.
    """
    make_directory(path.parent, private)
    temporary_path = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        temporary_path.touch(0o600 if private else 0o666, exist_ok=False)
        if private:
            _inherit_owner(temporary_path)
        yield temporary_path
        sync_path(temporary_path)
        temporary_path.replace(path)
        sync_path(path.parent)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_file_atomically(path: Path, content: bytes, private: bool = True) -> None:
    """Replaces `path` with `content`. See `open_atomically` for `private`."""
    with open_atomically(path, private) as temporary_path:
        temporary_path.write_bytes(content)


def replace_file_content(path: Path, content: bytes) -> None:
    """Replaces an existing file's content, and keeps its mode and, where permitted, its owner."""
    path = path.resolve()
    status = path.stat()
    with open_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
        for owner in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(PermissionError):
                os.chown(temporary_path, *owner)
        temporary_path.chmod(status.st_mode)


def make_directory(directory: Path, private: bool = True) -> None:
    """Creates `directory` and its parents. A `private` one has mode 0700 and its parent's owner."""
    if not directory.is_dir():
        make_directory(directory.parent, private)
        directory.mkdir(0o700 if private else 0o777, exist_ok=True)
        if private:
            _inherit_owner(directory)


def sync_path(path: Path) -> None:
    """Flushes a file's content, or a directory's entries, to the storage device."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _inherit_owner(path: Path) -> None:
    if os.geteuid() == 0:
        parent_status = path.parent.stat()
        os.chown(path, parent_status.st_uid, parent_status.st_gid, follow_symlinks=False)
