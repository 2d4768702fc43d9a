"""Runs blocking calls outside the shared executor, which a stalled disk or receiver could fill."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future


def run_in_daemon_thread[T](function: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
    """Calls `function` on a new thread, which can neither exhaust a pool nor delay the exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run_function() -> None:
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run_function, daemon=True).start()
    return asyncio.wrap_future(future)
