"""Labeled video clips: a directory with a `clips.csv`."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from firewatchd.core.class_names import get_hazard_index
from firewatchd.core.csv_table import TableRow, normalize_heading, read_csv_table
from firewatchd.core.errors import UsageError
from firewatchd.core.results import HAZARDS

CLIP_LIST_NAME = "clips.csv"
_HEADING_PATTERNS = {
    "file": r"(file|clip|video)(name|path)?|path",
    "label": r"label|class|hazard",
    "onset_s": r"onset(time)?(in)?(s|secs?|seconds?)?",
}
_NEGATIVE_LABELS = ("none", "nofire", "negative")


@dataclass(frozen=True, slots=True)
class LabeledClip:
    path: Path
    label: str
    """flame, smoke or none."""
    onset_seconds: float
    columns: dict[str, str]
    """All cells of its row, by heading in lower case."""

    @property
    def is_positive(self) -> bool:
        return self.label != "none"


def read_clip_dataset(directory: Path) -> list[LabeledClip]:
    """Reads the columns file, label and onset_s of `clips.csv`. Raises UsageError."""
    path = directory / CLIP_LIST_NAME
    table = read_csv_table(path, _get_column_key, ["file"], "file,label,onset_s")
    if "label" not in table.keys:
        raise UsageError(f'{path}: there is no column "label" (flame, smoke or none)')
    for heading in table.unknown_headings:
        if "onset_s" not in table.keys and re.search("onset|start|ignit|begin", heading.lower()):
            raise UsageError(f'{path}: if the column "{heading}" holds onsets, name it onset_s')
    # A row with one cell that names no file is a section title or a footnote.
    rows = [row for row in table.rows if not _is_remark(row)]
    if not rows:
        raise UsageError(f"{path}: there is no clip under the headings")
    return [_parse_clip(directory, row) for row in rows]


def _get_column_key(heading: str) -> str | None:
    if re.search(r"(?i)\b(ms|min|minutes|frames?)\b", heading):
        return None
    word = normalize_heading(heading)
    return next(
        (key for key, names in _HEADING_PATTERNS.items() if re.fullmatch(names, word)), None
    )


def _is_remark(row: TableRow) -> bool:
    cells = [cell for cell in row.cells.values() if cell]
    return len(cells) == 1 and not re.search(r"\.\w{2,5}$", cells[0]) and not row.cells.get("label")


def _parse_clip(directory: Path, row: TableRow) -> LabeledClip:
    if not (file_name := row.cells.get("file")):
        raise UsageError(f"{row.location}: this row names no file")
    label_text = row.cells.get("label", "")
    if normalize_heading(label_text) in _NEGATIVE_LABELS:
        return LabeledClip(directory / file_name, "none", 0.0, row.cells)
    if (hazard_index := get_hazard_index(label_text)) is None:
        raise UsageError(f'{row.location}: the label "{label_text}" is not flame, smoke or none')
    onset_seconds = _parse_onset(row.cells.get("onset_s") or "0", row.location)
    return LabeledClip(directory / file_name, HAZARDS[hazard_index], onset_seconds, row.cells)


def _parse_onset(text: str, location: str) -> float:
    # `1,234` could be a thousand, so only one or two digits may follow a decimal comma.
    number_text = re.sub(r"^(\d+),(\d\d?)$", r"\1.\2", text.removesuffix("s").strip())
    try:
        if 0 <= (seconds := float(number_text)) < math.inf:
            return seconds
    except ValueError:
        pass
    raise UsageError(f'{location}: the onset "{text}" is not a number of seconds, such as 4.5')
