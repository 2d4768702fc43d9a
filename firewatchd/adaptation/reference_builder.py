"""Builds a model's reference positives from labeled images."""

from collections.abc import Sequence
from pathlib import Path
from random import Random

import numpy as np

from firewatchd.adaptation.crop_scorer import CropScorer
from firewatchd.adaptation.reference_set import ReferenceSet, get_reference_path
from firewatchd.core.atomic_file import write_file_atomically
from firewatchd.core.errors import UsageError
from firewatchd.core.frame import Frame, Pixels
from firewatchd.datasets.camera_simulation import simulate_distant_view
from firewatchd.datasets.image_file import read_image
from firewatchd.datasets.yolo_dataset import LabeledImage
from firewatchd.vision.crops import extract_crop

MIN_POSITIVE_COUNT = 20
MAX_IMAGE_COUNT = 1000

PositiveCrop = tuple[Pixels, int, bool]
"""A crop, its hazard's index, and whether it is monochrome."""


def extract_positive_crops(images: Sequence[LabeledImage]) -> list[PositiveCrop]:
    """Returns each labeled box as a distant camera would record it, in color and in monochrome."""
    rng, positives = Random(0), []
    for image in images[:MAX_IMAGE_COUNT]:
        bgr = read_image(image.path)
        for is_monochrome in (False, True):
            frame = Frame.from_bgr(simulate_distant_view(bgr, is_monochrome, rng))
            ground_truth = image.ground_truth.transform_boxes(frame.resolution_wh)
            for box, _, hazard in ground_truth.iterate_rows():
                positives.append((extract_crop(frame, box), hazard, is_monochrome))
    return positives


def write_reference(scorer: CropScorer, positives: Sequence[PositiveCrop]) -> Path:
    """Writes the reference set beside the scorer's model, and returns its path."""
    if positives:
        reference = ReferenceSet.from_crops(scorer, *map(np.array, zip(*positives, strict=True)))
        if len(reference.logits) >= MIN_POSITIVE_COUNT:
            path = get_reference_path(scorer.model_path)
            write_file_atomically(path, reference.to_bytes(), private=False)
            return path
    raise UsageError(
        f"{scorer.model_path.name} detects fewer than {MIN_POSITIVE_COUNT} fires in these images"
    )
