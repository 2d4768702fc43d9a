import random
import time
from dataclasses import replace

import av
import numpy as np
import pytest

from firewatchd.capture import clip_recorder, decoder, frame_selector, live_stream, packet_reader
from firewatchd.capture.clip_recorder import mux_mp4
from firewatchd.capture.file_source import FileFrameSource
from firewatchd.capture.stream_config import StreamConfig
from firewatchd.config.camera import CameraConfig
from firewatchd.core.frame_request import FrameRequest
from firewatchd.core.health import HealthStatus
from tests.support.frame_consumer import FrameConsumer
from tests.support.ports import wait_until
from tests.support.rtsp_proxy import RtspProxy
from tests.support.video import FRAME_RATE, create_numbered_image, read_frame_number, write_video


def record_clip(consumer, path):
    source = consumer.source
    source.start_clip(path)
    (clip,) = wait_until(lambda: source.poll_frame(None) or source.take_completed_clips())
    path.write_bytes(mux_mp4(clip.packets))
    return path


@pytest.mark.parametrize(
    ("codec", "b_frames", "transport"),
    [("h264", 2, "tcp"), ("hevc", 0, "udp"), ("mjpeg", 0, "tcp")],
)
def test_camera_gives_keyframes_buffered_frames_and_a_clip(
    server, tmp_path, monkeypatch, codec, b_frames, transport
):
    monkeypatch.setattr(clip_recorder, "POST_ALARM_SECONDS", 0.5)
    path = write_video(tmp_path / "a.mkv", 20, codec, 0.5, b_frames, size_wh=(320, 176))
    publisher = server.publish_file(codec, path)
    with FrameConsumer(StreamConfig(publisher.url, transport)) as consumer:
        frame = consumer.wait_for_frame(lambda frame: frame.t > 1.2)
        t, number, steps = frame.t, read_frame_number(frame), range(-4, 3, 2)
        frames = [consumer.get_frame(FrameRequest(t + step / FRAME_RATE)) for step in steps]
        assert list(map(read_frame_number, frames)) == [number + step for step in steps]
        clip_path = record_clip(consumer, tmp_path / "clip.mp4")
    publisher.stop()
    with FileFrameSource(clip_path) as source:
        numbers = [read_frame_number(frame) for frame in source.iterate_frames()]
    assert numbers == sorted(numbers) and set(range(number - 9, number + 4)) <= set(numbers)


def test_rotated_camera_gives_upright_frames_and_a_clip_that_is_rotated_once(
    video, tmp_path, monkeypatch
):
    monkeypatch.setattr(clip_recorder, "POST_ALARM_SECONDS", 0.2)
    (config,) = StreamConfig.from_config(CameraConfig(url=str(video), rotate=90))
    with FrameConsumer(config) as consumer:
        frames = [consumer.get_frame(FrameRequest(0))]
        clip_path = record_clip(consumer, tmp_path / "clip.mp4")
    for rotate in (0, 90):
        with FileFrameSource(clip_path, rotate=rotate) as source:
            frames.append(next(source.iterate_frames()))
    expected = np.rot90(create_numbered_image(0), -1).astype(int)
    assert all(np.abs(frame.to_bgr() - expected).mean() < 6 for frame in frames)


def test_frames_continue_after_jumps_damage_and_changes_of_size_and_codec(server, video, tmp_path):
    publisher = server.publish_file("changing", video)
    with FrameConsumer(publisher.url) as consumer:
        start_time, first_t = time.monotonic(), consumer.get_idle_frame().t
        publisher.stream_time += 5000
        generator, packet_count = random.Random(0), publisher.sent_packet_count
        publisher.transform = lambda data: (
            data[:40] + bytes(generator.randrange(2, 256) for _ in data[40:])
        )
        consumer.wait_for_frame(lambda _: publisher.sent_packet_count > packet_count + 8)
        publisher.transform = None
        publisher.play_file(write_video(tmp_path / "b.mp4", 5, gop_seconds=0.5, size_wh=(480, 270)))
        consumer.wait_for_frame(lambda frame: frame.resolution_wh == (480, 270))
        publisher.stop()
        path = write_video(tmp_path / "c.mp4", 5, "hevc", 0.5, first=900)
        publisher = server.publish_file("changing", path)
        consumer.wait_for_frame(lambda frame: read_frame_number(frame) >= 900)
        assert 1 < consumer.t - first_t < time.monotonic() - start_time + 5
    publisher.stop()


