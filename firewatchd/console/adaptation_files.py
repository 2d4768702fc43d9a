"""Reads false-alarm samples and adaptation sets for display, without OpenCV or any model.

NumPy and Pillow are imported on first use, because the supervisor has no other use for them.
"""

import io
from pathlib import Path
from typing import Any, Literal

from firewatchd.core.state_paths import CameraPaths

PREVIEW_CROP_COUNT = 5
_ADAPTATION_KEYS = (
    "source",
    "ts",
    "event_id",
    "hazard",
    "box",
    "effect",
    "delay_seconds",
    "result",
)


def find_samples(paths: CameraPaths) -> dict[str, Path]:
    """Returns the files by the id of their alarm."""
    return {path.stem: path for path in paths.samples_directory.glob("*.npz")}


def find_adaptation_sets(paths: CameraPaths) -> dict[str, Path]:
    """Returns the files of the sets in force, by number. An undone set is `N.undone.npz`."""
    files = paths.adaptation_sets_directory.glob("*.npz")
    return {path.stem: path for path in files if path.stem.isdecimal()}


def describe_adaptation_set(path: Path) -> dict[str, Any]:
    """Returns the set's metadata. For an unreadable file, `source` is the error."""
    from firewatchd.core.npz_format import REGIONAL_SET_FORMAT_VERSION, NpzFormatError, open_npz

    try:
        with open_npz(path, "lesson", REGIONAL_SET_FORMAT_VERSION) as (metadata, arrays):
            source = str(metadata["source"])
            # Older sets have only `source` and `ts`, and act on the whole image.
            event_id = source.removeprefix("false alarm ")
            defaults = {
                "effect": "appearance",
                "event_id": event_id if event_id != source else None,
            }
            fields = defaults | metadata | {"source": source}
            fire_count = int(arrays["burns"].sum())
            counts = {"fire": fire_count, "harmless": len(arrays["burns"]) - fire_count}
    except NpzFormatError as error:
        fields, counts = {"source": str(error)}, {"fire": 0, "harmless": 0}
    return {
        "number": int(path.stem),
        **{key: fields.get(key) for key in _ADAPTATION_KEYS},
        **counts,
    }


def render_crop_strip(path: Path, kind: Literal["sample", "lesson"]) -> bytes:
    """Returns a JPEG of up to PREVIEW_CROP_COUNT of the file's crops. Raises NpzFormatError."""
    import numpy as np
    from PIL import Image

    from firewatchd.core.npz_format import REGIONAL_SET_FORMAT_VERSION, open_npz

    with open_npz(path, kind, REGIONAL_SET_FORMAT_VERSION) as (_, arrays):
        crops = arrays["crops"]
        indices = np.linspace(0, len(crops) - 1, min(len(crops), PREVIEW_CROP_COUNT), dtype=int)
        strip_bgr = np.hstack(list(crops[indices]))
        Image.fromarray(strip_bgr[..., ::-1]).save(jpeg := io.BytesIO(), "JPEG", quality=90)
    return jpeg.getvalue()
