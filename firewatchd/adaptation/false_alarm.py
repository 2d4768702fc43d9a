"""Turns a false alarm into an adaptation that is bounded to its region."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from firewatchd.adaptation.adaptation_set import (
    FALSE_ALARM_SOURCE_PREFIX,
    AdaptationEffect,
    AdaptationSet,
)
from firewatchd.adaptation.label_filter import could_be_fire
from firewatchd.alarms.journal.database import read_events
from firewatchd.core.alarm_sample import AlarmSample, NormalizedBox
from firewatchd.core.errors import UserError


def create_false_alarm_set(
    sample: AlarmSample, event_id: str, state_directory: Path
) -> AdaptationSet | None:
    """Returns None if the sample could be a real fire, and its region is unknown."""
    crop_count = len(sample.crops)
    adaptation_set = AdaptationSet(
        FALSE_ALARM_SOURCE_PREFIX + event_id,
        sample.crops,
        np.full(crop_count, sample.hazard),
        np.zeros(crop_count, bool),
    )
    return bound_to_region(adaptation_set, sample.box, state_directory)


def bound_to_region(
    adaptation_set: AdaptationSet, box: NormalizedBox | None, state_directory: Path
) -> AdaptationSet | None:
    """Gives a false alarm's set its region and effect.

    Format version 1 stored no `box`, so the journal's event supplies it. Without either, a static
    object is recognized by its appearance alone, and a possible fire gives None.
    """
    box = box or _read_event_box(state_directory, adaptation_set.event_id or "")
    is_uncertain = could_be_fire(adaptation_set.crops, int(adaptation_set.hazards[0]))
    if box is None:
        return None if is_uncertain else adaptation_set
    effect = AdaptationEffect.DELAY if is_uncertain else AdaptationEffect.SUPPRESS
    return replace(adaptation_set, effect=effect, box=box)


def _read_event_box(state_directory: Path, event_id: str) -> NormalizedBox | None:
    with suppress(UserError):
        for event in read_events(state_directory, id=event_id):
            if event.box and event.resolution:
                (x1, y1, x2, y2), (width, height) = event.box, event.resolution
                return x1 / width, y1 / height, x2 / width, y2 / height
    return None
