"""An MQTT broker inside this process, on loopback, so that the demo needs nothing installed."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from amqtt.broker import Broker

HOST = "127.0.0.1"
ANONYMOUS_AUTH_PLUGINS = {
    "amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}
}


def find_free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


@contextmanager
def run_embedded_broker() -> Iterator[int]:
    """Serves on a thread of its own, and yields the port."""
    for name in ("amqtt", "transitions"):  # They warn of every client that leaves.
        logging.getLogger(name).setLevel(logging.CRITICAL)
    port, loop = find_free_port(), asyncio.new_event_loop()

    async def start_broker() -> Broker:
        listeners = {"default": {"type": "tcp", "bind": f"{HOST}:{port}"}}
        broker = Broker({"listeners": listeners, "plugins": ANONYMOUS_AUTH_PLUGINS})
        await broker.start()
        return broker

    async def stop_broker() -> None:
        await broker.shutdown()
        other_tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in other_tasks:
            task.cancel()
        await asyncio.gather(*other_tasks, return_exceptions=True)

    broker = loop.run_until_complete(start_broker())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield port
    finally:
        asyncio.run_coroutine_threadsafe(stop_broker(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
