"""The labeled crops of one adaptation. Any later model can be fitted to them again."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firewatchd.adaptation.region import AdaptedRegion
from firewatchd.core.alarm_sample import (
    NormalizedBox,
    encode_preview,
    get_stored_crops,
    parse_stored_box,
)
from firewatchd.core.frame import Pixels
from firewatchd.core.npz_format import REGIONAL_SET_FORMAT_VERSION, open_npz, pack_npz, require
from firewatchd.core.results import HAZARDS

ALARM_DELAY_SECONDS = 20.0
FALSE_ALARM_SOURCE_PREFIX = "false alarm "
_KIND = "lesson"


class AdaptationEffect(StrEnum):
    APPEARANCE = "appearance"
    """Changes the score of whatever looks like the crops, in the whole image."""
    SUPPRESS = "suppress"
    """Lowers the score of whatever looks like the crops, at the set's region and size."""
    DELAY = "delay"
    """At the set's region and size, an alarm needs ALARM_DELAY_SECONDS. No score changes."""


@dataclass(frozen=True, slots=True)
class AdaptationSet:
    source: str
    """The footage or the false alarm that it came from, as text for people."""
    crops: Pixels
    hazards: NDArray[np.intp]
    is_positive: NDArray[np.bool_]
    """Whether each crop shows its hazard, or only resembles it."""
    effect: AdaptationEffect = AdaptationEffect.APPEARANCE
    box: NormalizedBox | None = None
    """Set unless `effect` is APPEARANCE."""
    timestamp: str = ""
    result: str = ""
    """What the operator was told."""

    @property
    def event_id(self) -> str | None:
        """Of the false alarm that it came from."""
        event_id = self.source.removeprefix(FALSE_ALARM_SOURCE_PREFIX)
        return event_id if event_id != self.source and " " not in event_id else None

    @property
    def region(self) -> AdaptedRegion | None:
        return AdaptedRegion(int(self.hazards[0]), self.box) if self.box else None

    def describe(self) -> dict[str, Any]:
        """Returns the stored metadata, which `adapt --list --json` prints too."""
        return {
            "ts": self.timestamp,
            "source": self.source,
            "event_id": self.event_id,
            "hazard": HAZARDS[self.hazards[0]] if self.event_id else None,
            "box": self.box,
            "effect": self.effect,
            "delay_seconds": ALARM_DELAY_SECONDS if self.effect is AdaptationEffect.DELAY else 0,
            "result": self.result,
        }

    def to_bytes(self) -> bytes:
        return pack_npz(
            _KIND,
            self.describe(),
            format_version=REGIONAL_SET_FORMAT_VERSION if self.box else 1,
            crops=self.crops,
            hazards=self.hazards,
            burns=self.is_positive,
            preview=encode_preview(self.crops),
        )

    @classmethod
    def load(cls, path: Path) -> AdaptationSet:
        """Raises NpzFormatError."""
        with open_npz(path, _KIND, REGIONAL_SET_FORMAT_VERSION) as (metadata, arrays):
            crops = get_stored_crops(arrays)
            hazards, is_positive = arrays["hazards"].astype(np.intp), arrays["burns"].astype(bool)
            require(hazards.shape == is_positive.shape == crops.shape[:1])
            require(hazards.min() >= 0 and hazards.max() < len(HAZARDS))
            effect = AdaptationEffect(metadata.get("effect", AdaptationEffect.APPEARANCE))
            box = parse_stored_box(metadata.get("box"))
            require((box is None) == (effect is AdaptationEffect.APPEARANCE))
            source, timestamp = str(metadata["source"]), str(metadata["ts"])
            result = str(metadata.get("result", ""))
            return cls(source, crops, hazards, is_positive, effect, box, timestamp, result)
