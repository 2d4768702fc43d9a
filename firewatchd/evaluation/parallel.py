"""Runs work on every core, in order and in bounded memory, with a progress bar on a terminal."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

_set_item_progress: ContextVar[Callable[[float], None]] = ContextVar("set_item_progress")


def get_core_count() -> int:
    return os.process_cpu_count() or 1


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Uses threads, since FFmpeg, OpenCV and ONNX Runtime all release the GIL."""
    item_list = list(items)
    pool = ThreadPoolExecutor(get_core_count())
    with _show_progress(len(item_list)) as advance:

        def run_item(item: Item) -> Result:
            reported_fraction = 0.0

            def set_progress(fraction: float) -> None:
                nonlocal reported_fraction
                advance(fraction - reported_fraction)
                reported_fraction = fraction

            _set_item_progress.set(set_progress)
            result = function(item)
            set_progress(1.0)
            return result

        try:
            yield from pool.map(run_item, item_list, buffersize=4 * get_core_count())
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def report_item_progress(fraction: float) -> None:
    """Tells the enclosing `parallel_map`, if any, how much of the current item is done."""
    if set_progress := _set_item_progress.get(None):
        set_progress(min(fraction, 1.0))


@contextmanager
def _show_progress(item_count: int) -> Iterator[Callable[[float], None]]:
    """Yields a function that advances the bar by a number of items."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    import rich
    from rich.progress import Progress

    rich.reconfigure(stderr=True, soft_wrap=True)
    with Progress(transient=True, redirect_stdout=sys.stdout.isatty()) as progress:
        task = progress.add_task("", total=item_count)
        yield lambda count: progress.advance(task, count)