def test_undecodable_video_is_a_failure(server, video, monkeypatch):
    monkeypatch.setattr(live_stream, "DECODE_TIMEOUT_SECONDS", 0.5)
    publisher = server.publish_file("garbled", video)
    with FrameConsumer(publisher.url) as consumer:
        consumer.get_idle_frame()
        publisher.transform = lambda _: b"\0\0\0\1\x41\x98\x10" + b"\xff" * 50
        request, source = FrameRequest(consumer.t + 1.5, 0.2), consumer.source
        wait_until(lambda: not source.poll_frame(request) and source.get_health()[0].reason)
        assert source.get_health()[0].reason == "no_frames"
    publisher.stop()


def test_stalled_stream_is_a_failure_and_recovers(server, video, monkeypatch):
    monkeypatch.setattr(live_stream, "STREAM_TIMEOUT_SECONDS", 1.0)
    publisher = server.publish_file("stalling", video)
    with FrameConsumer(publisher.url) as consumer:
        assert consumer.source.get_health()[0].status is HealthStatus.UNKNOWN
        consumer.get_idle_frame()
        publisher.is_paused = True
        assert consumer.wait_for_failure("timed out").reason == "no_frames"
        publisher.is_paused = False
        wait_until(lambda: consumer.source.get_health()[0].status is HealthStatus.OK)
    publisher.stop()


def test_stream_that_falls_behind_real_time_is_reconnected_and_then_reported(
    server, video, monkeypatch, caplog
):
    monkeypatch.setattr(packet_reader, "MAX_LAG_SECONDS", 0.5)
    publisher = server.publish_file("lagging", video)
    publisher.speed = 0.5
    with RtspProxy(server.port) as proxy, FrameConsumer(proxy.get_url("lagging")) as consumer:
        consumer.wait_for_frame(lambda _: proxy.connection_count > 1)
        assert consumer.wait_for_failure("behind real time").reason == "stream_delayed"
    publisher.stop()
    assert "behind real time" in caplog.text


def test_h265_with_intra_refresh_is_monitored_without_any_keyframe(server, tmp_path):
    path = write_video(tmp_path / "a.mp4", 25, "hevc", 1, params=":intra-refresh=1")
    publisher = server.publish_file("refreshing", path)
    wait_until(lambda: publisher.sent_packet_count > 3)
    with FrameConsumer(publisher.url) as consumer:
        frame = consumer.get_frame(FrameRequest(0, 0.5))
        assert consumer.get_frame(FrameRequest(frame.t + 0.1)).t < frame.t + 0.3
        assert consumer.source.get_health()[0].status is HealthStatus.OK
    publisher.stop()
    assert frame.t < 15 and frame.gop_index is None


def test_file_loops_in_real_time(tmp_path):
    start_time = time.monotonic()
    with FrameConsumer(write_video(tmp_path / "a.mp4", 1, gop_seconds=0.5)) as consumer:
        frames = [consumer.get_frame(FrameRequest(t)) for t in (0.5, 1.0, 1.7)]
    assert [(f.t, read_frame_number(f)) for f in frames] == [(0.5, 5), (1, 0), (1.7, 7)]
    assert time.monotonic() - start_time >= 1.7


def test_required_nvdec_fails_without_a_driver(video, monkeypatch):
    monkeypatch.setattr(decoder, "NVDEC_LIBRARY", "libnvcuvid-missing.so")
    decoder.is_nvdec_available.cache_clear()
    (config,) = StreamConfig.from_config(CameraConfig(url=str(video), decoder="nvdec"))
    with FrameConsumer(config) as consumer:
        assert consumer.wait_for_failure('"decoder: cpu"').reason == "no_frames"
        assert consumer.source.poll_frame(FrameRequest(0)) is None
    with FrameConsumer(replace(config, nvdec="if_beneficial")) as consumer:
        assert read_frame_number(consumer.get_frame(FrameRequest(0.2))) == 2


@pytest.mark.parametrize(
    ("gop_seconds", "is_large", "expected"),
    [(0.5, True, False), (60, False, False), (60, True, True)],
)
def test_auto_decoder_uses_nvdec_only_for_a_large_stream_that_is_decoded_continuously(
    tmp_path, monkeypatch, gop_seconds, is_large, expected
):
    nvdec_choices = []

    def create_context(video_stream, use_nvdec):
        nvdec_choices.append(use_nvdec)
        return av.CodecContext.create(video_stream.codec)

    monkeypatch.setattr(decoder, "_create_context", create_context)
    monkeypatch.setattr(decoder, "FULL_HD_PIXELS", 1000 if is_large else 10**6)
    monkeypatch.setattr(frame_selector, "is_nvdec_available", lambda: True)
    with FileFrameSource(write_video(tmp_path / "a.mp4", 3, gop_seconds=gop_seconds)) as source:
        source._demuxer.video_stream.nvdec = "if_beneficial"
        for request in (FrameRequest(0, 1), FrameRequest(0.2, 1), FrameRequest(2)):
            assert source.read_frame(request)
    assert any(nvdec_choices) is expected
