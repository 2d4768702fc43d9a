import pytest
from pydantic import ValidationError

from firewatchd.config.camera import CameraConfig


@pytest.mark.parametrize(
    "location",
    [
        "127.0.0.1:8080/flv?user=viewer&password=example@1",
        "nvr:8080/flv?user=me@example.com/x",
        "nvr:8080?user=me@example.com",
        "nvr.example/live@main/1",
        "nvr:554/user=admin_password=a@b.c.d_channel=1",
        "localhost:554/cam@10.0.0.5/1",
        "[::1]:554/a@b",
    ],
)
def test_at_sign_in_a_path_or_query_is_kept(location):
    assert CameraConfig(url=f"http://{location}").get_stream_url() == f"http://{location}"
    if "/" in location:
        camera = CameraConfig(url=f"http://admin:p@ss@{location}")
        assert camera.get_stream_url() == f"http://admin:p%40ss@{location}"


@pytest.mark.parametrize(
    "url",
    ["rtsp://admin:80/word@camera/1", "rtsp://admin:p@ss/word@10.0.0.5", "rtsp://a:1/b@10.0.0.5"],
)
def test_password_with_an_unencoded_slash_is_not_taken_for_a_path(url):
    with pytest.raises(ValidationError, match="percent-encode"):
        CameraConfig(url=url)


def test_credentials_that_ffmpeg_would_truncate_are_rejected():
    assert CameraConfig(url="rtsp://10.0.0.5/", user="admin", password="x" * 121).password
    for password in ("x" * 122, "#" * 41):
        with pytest.raises(ValidationError, match="limit is 127"):
            CameraConfig(url="rtsp://10.0.0.5/", user="admin", password=password)
