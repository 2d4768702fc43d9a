"""An evaluation as one self-contained HTML page: scores, curves, and images of the errors."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
from jinja2 import Environment, PackageLoader

from firewatchd.capture.file_source import FileFrameSource
from firewatchd.core.errors import UserError
from firewatchd.core.frame import Pixels, resize_image
from firewatchd.core.frame_request import FrameRequest
from firewatchd.core.results import HAZARDS, HazardDetection
from firewatchd.datasets.image_file import read_image
from firewatchd.datasets.synthetic.generator import NUISANCES
from firewatchd.evaluation.clip_scores import ClipResult, ClipScores
from firewatchd.evaluation.image_scores import ImageResult, ImageScores
from firewatchd.evaluation.operating_curves import compute_operating_curves
from firewatchd.evaluation.scanner import Scanner
from firewatchd.vision.annotation import draw_detections

MAX_ERROR_COUNT = 120
THUMBNAIL_WIDTH = 320
UNSIMULATED_NUISANCES = ("steam", "dust", "exhaust", "flag", "fountain", "spider_web", "screen")
"""Known causes of false alarms that the generator lacks. A data set may name them all the same."""


@dataclass(frozen=True, slots=True)
class ErrorFigure:
    name: str
    is_positive: bool
    jpeg_base64: str


def write_report(
    output_path: Path, scanner: Scanner, scores: Mapping[Path, ImageScores | ClipScores]
) -> None:
    """Writes a section for each data set. `scanner` rescans clips at other thresholds."""
    sections = []
    for path, dataset_scores in scores.items():
        if isinstance(dataset_scores, ImageScores):
            details = _describe_images(dataset_scores)
        else:
            details = _describe_clips(scanner, dataset_scores)
        sections.append({"path": path, "summary": dataset_scores.compute_summary(), **details})
    environment = Environment(
        loader=PackageLoader("firewatchd.evaluation", "."), autoescape=True, trim_blocks=True
    )
    page = environment.get_template("report.html.jinja").render(sections=sections, zip=zip)
    try:
        output_path.write_text(page, "utf-8", "replace")
    except OSError as error:
        raise UserError(f"{output_path}: cannot write the report: {error.strerror}") from None


def _describe_images(scores: ImageScores) -> dict[str, Any]:
    errors = [result for result in scores.results if result.is_misclassified]
    return {
        "precision_curves": {
            hazard: list(zip(curve.recall.tolist(), curve.precision.tolist(), strict=True))
            for hazard, curve in scores.compute_curves().items()
        },
        "recall_by_width": scores.compute_recall_by_width(),
        "errors": map(_create_image_figure, errors[:MAX_ERROR_COUNT]),
    }


def _describe_clips(scanner: Scanner, scores: ClipScores) -> dict[str, Any]:
    errors = [result for result in scores.results if result.is_misclassified]
    tried = scores.group_by_nuisance()
    untried = [name for name in (*NUISANCES, *UNSIMULATED_NUISANCES) if name not in tried]
    return {
        "operating_curves": compute_operating_curves(scanner, scores.results),
        "delay_curves": {
            hazard: [(delay, rank / len(delays)) for rank, delay in enumerate(delays, 1)]
            for hazard in HAZARDS
            if (delays := sorted(scores.get_delays(hazard)))
        },
        "nuisances": tried and tried | dict.fromkeys(untried, ()),
        "errors": filter(None, map(_create_clip_figure, errors[:MAX_ERROR_COUNT])),
    }


def _create_image_figure(result: ImageResult) -> ErrorFigure:
    path = result.image.path
    return _create_figure(path, result.is_positive, read_image(path), result.alarm_detections)


def _create_clip_figure(result: ClipResult) -> ErrorFigure | None:
    """Shows the first alarm or, without one, the onset. Returns None if that is past the end."""
    alarms, clip = result.scan_result.detections[:1], result.clip
    with FileFrameSource(clip.path) as source:
        frame = source.read_frame(FrameRequest(alarms[0][0] if alarms else clip.onset_seconds))
        if frame is None:
            return None
        detections = [detection for _, detection in alarms]
        return _create_figure(clip.path, clip.is_positive, frame.to_bgr(), detections)


def _create_figure(
    path: Path, is_positive: bool, bgr: Pixels, detections: Sequence[HazardDetection]
) -> ErrorFigure:
    height = max(round(THUMBNAIL_WIDTH * bgr.shape[0] / bgr.shape[1]), 1)
    thumbnail = resize_image(draw_detections(bgr, detections), (THUMBNAIL_WIDTH, height))
    _, jpeg = cv2.imencode(".jpg", thumbnail)
    return ErrorFigure(path.name, is_positive, base64.b64encode(jpeg).decode())
