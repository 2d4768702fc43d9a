import socket
import subprocess
import time
from dataclasses import replace

import pytest

from firewatchd.capture import connection, packet_reader
from firewatchd.capture.connection import StreamConnection
from firewatchd.capture.stream_config import StreamConfig
from firewatchd.capture.video_stream import StreamReadError
from firewatchd.config.camera import CameraConfig
from tests.support.frame_consumer import FrameConsumer
from tests.support.mediamtx import MediaMtx
from tests.support.ports import find_free_port
from tests.support.rtsp_proxy import RtspProxy

PASSWORD = "s3cr@t#!$&"


@pytest.fixture(scope="module")
def camera_url(server, video):
    return server.publish_file("dock", video).url


def assert_delivers_frames(stream):
    with FrameConsumer(stream) as consumer:
        assert consumer.get_idle_frame().resolution_wh == (320, 180)


def test_rtsp_redirect_is_followed(server, camera_url):
    def redirect(request):
        return request.startswith("DESCRIBE") and f"302 Moved\r\nLocation: {camera_url}"

    with RtspProxy(server.port, redirect) as proxy:
        assert_delivers_frames(proxy.get_url("elsewhere"))


@pytest.mark.usefixtures("camera_url")
@pytest.mark.parametrize("transport", ["tcp", "udp"])
def test_transport_falls_back_to_the_one_that_the_camera_offers(server, transport):
    def reject_transport(request):
        return f"RTP/AVP/{transport.upper()}" in request and "461 Unsupported Transport"

    with RtspProxy(server.port, reject_transport) as proxy:
        assert_delivers_frames(StreamConfig(proxy.get_url("dock"), transport))
        assert proxy.connection_count == 2


@pytest.mark.usefixtures("camera_url")
def test_timeout_is_named_and_grows_until_a_slow_camera_connects(server, monkeypatch):
    monkeypatch.setattr(connection, "MIN_TIMEOUT_SECONDS", 1.0)

    def delay_describe(request):
        time.sleep(1.3 if request.startswith("DESCRIBE") else 0)

    with (
        RtspProxy(server.port, delay_describe) as proxy,
        FrameConsumer(proxy.get_url("dock")) as consumer,
    ):
        assert "timed out after" in consumer.wait_for_failure().detail
        assert consumer.get_idle_frame()


@pytest.mark.usefixtures("camera_url")
def test_one_rejected_login_is_retried_soon(server, monkeypatch):
    assert packet_reader.AUTHENTICATION_RETRY_SECONDS[0] <= 5
    monkeypatch.setattr(packet_reader, "AUTHENTICATION_RETRY_SECONDS", (0.3, 600))
    with RtspProxy(server.port) as proxy:
        proxy.intercept = lambda _: proxy.connection_count == 1 and "401 Unauthorized"
        assert_delivers_frames(proxy.get_url("dock"))


def test_rejected_login_is_named_and_not_retried_until_lockout(video, tmp_path, monkeypatch):
    assert sum(packet_reader.AUTHENTICATION_RETRY_SECONDS[:4]) > 600
    monkeypatch.setattr(packet_reader, "AUTHENTICATION_RETRY_SECONDS", (0.1, 600))
    with MediaMtx(tmp_path, login=("viewer", PASSWORD)) as server, RtspProxy(server.port) as proxy:
        url = server.publish_file("dock", video).url
        wrong_camera = CameraConfig(url=proxy.get_url("dock"), user="viewer", password="s3cr%/:")
        (wrong,) = StreamConfig.from_config(wrong_camera)
        (right,) = StreamConfig.from_config(CameraConfig(url=url, user="viewer", password=PASSWORD))
        with FrameConsumer(wrong) as rejected, FrameConsumer(right) as accepted:
            report = rejected.wait_for_failure("401")
            accepted.wait_for_frame(lambda frame: frame.t > 2)
    assert report.reason == "login_refused" and "s3cr" not in report.detail + repr(wrong)
    assert proxy.connection_count <= 2


def test_each_failure_names_its_cause_and_no_secret(server, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "MIN_TIMEOUT_SECONDS", 1.0)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent_address = f"127.0.0.1:{silent.getsockname()[1]}"
        causes = {
            f"rtsp://u:s3cr@127.0.0.1:{find_free_port()}/s3cr": "connection was refused",
            server.get_url("nothing?password=s3cr@1"): "no such stream",
            f"http://{silent_address}/s3cr": "timed out",
            str(tmp_path / "missing.mp4"): "no such file",
        }
        for address, cause in causes.items():
            with FrameConsumer(address) as consumer:
                report = consumer.wait_for_failure(cause)
            assert report.reason == "no_frames" and "s3cr" not in report.detail


def create_certificate(directory, alternative_name):
    """Returns the paths of a self-signed certificate and its key."""
    name = alternative_name.partition(":")[2]
    paths = directory / f"{name}.crt", directory / f"{name}.key"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    command += ["-subj", "/CN=camera", "-addext", f"subjectAltName={alternative_name}"]
    subprocess.run(
        [*command, "-out", paths[0], "-keyout", paths[1]], check=True, capture_output=True
    )
    return paths


@pytest.mark.parametrize(
    ("alternative_name", "accepted_hosts"),
    [
        ("DNS:localhost", {"localhost", "127.0.0.1"}),
        ("DNS:camera.example", {"127.0.0.1"}),
        ("IP:127.0.0.1", {"127.0.0.1"}),
        ("IP:192.0.2.1", set()),
    ],
)
def test_certificate_needs_its_ca_and_a_matching_name_or_no_listed_address(
    video, tmp_path, alternative_name, accepted_hosts
):
    paths = create_certificate(tmp_path, alternative_name)
    other_path = create_certificate(tmp_path, "DNS:other")[0]
    with MediaMtx(tmp_path, tls=paths) as server:
        server.publish_file("dock", video)
        for host in ("localhost", "127.0.0.1"):
            config = StreamConfig(f"rtsps://{host}:{server.tls_port}/dock", ca_file=paths[0])
            rejected = [replace(config, ca_file=None), replace(config, ca_file=other_path)]
            if host in accepted_hosts:
                assert_delivers_frames(config)
            else:
                rejected.append(config)
            for each in rejected:
                with pytest.raises(StreamReadError, match=r"certificate is rejected.*ca_file"):
                    StreamConnection(each).open_demuxer()
        assert_delivers_frames(replace(config, ca_file=None, verify_tls=False))
