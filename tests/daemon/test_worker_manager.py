import json
import signal
import subprocess
import sys
import time

import cv2
import numpy as np
import psutil
import pytest

from firewatchd.capture.file_source import FileFrameSource
from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.health import Component, ComponentHealth
from firewatchd.daemon import worker_process
from tests.support.daemon import DaemonProcess
from tests.support.fake_pipeline import FIRE
from tests.support.mediamtx import MediaMtx
from tests.support.ports import find_free_port, wait_until
from tests.support.video import read_frame_number
from tests.support.worker_harness import WorkerHarness, is_alive


def decode_jpeg(jpeg):
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)


def test_supervisor_side_loads_no_native_video_or_model_library():
    code = "import sys, firewatchd.daemon.worker_manager; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "firewatchd.daemon.worker_manager" in modules
    assert not {"av", "cv2", "onnxruntime", "numpy"} & set(modules)


def test_alarm_leaves_private_captioned_evidence_even_when_the_daemon_stops(tmp_path, videos):
    snapshot, clip = tmp_path / "evidence" / "1.jpg", tmp_path / "evidence" / "1.mp4"
    with WorkerHarness(tmp_path, {"dock": videos["fire"]}) as harness:
        wait_until(lambda: harness.wait_for_result("dock")["t"] > 1)
        get_preview = harness.manager.get_preview
        plain = decode_jpeg(harness.run_coroutine(get_preview("dock")))
        captioned = decode_jpeg(harness.run_coroutine(get_preview("dock", captioned=True)))
        assert harness.run_coroutine(get_preview("unknown")) is None
        harness.call_manager("record_evidence", "dock", snapshot, clip)
        wait_until(lambda: len(harness.saved_paths) >= 2)
        last_number = harness.wait_for_result("dock")["number"]
    assert set(harness.saved_paths) == {snapshot, clip, snapshot.with_name("1.sample.npz")}
    assert all(path.stat().st_mode & 0o077 == 0 for path in harness.saved_paths)
    # The scene has almost no red, unlike the box and the white caption.
    annotated, box_region = decode_jpeg(snapshot.read_bytes()), np.s_[110:155, 92:106, 2]
    assert annotated[box_region].max() > 100 > plain[box_region].max()
    for image in (annotated, captioned):
        assert image[165:, :90, 2].max() > 150 > plain[165:, :90, 2].max()
    with FileFrameSource(clip) as source:
        numbers = [read_frame_number(frame) for frame in source.iterate_frames()]
    assert numbers[: last_number - FIRE] == [*range(FIRE, last_number)]


def test_reset_drops_results_in_flight_and_the_view_is_kept_until_accepted(tmp_path, videos):
    with WorkerHarness(tmp_path, {"dock": videos["fire"]}) as harness:
        first = harness.wait_for_result("dock")
        analysis = psutil.Process(first["pid"])
        analysis.suspend()
        time.sleep(0.3)  # A frame is now waiting.
        harness.call_manager("reset_tracks", "dock")
        analysis.resume()
        harness.wait_for_result("dock")
        assert all(json.loads(r.engine_reason)["reset_count"] for r in harness.results["dock"])

        view_path = tmp_path / "cameras" / "dock" / "view.npz"
        wait_until(view_path.exists)
        capture = harness.get_capture_process("dock")
        analysis.kill()
        harness.wait_for_fault("dock", "worker_failed")
        restarted = harness.wait_for_result("dock")
        assert restarted["view"] == first["view"] and restarted["pid"] != analysis.pid
        assert harness.get_capture_process("dock") == capture
        assert harness.health["dock"].count(ComponentHealth.unknown(Component.IMAGE_QUALITY)) == 2
        harness.call_manager("accept_view", "dock")
        wait_until(lambda: view_path.read_text() != first["view"])


@pytest.mark.parametrize("signal_number", [signal.SIGSEGV, signal.SIGSTOP])
def test_capture_worker_that_crashes_or_hangs_is_replaced_alone(
    tmp_path, videos, monkeypatch, signal_number
):
    monkeypatch.setattr(worker_process, "HANG_TIMEOUT_SECONDS", 4)
    with WorkerHarness(tmp_path, {"dock": videos["idle"], "yard": videos["idle"]}) as harness:
        wait_until(lambda: harness.wait_for_result("dock")["t"] > 0.9)
        before, capture = harness.wait_for_result("dock"), harness.get_capture_process("dock")
        capture.send_signal(signal_number)
        assert harness.wait_for_fault("dock", "worker_failed").component is Component.MAIN_STREAM
        wait_until(lambda: not is_alive(capture))
        after = harness.wait_for_result("dock")
        assert after["t"] > before["t"] and after["frame_count"] > before["frame_count"]
        assert harness.wait_for_result("yard") and not harness.list_faults("yard")


