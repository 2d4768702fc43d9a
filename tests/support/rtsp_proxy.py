"""A loopback proxy that gives a real RTSP server the quirks of a camera."""

import re
import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


class RtspProxy(ThreadingTCPServer):
    """`intercept(request_text)` returns a status line and headers to answer with, or None."""

    daemon_threads = True

    def __init__(self, upstream_port, intercept=lambda request: None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream_port, self.intercept = upstream_port, intercept
        self.connection_count = 0
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def get_url(self, path):
        return f"rtsp://127.0.0.1:{self.server_address[1]}/{path}"


class _Handler(BaseRequestHandler):
    def handle(self):
        self.server.connection_count += 1
        address = "127.0.0.1", self.server.upstream_port
        with suppress(OSError), socket.create_connection(address) as upstream:
            threading.Thread(target=self._forward_replies, args=[upstream], daemon=True).start()
            while content := self.request.recv(65536):
                text = content.decode("latin-1")
                if (sequence := re.search(r"CSeq: \d+", text)) and (
                    reply := self.server.intercept(text)
                ):
                    self.request.sendall(f"RTSP/1.0 {reply}\r\n{sequence[0]}\r\n\r\n".encode())
                else:
                    upstream.sendall(content)
            upstream.shutdown(socket.SHUT_RDWR)

    def _forward_replies(self, upstream):
        with suppress(OSError):
            while content := upstream.recv(65536):
                self.request.sendall(content)
