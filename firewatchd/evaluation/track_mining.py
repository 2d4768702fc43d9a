"""Records every track that the pipeline starts in a video, whatever its decision would be."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path

from firewatchd.capture.file_source import FileFrameSource
from firewatchd.core.frame import Frame
from firewatchd.core.npz_format import open_npz, pack_npz
from firewatchd.core.results import HAZARDS, Hazard
from firewatchd.evaluation.scanner import Scanner
from firewatchd.pipeline.camera_pipeline import CameraPipeline
from firewatchd.pipeline.confirmation_parameters import ConfirmationParameters
from firewatchd.pipeline.parameters import BudgetParameters, PipelineParameters, ProposalParameters
from firewatchd.pipeline.temporal_verifier import TrackScore
from firewatchd.pipeline.track import Observation, Track
from firewatchd.pipeline.track_sequence import TrackSequence
from firewatchd.pipeline.trained_verifier import get_source_name, summarize_window

NPZ_KIND = "track"
ACTIVATION_THRESHOLD = 0.3
MIN_RECENT_SCORE = 0.2
MAX_OBSERVATION_COUNT = 500
"""A longer track is exported in parts, which bounds the memory and the size of a file."""

_DEFAULTS = ConfirmationParameters()
MINING_PARAMETERS = PipelineParameters(
    confirmation=ConfirmationParameters(
        flame=replace(_DEFAULTS.flame, activation_threshold=ACTIVATION_THRESHOLD),
        smoke=replace(_DEFAULTS.smoke, activation_threshold=ACTIVATION_THRESHOLD),
        timeout_factor=2.0,
        initial_cooldown_seconds=8.0,
        max_cooldown_seconds=120.0,
        static_cooldown_seconds=0.0,
        cooldown_confidence_gain=1.0,
    ),
    proposals=ProposalParameters(novel_interval_seconds=6, recurring_interval_seconds=12),
    budget=BudgetParameters(max_wait_seconds=0, immediate_confidence=0),
)


@dataclass(frozen=True, slots=True)
class MinedTrack:
    track_id: int
    hazard: Hazard
    source: str
    """detector, asvm, saturated_blob, flash or smoke_region."""
    is_infrared: bool
    resolution_wh: tuple[int, int]
    sequence: TrackSequence

    def serialize(self) -> bytes:
        """Returns the content of an `.npz` file."""
        metadata = {field.name: getattr(self, field.name) for field in fields(self)}
        sequence = metadata.pop("sequence")
        arrays = {field.name: getattr(sequence, field.name) for field in fields(sequence)}
        return pack_npz(NPZ_KIND, metadata, **arrays)

    @classmethod
    def load(cls, path: Path) -> MinedTrack:
        with open_npz(path, NPZ_KIND) as (metadata, arrays):
            sequence = TrackSequence(*(arrays[field.name] for field in fields(TrackSequence)))
            metadata["resolution_wh"] = tuple(metadata["resolution_wh"])
            return cls(**metadata, sequence=sequence)


class UndecidedVerifier:
    """Keeps a track verifying until it fades or times out, so no temporal model biases the data."""

    def score_track(self, track: Track, window_seconds: float) -> TrackScore:
        recent = track.observations[-4:]
        has_faded = all(max(o.confidence, o.proposal_score) < MIN_RECENT_SCORE for o in recent)
        logit = -math.inf if has_faded else track.thresholds.decision_logit
        return TrackScore(logit, summarize_window(track, window_seconds))


def mine_tracks(
    scanner: Scanner,
    video: Path,
    max_seconds: float = math.inf,
    transform: Callable[[Frame], Frame] | None = None,
) -> Iterator[MinedTrack]:
    """Yields each track in the first `max_seconds` of `video` as it ends.

    `transform` is applied to each frame before the pipeline gets it.
    """
    pipeline = CameraPipeline(
        scanner.settings,
        scanner.models,
        parameters=MINING_PARAMETERS,
        temporal_verifier=UndecidedVerifier(),
    )
    histories: dict[Track, dict[float, Observation]] = {}
    exported_until_t: dict[Track, float] = {}
    resolution_wh = (0, 0)

    def export_track(track: Track) -> MinedTrack:
        history = histories.pop(track)
        sequence = TrackSequence.from_observations([history[t] for t in sorted(history)])
        hazard, source_name = HAZARDS[track.hazard], get_source_name(track)
        return MinedTrack(
            track.track_id, hazard, source_name, track.is_infrared, resolution_wh, sequence
        )

    with FileFrameSource(video) as source:
        while (frame := source.read_frame(pipeline.request)) and frame.t <= max_seconds:
            pipeline.process_frame(transform(frame) if transform else frame)
            resolution_wh = frame.resolution_wh
            for track in pipeline.tracks:
                for observation in track.observations:
                    if observation.t > exported_until_t.get(track, -math.inf):
                        histories.setdefault(track, {})[observation.t] = observation
            for track in list(histories):
                if track not in pipeline.tracks or len(histories[track]) >= MAX_OBSERVATION_COUNT:
                    exported_until_t[track] = track.latest.t
                    yield export_track(track)
            exported_until_t = {k: t for k, t in exported_until_t.items() if k in pipeline.tracks}
    yield from map(export_track, list(histories))
