"""Finds the images and videos in a list of files and directories."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from firewatchd.capture.file_source import FileError, FileFrameSource
from firewatchd.core.errors import UserError
from firewatchd.datasets.image_file import IMAGE_SUFFIXES, check_image_size, is_still_image

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".avi", ".ts", ".mts", ".m2ts", ".webm", ".flv", ".wmv"}
    | {
        ".asf",
        ".mpg",
        ".mpeg",
        ".dav",
        ".h264",
        ".h265",
        ".264",
        ".265",
        ".hevc",
        ".mjpeg",
        ".mjpg",
    }
)

log = logging.getLogger(__name__)


def list_media_files(
    paths: Iterable[Path], excluded_directory: Path | None = None
) -> Iterator[Path]:
    """Replaces each directory in `paths` with its images and videos, and logs each other file.

    A file counts by its content or, so that a damaged one is reported, by its suffix. A directory
    without any stays in the result, to be reported too. A subdirectory that is
    `excluded_directory` is not entered.
    """
    for path in paths:
        media_paths = []
        for file in _list_files(path, excluded_directory) if path.is_dir() else ():
            if _has_media_suffix(file) or (file.is_file() and _has_media_content(file)):
                media_paths.append(file)
            else:
                log.info("%s: skipped, since it is not an image or a video", file)
        yield from media_paths or [path]


def is_image_file(path: Path) -> bool:
    """Whether to read `path` as a still image, and not as a video.

    The content decides. Unless it is a video, a file with an image's suffix counts as an image,
    so that `read_image` names what is wrong with it.
    """
    if path.is_file() and is_still_image(path):
        return True
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        return False
    with suppress(OSError, UserError):
        check_image_size(path)  # FFmpeg would read a larger file into memory as one packet.
        return not _has_video_frames(path, 2)
    return True


def _list_files(directory: Path, excluded_directory: Path | None) -> list[Path]:
    """Includes unreadable directories and links to directories, which are not entered."""
    paths: list[Path] = []
    walk = directory.walk(on_error=lambda error: paths.append(Path(error.filename)))
    excluded_path = excluded_directory and excluded_directory.resolve()
    for parent, directory_names, file_names in walk:
        directory_names[:] = [
            name for name in directory_names if (parent / name).resolve() != excluded_path
        ]
        paths.extend(parent / name for name in file_names)
    return sorted(paths)


def _has_media_suffix(path: Path) -> bool:
    is_hidden = path.name.startswith(".")
    return not is_hidden and path.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES


def _has_media_content(path: Path) -> bool:
    return is_still_image(path) or _has_video_frames(path, 1)


def _has_video_frames(path: Path, frame_count: int) -> bool:
    with suppress(FileError), FileFrameSource(path) as source:
        return any(index + 1 >= frame_count for index, _ in enumerate(source.iterate_frames()))
    return False
