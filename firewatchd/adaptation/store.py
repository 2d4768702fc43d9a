"""A camera's adaptation sets on disk, and the adapters that were fitted to them.

The sets are the source of truth, and `adaptation.npz` is a cache. An adapter names the model and
the sets that it came from, so a stale one is recognized whichever process wrote it.
"""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, get_args

from firewatchd.adaptation.adaptation_set import AdaptationSet
from firewatchd.adaptation.adapter import FittedAdapter
from firewatchd.adaptation.false_alarm import bound_to_region
from firewatchd.adaptation.region import AdaptedRegion
from firewatchd.core.alarm_sample import parse_stored_box
from firewatchd.core.atomic_file import write_file_atomically
from firewatchd.core.npz_format import NpzFormatError, open_npz, pack_npz
from firewatchd.core.results import EngineName
from firewatchd.core.state_paths import CameraPaths
from firewatchd.vision.rbf import RbfExpansion

_KIND = "adaptation"

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class AdaptationStore:
    paths: CameraPaths

    @property
    def state_directory(self) -> Path:
        return self.paths.directory.parent.parent

    def get_set_path(self, number: int, is_undone: bool = False) -> Path:
        suffix = ".undone.npz" if is_undone else ".npz"
        return self.paths.adaptation_sets_directory / f"{number}{suffix}"

    def list_set_numbers(self) -> tuple[int, ...]:
        """Returns the numbers of the sets in force, in ascending order."""
        stems = (path.stem for path in self.paths.adaptation_sets_directory.glob("*.npz"))
        return tuple(sorted(int(stem) for stem in stems if stem.isdecimal()))

    def get_next_number(self) -> int:
        """The number of an undone set is not used again."""
        files = self.paths.adaptation_sets_directory.glob("*")
        prefixes = (path.name.partition(".")[0] for path in files)
        return 1 + max((int(prefix) for prefix in prefixes if prefix.isdecimal()), default=0)

    def load_set(self, number: int) -> AdaptationSet:
        """Bounds a version 1 set from a false alarm to its region. Raises NpzFormatError."""
        path = self.get_set_path(number)
        stored_set = AdaptationSet.load(path)
        if stored_set.box or not stored_set.event_id:
            return stored_set
        if bounded_set := bound_to_region(stored_set, None, self.state_directory):
            return bounded_set
        raise NpzFormatError(
            f"{path}: {stored_set.source} could be a real fire, and its region is unknown"
        )

    def load_sets(self) -> dict[int, AdaptationSet]:
        """Returns the sets in force by number. One that cannot be used is logged and left out."""
        sets = {}
        for number in self.list_set_numbers():
            try:
                sets[number] = self.load_set(number)
            except NpzFormatError as error:
                log.error("%s. It is not applied, and the file is kept.", error)
        return sets

    def load_adapters(self) -> dict[EngineName, FittedAdapter]:
        """Returns the cached adapters that have their regions. Raises NpzFormatError."""
        if not self.paths.adaptation.exists():
            return {}
        with open_npz(self.paths.adaptation, _KIND) as (metadata, arrays):
            stored_adapters = metadata.get("adapters", {})
            return {
                engine: _parse_adapter(engine, stored_adapters[engine], arrays)
                for engine in get_args(EngineName)
                if engine in stored_adapters
            }

    def save_adapters(self, adapters: Mapping[EngineName, FittedAdapter]) -> None:
        metadata: dict[str, Any] = {}
        arrays: dict[str, Any] = {}
        for engine, adapter in adapters.items():
            metadata[engine] = {
                "model": adapter.model_digest,
                "sets": adapter.set_numbers,
                "regions": [region and asdict(region) for region, _ in adapter.expansions],
                "delayed_regions": [asdict(region) for region in adapter.delayed_regions],
            }
            for index, (_, expansion) in enumerate(adapter.expansions):
                arrays |= expansion.to_arrays(f"{engine}_{index}_")
        content = pack_npz(_KIND, {"adapters": metadata}, **arrays)
        write_file_atomically(self.paths.adaptation, content)


def _parse_adapter(engine: str, metadata: dict[str, Any], arrays: Any) -> FittedAdapter:
    expansions = tuple(
        (_parse_region(region), RbfExpansion.from_arrays(arrays, f"{engine}_{index}_"))
        for index, region in enumerate(metadata["regions"])
    )
    delayed_regions = tuple(filter(None, map(_parse_region, metadata["delayed_regions"])))
    return FittedAdapter(metadata["model"], tuple(metadata["sets"]), expansions, delayed_regions)


def _parse_region(values: dict[str, Any] | None) -> AdaptedRegion | None:
    box = parse_stored_box(values["box"]) if values else None
    return AdaptedRegion(int(values["hazard"]), box) if values and box else None
