"""Labels mined tracks from a clip's label, which does not say where its fire is."""

from collections.abc import Sequence

import numpy as np

from firewatchd.core.detections import compute_ios
from firewatchd.datasets.clip_dataset import LabeledClip
from firewatchd.evaluation.clip_scores import read_fire_box
from firewatchd.evaluation.track_mining import MinedTrack

MIN_FIRE_CONFIDENCES = {"flame": 0.55, "smoke": 0.4}
"""The mean confidence from which a detector's track in a fire clip locates the fire."""
MIN_OVERLAP_IOS = 0.5
MAX_TIME_OFFSET_SECONDS = 2.0


def label_track(
    track: MinedTrack, clip: LabeledClip, reference_tracks: Sequence[MinedTrack]
) -> bool | None:
    """Returns whether `track` is a fire, or None if that is unknown.

    `reference_tracks` are the detector's tracks in the unaltered clip. Any track that coincides
    with a confident one is a fire, however low its own scores are.
    """
    if not clip.is_positive:
        return False
    sequence = track.sequence[track.sequence.is_matched]
    if not len(sequence) or sequence.times[0] < clip.onset_seconds - 0.5:
        return None
    if (fire_box := read_fire_box(clip)) is not None:
        overlaps = compute_ios(sequence.boxes, (fire_box * (track.resolution_wh * 2))[None])
        return bool(track.hazard == clip.label and overlaps.mean() > MIN_OVERLAP_IOS) or None
    if clip.label == "smoke":
        return track.hazard == "smoke" or None
    is_at_fire = np.zeros(len(sequence), bool)
    for reference in reference_tracks:
        fire = reference.sequence[reference.sequence.times >= clip.onset_seconds]
        if reference.hazard != track.hazard or len(fire) < 3:
            continue
        if fire.confidences.mean() >= MIN_FIRE_CONFIDENCES[track.hazard]:
            is_near = abs(sequence.times[:, None] - fire.times) <= MAX_TIME_OFFSET_SECONDS
            overlaps = compute_ios(sequence.boxes, fire.boxes)
            is_at_fire |= (is_near & (overlaps > MIN_OVERLAP_IOS)).any(1)
    return bool(is_at_fire.mean() > 0.5) or None
