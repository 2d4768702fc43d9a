"""Tests a process's models every minute, and reports their health."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.errors import ModelError
from firewatchd.core.health import Component, ComponentHealth
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.inference.providers import PROVIDER_NAMES, is_slower_provider

SELF_TEST_INTERVAL_SECONDS = 60.0
LOAD_TIMEOUT_SECONDS = 45
"""For loading on the CPU. Slow GPU loads happen in the inference worker."""
PROVIDER_FILE = "provider"


def read_expected_provider(cache_directory: Path) -> str:
    """Returns the fastest provider that has worked on this node since `accelerator` was named."""
    with suppress(OSError, ValueError):
        if (provider := (cache_directory / PROVIDER_FILE).read_text().strip()) in PROVIDER_NAMES:
            return provider
    return "cpu"


def check_expected_provider(models: ModelRegistry, expected_provider: str) -> str | None:
    """Returns the fault's text if the detector has lost `expected_provider`, or else None."""
    failure = models.get_provider_failure(expected_provider)
    return failure and (
        f"the detector ran on {expected_provider} before and now runs on {models.provider}: "
        f"{failure}. To accept that, set accelerator: {models.provider}."
    )


class ModelMonitor:
    def __init__(
        self,
        models: ModelRegistry,
        accelerator: str,
        cache_directory: Path,
        write_file: Callable[[Path, bytes], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.models = models
        self._accelerator, self._write_file, self._clock = accelerator, write_file, clock
        self._provider_path = cache_directory / PROVIDER_FILE
        self._expected_provider = read_expected_provider(cache_directory)
        self._self_test_at = clock() + SELF_TEST_INTERVAL_SECONDS
        self._confirmer_test: Future[None] | None = None
        self._is_confirmer_hung = False

    def run_maintenance(self) -> bool:
        """Call it once a second. Returns whether the self-tests ran."""
        self.models.retry_faster_providers()
        self._record_provider()
        if self._clock() < self._self_test_at:
            return False
        self._self_test_at = self._clock() + SELF_TEST_INTERVAL_SECONDS
        self._is_confirmer_hung = bool(self._confirmer_test and not self._confirmer_test.done())
        self._confirmer_test = self.models.run_self_tests()
        return True

    def get_health(self, settings: DetectionSettings) -> ComponentHealth:
        """Returns the state of the models that `settings` needs. It loads those that are due."""
        failure = None
        try:
            if settings.verify and self._is_confirmer_hung:
                raise ModelError("the semantic verifier did not finish its self-test in a minute")
            self.models.check_models(settings)
            if self._accelerator == "auto" and settings.engine != "asvm":
                failure = check_expected_provider(self.models, self._expected_provider)
        except ModelError as error:
            failure = str(error)
        if failure:
            return ComponentHealth.degraded(Component.SELF_TEST, "model_failed", failure)
        return ComponentHealth.ok(Component.SELF_TEST)

    def _record_provider(self) -> None:
        provider = self.models.provider
        is_faster = provider != "none" and is_slower_provider(self._expected_provider, provider)
        if is_faster or self._accelerator == provider != self._expected_provider:
            self._expected_provider = provider
            self._write_file(self._provider_path, provider.encode())
