"""Cuts the generator's patches out of labeled clips."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from firewatchd.datasets.clip_dataset import LabeledClip
from firewatchd.datasets.synthetic.clip_files import read_frames
from firewatchd.datasets.synthetic.patches import (
    Patch,
    PatchKind,
    extract_track_patch,
    sample_patch,
)
from firewatchd.datasets.synthetic.sprites import has_flickering_matte
from firewatchd.evaluation.track_mining import MinedTrack
from firewatchd.training.temporal.labeling import label_track

MAX_TRACK_PATCH_COUNT = 5
"""For each clip and hazard."""
RANDOM_PATCHES: tuple[tuple[PatchKind, bool], ...] = (
    ("flame_candidate", True),
    ("flame_candidate", True),
    ("flame_candidate", True),
    ("flame_candidate", True),
    ("smoke_candidate", True),
    ("smoke_candidate", False),
)
"""The kind of each patch that a fire-free clip gives besides its tracks, and if it is salient."""
BACKGROUND_COUNT = 4


def get_scene(clip: LabeledClip) -> str:
    return clip.columns.get("scene") or clip.path.name


def is_fixed_camera(clip: LabeledClip) -> bool:
    return clip.columns.get("camera") != "moving"


def extract_patches(
    clip: LabeledClip, tracks: Sequence[MinedTrack], max_seconds: float, rng: np.random.Generator
) -> Iterator[Patch]:
    """Yields patches of the first `max_seconds` of `clip`, given the detector's `tracks` in it."""
    frames, scene = read_frames(clip.path, max_seconds), get_scene(clip)
    kinds: tuple[PatchKind, PatchKind] = ("flame", "smoke")
    if not clip.is_positive:
        kinds = ("flame_candidate", "smoke_candidate")
        for kind, is_salient in RANDOM_PATCHES:
            yield Patch(kind, scene, sample_patch(frames, rng, is_salient))
        for _ in range(BACKGROUND_COUNT * is_fixed_camera(clip)):
            yield Patch("background", scene, sample_patch(frames, rng, is_salient=False))
    for kind in kinds:
        candidates = [
            track
            for track in tracks
            if kind.startswith(track.hazard)
            and track.sequence.is_matched.sum() >= 6
            and label_track(track, clip, tracks) is not None
        ]
        candidates.sort(key=lambda track: -track.sequence.confidences.mean())
        for track in candidates[:MAX_TRACK_PATCH_COUNT]:
            matched = track.sequence[track.sequence.is_matched]
            boxes = matched.boxes * frames.shape[2] / track.resolution_wh[0]
            patch = extract_track_patch(frames, matched.times, boxes, is_fixed_camera(clip))
            if patch is not None and (kind != "flame" or has_flickering_matte(patch)):
                yield Patch(kind, scene, patch)


def group_patches(patches: Iterable[Patch]) -> dict[PatchKind, list[Patch]]:
    library: dict[PatchKind, list[Patch]] = {}
    for patch in patches:
        library.setdefault(patch.kind, []).append(patch)
    return library
