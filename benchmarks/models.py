"""Compares detectors: accuracy on images, alarms on clips, size and CPU time.

    python -m benchmarks.models IMAGES semafire yolo-mfd fsdnet yolo11n.onnx [--clips CLIPS]

The first three scores and the time are of one full-frame pass. "Pipeline mAP50" is that of `scan`,
which adds more scales, regions of interest and the classifiers.
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np
import onnx

from benchmarks.markdown import print_machine, print_row, print_table
from firewatchd.core.frame import Frame
from firewatchd.core.results import HAZARDS
from firewatchd.datasets.clip_dataset import read_clip_dataset
from firewatchd.datasets.image_file import read_image
from firewatchd.datasets.yolo_dataset import read_yolo_dataset
from firewatchd.evaluation.average_precision import compute_precision_recall_curve
from firewatchd.evaluation.clip_scores import ClipScores
from firewatchd.evaluation.image_scores import ImageScores
from firewatchd.evaluation.scanner import Scanner
from firewatchd.inference.model_registry import ModelRegistry

COLUMNS = ["Model", "Input", "Parameters", "ms", "mAP50", "mAP50-95", "AP small"]
COLUMNS += ["Pipeline mAP50", "Fires detected", "False alarms", "Frame accuracy"]
COCO_IOU_THRESHOLDS, COCO_SMALL_AREA = np.linspace(0.5, 0.95, 10), 32**2


def detect_full_frames(detector, directory):
    """Returns (detections, ground truth) for each image."""
    pairs = []
    for image in read_yolo_dataset(directory):
        frame = Frame.from_bgr(read_image(image.path))
        ground_truth = image.ground_truth.transform_boxes(frame.resolution_wh)
        pairs.append((detector.detect_full_frame(frame, 0.01), ground_truth))
    return pairs


def compute_mean_ap(pairs, iou_thresholds=(0.5,), max_area=np.inf):
    curves = [
        compute_precision_recall_curve(pairs, hazard, iou_threshold, max_area)
        for hazard in range(len(HAZARDS))
        for iou_threshold in iou_thresholds
    ]
    return round(100 * np.mean([curve.compute_average_precision() for curve in curves if curve]), 1)


def measure_milliseconds(detector):
    """Returns the median CPU time of one square image, on one thread."""
    bgr = np.random.default_rng(0).integers(0, 256, (1, detector.size, detector.size, 3), np.uint8)
    durations = []
    for _ in range(100):
        start = time.thread_time()
        detector.predict(bgr)
        durations.append(time.thread_time() - start)
    return round(1000 * statistics.median(durations), 1)


def count_parameters(path):
    return sum(np.prod(tensor.dims) for tensor in onnx.load(path).graph.initializer)


def measure_frame_accuracy(detector, directory):
    """Returns the accuracy of FSDNet's frame classifier, or None for another model."""
    if detector.session.info.outputs[-1].name != "frame":
        return None
    is_correct = []
    for image in read_yolo_dataset(directory):
        bgr = Frame.from_bgr(read_image(image.path)).to_bgr(size_wh=(detector.size,) * 2)
        frame_score = detector.session.run_batch(bgr[None])[-1][0]
        is_correct.append((frame_score > 0.5) == bool(len(image.ground_truth)))
    return f"{np.mean(is_correct):.1%}"


def measure_alarms(models, directory):
    summary = ClipScores(Scanner(models), read_clip_dataset(directory)).compute_summary()
    detected = f"{summary['caught']}/{summary['fires']}"
    return detected, f"{summary['false alarms']}/{summary['quiet clips']}"


def measure_model(model, images, clips):
    models = ModelRegistry(model, "cpu")
    detector = models.get_detector()
    pairs = detect_full_frames(detector, images)
    return [
        Path(model).stem,
        detector.size,
        f"{count_parameters(detector.session.info.path) / 1e6:.2f} M",
        measure_milliseconds(detector),
        compute_mean_ap(pairs),
        compute_mean_ap(pairs, COCO_IOU_THRESHOLDS),
        compute_mean_ap(pairs, COCO_IOU_THRESHOLDS, COCO_SMALL_AREA),
        ImageScores(Scanner(models), images).compute_summary()["mAP50"],
        *(measure_alarms(models, clips) if clips else (None, None)),
        measure_frame_accuracy(detector, images),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="a YOLO data set")
    parser.add_argument("models", nargs="+", help="names of bundled models, or ONNX files")
    parser.add_argument("--clips", type=Path, help="a directory with a clips.csv")
    args = parser.parse_args()
    print_machine()
    print_table(COLUMNS)
    for model in args.models:
        print_row(measure_model(model, args.images, args.clips))


if __name__ == "__main__":
    main()
