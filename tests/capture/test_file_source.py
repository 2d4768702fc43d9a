import random

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firewatchd.capture import frame_selector, gop_buffer
from firewatchd.capture.decoder import Decoder
from firewatchd.capture.file_source import FileError, FileFrameSource, TruncatedFileError
from firewatchd.capture.video_writer import VideoWriter
from firewatchd.core.frame_request import FrameRequest
from tests.support.video import (
    FRAME_RATE,
    create_numbered_image,
    read_frame_number,
    run_ffmpeg,
    write_field_coded_video,
    write_video,
)

ENCODINGS = {
    "h264.mp4": {},
    "b-frames.mp4": {"b_frames": 3},
    "b-frames.ts": {"b_frames": 2},
    "open-gop.mkv": {"b_frames": 3, "params": ":open-gop=1"},
    "hevc.mp4": {"codec": "hevc", "b_frames": 3},
    "mjpeg.avi": {"codec": "mjpeg"},
}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    directory = tmp_path_factory.mktemp("videos")
    return {name: write_video(directory / name, **options) for name, options in ENCODINGS.items()}


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("long") / "long.mp4", 70, size_wh=(160, 90))


@pytest.fixture
def decoded_times(monkeypatch):
    """The stream time of each packet that was decoded."""
    times, decode_packet = [], Decoder.decode_packet

    def record_and_decode(decoder, packet, skip="DEFAULT"):
        if packet and skip != "ALL":
            times.append(packet.t)
        return decode_packet(decoder, packet, skip)

    monkeypatch.setattr(Decoder, "decode_packet", record_and_decode)
    return times


def iterate_idle_frames(source):
    request = FrameRequest(0, 2)
    while frame := source.read_frame(request):
        yield frame
        request = FrameRequest(frame.t + 1.5, 2)


def iterate_dense_frames(source, t=0):
    while frame := source.read_frame(FrameRequest(t)):
        yield frame
        t = frame.t + 0.2


def read_numbers(path, iterate=iterate_idle_frames, **options):
    with FileFrameSource(path, **options) as source:
        return [read_frame_number(frame) for frame in iterate(source)]


@pytest.mark.parametrize("name", list(ENCODINGS)[:-1])
def test_idle_requests_decode_only_keyframes_without_delay(videos, decoded_times, name):
    with FileFrameSource(videos[name]) as source:
        frames = iterate_idle_frames(source)
        results = [(frame.t, source.latest_time, read_frame_number(frame)) for frame in frames]
        assert results == [(t, t, t * FRAME_RATE) for t in (0, 2, 4, 6)]
        assert decoded_times == [0, 2, 4, 6]
        assert source.duration_seconds == pytest.approx(8)


