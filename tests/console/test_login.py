"""The login page, sessions, roles and TLS."""

import ssl
import subprocess
import time
import urllib.request

import pytest
from playwright.sync_api import expect

from firewatchd.commissioning.doctor.host_checks import check_port
from firewatchd.config.console import ConsoleConfig
from firewatchd.config.loader import load_config
from firewatchd.console.sessions import MAX_IDLE_SECONDS
from firewatchd.core.errors import UsageError
from tests.console.console_node import USERS, get_credentials
from tests.console.console_page import on_each_device
from tests.support.ports import find_free_port, wait_until


def create_certificate(directory, name="console"):
    """Returns the `cert_file` and `key_file` of a new self-signed certificate for 127.0.0.1."""
    cert_file, key_file = directory / f"{name}.crt", directory / f"{name}.key"
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=node"
    command = ["openssl", "req", *options.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-out", cert_file, "-keyout", key_file], check=True)
    return {"cert_file": str(cert_file), "key_file": str(key_file)}


def log_in(client, role):
    """Returns the Cookie header of a new session."""
    user, password = get_credentials(role)
    response = client.send_request("api/login", {"user": user, "password": password})
    return response.headers["Set-Cookie"].partition(";")[0]


@on_each_device
def test_login_over_tls_and_changed_password_asks_again(start_node, open_console, tmp_path):
    node = start_node(console={"users": USERS, **create_certificate(tmp_path)})
    node.client.url = node.client.url.replace("http:", "https:")
    node.trigger_alarm("dock")
    console = open_console(node.client, credentials=False, ignore_https_errors=True)
    page = console.page
    console.log_in("viewer", "wrong")
    expect(page.locator("#login")).to_contain_text("Wrong user or password")
    console.log_in(*get_credentials("viewer"))
    expect(console.alerts).to_contain_text("Flame at dock")
    expect(console.get_button("Reset")).to_have_count(0)
    (cookie,) = page.context.cookies()
    assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Strict")

    users = USERS | {"viewer": {"password": "changed"}}
    assert not node.reload(console=node.client.settings | {"users": users})
    expect(page.locator("#login")).to_contain_text("password was changed")
    expect(page.get_by_text("No contact")).to_be_hidden()
    console.log_in(*get_credentials("operator"))
    console.press_button("Reset")
    console.confirm("Reset", "Reset the alarm at dock?")
    assert node.wait_for_event("reset").sender == "console operator@127.0.0.1"

    page.goto(f"{node.client.url}#camera/dock")
    expect(console.get_button("Disable")).to_be_visible()
    expect(console.get_button("Add mask")).to_have_count(0)
    console.press_button("Log out")
    console.confirm("Log out", "Log out?")
    expect(console.get_button("Log in")).to_be_visible()


@on_each_device
def test_session_outlasts_wrong_logins_and_a_restart(start_node, open_console):
    node = start_node(console={"user": "guard", "password": "hunter2"})
    console = open_console(node.client, "#camera/dock", ("guard", "hunter2"))
    statuses = [
        node.client.send_request("api/state", credentials=("guard", f"wrong-{index}")).status
        for index in range(30)
    ]
    assert (statuses[0], statuses[-1]) == (401, 429)
    assert node.client.send_request("api/state").status == 429
    console.press_button("Test")
    expect(console.toast).to_have_text("dock: test event sent.")

    node.stop()
    node.start()
    node.trigger_alarm("dock")
    expect(console.summary).to_have_text("Flame at dock")
    expect(console.summary).to_be_visible()


def test_each_role_may_do_only_its_own_requests(start_node):
    client = start_node(console={"users": USERS}).client
    requests = {
        "viewer": [("api/state", None), ("metrics", None), ("api/incidents.csv", None)],
        "operator": [
            ("api/command", {"command": text})
            for text in ("reset", "acknowledge", "test", "disable 1h", "enable", "walk_test end")
        ],
        "installer": [
            *(
                ("api/command", {"command": text})
                for text in ("TEST  Live", "accept_view", "walk_test 1h")
            ),
            *((path, {}) for path in ("api/areas", "api/learning", "api/reload")),
        ],
    }
    roles = list(requests)
    for required_role, role_requests in requests.items():
        for path, body in role_requests:
            assert client.send_request(path, body).status == 401
            for role in roles:
                status = client.send_request(path, body, get_credentials(role)).status
                is_allowed = roles.index(role) >= roles.index(required_role)
                assert status in ((200, 400) if is_allowed else (403,)), (role, path, body)


def test_scripts_get_a_basic_challenge_and_no_data_without_it(start_node):
    client = start_node(console={"users": USERS, "hosts": "Fire.example"}).client
    for path in ("healthz", "api/stream", "api/preview", "evidence/1.jpg", "static/../api/state"):
        response = client.send_request(path)
        assert response.status in (401, 403, 404), path
    assert client.send_request("healthz").headers["WWW-Authenticate"].startswith("Basic")
    assert client.send_request("healthz", credentials=("nobody", "")).status == 401
    assert client.send_request("", Host="other.example").status == 403

    for index in range(30):
        client.send_request("healthz", credentials=("admin", f"wrong-{index}"))
    proxy_headers = {"Host": "fire.example", "Origin": "https://fire.example"}
    response = client.send_command(
        "test", "dock", credentials=get_credentials("operator"), **proxy_headers
    )
    assert response.json()[0]["sender"] == "console operator@127.0.0.1"


def test_session_ends_by_logout_removal_or_disuse(start_node, monkeypatch):
    node = start_node(console={"users": USERS})
    client = node.client
    cookies = {role: log_in(client, role) for role in USERS}

    def list_logged_in_roles():
        return [
            role
            for role in USERS
            if client.send_request("api/session", Cookie=cookies[role]).status == 200
        ]

    client.send_request("api/logout", {}, Cookie=cookies["viewer"])
    assert list_logged_in_roles() == ["operator", "installer"]
    stored_text = node.snapshot.config.state_paths.console_sessions.read_text()
    assert cookies["operator"].partition("=")[2] not in stored_text

    node.stop()
    node.write_config(
        console=client.settings | {"users": {role: USERS[role] for role in ("viewer", "operator")}}
    )
    node.start()
    assert list_logged_in_roles() == ["operator"]
    later = time.time() + MAX_IDLE_SECONDS + 1
    monkeypatch.setattr("firewatchd.console.sessions.time.time", lambda: later)
    assert list_logged_in_roles() == []


def test_reload_serves_a_renewed_certificate(start_node, tmp_path):
    node = start_node(console=create_certificate(tmp_path))
    context = ssl.create_default_context(cafile=create_certificate(tmp_path)["cert_file"])

    def is_trusted():
        try:
            url = f"https://127.0.0.1:{node.client.port}/api/session"
            with urllib.request.urlopen(url, context=context, timeout=30):
                return True
        except OSError:
            return False

    assert not is_trusted()
    node.reload()
    wait_until(is_trusted)


def test_doctor_warns_of_plain_http_beyond_loopback(tmp_path):
    def has_warning(host, **keys):
        config = ConsoleConfig(listen=f"{host}:{find_free_port()}", users=USERS, **keys)
        return "unencrypted" in str(check_port("console", config))

    assert has_warning("0.0.0.0")
    assert not has_warning("0.0.0.0", **create_certificate(tmp_path))
    assert not has_warning("127.0.0.1")


@pytest.mark.parametrize(
    ("keys", "expected_message"),
    [
        ("listen: '0.0.0.0:80'", 'Add "user" and "password"'),
        ("listen: '[::1]:80', hosts: a.b", 'Add "user" and "password"'),
        ("listen: '[::1]:80', users: {a: {password: x, role: admin}}", "installer"),
        ("listen: '[::1]:80', users: {a: {password: ''}}", "must not be empty"),
        ("listen: '[::1]:80', user: a, password: x, users: {a: {password: y}}", "also in"),
        ("listen: '[::1]:80', key_file: a.key", 'needs a "cert_file"'),
        ("listen: '[::1]:80', cert_file: a.crt, key_file: b.key", "its own key"),
    ],
)
def test_unsafe_or_unusable_console_section_is_rejected(tmp_path, keys, expected_message):
    for name in "ab":
        create_certificate(tmp_path, name)
    path = tmp_path / "firewatchd.yaml"
    path.write_text(
        "node: a\nmqtt: {url: 'mqtt://127.0.0.1'}\ncameras: {dock: {url: 'rtsp://127.0.0.1/a'}}\n"
        f"console: {{{keys}}}\n"
    )
    with pytest.raises(UsageError, match=f":4: .*{expected_message}"):
        load_config(path)
