import json
from urllib.parse import quote, unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firewatchd.config.camera import CameraConfig
from firewatchd.config.loader import load_config
from firewatchd.config.secrets import redact_secrets
from firewatchd.core.errors import UsageError
from tests.support.daemon import run_firewatchd

HEAD = "node: plant-a\nmqtt:\n  url: mqtt://127.0.0.1\ncameras:\n"
DOCK = HEAD + "  dock:\n    url: rtsp://127.0.0.1/dock\n"
LOGIN = DOCK + "    user: admin\n"
TRIANGLE = [[0, 0], [1, 0], [1, 1]]


@pytest.fixture
def load(tmp_path):
    def write_and_load(text):
        (tmp_path / "f.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(tmp_path / "f.yaml")

    return write_and_load


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + DOCK,
        DOCK.replace("\n", "\r\n"),
        DOCK.replace("\n", "\r"),
        DOCK.replace("\n", " \t\n\n"),
        DOCK.replace(": ", ":\t"),
        DOCK.rstrip(),
        f"---\n{DOCK}---\n",
        DOCK + "    zones:\n    sensitivity: Normal\n    verify: yes\n    hazards: flame, smoke\n",
    ],
)
def test_a_file_as_people_save_it_means_the_same(load, text):
    assert load(text) == load(DOCK)


