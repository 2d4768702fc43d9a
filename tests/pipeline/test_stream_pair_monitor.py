import cv2
import numpy as np
import pytest

from firewatchd.commissioning.demo.synthetic_scenes import create_store_scene, create_yard_scene
from firewatchd.core.frame import Frame
from firewatchd.core.health import HealthStatus
from firewatchd.pipeline.stream_pair_monitor import MAIN, SUB, StreamPairMonitor

ROOM, YARD = (
    cv2.cvtColor(scene(0), cv2.COLOR_BGR2GRAY)
    for scene in (create_store_scene(None), create_yard_scene())
)
NOISE = np.random.default_rng(0).integers(0, 5, (7, *ROOM.shape), np.uint8)


def create_live_stream(image, has_motion=True):
    def get_image(step):
        noisy = cv2.add(image, NOISE[step % 7, : image.shape[0], : image.shape[1]])
        if has_motion:
            noisy[150:190, 200 + step % 5 * 40 :][:, :30] = 255
        return noisy

    return get_image


def run_monitor(main, sub, step_count=10, monitor=None, first_step=0):
    """Feeds a frame of each stream every 2 s. Returns the monitor and both fault reasons."""
    monitor = monitor or StreamPairMonitor()
    for step in range(first_step, first_step + step_count):
        for index, get_image in enumerate((main, sub)):
            luma = get_image(step)
            monitor.add_frame(index, Frame(2.0 * step, luma, luma, luma), 2.0 * step)
    return monitor, [monitor.get_health(index).reason for index in (MAIN, SUB)]


def select_streams(monitor, now=20):
    """Returns the streams for idle and for dense requests."""
    return [monitor.select_stream(is_dense, now) for is_dense in (False, True)]


def test_substream_is_unused_and_unknown_until_it_has_been_compared():
    monitor = StreamPairMonitor()
    assert select_streams(monitor) == [MAIN, MAIN]
    assert monitor.get_health(SUB).status is HealthStatus.UNKNOWN


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: cv2.resize(image, (320, 180), interpolation=cv2.INTER_AREA),
        lambda image: cv2.resize(image, (352, 288)),
        lambda image: image[:, 80:-80],
    ],
    ids=["scaled", "squeezed", "cropped"],
)
def test_matching_substream_serves_idle_requests_and_main_stream_dense_ones(convert):
    main = create_live_stream(ROOM)
    monitor, reasons = run_monitor(main, lambda step: convert(main(step)))
    assert reasons == [None, None] and select_streams(monitor) == [SUB, MAIN]


@pytest.mark.parametrize("bad_index", [MAIN, SUB])
@pytest.mark.parametrize(
    ("bad_stream", "reason"),
    [
        (lambda _: ROOM, "frozen"),
        (create_live_stream(ROOM, has_motion=False), "frozen"),
        (lambda _: YARD, "frozen"),
        (create_live_stream(np.full_like(ROOM, 90), has_motion=False), "covered"),
    ],
    ids=["identical", "misses-motion", "identical-other-view", "blank"],
)
def test_bad_stream_is_reported_and_the_other_serves_all_requests(bad_index, bad_stream, reason):
    streams = [create_live_stream(ROOM)] * 2
    streams[bad_index] = bad_stream
    monitor, reasons = run_monitor(*streams)
    assert (reasons[bad_index], reasons[1 - bad_index]) == (reason, None)
    assert select_streams(monitor) == [1 - bad_index] * 2


def test_streams_of_different_views_are_reported_and_analyzed_in_turn():
    monitor, reasons = run_monitor(create_live_stream(ROOM), create_live_stream(YARD))
    assert reasons == [None, "stream_mismatch"]
    assert [monitor.select_stream(False, t) for t in (20, 27, 28, 31, 32)] == [
        MAIN,
        MAIN,
        SUB,
        SUB,
        MAIN,
    ]
    assert [monitor.select_stream(True, t) for t in (45, 61, 62)] == [MAIN, MAIN, SUB]


def test_pan_of_both_streams_is_no_mismatch():
    monitor, _ = run_monitor(*[create_live_stream(ROOM)] * 2)
    assert run_monitor(*[create_live_stream(YARD)] * 2, 1, monitor, 10)[1] == [None, None]
