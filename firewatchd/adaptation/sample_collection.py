"""Turns footage into an adaptation set: detects candidates, groups them, and filters the labels."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from firewatchd.adaptation.adaptation_set import AdaptationSet
from firewatchd.adaptation.crop_scorer import CropScorer
from firewatchd.adaptation.footage import LabeledFrame
from firewatchd.adaptation.label_filter import is_probable_fire, is_static
from firewatchd.core.detections import FLAME, Detections, compute_iou
from firewatchd.core.frame import Pixels
from firewatchd.datasets.box_labels import label_boxes
from firewatchd.pipeline.engine_selector import EngineSelector
from firewatchd.vision.confidence import DECISION_THRESHOLD
from firewatchd.vision.crops import extract_crop

MIN_NEGATIVE_CONFIDENCE = 0.15
MIN_POSITIVE_CONFIDENCE_BY_ENGINE = {"detector": 0.01, "asvm": 0.0}
"""A fire that the A-SVM rejects outright is the most useful one to learn."""
MAX_NEGATIVES_PER_FRAME, MAX_POSITIVES_PER_FRAME = 6, 12
SAME_REGION_IOU = 0.25
MIN_SEQUENCE_LENGTH = 3
"""Fewer crops give no measure of flicker."""
MAX_CROPS_PER_LABEL = 160
RANK_PENALTY = 0.02


@dataclass(slots=True)
class CropSequence:
    """The crops of one region over the frames."""

    hazard: int
    is_positive: bool
    has_ground_truth: bool
    box: np.ndarray
    crops: list[Pixels] = field(default_factory=list)
    confidences: list[float] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class CollectedSamples:
    adaptation_set: AdaptationSet | None
    frame_count: int
    static_count: int
    """Crops that were labeled as fire, and dropped."""
    probable_fire_count: int
    """Crops that were labeled as free of fire, and dropped."""


def collect_samples(
    engine: EngineSelector, scorer: CropScorer, frames: Iterable[LabeledFrame], source: str
) -> CollectedSamples:
    """`source` names the footage in the resulting set."""
    sequences: list[CropSequence] = []
    frame_count = 0
    for frame in frames:
        frame_count += 1
        positives, negatives = _detect_candidates(engine, frame)
        _extend_sequences(sequences, frame, positives[:MAX_POSITIVES_PER_FRAME], True)
        _extend_sequences(sequences, frame, negatives[:MAX_NEGATIVES_PER_FRAME], False)

    positive_sequences, negative_sequences = [], []
    static_count = probable_fire_count = 0
    for sequence in sequences:
        crops = np.array(sequence.crops)
        is_measurable = len(crops) >= MIN_SEQUENCE_LENGTH
        if sequence.is_positive and is_measurable and not is_static(crops):
            positive_sequences.append(sequence)
        elif sequence.is_positive:
            static_count += len(crops)
        elif is_measurable and is_probable_fire(scorer, crops, sequence.hazard):
            probable_fire_count += len(crops)
        else:
            negative_sequences.append(sequence)

    samples = [
        *_select_hardest_crops(negative_sequences),
        *_select_hardest_crops(_select_credible_fires(positive_sequences)),
    ]
    adaptation_set = None
    if samples:
        adaptation_set = AdaptationSet(
            source,
            np.array([crop for crop, _ in samples]),
            np.array([sequence.hazard for _, sequence in samples]),
            np.array([sequence.is_positive for _, sequence in samples]),
        )
    return CollectedSamples(adaptation_set, frame_count, static_count, probable_fire_count)


def _detect_candidates(
    engine: EngineSelector, frame: LabeledFrame
) -> tuple[Detections, Detections]:
    """Returns the frame's positive and negative candidates, each by descending confidence."""
    ground_truth = frame.ground_truth
    has_flame = frame.is_positive if ground_truth is None else FLAME in ground_truth.hazard
    min_confidence = (
        MIN_POSITIVE_CONFIDENCE_BY_ENGINE[engine.name] if has_flame else MIN_NEGATIVE_CONFIDENCE
    )
    candidates = engine.detect_in_image(frame.frame, min_confidence)
    candidates = replace(candidates, confidence=engine.classify_candidates(frame.frame, candidates))
    candidates = candidates[candidates.confidence >= min_confidence].sort_by_confidence()
    if ground_truth is None:
        labels = np.full(len(candidates), 1 if has_flame else -1)
    else:
        labels = np.zeros(len(candidates), int)
        for hazard in frame.labeled_hazards:
            has_hazard = candidates.hazard == hazard
            fire_boxes = ground_truth.xyxy[ground_truth.hazard == hazard]
            labels[has_hazard] = label_boxes(candidates.xyxy[has_hazard], fire_boxes)
    return (
        candidates[(labels > 0) & (candidates.hazard == FLAME)],
        candidates[(labels < 0) & (candidates.confidence >= MIN_NEGATIVE_CONFIDENCE)],
    )


def _extend_sequences(
    sequences: list[CropSequence], frame: LabeledFrame, candidates: Detections, is_positive: bool
) -> None:
    for box, confidence, hazard in candidates.iterate_rows():
        peers = [
            item for item in sequences if (item.hazard, item.is_positive) == (hazard, is_positive)
        ]
        overlaps = compute_iou(box[None], np.reshape([item.box for item in peers], (-1, 4)))[0]
        if overlaps.max(initial=0) >= SAME_REGION_IOU:
            sequence = peers[overlaps.argmax()]
        else:
            sequence = CropSequence(hazard, is_positive, frame.ground_truth is not None, box)
            sequences.append(sequence)
        sequence.box = box
        sequence.crops.append(extract_crop(frame.frame, box))
        sequence.confidences.append(confidence)


def _select_credible_fires(sequences: list[CropSequence]) -> list[CropSequence]:
    """A video's label says that it shows a fire, not that everything that moves in it is one."""
    strongest = max(sequences, key=lambda sequence: sum(sequence.confidences), default=None)
    return [
        sequence
        for sequence in sequences
        if sequence.has_ground_truth
        or sequence is strongest
        or np.mean(sequence.confidences) >= DECISION_THRESHOLD
    ]


def _select_hardest_crops(sequences: list[CropSequence]) -> list[tuple[Pixels, CropSequence]]:
    """Prefers misclassified crops. RANK_PENALTY keeps one region from displacing the others."""
    scored_crops = []
    for sequence in sequences:
        margins = np.multiply(1 if sequence.is_positive else -1, sequence.confidences)
        for rank, index in enumerate(np.argsort(margins)):
            scored_crops.append((margins[index] + RANK_PENALTY * rank, index, sequence))
    scored_crops.sort(key=lambda item: item[0])
    return [(item.crops[index], item) for _, index, item in scored_crops[:MAX_CROPS_PER_LABEL]]
