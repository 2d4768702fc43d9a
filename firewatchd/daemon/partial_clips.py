"""A clip in progress is saved under a second name, so that a crash keeps the part that exists."""

import logging
from pathlib import Path

PARTIAL_SUFFIX = ".partial.mp4"

log = logging.getLogger(__name__)


def get_partial_clip_path(clip_path: Path) -> Path:
    return clip_path.with_suffix(PARTIAL_SUFFIX)


def recover_clip(clip_path: Path) -> None:
    """Moves the partial clip, if there is one, to `clip_path`, unless that exists."""
    partial_path = get_partial_clip_path(clip_path)
    try:
        if clip_path.exists():
            partial_path.unlink(missing_ok=True)
        elif partial_path.exists():
            partial_path.rename(clip_path)
    except OSError as error:
        log.error("cannot recover %s: %s", clip_path, error.strerror)


def recover_all_clips(evidence_directory: Path) -> None:
    """Call this only while no capture worker is recording."""
    for path in evidence_directory.glob(f"*{PARTIAL_SUFFIX}"):
        recover_clip(path.with_name(path.name.removesuffix(PARTIAL_SUFFIX) + ".mp4"))
