"""Content digests, by which derived data names the files that it came from."""

import hashlib
from pathlib import Path

DIGEST_LENGTH = 16
"""In hexadecimal digits. Stored adaptations hold digests of this length."""


def compute_file_digest(path: Path) -> str:
    """Returns the start of the file's SHA-256, in hexadecimal. Raises OSError."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]
