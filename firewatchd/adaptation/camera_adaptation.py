"""A camera's adaptation, as its pipeline uses it. No error here interrupts monitoring."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock, Thread

import numpy as np

from firewatchd.adaptation.adaptation_set import ALARM_DELAY_SECONDS
from firewatchd.adaptation.adapter import FittedAdapter, fit_adapter
from firewatchd.adaptation.crop_scorer import CropScorer, HazardIndices
from firewatchd.adaptation.store import AdaptationStore
from firewatchd.core.detections import Boxes
from firewatchd.core.errors import UserError
from firewatchd.core.results import EngineName
from firewatchd.core.state_paths import CameraPaths
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.vision.rbf import Floats

log = logging.getLogger(__name__)

_REFIT_LOCK = Lock()
"""After an upgrade every camera refits. One at a time leaves CPU for monitoring."""

_AdapterCache = dict[EngineName, FittedAdapter | None]


class CameraAdaptation:
    """Follows the camera's directory, so that a change takes effect without a restart."""

    def __init__(
        self,
        camera_directory: Path,
        models: ModelRegistry,
        refit_timeout_seconds: float | None = None,
    ) -> None:
        """Waits up to `refit_timeout_seconds` for a refit (None: no limit).

        After the timeout the refit continues on a background thread, and inference uses the
        unadapted model until it completes.
        """
        self._store = AdaptationStore(CameraPaths(camera_directory))
        self._models = models
        self._refit_timeout_seconds = refit_timeout_seconds
        self._load_lock = Lock()
        self.reload()

    def adjust_logits(
        self, engine: EngineName, features: Floats, hazards: HazardIndices, boxes: Boxes
    ) -> Floats:
        """Returns (n,) logit offsets for (n, width) `features` at (n, 4) normalized `boxes`."""
        if adapter := self.load_adapter(engine):
            return adapter.adjust_logits(features, hazards, boxes)
        return np.zeros(len(features), np.float32)

    def get_alarm_delay(self, hazard: int, box: np.ndarray) -> float:
        """Returns the minimum seconds from a track's start to its alarm at a normalized `box`."""
        hazards, boxes = np.array([hazard]), np.asarray(box, np.float32)[None]
        is_delayed = any(
            region.match_boxes(hazards, boxes)[0]
            for adapter in list(self._adapters.values())
            for region in (adapter.delayed_regions if adapter else ())
        )
        return ALARM_DELAY_SECONDS if is_delayed else 0.0

    def refresh(self) -> None:
        """Reloads if `adaptation.npz` has changed. Otherwise it costs one `stat`."""
        if self._read_file_version() != self._file_version:
            self.reload()

    def reload(self) -> None:
        with self._load_lock:
            self._file_version = self._read_file_version()
            self._adapters: _AdapterCache = {}

    def load_adapter(self, engine: EngineName) -> FittedAdapter | None:
        """Reads the engine's adapter once, and refits it if the model or the sets have changed."""
        with self._load_lock:
            if engine not in self._adapters:
                self._adapters[engine] = None
                with _log_adaptation_errors():
                    self._load_or_refit(engine)
            return self._adapters[engine]

    def _load_or_refit(self, engine: EngineName) -> None:
        adapter = self._store.load_adapters().get(engine)
        if not (set_numbers := self._store.list_set_numbers()):
            return
        scorer = CropScorer.from_registry(self._models, engine)
        digest = scorer.compute_digest()
        if adapter and (adapter.model_digest, adapter.set_numbers) == (digest, set_numbers):
            self._adapters[engine] = adapter
            return
        thread = Thread(target=self._refit, args=(scorer, self._adapters), daemon=True)
        thread.start()
        thread.join(self._refit_timeout_seconds)

    def _refit(self, scorer: CropScorer, cache: _AdapterCache) -> None:
        with _REFIT_LOCK, _log_adaptation_errors():
            if cache is not self._adapters:  # A reload has made this refit obsolete.
                return
            store = self._store
            log.info("%s: fitting adaptations to %s", store.paths.directory, scorer.model_path.name)
            set_numbers = store.list_set_numbers()
            cache[scorer.engine] = adapter = fit_adapter(store.load_sets(), set_numbers, scorer)
            try:
                store.save_adapters(store.load_adapters() | {scorer.engine: adapter})
            except OSError as error:
                log.warning("cannot save %s: %s", store.paths.adaptation, error.strerror)

    def _read_file_version(self) -> tuple[int, int] | None:
        try:
            status = self._store.paths.adaptation.stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns


@contextmanager
def _log_adaptation_errors() -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        log.error(
            "%s. The camera is monitored with the unadapted model, and its files are kept. "
            "Run firewatchd adapt --refit.",
            str(error).rstrip("."),
        )
