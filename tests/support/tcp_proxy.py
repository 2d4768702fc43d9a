"""A TCP proxy between two loopback ports, which can stall or close its connections."""

import socket
import threading
from contextlib import suppress


class TcpProxy:
    """While `is_partitioned`, it drops all data without closing, as a cut cable does.

    A connection whose client sends a chunk for which `should_close(chunk)` is true is closed.
    """

    def __init__(self, target_port, should_close=lambda chunk: False):
        self.is_partitioned = False
        self.closed_count = 0
        self._target_port, self._should_close = target_port, should_close
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._sockets = []

    def __enter__(self):
        threading.Thread(target=self._accept_connections, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._close_sockets([self._listener])
        self.close_connections()

    def close_connections(self):
        sockets, self._sockets = self._sockets, []
        self._close_sockets(sockets)

    def _accept_connections(self):
        while True:
            try:
                client, _ = self._listener.accept()
            except OSError:
                return
            try:
                server = socket.create_connection(("127.0.0.1", self._target_port))
            except OSError:
                client.close()
                continue
            self._sockets += [client, server]
            for arguments in ((client, server, True), (server, client, False)):
                threading.Thread(target=self._forward_data, args=arguments, daemon=True).start()

    def _forward_data(self, source, target, is_from_client):
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := source.recv(1 << 20):
                if is_from_client and self._should_close(chunk):
                    self.closed_count += 1
                    break
                if not self.is_partitioned:
                    target.sendall(chunk)
        if not self.is_partitioned:
            self._close_sockets([source, target])

    def _close_sockets(self, sockets):
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
