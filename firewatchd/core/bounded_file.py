"""Reading a file that a user supplies, up to a size limit."""

from pathlib import Path

from firewatchd.core.errors import UsageError


def read_bounded_file(path: Path, max_bytes: int) -> bytes:
    """Returns the content of `path`. Raises UsageError past `max_bytes`, and OSError as usual."""
    with path.open("rb") as file:
        content = file.read(max_bytes + 1)
    if len(content) > max_bytes:
        raise UsageError(f"{path}: larger than {max_bytes:,} bytes. Is it the right file?")
    return content
