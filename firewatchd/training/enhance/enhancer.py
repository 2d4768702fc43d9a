"""Writes an enhanced copy of an image directory, and resumes after an interruption."""

import hashlib
import io
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from firewatchd.core.atomic_file import write_file_atomically
from firewatchd.core.errors import UsageError, UserError
from firewatchd.core.frame import Pixels
from firewatchd.datasets.image_file import IMAGE_SUFFIXES, read_image
from firewatchd.training.enhance.description import QUESTIONS, select_filters_from_description
from firewatchd.training.enhance.filters import (
    FilterName,
    apply_filters,
    select_filters_from_statistics,
)

FORMAT_VERSION = 1
RECORDS_DIRECTORY_NAME = ".descriptions"
LABEL_SUFFIXES = frozenset({".txt", ".yaml", ".yml", ".json", ".xml", ".csv"})

AnswerQuestion = Callable[[Pixels, str], str]


@dataclass(frozen=True, slots=True)
class EnhancementResult:
    name: Path
    """Relative to the data set's directory."""
    filters: tuple[FilterName, ...] = ()
    error: str = ""


@dataclass(frozen=True, slots=True)
class DatasetEnhancer:
    source_directory: Path
    output_directory: Path
    model: str = ""
    answer_question: AnswerQuestion | None = None
    """If None, image statistics select the filters."""

    def enhance_images(self) -> Iterator[EnhancementResult]:
        """Yields a result for each image, with `error` set if it is unreadable."""
        names = self._list_files()
        try:
            (self.output_directory / RECORDS_DIRECTORY_NAME).mkdir(parents=True, exist_ok=True)
            for name in names:
                if name.suffix.lower() in LABEL_SUFFIXES:
                    write_file_atomically(
                        self.output_directory / name,
                        (self.source_directory / name).read_bytes(),
                        private=False,
                    )
            for name in filter(_is_image, names):
                yield self._enhance_image(name)
        except OSError as error:
            raise UserError(
                f"{error.filename or self.output_directory}: {error.strerror}"
            ) from None

    def _list_files(self) -> list[Path]:
        """Returns the relative paths of the source's files. Raises UsageError for a bad output."""
        source, output = self.source_directory.resolve(), self.output_directory.resolve()
        if output.is_relative_to(source) or source.is_relative_to(output):
            raise UsageError(f"{output}: choose a directory outside {source}")
        if any(output.glob("*")) and not (output / RECORDS_DIRECTORY_NAME).is_dir():
            raise UsageError(f"{output} contains other files: choose an empty directory")
        names = sorted(path.relative_to(source) for path in source.rglob("*") if path.is_file())
        names = [name for name in names if not any(part.startswith(".") for part in name.parts)]
        if not any(map(_is_image, names)):
            raise UsageError(f"{source}: not a directory that contains images")
        return names

    def _enhance_image(self, name: Path) -> EnhancementResult:
        source_path, output_path = self.source_directory / name, self.output_directory / name
        try:
            bgr = read_image(source_path)
        except UserError as error:
            return EnhancementResult(name, error=str(error))
        content = source_path.read_bytes()
        record_path = self.output_directory / RECORDS_DIRECTORY_NAME / f"{name}.json"
        stored_record = _read_record(record_path)
        digest = hashlib.sha256(content).hexdigest()
        record: dict[str, Any] = {"format": FORMAT_VERSION, "sha256": digest}
        if self.answer_question:
            record |= {"model": self.model, "questions": QUESTIONS}
            if all(stored_record.get(key) == value for key, value in record.items()):
                record["description"] = stored_record["description"]
            else:
                record["description"] = {
                    attribute: self.answer_question(bgr, question)
                    for attribute, question in QUESTIONS.items()
                }
            filters = select_filters_from_description(record["description"])
        else:
            filters = select_filters_from_statistics(bgr)
        record["steps"] = list(filters)
        if record != stored_record:  # An output image must always match its record.
            output_path.unlink(missing_ok=True)
            write_file_atomically(record_path, json.dumps(record, indent=1).encode(), private=False)
        if not output_path.exists():
            if filters:
                content = _encode_image(apply_filters(bgr, filters), name.suffix)
            write_file_atomically(output_path, content, private=False)
        return EnhancementResult(name, filters)


def _is_image(name: Path) -> bool:
    return name.suffix.lower() in IMAGE_SUFFIXES


def _encode_image(bgr: Pixels, suffix: str) -> bytes:
    """Encodes in the format of `suffix`, or as PNG if Pillow has no encoder for it."""
    image_format = Image.registered_extensions().get(suffix.lower())
    content = io.BytesIO()
    image = Image.fromarray(bgr[..., ::-1])
    image.save(content, image_format if image_format in Image.SAVE else "PNG", quality=95)
    return content.getvalue()


def _read_record(path: Path) -> dict[str, Any]:
    """Returns {} for a missing or damaged record, so that the image is described again."""
    try:
        record = dict(json.loads(path.read_bytes()))
        if "model" in record:
            select_filters_from_description(record["description"])
    except FileNotFoundError, ValueError, TypeError, KeyError, AttributeError:
        return {}
    return record
