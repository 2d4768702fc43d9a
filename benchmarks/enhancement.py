"""Scores the detector on a YOLO directory before and after enhancement by image statistics.

    python -m benchmarks.enhancement DIRECTORY [--model NAME_OR_FILE] [--copy ENHANCED_DIRECTORY]

--copy also scores what `firewatchd enhance` made of that directory.
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

import cv2

from firewatchd.datasets.image_file import read_image
from firewatchd.datasets.yolo_dataset import read_yolo_dataset
from firewatchd.datasets.yolo_layout import get_label_path
from firewatchd.evaluation.image_scores import ImageScores
from firewatchd.evaluation.scanner import Scanner
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.training.enhance.filters import apply_filters, select_filters_from_statistics

REPORTED_METRICS = (
    "images",
    "mAP50",
    "AP50 flame",
    "AP50 smoke",
    "image recall",
    "false positives",
)


def write_enhanced_copy(directory, output_directory):
    """Writes PNG files, since the live path would add no compression of its own."""
    for part in ("images", "labels"):
        (output_directory / part).mkdir()
    (output_directory / "data.yaml").write_bytes((directory / "data.yaml").read_bytes())
    images, counts, seconds = read_yolo_dataset(directory), Counter(), 0.0
    for index, image in enumerate(images):
        bgr, start = read_image(image.path), time.process_time()
        bgr = apply_filters(bgr, filters := select_filters_from_statistics(bgr))
        seconds += time.process_time() - start
        counts.update(filters or ["unchanged"])
        cv2.imwrite(str(output_directory / "images" / f"{index}.png"), bgr)
        if (labels := get_label_path(image.path)).exists():
            (output_directory / "labels" / f"{index}.txt").write_bytes(labels.read_bytes())
    print(f"filters: {dict(counts)}; {1000 * seconds / len(images):.1f} ms of CPU an image")
    return output_directory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--model", default="semafire")
    parser.add_argument("--copy", type=Path)
    args = parser.parse_args()
    scanner = Scanner(ModelRegistry(args.model))
    with tempfile.TemporaryDirectory() as output_directory:
        directories = {
            "original": args.directory,
            "by statistics": write_enhanced_copy(args.directory, Path(output_directory)),
        }
        for name, directory in (
            directories | ({"the copy": args.copy} if args.copy else {})
        ).items():
            summary = ImageScores(scanner, directory).compute_summary()
            print(
                f"{name}:",
                ", ".join(f"{key} {summary.get(key)}" for key in REPORTED_METRICS),
                flush=True,
            )


if __name__ == "__main__":
    main()
