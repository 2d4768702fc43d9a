"""Labeled images in the YOLO format: a `data.yaml`, images, and a label file for each image."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from firewatchd.core.bounded_file import read_bounded_file
from firewatchd.core.class_names import get_hazard_index
from firewatchd.core.detections import Detections
from firewatchd.core.errors import UsageError
from firewatchd.core.results import HAZARDS
from firewatchd.datasets.yolo_layout import YoloLayout, get_label_path

MAX_LABEL_FILE_BYTES = 10_000_000
_COORDINATE_TOLERANCE = 0.01
"""Exporters round coordinates, and so pass the image's border slightly."""
_ANNOTATION_SUFFIXES = (".txt", ".xml", ".json")

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class LabeledImage:
    path: Path
    ground_truth: Detections
    """Boxes in fractions of the image."""
    labeled_hazards: frozenset[int]
    """The hazards that the data set labels. Any other may be in the image without a box."""


def read_yolo_dataset(
    path: Path, split: str | None = None, default_split: str = "train"
) -> list[LabeledImage]:
    """Reads the labels of a data set, and logs which classes map to which hazard.

    `path` is a `data.yaml`, its directory, or the directory of one of its splits. `split` is
    train, val or test; without it, a data set that has several gives its `default_split`.
    """
    layout = YoloLayout.from_path(path)
    hazard_by_class = {
        class_id: get_hazard_index(name) for class_id, name in layout.class_names.items()
    }
    labeled_hazards = frozenset(index for index in hazard_by_class.values() if index is not None)
    if not labeled_hazards:
        raise UsageError(f"{layout.yaml_path}: no class is called flame, fire or smoke")
    split_name, image_paths = layout.list_images(split, default_split)
    label_paths = [get_label_path(image_path) for image_path in image_paths]
    if not any(label_path.exists() for label_path in label_paths):
        _check_is_negative_dataset(path, image_paths[0], is_split=split_name is not None)
        log.warning("%s: there are no label files, so every image counts as free of fire", path)
    mapping = ", ".join(
        f'"{name}" is {"ignored" if index is None else HAZARDS[index]}'
        for name, index in zip(layout.class_names.values(), hazard_by_class.values(), strict=True)
    )
    split_note = f" of the {split_name} split" if split_name else ""
    log.info("%s: %d images%s; %s", path, len(image_paths), split_note, mapping)
    return [
        LabeledImage(image_path, _read_labels(label_path, hazard_by_class), labeled_hazards)
        for image_path, label_path in zip(image_paths, label_paths, strict=True)
    ]


def _check_is_negative_dataset(path: Path, first_image_path: Path, is_split: bool) -> None:
    """Accepts only a plain directory of negatives, with no annotations in another layout."""
    expected = f"Expected YOLO labels such as {get_label_path(first_image_path)}"
    if is_split:
        raise UsageError(f"{path}: no image of this split has a label file. {expected}")
    directory = path if path.is_dir() else path.parent
    for file in directory.rglob("*"):
        is_annotation = file.suffix.lower() in _ANNOTATION_SUFFIXES and (
            file.stem == first_image_path.stem
            or file.parent.name.lower().startswith(("label", "annotation"))
            or "annotations" in file.name.lower()
        )
        if is_annotation:
            raise UsageError(f"{path}: no image has a label file, yet {file} exists. {expected}")


def _read_labels(path: Path, hazard_by_class: dict[int, int | None]) -> Detections:
    try:
        text = read_bounded_file(path, MAX_LABEL_FILE_BYTES).decode("utf-8-sig", "replace")
    except FileNotFoundError:
        text = ""
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    boxes, hazards = [], []
    for line_number, line in enumerate(text.splitlines(), 1):
        if not line.strip():
            continue
        try:
            class_id, *coordinates = map(float, line.split())
            hazard, box = hazard_by_class[int(class_id)], _parse_box(coordinates)
        except ValueError, KeyError, OverflowError:
            raise UsageError(
                f"{path}:{line_number}: expected a class of data.yaml, then center x, center y, "
                "width and height, or a polygon's x y pairs, each from 0 to 1"
            ) from None
        if hazard is not None:
            boxes.append(box)
            hazards.append(hazard)
    return Detections.from_arrays(np.clip(boxes, 0, 1), np.ones(len(hazards)), hazards)


def _parse_box(coordinates: list[float]) -> list[float]:
    """Returns the xyxy box of `x y width height`, or the one around a polygon's vertices."""
    if not all(
        -_COORDINATE_TOLERANCE <= value <= 1 + _COORDINATE_TOLERANCE for value in coordinates
    ):
        raise ValueError
    if len(coordinates) >= 6 and len(coordinates) % 2 == 0:
        xs, ys = coordinates[::2], coordinates[1::2]
        return [min(xs), min(ys), max(xs), max(ys)]
    x, y, width, height = coordinates
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
