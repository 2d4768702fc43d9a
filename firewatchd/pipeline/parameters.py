"""The tunable values of a camera's pipeline. Construction checks their ranges and invariants."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass

from firewatchd.pipeline.confirmation_parameters import ConfirmationParameters
from firewatchd.vision.score_fusion import ScoreCalibration

Ratio = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True, slots=True)
class SamplingParameters:
    full_scan_interval_seconds: PositiveFloat = 1.5
    """The minimum time between two scans of the whole frame."""
    keyframe_wait_seconds: PositiveFloat = 1.6
    """How much longer a full scan waits for a keyframe."""
    min_interval_seconds: PositiveFloat = 0.1
    lookback_seconds: NonNegativeFloat = 2.0
    """The buffered video before a verification's start that is decoded for it."""
    lookback_interval_seconds: PositiveFloat = 0.4
    """Between the detector's lookback frames, which delay the alarm. A-SVM samples them densely."""
    observations_before_lookback: PositiveInt = 3


@dataclass(frozen=True, slots=True)
class TrackingParameters:
    max_track_count: PositiveInt = 48
    """Above it, the longest suppressed tracks are deleted. A later scan finds them again."""
    max_tracks_per_frame: PositiveInt = 4
    """Of the verifying tracks. A full scan inspects as many of the others too."""
    new_track_seconds: PositiveFloat = 6.0
    """A track of up to this age is inspected before older ones."""
    refresh_seconds: PositiveFloat = 30.0
    """Between inspections of a suppressed track whose region does not change."""
    track_timeout_seconds: PositiveFloat = 9.0
    """A track ends at a miss, if it has been unmatched for this long."""
    min_seed_age_seconds: NonNegativeFloat = 1.0
    """A more recent frame may show a slow fire unchanged, so it does not seed a shape history."""


@dataclass(frozen=True, slots=True)
class BudgetParameters:
    """When a track without a novel change starts a verification."""

    immediate_confidence: Ratio = 0.7
    """Below it, the track must first be matched in two consecutive observations."""
    min_novel_ratio: Ratio = 0.25
    """The fraction of a box that must show a novel change."""
    capacity_seconds: PositiveFloat = 9.0
    """The dense sampling that a camera may spend before verifications wait."""
    refill_rate: NonNegativeFloat = 0.03
    """The seconds of dense sampling that each idle second earns."""
    max_wait_seconds: NonNegativeFloat = 60.0
    """One round of verifications starts at this interval, whatever the balance."""


@dataclass(frozen=True, slots=True)
class RegionParameters:
    """How zones and masks apply to a box."""

    min_masked_ratio: Ratio = 0.75
    """The fraction of a box's area that masks must cover. A fire can outgrow its mask."""
    base_height_ratio: Ratio = 0.25
    """The bottom fraction of a box that is the fire's base."""
    min_zone_base_ratio: Ratio = 0.5
    """The fraction of the base's width that must lie in a zone."""
    burn_time_decay_rate: NonNegativeFloat = 0.5
    """The seconds that each second without fire takes off the time toward a long delay."""
    min_unmasked_size: Ratio = 0.04
    """If masks leave no circle of this diameter, in image fractions, a hazard is unmonitored."""


@dataclass(frozen=True, slots=True)
class QueueParameters:
    """When a candidate that has no track is due for the classifier."""

    urgent_confidence: Ratio = 0.35
    weak_wait_seconds: NonNegativeFloat = 5.0
    """The wait of a candidate under `urgent_confidence`, unless it shows a novel change."""
    refresh_seconds: NonNegativeFloat = 30.0
    """The wait of a candidate whose region has not changed since it was classified."""
    absence_seconds: PositiveFloat = 70.0
    """A candidate that returns after a longer absence counts as new."""


