import shutil

from firewatchd.capture.file_source import FileFrameSource
from firewatchd.core.state_paths import StatePaths
from firewatchd.daemon.partial_clips import get_partial_clip_path
from tests.support.fake_pipeline import FIRE
from tests.support.ports import wait_until
from tests.support.video import read_frame_number
from tests.support.worker_harness import WorkerHarness


def test_clip_in_progress_survives_a_killed_worker_and_a_killed_daemon(tmp_path, videos):
    directory = StatePaths(tmp_path).evidence_directory
    clip_path, earlier_path = directory / "1.mp4", directory / "0.mp4"
    with WorkerHarness(tmp_path, {"dock": videos["fire"]}) as harness:
        wait_until(lambda: harness.wait_for_result("dock")["t"] > 1)
        alarm_number = harness.wait_for_result("dock")["number"]
        harness.call_manager("record_evidence", "dock", clip_path.with_suffix(".jpg"), clip_path)
        wait_until(get_partial_clip_path(clip_path).exists)
        harness.get_capture_process("dock").kill()
        wait_until(clip_path.exists)
    with FileFrameSource(clip_path) as source:
        numbers = [read_frame_number(frame) for frame in source.iterate_frames()]
    assert set(range(FIRE, alarm_number + 1)) <= set(numbers)

    shutil.copy(clip_path, get_partial_clip_path(earlier_path))
    with WorkerHarness(tmp_path, {"dock": videos["fire"]}):
        assert earlier_path.read_bytes() == clip_path.read_bytes()
    assert not list(directory.glob("*.partial.mp4"))
