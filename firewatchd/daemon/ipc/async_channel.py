"""The supervisor's end of a channel, which never blocks its event loop."""

import asyncio
from collections.abc import Callable

from firewatchd.daemon.ipc.channel import Channel


class AsyncChannel:
    """Calls `handle_message` with each message, and with None once the peer has closed."""

    def __init__(self, fd: int, handle_message: Callable[[object], None]) -> None:
        self._channel = Channel(fd, blocking=False)
        self._fd, self._handle_message = fd, handle_message
        self._loop = asyncio.get_running_loop()
        self.is_open = True
        self._loop.add_reader(fd, self._read_messages)

    def send(self, message: object, fd: int | None = None) -> None:
        if not self._channel.send(message, fd):
            self._loop.add_writer(self._fd, self._flush_messages)

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._loop.remove_reader(self._fd)
            self._loop.remove_writer(self._fd)
            self._channel.close()

    def _flush_messages(self) -> None:
        if self._channel.flush():
            self._loop.remove_writer(self._fd)

    def _read_messages(self) -> None:
        try:
            messages = self._channel.receive()
        except EOFError:
            self.close()
            messages = [None]
        for message in messages:
            self._handle_message(message)
