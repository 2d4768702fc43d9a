"""A-SVM training examples: the crops of the engine's own candidates in labeled images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random

import numpy as np

from firewatchd.core.detections import FLAME
from firewatchd.core.frame import Frame, Pixels
from firewatchd.datasets.box_labels import label_boxes
from firewatchd.datasets.camera_simulation import simulate_distant_view, simulate_faded_color
from firewatchd.datasets.image_file import read_image
from firewatchd.datasets.yolo_dataset import LabeledImage
from firewatchd.vision.asvm.candidates import find_candidates
from firewatchd.vision.crops import extract_crop
from firewatchd.vision.prefilter import is_infrared

MAX_CANDIDATES_PER_IMAGE = 4


@dataclass(frozen=True, slots=True)
class Example:
    """The candidate crops of one image. Either all of them are flames, or none is."""

    crops: list[Pixels]
    is_positive: bool
    is_monochrome: bool


def generate_examples(
    images: Sequence[LabeledImage], monochrome_fraction: float, seed: int, faded_fraction: float = 0
) -> Iterator[Example]:
    """Yields an example for each image that has a usable candidate."""
    rng = Random(seed)
    for image in images:
        is_monochrome = rng.random() < monochrome_fraction
        bgr = simulate_distant_view(read_image(image.path), is_monochrome, rng)
        if rng.random() < faded_fraction:
            bgr = simulate_faded_color(bgr, rng)
        frame = Frame.from_bgr(bgr)
        boxes, priorities = find_candidates(bgr, is_infrared(bgr))
        boxes = boxes[np.argsort(-priorities)[:MAX_CANDIDATES_PER_IMAGE]]
        flames = image.ground_truth[image.ground_truth.hazard == FLAME]
        if len(flames):  # A candidate beside a flame is often its glow, so it is no safe negative.
            boxes = boxes[label_boxes(boxes, flames.transform_boxes(frame.resolution_wh).xyxy) > 0]
        if len(boxes) and FLAME in image.labeled_hazards:
            crops = [extract_crop(frame, box) for box in boxes]
            yield Example(crops, len(flames) > 0, is_monochrome)
