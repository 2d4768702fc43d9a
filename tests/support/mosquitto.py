"""A real mosquitto on a free loopback port, and a subscriber that plays the fire panel."""

import getpass
import json
import signal
import subprocess
import threading
import time
import uuid

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from firewatchd.core.tls import create_client_context
from tests.support.ports import find_free_port, is_listening, wait_until


class Mosquitto:
    """Use it in `with`. `settings` are more lines of mosquitto.conf; `users` maps to passwords."""

    def __init__(self, directory, settings="", users=None, acl=None):
        self.directory = directory / f"mosquitto-{uuid.uuid4().hex[:6]}"
        self.directory.mkdir(parents=True)
        self.port = find_free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._process = None
        self._panels = []
        lines = [f"user {getpass.getuser()}", f"listener {self.port} 127.0.0.1", settings]
        lines += ["set_tcp_nodelay true", f"allow_anonymous {'false' if users else 'true'}"]
        lines.append(f"persistence_location {self.directory}/")
        if users:
            passwords = self.directory / "passwords"
            passwords.touch(0o600)
            for user, password in users.items():
                subprocess.run(["mosquitto_passwd", "-b", passwords, user, password], check=True)
            lines.append(f"password_file {passwords}")
        if acl is not None:
            (self.directory / "acl").write_text(acl)
            lines.append(f"acl_file {self.directory / 'acl'}")
        (self.directory / "mosquitto.conf").write_text("\n".join(lines) + "\n")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        for panel in self._panels:
            panel.close()
        self.kill()

    def start(self):
        with (self.directory / "log").open("a") as log:
            command = ["mosquitto", "-c", self.directory / "mosquitto.conf"]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_until(lambda: is_listening(self.port) or self._process.poll() is not None)
        assert self._process.poll() is None, (self.directory / "log").read_text()

    def kill(self):
        self._process.kill()
        self._process.wait()

    def set_acl(self, acl):
        (self.directory / "acl").write_text(acl)
        self._process.send_signal(signal.SIGHUP)

    def connect_panel(self, node="plant-a", **options):
        """Returns a subscribed Panel, which is closed with the broker."""
        self._panels.append(Panel(self.port, node, **options))
        return self._panels[-1]

    def read_retained(self, node="plant-a", **options):
        """Returns the retained payloads, by topic below `firewatchd/NODE/`."""
        panel = Panel(self.port, node, **options)
        try:
            panel.publish("end-of-retained", "x")
            panel.wait_for_payload("end-of-retained", "x")
            return {topic: payload for topic, payload, retained in panel.messages if retained}
        finally:
            panel.close()


class Panel:
    """Records every message. Topics below `firewatchd/NODE/` are named without that prefix."""

    def __init__(self, port, node, login=None, tls=None, durable=False):
        self.messages = []
        """(topic, payload, retained), oldest first."""
        self.latest = {}
        self.received_at = {}
        """The Unix time of each topic's newest message."""
        self._prefix = f"firewatchd/{node}/"
        self._subscribed = threading.Event()
        name = uuid.uuid4().hex[:20]
        self._client = Client(CallbackAPIVersion.VERSION2, name, clean_session=not durable)
        self._client.on_connect = lambda client, *_: client.subscribe("#", 1)
        self._client.on_subscribe = lambda *_: self._subscribed.set()
        self._client.on_disconnect = lambda *_: self._subscribed.clear()
        self._client.on_message = self._handle_message
        self._client.reconnect_delay_set(0.05, 0.05)
        if login:
            self._client.username_pw_set(*login)
        if tls:
            certificate_file, key_file = tls
            context = create_client_context(None, verify=False)
            context.load_cert_chain(certificate_file, key_file)
            self._client.tls_set_context(context)
        self._client.connect("127.0.0.1", port)
        self._client.loop_start()
        self.wait_until_subscribed()

    def wait_until_subscribed(self):
        assert self._subscribed.wait(30)

    def close(self):
        self._client.disconnect()
        self._client.loop_stop()

    def publish(self, topic, payload, retain=False):
        self._client.publish(self._prefix + topic, payload, 1, retain).wait_for_publish(30)

    def send_command(self, text, camera=None):
        self.publish(f"{camera}/command" if camera else "command", text)

    def wait_for_payload(self, topic, payload, timeout=30):
        """Waits until the newest message on `topic` is `payload`."""
        try:
            wait_until(lambda: self.latest.get(topic) == payload, timeout)
        except AssertionError:
            raise AssertionError(f"{topic} is not {payload!r}: {self.latest}") from None

    def get_history(self, topic):
        return [payload for name, payload, _ in list(self.messages) if name == topic]

    def get_state(self, camera=None):
        return json.loads(self.latest.get(f"{camera}/state" if camera else "state") or "{}")

    def get_events(self, type=None, **fields):
        expected = (fields | {"type": type} if type else fields).items()
        events = map(json.loads, self.get_history("events"))
        return [event for event in events if all(event.get(k) == v for k, v in expected)]

    def wait_for_event(self, type, timeout=30, **fields):
        """Returns the first event of `type` that has `fields`, and waits for one if necessary."""
        return wait_until(lambda: self.get_events(type, **fields), timeout)[0]

    def _handle_message(self, _, __, message):
        topic = message.topic.removeprefix(self._prefix)
        payload = message.payload.decode(errors="replace")
        self.messages.append((topic, payload, bool(message.retain)))
        self.latest[topic], self.received_at[topic] = payload, time.time()
