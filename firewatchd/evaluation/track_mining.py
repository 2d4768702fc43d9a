"""Records every track that the pipeline starts in a video, whatever its decision would be."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from firewatchd.capture.file_source import FileFrameSource
from firewatchd.core.frame import Frame, Pixels
from firewatchd.core.npz_format import open_npz, pack_npz
from firewatchd.core.results import HAZARDS, Hazard
from firewatchd.evaluation.scanner import Scanner
from firewatchd.pipeline.camera_pipeline import CameraPipeline
from firewatchd.pipeline.confirmation_parameters import ConfirmationParameters
from firewatchd.pipeline.parameters import BudgetParameters, PipelineParameters, ProposalParameters
from firewatchd.pipeline.region_filter import RegionFilter
from firewatchd.pipeline.semantic_verifier import extract_semantic_crop
from firewatchd.pipeline.track import Observation, Track
from firewatchd.pipeline.track_history import summarize_window
from firewatchd.pipeline.track_scorer import TrackScore
from firewatchd.pipeline.track_sequence import TrackSequence
from firewatchd.vision.crops import CropFormat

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
    proposals=ProposalParameters(
        view_changes=False, novel_interval_seconds=6, recurring_interval_seconds=12
    ),
    budget=BudgetParameters(max_wait_seconds=0, immediate_confidence=0),
)


@dataclass(frozen=True, slots=True)
class MinedTrack:
    track_id: int
    hazard: Hazard
    source: str
    """What started it: detector, asvm or saturated_blob."""
    is_infrared: bool
    resolution_wh: tuple[int, int]
    sequence: TrackSequence
    semantic_crops: dict[float, Pixels] = field(default_factory=dict)
    """The semantic verifier's input in each verification, by stream time. It is not serialized."""

    def serialize(self) -> bytes:
        """Returns the content of an `.npz` file."""
        metadata = {each.name: getattr(self, each.name) for each in fields(self)}
        sequence, _ = metadata.pop("sequence"), metadata.pop("semantic_crops")
        arrays = {each.name: getattr(sequence, each.name) for each in fields(sequence)}
        return pack_npz(NPZ_KIND, metadata, **arrays)

    @classmethod
    def load(cls, path: Path) -> MinedTrack:
        with open_npz(path, NPZ_KIND) as (metadata, arrays):
            sequence = TrackSequence(*(arrays[each.name] for each in fields(TrackSequence)))
            metadata["resolution_wh"] = tuple(metadata["resolution_wh"])
            return cls(**metadata, sequence=sequence)


class UndecidedScorer:
    """Keeps a track verifying until it fades or times out, so no decision biases the data."""

    def __init__(self, crop_format: CropFormat | None) -> None:
        """With `crop_format`, it cuts a crop at the first score of each verification."""
        self._crop_format = crop_format
        self.semantic_crops: dict[Track, dict[float, Pixels]] = {}

    def score_track(
        self, track: Track, frame: Frame, regions: RegionFilter, window_seconds: float
    ) -> TrackScore:
        if self._crop_format and track.status.scored_t < track.status.verification_start_t:
            crop = extract_semantic_crop(frame, track.box, self._crop_format, regions, track.hazard)
            self.semantic_crops.setdefault(track, {})[frame.t] = crop
        recent = track.observations[-4:]
        has_faded = all(max(o.confidence, o.proposal_score) < MIN_RECENT_SCORE for o in recent)
        logit = -math.inf if has_faded else track.thresholds.decision_logit
        return TrackScore(logit, summarize_window(track, window_seconds))


def mine_tracks(
    scanner: Scanner,
    video: Path,
    max_seconds: float = math.inf,
    transform: Callable[[Frame], Frame] | None = None,
    crop_format: CropFormat | None = None,
) -> Iterator[MinedTrack]:
    """Yields each track in the first `max_seconds` of `video` as it ends.

    `transform` is applied to each frame before the pipeline gets it. `crop_format` is that of
    `MinedTrack.semantic_crops`, which are empty without one.
    """
    scorer = UndecidedScorer(crop_format)
    pipeline = CameraPipeline(
        scanner.settings, scanner.models, parameters=MINING_PARAMETERS, scorer=scorer
    )
    sources: dict[Track, str] = {}
    histories: dict[Track, dict[float, Observation]] = {}
    exported_until_t: dict[Track, float] = {}
    resolution_wh = (0, 0)

    def export_track(track: Track) -> MinedTrack:
        history = histories.pop(track)
        sequence = TrackSequence.from_observations([history[t] for t in sorted(history)])
        return MinedTrack(
            track.track_id,
            HAZARDS[track.hazard],
            sources.pop(track),
            track.is_infrared,
            resolution_wh,
            sequence,
            scorer.semantic_crops.pop(track, {}),
        )

    with FileFrameSource(video) as source:
        while (frame := source.read_frame(pipeline.request)) and frame.t <= max_seconds:
            pipeline.process_frame(transform(frame) if transform else frame)
            resolution_wh = frame.resolution_wh
            for track in pipeline.tracks:
                for observation in track.observations:
                    if observation.t > exported_until_t.get(track, -math.inf):
                        histories.setdefault(track, {})[observation.t] = observation
                        sources.setdefault(
                            track, track.cue.name.lower() if track.cue else track.engine
                        )
            for track in list(histories):
                if track not in pipeline.tracks or len(histories[track]) >= MAX_OBSERVATION_COUNT:
                    exported_until_t[track] = track.latest.t
                    yield export_track(track)
            exported_until_t = {k: t for k, t in exported_until_t.items() if k in pipeline.tracks}
    yield from map(export_track, list(histories))
