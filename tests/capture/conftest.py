import pytest

from tests.support.mediamtx import MediaMtx
from tests.support.video import write_video


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with MediaMtx(tmp_path_factory.mktemp("server"), udp=True) as server:
        yield server


@pytest.fixture(scope="session")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "a.mp4", 60, gop_seconds=0.5)
