"""Writes a worker's files on a thread, so that a slow or full disk delays no frame."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from firewatchd.core.atomic_file import write_file_atomically
from firewatchd.core.errors import UserError

log = logging.getLogger(__name__)


class BackgroundFileWriter:
    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(max_workers=1)

    def write_file(
        self,
        path: Path,
        content: bytes | Callable[[], bytes],
        on_success: Callable[[], object] | None = None,
        on_failure: Callable[[str], object] | None = None,
    ) -> None:
        """Queues an atomic write of a private file, and creates its directory.

        A callable `content` and the callbacks run on the writer's thread.
        """

        def write_content() -> None:
            try:
                write_file_atomically(path, content if isinstance(content, bytes) else content())
            except (OSError, UserError) as error:
                failure = f"cannot save {path}: {getattr(error, 'strerror', None) or error}"
                log.error("%s", failure)
                if on_failure:
                    on_failure(failure)
            except Exception:
                log.exception("cannot save %s", path)
            else:
                if on_success:
                    on_success()

        self._executor.submit(write_content)

    def close(self) -> None:
        """Waits for the queued writes."""
        self._executor.shutdown()
