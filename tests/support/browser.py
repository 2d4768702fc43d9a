"""The Chromium on PATH, and a plain HTTP client for the console."""

import base64
import http.client
import json
import shutil
from contextlib import closing, contextmanager
from typing import NamedTuple

from playwright.sync_api import expect, sync_playwright

from tests.support.ports import find_free_port, is_listening, wait_until

TIMEOUT_MILLISECONDS = 60_000


@contextmanager
def launch_chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "these tests need chromium on PATH"
    expect.set_options(timeout=TIMEOUT_MILLISECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


class HttpResponse(NamedTuple):
    status: int
    headers: dict
    body: bytes

    @property
    def text(self):
        return self.body.decode(errors="replace")

    def json(self):
        return json.loads(self.body)


class ConsoleClient:
    """Reserves a port. Pass `settings` to a daemon as its `console` section."""

    def __init__(self, **settings):
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}/"
        self.settings = {"listen": f"127.0.0.1:{self.port}", **settings}
        self.credentials = (settings["user"], settings["password"]) if "user" in settings else None

    def wait_until_healthy(self, timeout=60):
        """Returns once every camera is monitored."""
        wait_until(
            lambda: is_listening(self.port) and self.send_request("healthz").status == 200, timeout
        )

    def send_request(self, path, body=None, credentials=..., **headers):
        """Sends a GET or, with `body`, a JSON POST. In a header's name, `_` stands for `-`.

        `credentials` is a (user, password) pair for Basic authentication, or None for none.
        """
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        if credentials := self.credentials if credentials is ... else credentials:
            encoded_credentials = base64.b64encode(":".join(credentials).encode()).decode()
            headers["Authorization"] = f"Basic {encoded_credentials}"
        if body is not None:
            headers.setdefault("Content-Type", "application/json")
            body = body if isinstance(body, bytes) else json.dumps(body)
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)) as connection:
            connection.request("GET" if body is None else "POST", f"/{path}", body, headers)
            response = connection.getresponse()
            return HttpResponse(response.status, dict(response.getheaders()), response.read())

    def send_command(self, text, camera=None, **options):
        return self.send_request("api/command", {"camera": camera, "command": text}, **options)

    def get_camera(self, camera_id):
        cameras = self.send_request("api/state").json()["cameras"]
        return next(camera for camera in cameras if camera["id"] == camera_id)
