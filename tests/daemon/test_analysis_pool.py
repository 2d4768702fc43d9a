import json
import time

import psutil

from firewatchd.core.health import Component, ComponentHealth
from firewatchd.daemon import analysis_pool, worker_process
from tests.support.ports import wait_until
from tests.support.worker_harness import WorkerHarness, is_alive


def wait_for_results(harness, camera_id, result_count):
    for _ in range(result_count):
        harness.wait_for_result(camera_id)


def test_hung_worker_faults_only_its_cameras_and_stops_the_heartbeat(tmp_path, videos, monkeypatch):
    monkeypatch.setattr(worker_process, "HANG_TIMEOUT_SECONDS", 4)
    cameras = {"dock": videos["idle"], "yard": videos["idle"]}
    with WorkerHarness(tmp_path, cameras, workers=2) as harness:
        dock_pid, yard_pid = (harness.wait_for_result(camera_id)["pid"] for camera_id in cameras)
        assert dock_pid != yard_pid
        wait_until(lambda: harness.heartbeat_count)
        harness.hang_file.touch()
        (hung_worker := psutil.Process(dock_pid)).suspend()
        wait_for_results(harness, "yard", 2)
        heartbeat_count = harness.heartbeat_count
        assert "hung" in harness.wait_for_fault("dock", "worker_failed").detail

        # Its replacement hangs while it loads.
        wait_until(lambda: not is_alive(hung_worker))
        wait_until(lambda: len(harness.list_processes("fw-analysis")) == 2)
        wait_for_results(harness, "yard", 3)
        assert harness.heartbeat_count == heartbeat_count

        harness.hang_file.unlink()
        assert harness.wait_for_result("dock")["pid"] != dock_pid
        wait_until(lambda: harness.heartbeat_count > heartbeat_count)
        assert harness.wait_for_result("yard")["pid"] == yard_pid
        assert not harness.list_faults("yard")


def test_dead_fork_server_is_replaced_with_its_workers(tmp_path, videos):
    with WorkerHarness(tmp_path, {"dock": videos["idle"]}) as harness:
        pid = harness.wait_for_result("dock")["pid"]
        psutil.Process(pid).parent().kill()
        wait_until(lambda: harness.wait_for_result("dock")["pid"] != pid, 60)
        assert len(harness.list_processes("fw-")) == 3


def test_auto_adds_a_worker_under_load_and_moves_a_camera_without_a_fault(
    tmp_path, videos, monkeypatch
):
    monkeypatch.setattr(analysis_pool, "BALANCE_INTERVAL_SECONDS", 2)
    monkeypatch.setattr(analysis_pool.os, "process_cpu_count", lambda: 2)
    cameras = {"dock": videos["busy"], "yard": videos["busy"]}
    with WorkerHarness(tmp_path, cameras) as harness:

        def count_workers_in_use():
            return len({harness.wait_for_result(camera_id)["pid"] for camera_id in cameras})

        assert count_workers_in_use() == 1
        wait_until(lambda: count_workers_in_use() == 2, 90)
        for camera_id in cameras:
            assert not harness.list_faults(camera_id)
            unknown = ComponentHealth.unknown(Component.IMAGE_QUALITY)
            assert harness.health[camera_id].count(unknown) == 1


def test_one_gpu_process_serves_all_workers_and_the_cpu_covers_its_failure(
    tmp_path, videos, monkeypatch
):
    monkeypatch.setenv("FAKE_GPU", "1")
    cameras = {"dock": videos["fire"], "yard": videos["fire"]}
    with WorkerHarness(tmp_path, cameras, workers=2) as harness:

        def wait_for_gpu():
            wait_until(lambda: harness.providers == dict.fromkeys(cameras, "cuda"), 60)
            (process,) = harness.list_processes("fw-inference")
            return process

        first_process = wait_for_gpu()
        pids = {camera_id: harness.wait_for_result(camera_id)["pid"] for camera_id in cameras}
        time.sleep(0.3)  # The next heartbeat records the provider.
        first_process.kill()
        for camera_id in cameras:
            detail = harness.wait_for_fault(camera_id, "model_failed").detail
            assert "ran on cuda before and now runs on cpu: the inference process" in detail
        wait_until(lambda: harness.list_processes("fw-inference"))
        second_process = wait_for_gpu()
        assert second_process != first_process

        second_process.suspend()
        wait_until(lambda: harness.providers == dict.fromkeys(cameras, "cpu"))
        for camera_id, pid in pids.items():
            assert harness.wait_for_result(camera_id)["pid"] == pid
            components = {health.component for health in harness.list_faults(camera_id)}
            assert components == {Component.SELF_TEST}, "a frame failed"
        second_process.kill()


def test_camera_that_starts_beside_two_fires_waits_and_then_gets_a_current_frame(tmp_path, videos):
    cameras = {"dock": videos["fire"], "gate": videos["fire"]}
    with WorkerHarness(tmp_path, cameras, workers=1) as harness:
        assert all(map(harness.wait_for_result, cameras))
        harness.apply_config(cameras | {"yard": videos["idle"]})
        wait_until(lambda: harness.results["yard"], 60)
        assert json.loads(harness.results["yard"][0].engine_reason)["number"] >= 10
