"""Mutual exclusion on `state_dir`, between daemons and `restore`."""

import fcntl
import os
from collections.abc import Generator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from firewatchd.core.errors import UserError


@contextmanager
def lock_state_directory(state_dir: Path, advice: str) -> Generator[None]:
    """Raises UserError, ending with `advice`, if another process holds the lock."""
    with ExitStack() as stack:
        try:
            state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(state_dir, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            message = f"{state_dir}: another firewatchd uses this state_dir. {advice}"
            raise UserError(message) from None
        except OSError:
            pass  # The journal reports an unusable directory as a fault; alarms are still sent.
        yield