def test_frames_identify_their_gop(videos):
    with FileFrameSource(videos["h264.mp4"]) as source:
        frames = list(iterate_dense_frames(source))
    assert [frame.t for frame in frames if frame.is_keyframe] == [0, 2, 4, 6]
    assert [frame.gop_index for frame in frames] == [20 * (index // 10) for index in range(40)]


def test_mjpeg_decodes_only_the_requested_frames(videos, decoded_times):
    requests = [FrameRequest(t, 2) for t in (0, 1.5, 3)] + [FrameRequest(t) for t in (1.05, 1.25)]
    with FileFrameSource(videos["mjpeg.avi"]) as source:
        numbers = [read_frame_number(source.read_frame(request)) for request in requests]
    assert numbers == [0, 15, 30, 11, 13] and len(decoded_times) == 5


@pytest.mark.parametrize("name", ENCODINGS)
def test_dense_requests_get_buffered_frames_and_reach_the_last_frame(videos, decoded_times, name):
    with FileFrameSource(videos[name]) as source:
        assert source.read_frame(FrameRequest(4, 2)).t == 4
        numbers = [read_frame_number(frame) for frame in iterate_dense_frames(source, 2.1)]
    assert numbers == list(range(21, 80, 2))
    assert len(decoded_times) <= 1 + 63, "the decoder was restarted"


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.sampled_from(list(ENCODINGS)),
    st.lists(st.tuples(st.floats(-2, 2), st.sampled_from([0, 0, 0.5, 2])), max_size=12),
)
def test_any_request_gets_an_intact_frame_no_earlier_than_requested(videos, name, steps):
    with FileFrameSource(videos[name]) as source:
        for step, max_wait_seconds in steps:
            request = FrameRequest(source.latest_time + step, max_wait_seconds)
            if not (frame := source.read_frame(request)):
                break
            assert read_frame_number(frame) == round(frame.t * FRAME_RATE)
            expected = create_numbered_image(read_frame_number(frame))[90:].astype(int)
            assert np.abs(frame.to_bgr()[90:] - expected).mean() < 6
            assert request.earliest - 0.002 <= frame.t <= source.latest_time + 1e-9
            if request.is_dense:
                assert frame.t <= max(request.earliest, 0) + 1 / FRAME_RATE


@pytest.mark.parametrize(
    "options",
    [
        {"gop_seconds": 60},
        {"gop_seconds": 4, "params": ":intra-refresh=1"},
        {"codec": "hevc", "params": ":intra-refresh=1"},
    ],
    ids=["long-gop", "h264-intra-refresh", "hevc-intra-refresh"],
)
def test_rare_keyframes_delay_no_frame_and_packets_decode_once(tmp_path, decoded_times, options):
    with FileFrameSource(write_video(tmp_path / "a.mp4", 30, **options)) as source:
        frames = list(iterate_idle_frames(source))
    assert all(read_frame_number(frame) == round(frame.t * FRAME_RATE) for frame in frames)
    assert max(np.diff([frame.t for frame in frames])) <= 3.6 and frames[-1].t > 26
    assert len(decoded_times) <= 300 + 45


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_intra_refresh_is_decoded_when_joined_after_its_only_idr_frame(tmp_path, codec):
    params = ":intra-refresh=1:repeat-headers=1"
    path = write_video(tmp_path / "a.ts", 20, codec, gop_seconds=1, params=params)
    content = path.read_bytes()
    path.write_bytes(content[len(content) // 188 // 8 * 188 :])
    numbers = read_numbers(path)
    assert numbers[0] < 100 and numbers[-1] > 160 and numbers == sorted(numbers)


def test_distant_keyframe_is_not_decoded_again_for_lookback(tmp_path, decoded_times):
    with FileFrameSource(write_video(tmp_path / "a.mp4", 30, gop_seconds=60)) as source:
        frame = source.read_frame(FrameRequest(20, 2))
        assert source.read_frame(FrameRequest(frame.t - 2)).t == pytest.approx(frame.t + 0.1)
    assert len(decoded_times) == len(set(decoded_times))


@pytest.mark.parametrize("frame_count", [1, 10, 60])
def test_field_coded_video_gives_frames_at_the_right_times(tmp_path, frame_count):
    path = write_field_coded_video(tmp_path / "a.mts", frame_count)
    with FileFrameSource(path) as source:
        results = [(round(f.t * 25), read_frame_number(f)) for f in iterate_idle_frames(source)]
        assert source.duration_seconds == pytest.approx(frame_count / 25, abs=0.05)
    assert results == [(0, 0), (48, 48)][: 1 + frame_count // 48]
    assert read_numbers(path, iterate_dense_frames) == list(range(0, frame_count, 5))


def test_lagging_dense_request_skips_ahead(long_video):
    with FileFrameSource(long_video) as source:
        source.read_frame(FrameRequest(11.5, 0.1))
        expected_time = source.latest_time - frame_selector.CATCH_UP_SECONDS
        assert source.read_frame(FrameRequest(4.5)).t == pytest.approx(expected_time)


@pytest.mark.parametrize("gop_seconds", [2, 600])
def test_buffer_is_bounded_and_frames_continue(tmp_path, monkeypatch, gop_seconds):
    monkeypatch.setattr(gop_buffer, "MAX_PACKETS", 100)
    path = write_video(tmp_path / "a.mp4", 40, gop_seconds=gop_seconds, size_wh=(160, 90))
    with FileFrameSource(path) as source:
        results = [(f.t, len(source._selector.buffer)) for f in iterate_idle_frames(source)]
    assert results[-1][0] > 36 and max(packet_count for _, packet_count in results) <= 100


def test_stream_time_continues_across_resolution_changes_and_timestamp_jumps(tmp_path):
    parts = [
        write_video(tmp_path / "a.ts", 4),
        write_video(tmp_path / "b.ts", 4, size_wh=(480, 270), first=40),
        write_video(tmp_path / "c.ts", 4, first=80),
    ]
    parts[2] = run_ffmpeg(
        "-i", parts[2], "-c", "copy", "-output_ts_offset", 9000, tmp_path / "d.ts"
    )
    (joined := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    with FileFrameSource(joined) as source:
        results = [
            (round(frame.t * FRAME_RATE), read_frame_number(frame), frame.resolution_wh[0])
            for frame in iterate_idle_frames(source)
        ]
    assert results == [(n, n, 480 if 40 <= n < 80 else 320) for n in range(0, 120, 20)]


def test_parameter_sets_on_a_skipped_keyframe_are_kept(tmp_path):
    first = write_video(tmp_path / "a.h264", 1, gop_seconds=0.5).read_bytes()
    second = write_video(tmp_path / "b.h264", 5, gop_seconds=0.5, size_wh=(480, 272), first=10)
    units = second.read_bytes().split(b"\0\0\1")[1:]
    units = units[:2] + [unit for unit in units[2:] if unit[0] & 31 not in (7, 8)]
    (path := tmp_path / "raw.h264").write_bytes(first + b"".join(b"\0\0\1" + u for u in units))
    with FileFrameSource(path) as source:
        requests = FrameRequest(0, 2), FrameRequest(1.5, 2), FrameRequest(3.2), FrameRequest(4.5, 2)
        assert [read_frame_number(source.read_frame(r)) for r in requests] == [0, 15, 32, 45]


def test_audio_may_come_first_and_last_longer(videos, tmp_path):
    inputs = "-f", "lavfi", "-i", "sine=d=11", "-i", videos["h264.mp4"]
    options = "-map", 0, "-map", 1, "-c:v", "copy", "-c:a", "mp2"
    assert read_numbers(run_ffmpeg(*inputs, *options, tmp_path / "a.mkv")) == [0, 20, 40, 60]


def test_each_video_track_can_be_read(videos, tmp_path):
    inputs = "-i", videos["h264.mp4"], "-i", write_video(tmp_path / "b.mp4", 4, first=500)
    path = run_ffmpeg(*inputs, "-map", 0, "-map", 1, "-c", "copy", tmp_path / "both.mkv")
    with FileFrameSource(path) as source:
        assert source.track_count == 2
    assert read_numbers(path) == [0, 20, 40, 60]
    assert read_numbers(path, track_index=1) == [500, 520]


@pytest.mark.parametrize("name", ["h264.mp4", "b-frames.ts"])
def test_time_range_keeps_file_times_and_decodes_nothing_earlier(videos, decoded_times, name):
    assert read_numbers(videos[name], start_seconds=3, end_seconds=7) == [40, 60]
    assert decoded_times == [4, 6]
    numbers = read_numbers(videos[name], FileFrameSource.iterate_frames, start_seconds=3)
    assert numbers == list(range(30, 80)) and min(decoded_times) == 2
    assert read_numbers(videos[name], start_seconds=100) == []


def test_file_with_an_edit_list_starts_at_zero(videos, tmp_path):
    path = run_ffmpeg("-ss", 1, "-i", videos["h264.mp4"], "-c", "copy", tmp_path / "cut.mp4")
    with FileFrameSource(path) as source:
        results = [(f.t, read_frame_number(f)) for f in iterate_idle_frames(source)]
    assert results == [(1, 20), (3, 40), (5, 60)]


def test_damaged_packets_do_not_end_the_video(videos, tmp_path):
    content, generator = bytearray(videos["b-frames.ts"].read_bytes()), random.Random(0)
    for _ in range(60):
        content[generator.randrange(len(content) // 5, len(content) // 2)] ^= 0xFF
    (path := tmp_path / "damaged.ts").write_bytes(content)
    assert read_numbers(path)[-1] == 60
    assert read_numbers(path, iterate_dense_frames)[-1] >= 78


@pytest.mark.parametrize("iterate", [iterate_idle_frames, FileFrameSource.iterate_frames])
@pytest.mark.parametrize("filler", [bytes, random.Random(0).randbytes], ids=["zeros", "noise"])
@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_unreadable_stretch_is_reported_after_all_other_frames(
    long_video, tmp_path, suffix, filler, iterate
):
    path = run_ffmpeg("-i", long_video, "-c", "copy", tmp_path / f"damaged{suffix}")
    with av.open(path) as container:
        positions = [packet.pos for packet in container.demux()]
    start, end = positions[195], positions[545]
    content = path.read_bytes()
    path.write_bytes(content[:start] + filler(end - start) + content[end:])
    frames = []
    with FileFrameSource(path) as source, pytest.raises(TruncatedFileError, match="damaged"):
        frames.extend(iterate(source))
    assert source.unreadable_ranges == [(pytest.approx(21, abs=4), pytest.approx(56, abs=4))]
    assert frames[-1].t == pytest.approx(read_frame_number(frames[-1]) / FRAME_RATE, abs=0.2)
    assert frames[-1].t >= 66


def test_pause_in_a_motion_triggered_recording_is_not_damage(videos, tmp_path):
    options = "-vf", "setpts='PTS+gte(T,4)*20/TB'", "-vsync", "vfr", "-g", 20
    assert (
        read_numbers(run_ffmpeg("-i", videos["h264.mp4"], *options, tmp_path / "a.mkv"))[-1] >= 60
    )


@pytest.mark.parametrize("rotate", [90, 180, 270])
def test_rotate_turns_frames_clockwise(videos, rotate):
    with FileFrameSource(videos["h264.mp4"], rotate=rotate) as source:
        actual = source.read_frame(FrameRequest(2, 2)).to_bgr().astype(int)
    assert np.abs(actual - np.rot90(create_numbered_image(20), -rotate // 90)).mean() < 6


def test_phone_video_with_a_display_matrix_is_upright(videos, tmp_path):
    rotated, upright = tmp_path / "rotated.mp4", tmp_path / "upright.mp4"
    content = bytearray(videos["h264.mp4"].read_bytes())
    offset = content.index(b"tkhd") + 44
    content[offset : offset + 20] = np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes()
    rotated.write_bytes(content)
    run_ffmpeg("-i", rotated, "-frames:v", 1, upright)
    with FileFrameSource(rotated) as first, FileFrameSource(upright) as second:
        actual, expected = (next(s.iterate_frames()).to_bgr().astype(int) for s in (first, second))
    assert actual.shape == (320, 180, 3) and np.abs(actual - expected).mean() < 3


@pytest.mark.parametrize(
    "encoding",
    [
        "-pix_fmt yuv420p10le a.mkv",
        "-pix_fmt yuv444p a.mkv",
        "-pix_fmt yuvj422p a.mkv",
        "-vf scale=out_color_matrix=bt709 -colorspace bt709 a.mkv",
        "-c:v rawvideo -pix_fmt nv12 a.mkv",
        "-c:v rawvideo -pix_fmt bgr24 a.avi",
        "-c:v mpeg4 -q:v 2 a.mkv",
        "-c:v wmv2 -q:v 2 a.wmv",
        "-c:v mpeg2video -r 25 -q:v 2 a.mpg",
        "-c:v libvpx-vp9 a.webm",
    ],
)
def test_colors_are_right_in_every_codec_and_pixel_format(videos, tmp_path, encoding):
    *options, name = encoding.split()
    path = run_ffmpeg("-i", videos["h264.mp4"], "-frames:v", 2, *options, tmp_path / name)
    with FileFrameSource(path) as source:
        bgr = source.read_frame(FrameRequest(0, 2)).to_bgr().astype(int)
    assert np.abs(bgr - create_numbered_image(0))[60:, 20:190].mean(axis=(0, 1)).max() < 6


def test_written_frames_are_read_back_in_order(tmp_path):
    with VideoWriter(path := tmp_path / "odd: 100%.mp4", 12.5) as writer:
        for number in range(30):
            size_wh = (321, 181) if number < 20 else (640, 360)
            writer.write_frame(create_numbered_image(number, size_wh))
    assert read_numbers(path, FileFrameSource.iterate_frames) == list(range(30))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_truncated_file_gives_its_frames_and_then_raises(videos, tmp_path, suffix):
    codec = "mjpeg" if suffix == ".avi" else "copy"
    arguments = "-i", videos["h264.mp4"], "-c", codec, "-movflags", "faststart"
    path = run_ffmpeg(*arguments, tmp_path / f"cut{suffix}")
    assert read_numbers(path, FileFrameSource.iterate_frames) == list(range(80))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    frames = []
    with (
        pytest.raises(TruncatedFileError, match=rf"cut\{suffix}: .*truncated"),
        FileFrameSource(path) as source,
    ):
        frames.extend(iterate_idle_frames(source))
    assert len(frames) >= 2


def write_blank_mjpeg(path, size):
    return run_ffmpeg("-f", "lavfi", "-i", f"color=s={size}", "-frames:v", 1, "-c:v", "mjpeg", path)


def test_portrait_video_of_the_maximum_area_is_read(tmp_path):
    with FileFrameSource(write_blank_mjpeg(tmp_path / "a.avi", "4320x8192")) as source:
        assert source.read_frame(FrameRequest(0, 2)).resolution_wh == (4320, 8192)


def test_unreadable_files_get_one_line_with_their_name_and_the_cause(videos, tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "notes.txt").write_text("Not a video.\n" * 500)
    (tmp_path / "noise.mp4").write_bytes(random.Random(0).randbytes(5000))
    (tmp_path / "cut.mp4").write_bytes(videos["h264.mp4"].read_bytes()[:5000])
    (tmp_path / "directory").mkdir()
    run_ffmpeg("-f", "lavfi", "-i", "sine=d=1", tmp_path / "sound.mp4")
    write_blank_mjpeg(tmp_path / "huge.avi", "8200x4400")
    reasons = {
        "missing.mp4": "no such file",
        "empty.mp4": "empty",
        "notes.txt": "no video|not a video",
        "noise.mp4": "not a video",
        "cut.mp4": "truncated",
        "directory": "not a file",
        "sound.mp4": "no video stream",
        "huge.avi": "larger than 8192x4320",
    }
    for name, reason in reasons.items():
        with pytest.raises(FileError, match=f"^[^\n]*{name}: [^\n]*({reason})[^\n]*$"):
            read_numbers(tmp_path / name)
