"""Commands whose libraries are not part of a plain install."""

from collections.abc import Iterator
from contextlib import contextmanager

from firewatchd.core.errors import UsageError


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f'this needs {error.name}: run pip install ".[{extra}]" in the firewatchd directory'
        ) from None
