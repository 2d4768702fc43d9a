"""Passes pickled messages and file descriptors between two of the daemon's processes."""

import os
import pickle
import socket
import struct
import threading
from collections import deque
from typing import Any

HEADER = struct.Struct("!I")
CHUNK_BYTES = 1 << 16


class Channel:
    """One end of a socket pair. On a non-blocking socket, unsent data waits for `flush`.

    A multiprocessing pipe would block the supervisor on a worker that hangs.
    """

    def __init__(self, fd: int, blocking: bool = True) -> None:
        self._socket = socket.socket(fileno=fd)
        self._socket.setblocking(blocking)
        self._lock = threading.RLock()
        self._send_queue: deque[tuple[bytes, list[int]]] = deque()
        self._receive_buffer = bytearray()
        self._fds: deque[int] = deque()

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, message: object, fd: int | None = None) -> bool:
        """Closes `fd` once it is sent. Returns `flush()`. Only `receive` reports a dead peer."""
        data = pickle.dumps(message)
        with self._lock:
            self._send_queue.append((HEADER.pack(len(data)) + data, [] if fd is None else [fd]))
            return self.flush()

    def flush(self) -> bool:
        """Sends queued data. Returns whether the queue is now empty."""
        with self._lock:
            while self._send_queue:
                data, fds = self._send_queue[0]
                try:
                    if fds:
                        sent_bytes = socket.send_fds(self._socket, [data], fds)
                    else:
                        sent_bytes = self._socket.send(data)
                except BlockingIOError:
                    return False
                except OSError:
                    sent_bytes = len(data)
                self._send_queue.popleft()
                for fd in fds:
                    os.close(fd)
                if sent_bytes < len(data):
                    self._send_queue.appendleft((data[sent_bytes:], []))
            return True

    def receive(self) -> list[Any]:
        """Reads once, and returns the complete messages. Raises EOFError after a close."""
        try:
            data, fds, _, _ = socket.recv_fds(self._socket, CHUNK_BYTES, maxfds=4)
        except BlockingIOError:
            return []
        except OSError:
            raise EOFError from None
        if not data:
            raise EOFError
        self._fds.extend(fds)
        self._receive_buffer += data
        messages = []
        while len(self._receive_buffer) >= HEADER.size:
            end = HEADER.size + HEADER.unpack_from(self._receive_buffer)[0]
            if len(self._receive_buffer) < end:
                break
            messages.append(pickle.loads(self._receive_buffer[HEADER.size : end]))
            del self._receive_buffer[:end]
        return messages

    def take_fd(self) -> int:
        """Returns the descriptor of the message being handled. The caller must close it."""
        return self._fds.popleft()

    def close(self) -> None:
        self._socket.close()
        for fd in [*self._fds, *(fd for _, fds in self._send_queue for fd in fds)]:
            os.close(fd)
        self._fds.clear()
        self._send_queue.clear()


def create_fd_pair() -> tuple[int, int]:
    """Returns the two ends of a new channel."""
    first, second = socket.socketpair()
    return first.detach(), second.detach()
