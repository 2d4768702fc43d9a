import base64
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer

import cv2
import pytest

from firewatchd.capture import connection, live_stream
from firewatchd.capture.clip_recorder import mux_mp4
from firewatchd.capture.file_source import FileFrameSource
from firewatchd.capture.http_stream import SNAPSHOT_INTERVAL_SECONDS
from firewatchd.core.frame_request import FrameRequest
from tests.support.frame_consumer import FrameConsumer
from tests.support.ports import wait_until
from tests.support.video import create_numbered_image, read_frame_number, run_ffmpeg, write_video

MULTIPART = "multipart/x-mixed-replace; boundary=frame"
PART_HEADERS = {
    "standard": (
        MULTIPART,
        "\r\n--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n",
    ),
    "no-dashes": (MULTIPART, "frame\nContent-type: image/jpeg\n\n"),
    "wrong-length": (MULTIPART, "--other\r\nContent-Length: 5\r\n\r\n"),
    "bare-images": ("application/octet-stream", ""),
}


@contextmanager
def serve_http(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def serve_chunks(content_type, iterate_chunks):
    """Answers each request with the chunks of `iterate_chunks(request_headers)`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if (chunks := iterate_chunks(self.headers)) is None:
                self.send_response(401)
                self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            else:
                self.send_response(200)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            for chunk in chunks or ():
                self.wfile.write(chunk)

    return serve_http(Handler)


def serve_directory(directory):
    return serve_http(partial(SimpleHTTPRequestHandler, directory=directory))


def encode_jpeg(number):
    return bytes(cv2.imencode(".jpg", create_numbered_image(number))[1])


@pytest.mark.parametrize("framing", PART_HEADERS)
def test_mjpeg_with_any_framing_runs_on_arrival_time(framing):
    content_type, header = PART_HEADERS[framing]

    def iterate_parts(_):
        for number in range(300):
            yield header.format(len(jpeg := encode_jpeg(number))).encode() + jpeg
            time.sleep(0.2)

    with serve_chunks(content_type, iterate_parts) as url, FrameConsumer(url) as consumer:
        first = consumer.get_idle_frame()
        last = consumer.wait_for_frame(
            lambda f: read_frame_number(f) >= read_frame_number(first) + 5
        )
    assert (last.t - first.t) / (read_frame_number(last) - read_frame_number(first)) > 0.1


def test_snapshot_url_is_polled_at_a_bounded_rate_on_arrival_time(tmp_path):
    request_times = []

    def take_snapshot(headers):
        if headers["Authorization"] != "Basic " + base64.b64encode(b"u:p@ss").decode():
            return None
        request_times.append(time.monotonic())
        return [encode_jpeg(len(request_times) - 1)]

    with (
        serve_chunks("image/jpeg", take_snapshot) as url,
        FrameConsumer(url.replace("//", "//u:p%40ss@") + "/a.jpg?user=a@b") as consumer,
    ):
        frame = consumer.wait_for_frame(lambda frame: read_frame_number(frame) >= 8)
        consumer.source.start_clip(path := tmp_path / "clip.mp4")
        path.write_bytes(mux_mp4(consumer.source.clips[0].packets))
    number = read_frame_number(frame)
    elapsed_seconds = request_times[number] - request_times[0]
    assert elapsed_seconds >= (number - 1) * SNAPSHOT_INTERVAL_SECONDS
    assert frame.t == pytest.approx(elapsed_seconds, rel=0.4)
    with FileFrameSource(path) as source:
        assert [read_frame_number(each) for each in source.iterate_frames()][:9] == list(range(9))


def test_mpegts_is_read_over_one_connection(tmp_path):
    content, connections = write_video(tmp_path / "a.ts", 30).read_bytes(), []

    def iterate_chunks(headers):
        connections.append(headers)
        for start in range(0, len(content), 2000):
            yield content[start : start + 2000]
            time.sleep(0.05)

    with serve_chunks("video/mp2t", iterate_chunks) as url, FrameConsumer(url) as consumer:
        assert consumer.get_idle_frame().resolution_wh == (320, 180)
    assert len(connections) == 1


def test_web_page_is_named_as_such():
    with serve_chunks("text/html", lambda _: [b"<html>"]) as url, FrameConsumer(url) as consumer:
        assert consumer.wait_for_failure("web page").reason == "no_frames"


def write_playlist(directory):
    path = write_video(directory / "a.mp4", 2, gop_seconds=0.5)
    return run_ffmpeg("-i", path, "-c", "copy", "-hls_time", 0.5, directory / "live.m3u8")


def test_ended_hls_playlist_is_a_failure_and_gives_no_frames(tmp_path):
    write_playlist(tmp_path)
    with serve_directory(tmp_path) as url, FrameConsumer(f"{url}/live.m3u8") as consumer:
        assert consumer.wait_for_failure("playlist has ended").reason == "no_frames"
        assert consumer.source.poll_frame(FrameRequest(0)) is None


@pytest.mark.parametrize("name", ["live.m3u8", "a.mp4", "live0.ts"])
def test_stalled_playlist_or_downloaded_file_is_not_replayed(tmp_path, monkeypatch, name):
    monkeypatch.setattr(live_stream, "STREAM_TIMEOUT_SECONDS", 0.5)
    monkeypatch.setattr(connection, "MIN_TIMEOUT_SECONDS", 1.0)
    monkeypatch.setattr(connection, "MAX_TIMEOUT_SECONDS", 2.0)
    playlist = write_playlist(tmp_path)
    playlist.write_text(playlist.read_text().replace("#EXT-X-ENDLIST", ""))
    open_count, open_demuxer = [], connection.StreamConnection.open_demuxer
    monkeypatch.setattr(
        connection.StreamConnection,
        "open_demuxer",
        lambda self: (
            (self.config.address.endswith(name) and open_count.append(1)) or open_demuxer(self)
        ),
    )
    with serve_directory(tmp_path) as url, FrameConsumer(f"{url}/{name}") as consumer:
        consumer.get_frame(FrameRequest(0))
        target_count = len(open_count) + 2
        wait_until(lambda: len(open_count) >= target_count, 60)
        assert consumer.wait_for_failure().reason == "no_frames"
        assert consumer.source.poll_frame(FrameRequest(2.0)) is None


def test_hls_server_that_goes_away_is_a_failure_and_no_crash(tmp_path, monkeypatch):
    monkeypatch.setattr(live_stream, "STREAM_TIMEOUT_SECONDS", 0.5)
    playlist = write_playlist(tmp_path)
    playlist.write_text(playlist.read_text().replace("#EXT-X-ENDLIST", ""))
    with ExitStack() as stack:
        with serve_directory(tmp_path) as url:
            consumer = stack.enter_context(FrameConsumer(f"{url}/live.m3u8"))
            consumer.get_frame(FrameRequest(0))
        assert consumer.wait_for_failure("refused").reason == "no_frames"
