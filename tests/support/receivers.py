"""Real HTTP and SMTP servers on loopback, which record what they receive."""

import base64
import email
import email.policy
import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from tests.support.ports import find_free_port, wait_until


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes
    received_at: float

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def attachments(self):
        """The files of an Apprise `json://` notification."""
        return [base64.b64decode(each["base64"]) for each in self.json["attachments"]]


class HttpReceiver:
    """`get_status(request)` chooses each reply, and may block. `requests` has the accepted ones."""

    def __init__(self):
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}/"
        self.apprise_url = f"json://127.0.0.1:{self.port}/"
        self.requests = []
        self.get_status = lambda request: 200
        self._server = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = Request(self.command, self.path, dict(self.headers), body, time.time())
                status = receiver.get_status(request)
                if status == 200:
                    receiver.requests.append(request)
                self.send_response(status)
                self.send_header("Content-Length", "0")
                self.end_headers()

            do_GET = do_PUT = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def wait_for_request(self, text, timeout=30):
        """Returns the first accepted request whose body contains `text`."""
        return wait_until(lambda: [r for r in self.requests if text.encode() in r.body], timeout)[0]


class SmtpReceiver:
    def __init__(self):
        self.messages = []
        port = find_free_port()
        self.apprise_url = f"mailto://127.0.0.1:{port}?from=node@example.com&to=duty@example.com"
        self._controller = Controller(self, "127.0.0.1", port, ready_timeout=30)

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    async def handle_DATA(self, server, session, envelope):
        self.messages.append(
            email.message_from_bytes(envelope.content, policy=email.policy.default)
        )
        return "250 OK"