def test_reload_restarts_only_what_changed(tmp_path, videos):
    idle, fire = videos["idle"], videos["fire"]
    cameras = {"same": idle, "tuned": idle, "moved": idle, "removed": idle}
    with WorkerHarness(tmp_path, cameras, workers=1) as harness:
        before = {camera_id: harness.wait_for_result(camera_id) for camera_id in cameras}
        captures = {camera_id: harness.get_capture_process(camera_id) for camera_id in cameras}
        tuned = {"url": str(idle), "sensitivity": "high", "name": "Loading dock"}
        harness.apply_config({"same": idle, "tuned": tuned, "moved": fire, "added": idle})
        wait_until(lambda: harness.wait_for_result("tuned")["sensitivity"] == "high")
        assert harness.wait_for_result("moved")["number"] >= FIRE
        assert harness.wait_for_result("added") and not is_alive(captures["removed"])
        for camera_id in ("same", "tuned"):
            assert harness.get_capture_process(camera_id) == captures[camera_id]
            unknown = ComponentHealth.unknown(Component.IMAGE_QUALITY)
            assert harness.health[camera_id].count(unknown) == 1, "its pipeline was replaced"
        assert not any(map(harness.list_faults, cameras))

        (broken_model := tmp_path / "broken.onnx").write_text("not a model")
        harness.apply_config({"same": idle}, model=str(broken_model))
        assert "broken.onnx: not a usable" in harness.wait_for_fault("same", "model_failed").detail
        harness.apply_config({"same": idle})
        assert harness.wait_for_result("same")["pid"] != before["same"]["pid"]
        assert harness.get_capture_process("same") == captures["same"]


def test_standby_camera_is_open_only_between_start_and_stop(tmp_path, videos):
    cameras = {"yard": {"url": str(videos["idle"]), "standby_for": "peer"}}
    with WorkerHarness(tmp_path, cameras) as harness:
        wait_until(lambda: harness.heartbeat_count, 60)
        assert not harness.list_processes("fw-capture")
        harness.call_manager("update_settings", "yard", DetectionSettings(sensitivity="low"))
        harness.call_manager("start_camera", "yard")
        assert harness.wait_for_result("yard")["sensitivity"] == "low"
        harness.apply_config(cameras)
        assert harness.wait_for_result("yard")["sensitivity"] == "low"
        harness.call_manager("stop_camera", "yard")
        wait_until(lambda: not harness.list_processes("fw-capture"))
        assert not harness.results["yard"] and not harness.list_faults("yard")


def test_pipeline_exception_and_unwritable_view_fault_only_their_camera(tmp_path, videos, caplog):
    (tmp_path / "cameras").mkdir()
    (tmp_path / "cameras" / "gate").write_text("a file where the camera's directory belongs")
    cameras = {"dock": videos["broken"], "gate": videos["idle"], "yard": videos["idle"]}
    with WorkerHarness(tmp_path, cameras) as harness:
        harness.wait_for_fault("dock", "worker_failed")
        assert "view.npz" in harness.wait_for_fault("gate", "disk").detail
        assert harness.wait_for_result("gate") and harness.wait_for_result("yard")
        assert not harness.list_faults("yard")
        assert ComponentHealth.ok(Component.SELF_TEST) in harness.health["yard"]
    assert "a broken pipeline" in caplog.text


def test_overload_is_a_fault_that_hides_no_alarm(tmp_path, videos):
    with WorkerHarness(tmp_path, {"dock": videos["fire"], "slow": videos["slow"]}) as harness:
        assert harness.wait_for_fault("dock", "overload").component is Component.SCHEDULING
        assert all(result.detections for result in harness.results["dock"])


def test_stream_that_ends_or_stalls_is_a_fault_until_it_returns(tmp_path, videos, caplog):
    caplog.set_level("DEBUG", "firewatchd")
    with MediaMtx(tmp_path, login=("viewer", "s3cret")) as server:
        streams = {name: server.publish_file(name, videos["idle"]) for name in ("ends", "stalls")}
        credentials = {"user": "viewer", "password": "s3cret"}
        cameras = {name: {"url": stream.url} | credentials for name, stream in streams.items()}
        cameras["locked"] = {"url": server.get_url("locked"), "user": "viewer"}
        cameras["locked"]["password"] = "s3cret-not"
        with WorkerHarness(tmp_path, cameras) as harness:
            times_before = {name: harness.wait_for_result(name)["t"] for name in streams}
            streams["ends"].stop()
            streams["stalls"].is_paused = True
            for name in streams:
                harness.wait_for_fault(name, "no_frames")
            harness.wait_for_fault("locked", "login_refused")
            heartbeat_count = harness.heartbeat_count
            wait_until(lambda: harness.heartbeat_count > heartbeat_count)
            server.publish_file("ends", videos["idle"])
            streams["stalls"].is_paused = False
            for name, time_before in times_before.items():
                assert harness.wait_for_result(name)["t"] > time_before + 4
            arguments = [process.cmdline() for process in harness.list_processes("fw-")]
    assert "s3cret" not in f"{caplog.text}{harness.health}{arguments}"


def test_workers_die_with_the_supervisor_even_when_suspended(tmp_path, videos):
    mqtt = {"url": f"mqtt://127.0.0.1:{find_free_port()}"}
    cameras = {"dock": {"url": str(videos["idle"])}}
    with DaemonProcess(tmp_path, {"mqtt": mqtt, "cameras": cameras}) as daemon:
        expected_names = {"fw-capture", "fw-analysis"}
        wait_until(lambda: expected_names <= {each.name() for each in daemon.list_processes()})
        workers = daemon.list_processes()[1:]
        time.sleep(0.1)
        for worker in workers:
            worker.suspend()
        daemon.kill()
        wait_until(lambda: not any(map(is_alive, workers)))
