"""The rows of the detection benchmark, and the clips of each."""

import hashlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks import derived_clips
from benchmarks.derived_clips import list_fixed_fires, list_negatives
from firewatchd.core.digests import compute_file_digest
from firewatchd.datasets.clip_dataset import CLIP_LIST_NAME, read_clip_dataset
from firewatchd.datasets.synthetic.clip_files import write_clip_table


def list_fixed_fires_and_negatives(clips):
    return list_fixed_fires(clips) + list_negatives(clips)


@dataclass(frozen=True)
class Check:
    name: str
    """A key of `derived_clips.WRITERS` if the clips are derived."""
    title: str
    select_clips: Callable = list
    engine: str = "auto"


CHECKS = [
    Check("real", "Real clips"),
    Check("hard", "Hard clips: smoke, ignitions, welding, steam, dust and spray"),
    Check("long", "Long fire-free footage"),
    Check("gray", "Fixed-camera fires in gray"),
    Check("saturated", "The same, saturated as in near infrared"),
    Check("sideways", "The same in color, on their side"),
    Check("slow", "The same at one frame a second"),
    Check("repeated", "The same, with each frame repeated for a second"),
    Check("gray-negatives", "Fire-free clips in gray"),
    Check("large-negatives", "Fire-free clips at 1080p"),
    Check("small", "Flames at 1% of the width"),
    Check("rendered", "Rendered saturated flames and thin plumes"),
    Check("nuisances", "Generated nuisances"),
    Check("posters", "A still picture of a fire"),
    Check("screens", "A screen that plays a fire"),
    Check("asvm", "`--engine asvm`, on fixed-camera fires", list_fixed_fires_and_negatives, "asvm"),
]


@dataclass(frozen=True)
class ClipLibrary:
    data_directory: Path
    long_directory: Path
    cache_directory: Path

    def list_clips(self, check, half):
        """Returns the clips of `check` in `half` ("tune" or "test"), which it derives if needed."""
        directory = self.data_directory / "clips" / half
        if check.name == "hard":
            directory = directory.with_name(f"hard-{half}")
        elif check.name == "long":
            directory = self.long_directory / half
        elif check.name in derived_clips.WRITERS:
            directory = self._derive_clips(check.name, directory)
        return check.select_clips(read_clip_dataset(directory))

    def _derive_clips(self, kind, source_directory):
        """The directory's name holds a digest of the source clips and of the code that derives."""
        clips = read_clip_dataset(source_directory)
        inputs = [Path(derived_clips.__file__), source_directory / CLIP_LIST_NAME]
        digests = map(compute_file_digest, inputs + [clip.path for clip in clips])
        digest = hashlib.sha256("".join(digests).encode()).hexdigest()[:8]
        directory = self.cache_directory / "clips" / f"{kind}-{source_directory.name}-{digest}"
        if not (directory / CLIP_LIST_NAME).exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir(parents=True)
            write_clip_table(directory, list(derived_clips.WRITERS[kind](clips, directory)))
        return directory
