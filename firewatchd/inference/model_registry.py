"""The models of one process, each loaded once, on first use."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2

from firewatchd.core.detections import FLAME
from firewatchd.core.errors import ModelError
from firewatchd.inference.backend import InferenceBackend, InferenceSession
from firewatchd.inference.bundled_models import resolve_model_path
from firewatchd.inference.confirmer import Confirmer
from firewatchd.inference.decision_model import DecisionModel
from firewatchd.inference.detector import Detector, NativeDetector
from firewatchd.inference.job_runner import InlineJobRunner, JobRunner
from firewatchd.inference.model_slot import ModelSlot, OnnxModelSlot
from firewatchd.inference.onnx_backend import OnnxBackend
from firewatchd.inference.providers import is_slower_provider, list_candidate_providers
from firewatchd.inference.self_test import DetectorSelfTest, check_confirmer, check_crop_classifier
from firewatchd.inference.temporal_model import TemporalModel
from firewatchd.inference.verifier import Verifier
from firewatchd.inference.yolo_detector import YoloDetector

if TYPE_CHECKING:
    from firewatchd.config.detection_settings import DetectionSettings
    from firewatchd.vision.asvm.model import SvmModel

DEFAULT_DETECTOR = "semafire"


def is_svm_model(model: str) -> bool:
    return model == "asvm" or model.endswith(".npz")


def create_detector(session: InferenceSession) -> Detector:
    return NativeDetector(session) if session.info.is_native else YoloDetector(session)


class ModelRegistry:
    """Each `get_*` raises ModelError while its own model fails, and retries with backoff.

    Threads may share a registry.
    """

    def __init__(
        self,
        model: str = "auto",
        accelerator: str = "auto",
        cache_directory: Path | None = None,
        *,
        self_test: bool = False,
        backends: Sequence[InferenceBackend] | None = None,
        job_runner: JobRunner | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`model` names the detector or, if it is an `.npz` file, the A-SVM.

        With `self_test`, a model must pass its self-test to load; on a GPU it always must.
        `backends` replaces the in-process backends of `accelerator`: fastest first, CPU last.
        `job_runner` runs the confirmer; by default, in the caller's thread.
        """
        cv2.setNumThreads(0)  # Its pool costs more CPU than it saves on images this small.
        self.job_runner = job_runner or InlineJobRunner()
        self._is_auto, self._accelerator = model == "auto", accelerator
        has_own_detector = not (self._is_auto or is_svm_model(model))
        detector_path = resolve_model_path(model if has_own_detector else DEFAULT_DETECTOR, ".onnx")
        self.verifier_path = resolve_model_path("verifier", ".onnx")
        self.confirmer_path = resolve_model_path("confirmer", ".onnx")
        self.svm_path = resolve_model_path(model if is_svm_model(model) else "asvm", ".npz")
        backends = backends or [
            OnnxBackend(provider, cache_directory)
            for provider in list_candidate_providers(accelerator)
        ]
        create_slot = partial(OnnxModelSlot, backends=backends, tests_on_cpu=self_test, clock=clock)

        self._tests_svm_at_load = self_test
        self._detector_test = DetectorSelfTest(detector_path)
        self._detector = create_slot(detector_path, create_detector, self._detector_test)
        self._verifier = create_slot(self.verifier_path, Verifier, self._test_verifier)
        # TensorRT has no 4-bit operators, and the confirmer must not hold up the GPU's queue.
        test_confirmer = partial(check_confirmer, self.confirmer_path)
        self._confirmer = create_slot(
            self.confirmer_path, Confirmer, test_confirmer, backends=backends[-1:]
        )
        load_decision = partial(DecisionModel.load, resolve_model_path("decision", ".npz"))
        self._decision = ModelSlot(load_decision, lambda _: None, clock)
        load_temporal = partial(TemporalModel.load, resolve_model_path("temporal", ".npz"))
        self._temporal = ModelSlot(load_temporal, lambda _: None, clock)
        self._svm = ModelSlot(self._load_svm, self._test_svm, clock)

    def get_detector(self) -> Detector:
        return self._detector.get_model()

    def get_verifier(self) -> Verifier:
        return self._verifier.get_model()

    def get_confirmer(self) -> Confirmer:
        return self._confirmer.get_model()

    def get_temporal_model(self) -> TemporalModel:
        return self._temporal.get_model()

    def get_decision_model(self) -> DecisionModel:
        return self._decision.get_model()

    def get_svm(self) -> SvmModel:
        return self._svm.get_model()

    @property
    def provider(self) -> str:
        """The detector's provider: `tensorrt`, `cuda` or `cpu`; `none` while it is not loaded."""
        session = self._detector.session
        return session.info.provider if session else "none"

    @property
    def scans_all_tiles(self) -> bool:
        """Whether `model: auto` has a GPU, for a larger input and all tiles at each scan."""
        return self._is_auto and self.provider in ("tensorrt", "cuda")

    @property
    def self_test_warning(self) -> str | None:
        """Set if the detector is a user's model that does not detect the rendered flame."""
        return self._detector_test.warning

    def check_models(self, settings: DetectionSettings) -> None:
        """Loads each model that `settings` needs, and raises the first failure as ModelError.

        It also raises if `accelerator` names a provider that does not work.
        """
        self.preload_models([settings])
        for slot in self._list_required_slots(settings):
            slot.get_model()
        if settings.engine != "asvm" and (failure := self.get_provider_failure(self._accelerator)):
            raise ModelError(f"accelerator {self._accelerator} is not available: {failure}.")

    def preload_models(self, all_settings: Iterable[DetectionSettings]) -> None:
        """Loads each model that any of `all_settings` needs. Failures are kept for `get_*`."""
        for settings in all_settings:
            for slot in self._list_required_slots(settings):
                with suppress(ModelError):
                    slot.get_model()

    def get_provider_failure(self, provider: str) -> str | None:
        """Returns why the detector runs on a slower provider than `provider`, or None."""
        session = self._detector.session
        if not session or provider == "auto" or not is_slower_provider(self.provider, provider):
            return None
        return session.get_provider_failure(provider)

    def run_self_tests(self) -> Future[None]:
        """Tests each loaded model. One that fails moves to a slower provider, or is unloaded.

        Returns the future of the confirmer's test, which goes to `job_runner`.
        """
        for slot in self._list_slots():
            if slot is not self._confirmer:
                slot.run_self_test()
        return self.job_runner.submit_job(self._confirmer.run_self_test, priority=math.inf)

    def retry_faster_providers(self) -> None:
        """Cheap unless a retry is due: call it about once a second."""
        for slot in self._list_slots():
            if isinstance(slot, OnnxModelSlot) and slot.session:
                slot.session.retry_faster_providers()

    def _list_slots(self) -> list[ModelSlot[Any]]:
        return [value for value in vars(self).values() if isinstance(value, ModelSlot)]

    def _list_required_slots(self, settings: DetectionSettings) -> list[ModelSlot[Any]]:
        slots: list[ModelSlot[Any]] = [self._svm]
        if settings.engine != "asvm":
            slots = [self._detector, self._verifier] if settings.verify else [self._detector]
        if settings.verify:
            slots.append(self._confirmer)
        return [*slots, self._temporal, self._decision]

    def _test_verifier(self, verifier: Verifier) -> None:
        check_crop_classifier(
            self.verifier_path, lambda crops: verifier.classify_crops(crops)[0][:, FLAME]
        )

    def _load_svm(self) -> SvmModel:
        try:
            # scikit-image and SciPy would cost every detector node memory and start-up time.
            from firewatchd.vision.asvm.model import SvmModel
        except ImportError as error:
            raise ModelError(f"the A-SVM cannot load its library: {error}") from None
        svm = SvmModel.load(self.svm_path)
        if self._tests_svm_at_load:
            self._test_svm(svm)
        return svm

    def _test_svm(self, svm: SvmModel) -> None:
        check_crop_classifier(self.svm_path, lambda crops: svm.classify_crops(crops)[0])
