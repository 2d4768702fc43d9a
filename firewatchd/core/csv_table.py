"""A table in a CSV file, as spreadsheets save it and people type it."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from firewatchd.core.bounded_file import read_bounded_file
from firewatchd.core.errors import UsageError

MAX_CSV_BYTES = 1_000_000
MAX_TITLE_ROWS = 100
DELIMITERS = ",;\t|"

NumberedRows = list[tuple[int, list[str]]]
"""The line number and the stripped cells of each row that is not blank."""


class MissingHeaderError(UsageError):
    """No row of the file has one of the required headings."""

    def __init__(self, message: str, rows_by_delimiter: list[NumberedRows]) -> None:
        super().__init__(message)
        self.rows_by_delimiter = rows_by_delimiter


@dataclass(frozen=True, slots=True)
class TableRow:
    location: str
    """`FILE:LINE`."""
    cells: dict[str, str]
    """By column key. A column that is not recognized has its heading in lower case as its key."""


@dataclass(frozen=True, slots=True)
class CsvTable:
    keys: list[str]
    """Of the recognized columns."""
    unknown_headings: list[str]
    rows: list[TableRow]


def normalize_heading(heading: str) -> str:
    """Returns `heading` in lower case, without spaces, punctuation and parenthesized units."""
    return re.sub(r"\([^()]*\)|\[[^\[\]]*\]|[\W_]", "", heading.lower())


def read_csv_table(
    path: Path,
    get_column_key: Callable[[str], str | None],
    required_keys: Collection[str],
    example_header: str,
) -> CsvTable:
    """Reads the rows below the header, with any delimiter and any title rows above it.

    `get_column_key` maps a heading to its key, or to None. The header is the row that has the
    most recognized headings, and at least one of `required_keys`.
    """
    text = _read_text(path)
    rows_by_delimiter = [list(_parse_rows(path, text, delimiter)) for delimiter in DELIMITERS]
    candidates = []
    for rows in rows_by_delimiter:
        for index, (_, cells) in enumerate(rows[:MAX_TITLE_ROWS]):
            keys = [get_column_key(cell) for cell in cells]
            if any(key in required_keys for key in keys):
                candidates.append((len(set(keys) - {None}), -index, keys, rows[index:]))
    if not candidates:
        names = " or ".join(f'"{key}"' for key in required_keys)
        message = f"{path}: no row has the heading {names}. Add a row such as {example_header}"
        raise MissingHeaderError(message, rows_by_delimiter)

    _, _, keys, rows = max(candidates, key=lambda candidate: candidate[:2])
    header_line, header = rows[0]
    known_keys = [key for key in keys if key]
    for key in set(known_keys):
        if known_keys.count(key) > 1:
            raise UsageError(
                f"{path}:{header_line}: two columns hold the {key}. Remove or rename one"
            )
    column_keys = [key or heading.lower() for key, heading in zip(keys, header, strict=True)]
    table_rows = []
    for line, cells in rows[1:]:
        location = f"{path}:{line}"
        if any(cells[len(header) :]):
            raise UsageError(
                f"{location}: more cells than headings. Quote a cell that holds a separator"
            )
        if cells != header:
            table_rows.append(TableRow(location, dict(zip(column_keys, cells, strict=False))))
    unknown_headings = [text for key, text in zip(keys, header, strict=True) if text and not key]
    return CsvTable(known_keys, unknown_headings, table_rows)


def _read_text(path: Path) -> str:
    try:
        content = read_bounded_file(path, MAX_CSV_BYTES)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # No code page is guessed: a wrong one would change a password without an error.
    with suppress(UnicodeError):
        if "\0" not in (text := content.decode("utf-16" if is_utf16 else "utf-8-sig")):
            return text
    raise UsageError(f'{path}: not UTF-8 text. Save the sheet as "CSV UTF-8"')


def _parse_rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise UsageError(f"{path}:{reader.line_num}: not CSV ({error})") from None
