from hypothesis import given
from hypothesis import strategies as st

from firewatchd.daemon.scheduler import (
    IDLE_DEADLINE_SECONDS,
    OVERLOAD_HOLD_SECONDS,
    OVERLOAD_WAIT_SECONDS,
    PREALARM_LEAD_SECONDS,
    FrameScheduler,
)
from firewatchd.daemon.startup_queue import (
    ADMISSION_INTERVAL_SECONDS,
    MAX_DENSE_CAMERA_COUNT,
    MAX_WAIT_SECONDS,
    StartupQueue,
)


def test_dense_frames_go_first_in_arrival_order():
    scheduler = FrameScheduler()
    scheduler.enqueue_frame("idle", 0.0, is_dense=False)
    scheduler.enqueue_frame("second", 0.3, is_dense=True)
    scheduler.enqueue_frame("first", 0.2, is_dense=True)
    assert [scheduler.pop_next_camera(0.4) for _ in range(3)] == ["first", "second", "idle"]


@given(st.integers(1, 40), st.floats(0.005, 0.2), st.booleans())
def test_dense_cameras_never_starve_an_idle_one(dense_count, frame_seconds, is_prealarm):
    scheduler, now = FrameScheduler(), 0.0
    scheduler.enqueue_frame("idle", now, is_dense=False)
    for index in range(dense_count):
        scheduler.enqueue_frame(str(index), now, is_dense=True)
    deadline = IDLE_DEADLINE_SECONDS + PREALARM_LEAD_SECONDS * is_prealarm
    while (camera_id := scheduler.pop_next_camera(now)) != "idle":
        now += frame_seconds
        scheduler.enqueue_frame(camera_id, now, is_dense=True, is_prealarm=is_prealarm)
        assert now <= deadline + (dense_count + 1) * frame_seconds


def test_late_frame_or_skipping_decoder_is_an_overload_for_the_hold_time():
    scheduler, now = FrameScheduler(), OVERLOAD_WAIT_SECONDS + 0.1
    scheduler.enqueue_frame("late", 0.0, is_dense=False)
    scheduler.enqueue_frame("skipping", now, is_dense=True, has_skipped=True)
    scheduler.enqueue_frame("prompt", now, is_dense=False)
    camera_ids = [scheduler.pop_next_camera(now) for _ in range(3)]
    reasons = {each: scheduler.get_health(each, now).reason for each in camera_ids}
    assert reasons == {"late": "overload", "skipping": "overload", "prompt": None}
    later = now + OVERLOAD_HOLD_SECONDS + 1
    assert not any(scheduler.get_health(each, later).reason for each in camera_ids)


def test_prealarm_goes_ahead_of_other_dense_frames_and_of_a_due_idle_frame():
    scheduler = FrameScheduler()
    scheduler.enqueue_frame("idle", 0.0, is_dense=False)
    scheduler.enqueue_frame("dense", 1.2, is_dense=True)
    scheduler.enqueue_frame("prealarm", 1.4, is_dense=True, is_prealarm=True)
    assert [scheduler.pop_next_camera(1.5) for _ in range(3)] == ["prealarm", "idle", "dense"]


def test_cameras_start_in_order_and_wait_a_bounded_time_for_verifications():
    queue = StartupQueue()
    for camera_id in ("first", "second", "third"):
        queue.add_camera(camera_id, 0.0)
    assert queue.pop_admitted_camera(0.0, dense_camera_count=0) == ("first", 0.0)
    assert queue.pop_admitted_camera(ADMISSION_INTERVAL_SECONDS / 2, 0) is None
    assert queue.pop_admitted_camera(1.0, MAX_DENSE_CAMERA_COUNT) is None
    assert queue.pop_admitted_camera(1.0, MAX_DENSE_CAMERA_COUNT - 1) == ("second", 0.0)
    assert queue.pop_admitted_camera(MAX_WAIT_SECONDS, dense_camera_count=40) == ("third", 0.0)
