from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.atomic_file import write_file_atomically
from firewatchd.core.errors import ModelError
from firewatchd.core.health import HealthStatus
from firewatchd.inference.model_monitor import SELF_TEST_INTERVAL_SECONDS, ModelMonitor
from firewatchd.inference.model_registry import ModelRegistry
from tests.support.fake_backend import DeferredJobRunner, FakeBackend, FakeClock
from tests.support.onnx_models import write_weak_model

SETTINGS = DetectionSettings(verify=False)


def start_monitor(directory, backends, accelerator="auto", clock=None):
    clock, model = clock or FakeClock(), str(write_weak_model(directory / "own.onnx"))
    models = ModelRegistry(model, accelerator, self_test=True, backends=backends, clock=clock)
    monitor = ModelMonitor(models, accelerator, directory, write_file_atomically, clock)
    models.preload_models([SETTINGS])
    monitor.run_maintenance()
    return monitor


def test_self_test_runs_every_minute_and_its_failure_is_model_failed(tmp_path):
    backend, clock = FakeBackend("cpu"), FakeClock()
    monitor = start_monitor(tmp_path, [backend], clock=clock)
    backend.returns_zeros = True
    assert not monitor.run_maintenance()
    assert monitor.get_health(SETTINGS).status is HealthStatus.OK
    clock.now += SELF_TEST_INTERVAL_SECONDS
    assert monitor.run_maintenance()
    health = monitor.get_health(SETTINGS)
    assert health.reason == "model_failed" and "self-test failed" in health.detail


def test_semantic_verifier_that_hangs_is_model_failed(tmp_path):
    clock, models = FakeClock(), ModelRegistry(job_runner=DeferredJobRunner())
    monitor = ModelMonitor(models, "cpu", tmp_path, write_file_atomically, clock)

    def get_reason_after_self_test():
        clock.now += SELF_TEST_INTERVAL_SECONDS
        monitor.run_maintenance()
        return monitor.get_health(DetectionSettings()).reason

    assert not get_reason_after_self_test()
    assert get_reason_after_self_test() == "model_failed"
    models.job_runner.run_jobs()
    assert not get_reason_after_self_test()


def test_slower_provider_than_before_is_a_fault_until_it_is_accepted(tmp_path):
    def get_health(backends, accelerator="auto"):
        return start_monitor(tmp_path, backends, accelerator).get_health(SETTINGS)

    cpu, broken_gpu = FakeBackend("cpu"), FakeBackend("cuda", ModelError("no driver"))
    assert get_health([broken_gpu, cpu]).status is HealthStatus.OK
    assert get_health([FakeBackend("cuda"), cpu]).status is HealthStatus.OK
    for _ in range(2):
        detail = get_health([broken_gpu, cpu]).detail
        assert "ran on cuda before and now runs on cpu: no driver" in detail
    assert "install.sh --gpu" in get_health(None).detail  # The real CPU build.
    assert get_health([cpu], "cpu").status is HealthStatus.OK
    assert get_health([broken_gpu, cpu]).status is HealthStatus.OK