@dataclass(frozen=True, slots=True)
class CnnParameters:
    """Where the detector and the crop classifier run. A `_ratio` is of the frame's longer side."""

    roi_count: NonNegativeInt = 6
    """The prefilter's regions of interest that get inference in one full scan."""
    routine_roi_count: NonNegativeInt = 2
    """Of those, the ones without a novel change."""
    full_frame_interval_seconds: NonNegativeFloat = 3.5
    """Between full-frame passes while the image has changes, but no novel one."""
    full_frame_refresh_seconds: NonNegativeFloat = 10.0
    """Between full-frame passes while nothing in the image changes."""
    roi_size_ratio: Ratio = 0.05
    """Native pixels at 1080p."""
    min_roi_size: PositiveInt = 64
    roi_input_size: PositiveInt = 96
    small_flame_ratio: Ratio = 0.1
    """A smaller flame is tracked in an ROI of its own, a larger one in the full frame."""
    flame_padding_factor: PositiveFloat = 3.0
    small_smoke_ratio: Ratio = 0.35
    smoke_padding_factor: PositiveFloat = 2.0
    smoke_input_size: PositiveInt = 160
    uses_tiles: bool = True
    min_novel_tile_cells: PositiveInt = 3
    """The tile with the most novel cells gets inference at once, if it has this many."""
    tile_interval_seconds: NonNegativeFloat = 5.0
    """Otherwise one tile does at this interval: the one that has waited longest with a change."""
    tile_refresh_seconds: NonNegativeFloat = 120.0
    """The wait of a tile that has not changed."""
    tile_input_wh: tuple[PositiveInt, PositiveInt] = (256, 192)
    tiled_frame_size: PositiveInt = 900
    """The longer side at which tiles see the frame: twelve tiles at 1080p."""
    max_verified_count: PositiveInt = 4
    """Of the candidates that have no track, in one frame. The others wait in `queue`."""
    queue: QueueParameters = QueueParameters()
    max_verified_confidence: Ratio = 1.0
    """A detection above it skips the crop classifier."""
    recheck_confidence: Ratio = 0.45
    """A new detection from this confidence gets a second pass, with its surroundings."""
    image_roi_count: NonNegativeInt = 8
    calibration: ScoreCalibration | None = None
    """Overrides the calibration in the crop classifier's metadata."""


@dataclass(frozen=True, slots=True)
class AsvmParameters:
    strongest_count: PositiveInt = 4
    """The candidates that a full scan classifies by rank."""
    rotating_count: PositiveInt = 2
    """The further ones that it takes from `queue`."""
    max_candidate_count: PositiveInt = 128
    queue: QueueParameters = QueueParameters(urgent_confidence=0.0)
    candidates_per_track: PositiveInt = 2
    track_padding_factor: PositiveFloat = 2.5
    image_candidate_count: PositiveInt = 12
    duplicate_iou: Ratio = 0.7
    nested_ios: Ratio = 0.6


@dataclass(frozen=True, slots=True)
class ProposalParameters:
    """The cues, which start tracks without the engine."""

    saturated_blobs: bool = True
    view_changes: bool = True
    min_view_logit: float = 1.0
    """The semantic score of the whole frame from which its changed region starts a track."""
    view_burst_count: PositiveInt = 3
    view_interval_seconds: PositiveFloat = 30.0
    """The mean time between scores of the whole frame, after `view_burst_count` of them."""
    batch_size: PositiveInt = 3
    """The proposals that one full scan may start."""
    novel_seconds: PositiveFloat = 15.0
    """A region is novel for this long after its first proposal in `history_seconds`."""
    history_seconds: PositiveFloat = 300.0
    burst_count: PositiveInt = 2
    novel_interval_seconds: PositiveFloat = 20.0
    """The mean time between batches for novel regions, after `burst_count` of them."""
    recurring_interval_seconds: PositiveFloat = 45.0
    """The time between batches for the other regions."""
    initial_cooldown_seconds: PositiveFloat = 3.0
    """Between two verifications of one region. It doubles with each one."""
    max_cooldown_seconds: PositiveFloat = 90.0


@dataclass(frozen=True, slots=True)
class PipelineParameters:
    sampling: SamplingParameters = SamplingParameters()
    tracking: TrackingParameters = TrackingParameters()
    budget: BudgetParameters = BudgetParameters()
    regions: RegionParameters = RegionParameters()
    cnn: CnnParameters = CnnParameters()
    asvm: AsvmParameters = AsvmParameters()
    proposals: ProposalParameters = ProposalParameters()
    confirmation: ConfirmationParameters = ConfirmationParameters()
    engine_retry_seconds: PositiveFloat = 30.0
    """How long the A-SVM fallback runs before the detector is tried again."""
    overload_wait_seconds: PositiveFloat = 30.0
    """A limit that defers a due candidate or track for longer is reported as `overload`."""

    def __post_init__(self) -> None:
        sampling, tracking = self.sampling, self.tracking
        scan_period_seconds = sampling.full_scan_interval_seconds + sampling.keyframe_wait_seconds
        if tracking.track_timeout_seconds <= scan_period_seconds:
            raise ValueError(
                f"track_timeout_seconds ({tracking.track_timeout_seconds}) must exceed the longest "
                f"time between full scans ({scan_period_seconds})"
            )
        if tracking.max_tracks_per_frame > tracking.max_track_count:
            raise ValueError("max_tracks_per_frame must not exceed max_track_count")


DEFAULT_PARAMETERS = PipelineParameters()
