"""`journal.reserve`: a second copy of the latches, in space that is allocated in advance.

It is overwritten in place, so it can be written on a full disk. Each of its two slots holds a
length, a CRC-32 and a JSON record. Writes alternate, so a torn write leaves the previous record.
"""

import errno
import os
import struct
import zlib
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from firewatchd.alarms.persisted_state import PersistedCameraState
from firewatchd.core.atomic_file import write_file_atomically

SLOT_BYTES = 1 << 19
_HEADER = struct.Struct("<II")


class ReserveRecord(BaseModel, frozen=True):
    revision: int
    """Increases with each change of `states`."""
    committed_revision: int
    """The last revision that reached the database. A database with a lower one has lost data."""
    states: dict[str, PersistedCameraState]
    unsaved_events: list[str] = []
    """The JSON of recent alarm events that the database could not store."""


def read_reserve(path: Path) -> ReserveRecord | None:
    """Returns the newest intact record, or None if there is none or `path` is unreadable."""
    records = []
    with suppress(OSError), path.open("rb") as file:
        for _ in range(2):
            slot = file.read(SLOT_BYTES)
            with suppress(struct.error, ValidationError):
                length, checksum = _HEADER.unpack_from(slot)
                payload = slot[_HEADER.size :][:length]
                if zlib.crc32(payload) == checksum:
                    records.append(ReserveRecord.model_validate_json(payload))
    return max(records, key=lambda record: record.revision, default=None)


def write_reserve(path: Path, record: ReserveRecord) -> None:
    """Returns once `record` is on disk. Creates the file if it is missing."""
    payload = record.model_dump_json(exclude_defaults=True).encode()
    slot = _HEADER.pack(len(payload), zlib.crc32(payload)) + payload
    if len(slot) > SLOT_BYTES:
        raise OSError(errno.EFBIG, f"the cameras' state exceeds {SLOT_BYTES} bytes")
    if not path.exists():
        # Random bytes occupy their space on a compressing file system too.
        write_file_atomically(path, slot + os.urandom(2 * SLOT_BYTES - len(slot)))
    descriptor = os.open(path, os.O_WRONLY | os.O_DSYNC)
    try:
        os.pwrite(descriptor, slot, record.revision % 2 * SLOT_BYTES)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        # A copy-on-write file system needs free space even to overwrite.
        os.ftruncate(descriptor, 0)
        os.pwrite(descriptor, slot, 0)
    finally:
        os.close(descriptor)
