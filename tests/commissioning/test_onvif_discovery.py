import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from firewatchd.commissioning.init.camera_list import CameraSpec
from firewatchd.commissioning.init.onvif_discovery import expand_onvif_specs
from firewatchd.config.loader import load_config
from firewatchd.core.errors import UserError
from tests.support.daemon import run_firewatchd
from tests.support.onvif_mock import OnvifMock
from tests.support.ports import find_free_port

LOGIN = ("admin", "hunter2@#%/: <&>")
PROFILES = [
    ("lens", (640, 360), ":8554/third"),
    ("lens", (2560, 1440), ":8554/main?channel=1&subtype=0"),
    ("lens", (1280, 720), ":8554/second"),
]
BOTH_LOGINS = pytest.mark.parametrize("http_digest", [False, True], ids=["ws-security", "digest"])


class NotFoundHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_error(404)


def discover_cameras(address, login=LOGIN, notes=None):
    spec = CameraSpec("camera 1", f"onvif://{address}", "dock", "", *login)
    return expand_onvif_specs([spec], [] if notes is None else notes)


@BOTH_LOGINS
def test_camera_with_a_wrong_clock_gives_its_streams_at_the_typed_address(http_digest):
    with OnvifMock(LOGIN, PROFILES, http_digest) as device:
        [camera] = discover_cameras(device.address)
    assert camera.url == "rtsp://127.0.0.1:8554/main?channel=1&subtype=0"
    assert camera.substream == "rtsp://127.0.0.1:8554/second"


def test_recorder_gives_a_camera_for_each_channel_and_no_substream_that_loses_flames(tmp_path):
    profiles = [*PROFILES[:2], ("other", None, "/h265"), ("other", (704, 576), "/small")]
    path = tmp_path / "firewatchd.yaml"
    with OnvifMock(LOGIN, profiles) as device:
        login = ["--user", LOGIN[0], "--password", LOGIN[1]]
        result = run_firewatchd("init", "-c", path, f"nvr={device.address}", *login)
    assert (result.returncode, result.stderr) == (0, "")
    cameras = load_config(path).cameras
    assert {name: (c.url, c.substream) for name, c in cameras.items()} == {
        "nvr-1": ("rtsp://127.0.0.1:8554/main?channel=1&subtype=0", None),
        "nvr-2": ("rtsp://127.0.0.1/h265", None),
    }
    assert cameras["nvr-2"].password.get_secret_value() == LOGIN[1]


@BOTH_LOGINS
@pytest.mark.parametrize(
    ("login", "cause"),
    [(("admin", "hunter2"), "refused the login"), (("", ""), "requires a login")],
)
def test_refused_login_is_named_and_not_tried_until_it_locks(login, cause, http_digest):
    with OnvifMock(LOGIN, PROFILES, http_digest) as device, pytest.raises(UserError) as error:
        discover_cameras(device.address, login)
    assert cause in str(error.value) and "hunter2" not in str(error.value)
    assert device.rejection_count <= 3


def test_each_device_that_gives_no_stream_is_named_with_its_fix():
    web_server = HTTPServer(("127.0.0.1", 0), NotFoundHandler)
    threading.Thread(target=web_server.serve_forever, daemon=True).start()
    with OnvifMock(LOGIN, []) as empty, pytest.raises(UserError) as failures:
        addresses = [
            f"127.0.0.1:{find_free_port()}",
            f"127.0.0.1:{web_server.server_port}",
            empty.address,
        ]
        expand_onvif_specs(
            [CameraSpec("list", f"onvif://{each}", "", "", *LOGIN) for each in addresses], []
        )
    web_server.shutdown()
    causes = ["does not answer", "does not support ONVIF", "has no video profile"]
    for line, address, cause in zip(
        str(failures.value).splitlines(), addresses, causes, strict=True
    ):
        assert line.startswith(f"list: {address} {cause}")


@pytest.mark.parametrize(
    ("sizes", "expected_index"),
    [
        ([(640, 360), None], 1),
        ([None, (640, 360)], 0),
        ([(0, 0), (640, 360)], 0),
        ([(2560, 1440), None], 0),
    ],
)
def test_main_stream_without_a_listed_size_is_preferred_to_a_small_stream(sizes, expected_index):
    profiles = [("source", size, f"/{index}") for index, size in enumerate(sizes)]
    with OnvifMock(LOGIN, profiles) as device:
        [camera] = discover_cameras(device.address)
    assert (camera.url, camera.substream) == (f"rtsp://127.0.0.1/{expected_index}", "")


@pytest.mark.parametrize(
    "channels",
    [
        {"VideoSource_1": "/a", "VideoSource_3": "/b"},
        {"000": "/a", "002": "/b"},
        {"x": "/Streaming/Channels/101", "y": "/Streaming/Channels/301"},
        {"00000": "/cam/realmonitor?channel=1", "00200": "/cam/realmonitor?channel=3"},
    ],
)
def test_channels_keep_the_recorders_numbers(channels):
    with OnvifMock(
        LOGIN, [(token, (1920, 1080), url) for token, url in channels.items()]
    ) as device:
        assert [camera.name for camera in discover_cameras(device.address)] == ["dock-1", "dock-3"]


def test_channels_on_different_hosts_keep_their_hosts():
    urls = ["rtsp://192.0.2.11/live", "rtsp://192.0.2.12/live"]
    with OnvifMock(LOGIN, [(url, (1920, 1080), url) for url in urls]) as device:
        assert [camera.url for camera in discover_cameras(device.address)] == urls


def test_faulting_or_duplicate_channel_is_skipped_with_a_note():
    urls = [("a", None), ("a", "/first"), ("b", None), ("c", "/first"), ("d", "/last")]
    notes = []
    with OnvifMock(LOGIN, [(token, (1920, 1080), url) for token, url in urls]) as device:
        cameras = discover_cameras(device.address, notes=notes)
    assert [camera.name for camera in cameras] == ["dock-1", "dock-4"]
    assert "channel 2 gives no stream URL" in notes[0] and "channel 3 has the URL" in notes[1]


def test_device_that_states_only_its_local_time_is_queried():
    with OnvifMock(LOGIN, PROFILES, clock_offset=timedelta(minutes=6), has_utc=False) as device:
        assert discover_cameras(device.address) and device.rejection_count == 0
