"""The operations of `firewatchd adapt` on one camera."""

import fcntl
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from firewatchd.adaptation.adaptation_set import (
    ALARM_DELAY_SECONDS,
    AdaptationEffect,
    AdaptationSet,
)
from firewatchd.adaptation.adapter import fit_adapter, select_appearance_sets
from firewatchd.adaptation.crop_scorer import CropScorer
from firewatchd.adaptation.false_alarm import create_false_alarm_set
from firewatchd.adaptation.fitting import AdaptationRejectedError, AdapterFitter
from firewatchd.adaptation.footage import LabeledFrame
from firewatchd.adaptation.sample_collection import collect_samples
from firewatchd.adaptation.store import AdaptationStore
from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.alarm_sample import AlarmSample
from firewatchd.core.atomic_file import make_directory, write_file_atomically
from firewatchd.core.errors import UsageError, UserError
from firewatchd.core.npz_format import NpzFormatError
from firewatchd.core.results import HAZARDS
from firewatchd.core.state_paths import CameraPaths
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.pipeline.engine_selector import EngineSelector, get_primary_engine

MAX_SET_COUNT = 100
_REJECTION_HINT = "Nothing was learned. If it is no fire, give that region a mask with a delay."


@dataclass(frozen=True, slots=True)
class AdaptationManager:
    """Each change returns a message for the operator, after passing it to `record_event`."""

    camera_directory: Path
    settings: DetectionSettings
    models: ModelRegistry
    record_event: Callable[[str, str, str | None], object] = lambda *_: None
    """Takes the event's type, its message, and the id of the alarm that it concerns."""

    @property
    def store(self) -> AdaptationStore:
        return AdaptationStore(CameraPaths(self.camera_directory))

    def list_pending_samples(self) -> list[str]:
        """Returns the ids of the false alarms whose samples are neither approved nor discarded."""
        return sorted(path.stem for path in self.store.paths.samples_directory.glob("*.npz"))

    def describe_sets(self) -> Iterator[dict[str, Any]]:
        """Yields the objects of `adapt --list --json`."""
        for number in self.store.list_set_numbers():
            try:
                adaptation_set = self.store.load_set(number)
            except NpzFormatError as error:
                yield {"number": number, "ts": None, "source": str(error), "harmless": 0, "fire": 0}
                continue
            positive_count = int(adaptation_set.is_positive.sum())
            counts = {
                "harmless": len(adaptation_set.crops) - positive_count,
                "fire": positive_count,
            }
            yield {"number": number} | adaptation_set.describe() | counts

    def approve_sample(self, event_id: str) -> str:
        with self._lock_camera(event_id):
            path = self._get_sample_path(event_id)
            sample, scorer, sets = (
                AlarmSample.load(path),
                self._get_scorer(),
                self.store.load_sets(),
            )
            for number, existing_set in sets.items():
                if existing_set.event_id == event_id:
                    path.unlink()
                    raise UsageError(f"{event_id} is approved already, as adaptation {number}")
            new_set = create_false_alarm_set(sample, event_id, self.store.state_directory)
            if not new_set:
                raise AdaptationRejectedError(
                    f"{event_id} could be a real fire, and the journal no longer has its position"
                )
            message = self._add_set(new_set, sets, scorer)
            path.unlink()
            return self._report("adapted", message, event_id)

    def discard_sample(self, event_id: str) -> str:
        with self._lock_camera():
            self._get_sample_path(event_id).unlink()
            return self._report(
                "sample_discarded", f"Discarded the sample of {event_id}.", event_id
            )

    def adapt_to_frames(self, frames: Iterable[LabeledFrame], source: str) -> str:
        """`source` names the footage in messages."""
        scorer = self._get_scorer()
        engine = EngineSelector(self.settings, self.models)
        collected = collect_samples(engine, scorer, frames, source)
        new_set = collected.adaptation_set
        with self._lock_camera():
            if collected.probable_fire_count > (len(new_set.crops) if new_set else 0):
                raise AdaptationRejectedError(
                    f"most candidates in {source} look and move like real fire"
                )
            dropped_counts = {
                "that are labeled fire and are static": collected.static_count,
                "that may be fire": collected.probable_fire_count,
            }
            notes = "".join(
                f" Left out {count} crops {reason}."
                for reason, count in dropped_counts.items()
                if count
            )
            if not new_set:
                return f"Found nothing to learn in {collected.frame_count} frames.{notes}"
            message = self._add_set(new_set, self.store.load_sets(), scorer)
            return self._report("adapted", message + notes)

    def undo_set(self, number: int) -> str:
        """Needs no model, so it works even when none loads."""
        with self._lock_camera():
            store = self.store
            if number not in (numbers := store.list_set_numbers()):
                known_numbers = ", ".join(map(str, numbers)) or "none"
                raise UsageError(f"this camera has no adaptation {number}. It has: {known_numbers}")
            event_ids = {item["number"]: item.get("event_id") for item in self.describe_sets()}
            store.get_set_path(number).rename(store.get_set_path(number, is_undone=True))
            self._rename_damaged_cache()
            store.save_adapters({})
            message = f"Undid adaptation {number}."
            return self._report("adaptation_undone", message, event_ids[number])

    def refit(self) -> str:
        with self._lock_camera():
            sets = self.store.load_sets()
            note = self._rename_damaged_cache()
            self._fit_and_save(sets, self._get_scorer())
            return self._report("adapted", f"Fitted {len(sets)} adaptations again.{note}")

    def _add_set(
        self, new_set: AdaptationSet, sets: dict[int, AdaptationSet], scorer: CropScorer
    ) -> str:
        store = self.store
        if len(store.list_set_numbers()) >= MAX_SET_COUNT:
            raise UserError(f"this camera has the limit of {MAX_SET_COUNT} adaptations. Undo one")
        new_set, result = _validate_set(new_set, sets, AdapterFitter(scorer))
        number = store.get_next_number()
        message = f"Adaptation {number}: {result}"
        new_set = replace(new_set, timestamp=f"{datetime.now(UTC):%FT%TZ}", result=message)
        note = self._rename_damaged_cache()
        write_file_atomically(store.get_set_path(number), new_set.to_bytes())
        try:
            self._fit_and_save(sets | {number: new_set}, scorer)
        except OSError:
            store.get_set_path(number).unlink()
            raise
        return message + note

    def _fit_and_save(self, sets: dict[int, AdaptationSet], scorer: CropScorer) -> None:
        adapter = fit_adapter(sets, self.store.list_set_numbers(), scorer)
        self.store.save_adapters({scorer.engine: adapter})

    def _get_scorer(self) -> CropScorer:
        engine = get_primary_engine(self.settings)
        if engine == "detector" and not self.settings.verify:
            raise UsageError("the detector is adapted through its verifier. Set verify: true")
        return CropScorer.from_registry(self.models, engine)

    def _get_sample_path(self, event_id: str) -> Path:
        if event_id not in (pending_ids := self.list_pending_samples()):
            newest_ids = ", ".join(pending_ids[-3:]) or "none"
            raise UsageError(f'no sample of "{event_id}" is waiting. The newest: {newest_ids}')
        return self.store.paths.samples_directory / f"{event_id}.npz"

    def _rename_damaged_cache(self) -> str:
        """Returns a note for the operator, or an empty string if the cache is readable."""
        try:
            self.store.load_adapters()
        except NpzFormatError:
            name = f"adaptation-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}.damaged"
            renamed_path = self.store.paths.adaptation.rename(self.camera_directory / name)
            return f" The unreadable file is kept as {renamed_path}."
        return ""

    def _report(self, event_type: str, message: str, alarm_id: str | None = None) -> str:
        self.record_event(event_type, message, alarm_id)
        return message

    @contextmanager
    def _lock_camera(self, alarm_id: str | None = None) -> Iterator[None]:
        """Serializes changes to the camera across processes, and records a rejection."""
        try:
            make_directory(self.camera_directory)
            descriptor = os.open(self.camera_directory, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                yield
            finally:
                os.close(descriptor)
        except AdaptationRejectedError as error:
            message = f"Refused: {error}. {_REJECTION_HINT}"
            self._report("adaptation_refused", message, alarm_id)
            raise AdaptationRejectedError(message) from None
        except OSError as error:
            raise UserError(
                f"{self.camera_directory}: {error.strerror}. Check the disk, and run as its owner"
            ) from None


def _validate_set(
    new_set: AdaptationSet, sets: dict[int, AdaptationSet], fitter: AdapterFitter
) -> tuple[AdaptationSet, str]:
    """Returns the set to store, and a sentence on its effect. Raises AdaptationRejectedError."""
    if new_set.effect is AdaptationEffect.APPEARANCE:
        _, validation = fitter.fit([*select_appearance_sets(sets, fitter), new_set])
        positive_count = new_set.is_positive.sum()
        return new_set, (
            f"learned {len(new_set.crops) - positive_count} harmless and {positive_count} fire "
            f"crops from {new_set.source}. {validation.holdout_count - validation.lost_count} of "
            f"{validation.holdout_count} reference fires are still detected."
        )
    if new_set.effect is AdaptationEffect.SUPPRESS:
        try:
            fitter.fit([new_set])
            return new_set, (
                f"the object of {new_set.source} is static, and is now suppressed at its position "
                "and size. A fire there still alarms."
            )
        except AdaptationRejectedError:
            new_set = replace(new_set, effect=AdaptationEffect.DELAY)
    return new_set, (
        f"{new_set.source} could be real {HAZARDS[new_set.hazards[0]]}, so an alarm at its "
        f"position and size is only delayed, by at most {ALARM_DELAY_SECONDS:g} s. "
        "Whatever grows or spreads beyond it alarms as usual."
    )
