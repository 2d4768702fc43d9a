"""Arrays and JSON metadata in one versioned `.npz` file, which NumPy reads without pickle."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from firewatchd.core.errors import UserError

MAX_UNCOMPRESSED_BYTES = 64 << 20
REGIONAL_SET_FORMAT_VERSION = 2
"""Of an adaptation set with a region. A reader of version 1 would apply it to the whole image."""


class NpzFormatError(UserError):
    """A file is missing, damaged, or written by a later release."""


def pack_npz(kind: str, metadata: dict[str, Any], format_version: int = 1, **arrays: Any) -> bytes:
    """Returns the file's content. `kind` is stored, and `open_npz` checks it."""
    file = io.BytesIO()
    np.savez_compressed(
        file, format=format_version, kind=kind, facts=json.dumps(metadata), **arrays
    )
    return file.getvalue()


@contextmanager
def open_npz(
    path: Path, kind: str, max_format_version: int = 1
) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yields the metadata, and the arrays by name.

    Any error inside the block is raised as the NpzFormatError of a damaged file.
    """
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            members = arrays.zip.infolist() if arrays.zip else []
            if sum(member.file_size for member in members) > MAX_UNCOMPRESSED_BYTES:
                limit_megabytes = MAX_UNCOMPRESSED_BYTES >> 20
                raise NpzFormatError(f"{path}: this {kind} is larger than {limit_megabytes} MB")
            if arrays["format"] > max_format_version:
                raise NpzFormatError(f"{path}: a newer firewatchd wrote this {kind}: upgrade")
            require(arrays["kind"] == kind)
            yield json.loads(str(arrays["facts"])), arrays
    except NpzFormatError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise NpzFormatError(f"{path}: {error.strerror}") from None
    except Exception:  # The errors of zipfile, zlib, json and NumPy have no other common base.
        raise NpzFormatError(f"{path}: this {kind} is damaged") from None


def require(condition: Any) -> None:
    """Inside `open_npz`, reports the file as damaged unless `condition` is true."""
    if not condition:
        raise ValueError