@pytest.mark.parametrize(
    "name", ["01", "no", "null", "1e3", "22:00", "<script>", "=1+1", "..", "ü"]
)
def test_a_camera_id_stays_text_and_inside_the_state_dir(load, name):
    config = load(DOCK.replace("dock:", f"{name}:"))
    assert list(config.cameras) == [name]
    assert (
        config.get_camera_directory(name).resolve().parent == config.state_dir.resolve() / "cameras"
    )


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (
            DOCK + "    sensitivty: high\n",
            7,
            'unknown key "sensitivty" (did you mean "sensitivity"',
        ),
        (DOCK + "    sensitivty:\n", 7, "unknown key"),
        (DOCK + "    sensitivity: max\n", 7, "choose 'low', 'normal' or 'high'"),
        (DOCK + "  dock:\n    url: rtsp://b\n", 7, "already on line 5"),
        (DOCK + "\tengine: asvm\n", 7, "tab"),
        (DOCK + "\xa0\xa0engine: asvm\n", 7, "no-break space"),
        (DOCK + "  yard:\n", 7, '"url" is missing'),
        (DOCK + "    clear_after: 10\n", 7, "with its unit"),
        (DOCK + "    zones: {a: {polygon: [[0, 0], [640, 0], [9, 9]]}}\n", 7, "not pixels"),
        (DOCK + "    zones: {a: {polygon: [[0, 0], [1, 1]]}}\n", 7, "three or more"),
        (DOCK + f"    masks: {{a: {{polygon: {TRIANGLE}, dealy: 1s}}}}\n", 7, 'mean "delay"'),
        (DOCK + "---\nnode: b\n", 8, "second document"),
        (DOCK + "console: {listen: '0.0.0.0:80'}\n", 7, 'Add "user" and "password"'),
        (DOCK + "model: nope.onnx\n", 7, "ONNX file that exists"),
        (DOCK.replace("dock:", "status:"), 5, "node's own MQTT topics"),
        (DOCK.replace("dock:", "a/b:"), 5, 'no "/"'),
        (DOCK.replace("plant-a", "a+b"), 1, "wildcards"),
        (DOCK.replace("mqtt://", "http://"), 3, "must start with mqtt://"),
        (DOCK.replace("rtsp://", ""), 6, "neither a URL"),
        (DOCK.replace("  url: mqtt://127.0.0.1\n", ""), 2, "go nowhere"),
        (HEAD, 4, "no camera"),
        (DOCK.encode("utf-16"), 1, "UTF-8"),
        (DOCK + "x: " + "[" * 50_000, 7, "nested"),
        (
            "a0: &a0 [x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 99}]\n" for n in range(9)),
            4,
            "aliases",
        ),
        (HEAD + "".join(f"  c{n}: {{url: 'rtsp://a'}}\n" for n in range(257)), 4, "limit is 256"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_an_error_names_file_line_and_fix(load, text, line, words):
    with pytest.raises(UsageError) as error:
        load(text)
    assert f"f.yaml:{line}: " in str(error.value)
    assert words in str(error.value)


@pytest.mark.parametrize(
    "password",
    ["p@ss#w%rd/:x", "0123", "no", "null", "@x", "#x", "%41", "!x y", "&x", "x:", "[x]", "a: b"],
)
def test_a_password_works_typed_as_it_is(load, password):
    camera = load(LOGIN + f"    password: {password}   # a comment\n").cameras["dock"]
    assert camera.password.get_secret_value() == password


@pytest.mark.parametrize(
    "text",
    [
        LOGIN + "    password: hunter2 #more\n",
        LOGIN + "    password: 'hunter2\n",
        LOGIN + "    password:hunter2\n",
        LOGIN + "    password: *hunter2\n",
        LOGIN + "    password: {hunter2}\n",
        LOGIN + "    pasword: hunter2\n",
        DOCK + "    password: hunter2\n",
        DOCK.replace("rtsp://", "rtsp://admin:a/hunter2@"),
        DOCK.replace("rtsp://", "rtsp://admin:80/hunter2@"),
        DOCK.replace("rtsp://", "rtsp:/admin:hunter2@"),
        DOCK.replace("rtsp://", "rtsp://admin:hunter2@") + "    password: other\n",
        HEAD + "  rtsp://admin:hunter2@camera/1:\n",
        HEAD + "  dock: {url: 'rtsp://a', user: a, password: x,hunter2}\n",
    ],
)
def test_a_password_that_could_be_misread_is_refused_and_not_repeated(load, text):
    with pytest.raises(UsageError) as error:
        load(text)
    assert "hunter2" not in str(error.value)


@given(
    st.text(st.characters(codec="utf-8"), min_size=1, max_size=10).filter(
        lambda text: text[0] != "$"
    )
)
def test_any_password_reaches_the_camera_and_no_text(password):
    apart = CameraConfig(url="rtsp://host/1", user="me", password=password)
    inside = CameraConfig(url=f"rtsp://me:{quote(password, safe='')}@host/1")
    assert apart == inside
    assert unquote(urlsplit(apart.get_stream_url()).password) == password
    assert (
        redact_secrets(f"cannot open {apart.get_stream_url()}") == "cannot open rtsp://***@host/1"
    )


def test_secrets_come_from_the_environment_files_and_credentials(load, tmp_path, monkeypatch):
    monkeypatch.setenv("CAMERA", "s3@cret")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    (tmp_path / "pw").write_bytes(b"\xef\xbb\xbfs3@cret\r\n")
    sources = [
        "${CAMERA}",
        "{env: CAMERA}",
        "{file: pw}",
        "{credential: pw}",
        "\n      env: CAMERA",
    ]
    texts = [LOGIN + f"    password: {source}\n" for source in sources]
    for text in (*texts, DOCK.replace("rtsp://", "rtsp://admin:${CAMERA}@")):
        assert (
            load(text).cameras["dock"].get_stream_url() == "rtsp://admin:s3%40cret@127.0.0.1/dock"
        )
    with pytest.raises(UsageError, match=r":8: password: the environment variable NOPE is not set"):
        load(LOGIN + "    password: ${NOPE}\n")


def test_cameras_d_adds_cameras_and_its_errors_name_their_own_file(load, tmp_path):
    (tmp_path / "cameras.d").mkdir()
    (tmp_path / "clip.mp4").touch()
    (tmp_path / "cameras.d/01.yml").write_text("url: clip.mp4\n")
    assert load(DOCK).cameras["01"].get_stream_url() == str(tmp_path / "clip.mp4")

    (tmp_path / "cameras.d/yard.yaml").write_text("url: rtsp://a\n\nengine: fast\n")
    result = run_firewatchd("check", "-c", tmp_path / "f.yaml")
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith(f"{tmp_path}/cameras.d/yard.yaml:3: engine: choose")

    (tmp_path / "cameras.d/yard.yaml").rename(tmp_path / "cameras.d/dock.yaml")
    with pytest.raises(UsageError, match=r"dock.yaml:1: .* also at .*f.yaml:5"):
        load(DOCK)


def test_cameras_share_settings_by_alias_but_never_a_modbus_address(load):
    text = HEAD + "  a: &a {url: 'rtsp://a', engine: asvm, modbus_address: 1}\n  b:\n    <<: *a\n"
    with pytest.raises(UsageError, match='camera "a" has this address too'):
        load(text)
    b = load(text + "    modbus_address: 2\n").cameras["b"]
    assert (b.engine, b.modbus_address) == ("asvm", 2)


KEYS = st.sampled_from(
    ["url", "user", "password", "zones", "polygon", "schedule", "env", "<<", "x"]
)
VALUES = st.recursive(
    st.none() | st.text(max_size=8), lambda more: st.lists(more) | st.dictionaries(KEYS, more)
)


@given(
    st.text().map(DOCK.__add__)
    | VALUES.map(lambda value: HEAD + "  a: " + json.dumps(value))
    | VALUES.map(json.dumps)
)
def test_any_file_loads_or_gets_a_message(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    path.write_bytes(text.encode(errors="ignore"))
    try:
        assert load_config(path).cameras
    except UsageError as error:
        assert str(error).startswith(f"{path}:")
