"""Defaults, consistency checks, secrets at a reload, and invalid camera files."""

import json

import pytest

from firewatchd.config.loader import load_config
from firewatchd.core.errors import UsageError

HEADER = "node: plant-a\nmqtt: {url: 'mqtt://127.0.0.1'}\n"
DOCK = "cameras:\n  dock:\n    url: rtsp://127.0.0.1/dock\n"
MASK = "{polygon: [[0, 0], [1, 0], [1, 1]]}"


@pytest.fixture
def write_config(tmp_path):
    def write(text, **camera_files):
        (tmp_path / "cameras.d").mkdir(exist_ok=True)
        for name, content in camera_files.items():
            (tmp_path / "cameras.d" / name).write_text(content)
        (tmp_path / "f.yaml").write_text(HEADER + text)
        return tmp_path / "f.yaml"

    return write


def test_cameras_inherit_defaults_and_override_them_by_key_and_by_name(write_config):
    path = write_config(
        f"defaults:\n  sensitivity: low\n  group: hall\n  masks: {{clock: {MASK}}}\n{DOCK}"
        f"    sensitivity: {{flame: high}}\n    group:\n    masks: {{stove: {MASK}}}\n",
        **{"yard.yaml": "url: rtsp://127.0.0.1/yard\ngroup: yard\n"},
    )
    dock, yard = load_config(path).cameras.values()
    assert (dock.get_sensitivity("flame"), dock.get_sensitivity("smoke")) == ("high", "low")
    assert (dock.group, list(dock.masks)) == ("hall", ["clock", "stove"])
    assert (yard.sensitivity, yard.group, list(yard.masks)) == ("low", "yard", ["clock"])


def test_clear_after_never_overrides_the_default(write_config):
    path = write_config(f"defaults: {{clear_after: 1m}}\n{DOCK}    clear_after: never\n")
    assert load_config(path).cameras["dock"].clear_after is None


@pytest.mark.parametrize(
    ("camera", "expected_url"),
    [
        ("{url: 'rtsp://a/1'}", "rtsp://viewer:shared@a/1"),
        ("{url: 'rtsp://a/1', password: own}", "rtsp://viewer:own@a/1"),
        ("{url: 'rtsp://a/1', user: other}", "rtsp://other:@a/1"),
        ("{url: 'rtsp://admin:own@a/1'}", "rtsp://admin:own@a/1"),
    ],
)
def test_default_password_goes_only_to_the_default_user(write_config, camera, expected_url):
    path = write_config(f"defaults:\n  user: viewer\n  password: shared\ncameras:\n  a: {camera}\n")
    assert load_config(path).cameras["a"].get_stream_url() == expected_url


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("defaults:\n  sensitivty: low\n" + DOCK, ':4: unknown key "sensitivty" (did you mean'),
        ("defaults:\n  url: rtsp://a\n" + DOCK, ':4: unknown key "url"'),
        (DOCK + "    profiles: {a: {schedule: mon, hazard: smoke}}\n", 'did you mean "hazards"'),
        (DOCK + "    profiles: {a: {sensitivity: low}}\n", '"schedule" is missing'),
        (DOCK + "    profiles: {a: {schedule: holidays}}\n", 'List them under "holidays"'),
        (DOCK + f"    masks: {{a: {MASK[:-1]}, delay: 15m}}}}\n", "delay: must be at most 10m"),
        (DOCK + "    modbus_address: 1000\n", "modbus_address: must be at most 999"),
        (DOCK + "    rotate: 45\n", "choose 0, 90, 180 or 270"),
        (DOCK + "    standby_for: plant-a\n", ":6: standby_for: is this node's own name"),
        (DOCK + "timezone: CEST\n", ":6: timezone: write an IANA time zone"),
        (DOCK + "holidays: [01/02/2027]\n", ":6: holidays: write dates"),
        (DOCK + "workers: 0\n", ":6: workers: write auto, or a number"),
    ],
)
def test_error_is_reported_once_with_its_fix(write_config, text, expected):
    with pytest.raises(UsageError) as error:
        load_config(write_config(text))
    assert expected in str(error.value) and "\n" not in str(error.value)


def test_invalid_camera_file_costs_only_its_own_camera(write_config):
    camera_files = {
        "good.yaml": "url: rtsp://a/1\n",
        "key.yaml": "url: rtsp://a/2\nengine: fast\n",
        "syntax.yaml": "url: [\n",
        "empty.yaml": "",
        "status.yaml": "url: rtsp://a/3\n",
        "dock.yaml": "url: rtsp://a/4\n",
        "note.yaml.txt": "url: rtsp://a/5\n",
    }
    path = write_config(DOCK, **camera_files)
    with pytest.raises(UsageError):
        load_config(path)

    config = load_config(path, skip_invalid_cameras=True)
    assert set(config.cameras) == {"dock", "good"}
    expected_ids = {"key", "syntax", "empty", "status.yaml", "dock.yaml", "note.yaml"}
    assert set(config.invalid_cameras) == expected_ids
    assert "key.yaml:2: engine: choose" in config.invalid_cameras["key"]


def test_reload_sees_a_new_or_changed_variable(write_config, tmp_path, monkeypatch):
    monkeypatch.setenv("CAMERA", "at start")
    path = write_config(DOCK + "    user: admin\n    password: ${CAMERA}\n")
    for line, expected in [
        ("OTHER=1", "at start"),
        ("CAMERA=it's #1 ", "it's #1"),
        ('CAMERA="a \\"b\\" \\$c"', 'a "b" $c'),
        ("CAMERA='a\\b'", "a\\b"),
    ]:
        (tmp_path / "environment").write_text(f"# CAMERA=no\n{line}\n")
        assert load_config(path).cameras["dock"].password.get_secret_value() == expected


def test_check_refuses_two_cameras_with_one_url_but_the_daemon_loads_them(write_config, run_cli):
    path = write_config(DOCK + "  yard:\n    url: rtsp://admin:x@127.0.0.1:554/dock/\n")
    assert '"dock" and "yard" have the same URL' in run_cli("check", "-c", path, status=2).err
    assert len(load_config(path).cameras) == 2


def test_check_warns_of_masks_on_a_moving_view(write_config, run_cli):
    path = write_config(DOCK + f"    fixed_view: false\n    masks: {{a: {MASK}}}\n")
    assert 'warning: camera "dock" has masks' in run_cli("check", "-c", path).err


def test_check_shows_no_token_or_password(write_config, run_cli):
    path = write_config(
        "notifications:\n  - url: 'tgram://123456:hunter2/42'\n"
        "webhooks:\n  - {url: 'https://example.com/hook/hunter2', body: x}\n"
        "defaults:\n  user: a\n  password: hunter2\n"
        "cameras:\n  dock:\n    url: rtsps://192.0.2.1:7441/hunter2?enableSrtp\n"
        "    substream: http://192.0.2.1/video?sig=hunter2\n"
    )
    output = run_cli("check", "--show", "-c", path).out
    assert "hunter2" not in output
    assert json.loads(output)["cameras"]["dock"]["url"] == "rtsps://192.0.2.1:7441/***"
