"""One camera on stream time: takes frames, and returns results and the next frame request.

It reads no file or clock and starts no thread, so `scan` reproduces what the daemon does.
"""

from functools import partial

import numpy as np

from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.alarm_sample import AlarmSample
from firewatchd.core.detections import Detections
from firewatchd.core.frame import Frame
from firewatchd.core.frame_request import FrameRequest
from firewatchd.core.health import Component, ComponentHealth
from firewatchd.core.results import HAZARDS, FrameResult, HazardDetection, Stage
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.pipeline.burn_timer import BurnTimer
from firewatchd.pipeline.confirmation_parameters import ConfirmationThresholds
from firewatchd.pipeline.confirmation_stage import ConfirmationStage
from firewatchd.pipeline.coverage import Coverage, compute_coverage
from firewatchd.pipeline.engine_selector import EngineSelector
from firewatchd.pipeline.frame_sampler import FrameSampler
from firewatchd.pipeline.image_quality import ImageQualityMonitor
from firewatchd.pipeline.merge_detections import merge_overlapping_detections
from firewatchd.pipeline.parameters import DEFAULT_PARAMETERS, PipelineParameters
from firewatchd.pipeline.proposal_stage import ProposalStage
from firewatchd.pipeline.region_filter import RegionFilter, RegionMatch
from firewatchd.pipeline.semantic_verifier import SemanticVerifier
from firewatchd.pipeline.site_adaptation import SiteAdaptation
from firewatchd.pipeline.track import Track
from firewatchd.pipeline.track_scorer import TrackScorer
from firewatchd.pipeline.track_status import TrackState
from firewatchd.pipeline.tracker import Tracker
from firewatchd.pipeline.verification_budget import VerificationBudget
from firewatchd.vision.change_map import ChangeMap
from firewatchd.vision.prefilter import Prefilter

_VERIFICATION_START = TrackState.SUPPRESSED, TrackState.VERIFYING


class CameraPipeline:
    def __init__(
        self,
        settings: DetectionSettings,
        models: ModelRegistry,
        reference_view: bytes | None = None,
        adaptation: SiteAdaptation | None = None,
        parameters: PipelineParameters = DEFAULT_PARAMETERS,
        scorer: TrackScorer | None = None,
    ) -> None:
        """`settings` are resolved: a zone or mask that still has a schedule is inactive."""
        self._settings, self._adaptation, self._parameters = settings, adaptation, parameters
        self._sampler = FrameSampler(parameters.sampling)
        self._prefilter = Prefilter()
        self._image_quality = ImageQualityMonitor(settings.fixed_view, reference_view)
        self._image_health = ComponentHealth.unknown(Component.IMAGE_QUALITY)
        self._engine = EngineSelector(settings, models, adaptation, parameters)
        self._regions = RegionFilter(settings, parameters.regions)
        self._tracker = Tracker(parameters.tracking, self._get_thresholds())
        self._semantic = SemanticVerifier(models, settings.verify)
        self._proposals = ProposalStage(parameters.proposals, self._semantic)
        self._confirmation = ConfirmationStage(
            parameters.confirmation, models, self._semantic, scorer
        )
        self._budget = VerificationBudget(parameters.budget)
        self._burn_timer = BurnTimer(parameters.regions.burn_time_decay_rate)
        self._is_infrared = False
        self._load_health = ComponentHealth.unknown(Component.PIPELINE_LOAD)
        self._candidate_ids: set[int] = set()
        """The live tracks that were reported in `new_candidates`."""

    @property
    def request(self) -> FrameRequest:
        """The frame that `process_frame` expects next."""
        return self._sampler.request

    @request.setter
    def request(self, request: FrameRequest) -> None:
        self._sampler.request = request

    @property
    def tracks(self) -> list[Track]:
        """The live tracks in every state. The caller must not modify them."""
        return self._tracker.tracks

    @property
    def reference_view(self) -> bytes | None:
        """For the caller to store, and to pass to the pipeline after a restart."""
        return self._image_quality.serialized_references

    def accept_view(self) -> None:
        self._image_quality.accept_view()

    def update_settings(self, settings: DetectionSettings) -> None:
        """Applies a new sensitivity, hazards, zones and masks, and keeps the tracks."""
        self._settings = settings
        self._regions = RegionFilter(settings, self._parameters.regions)
        self._tracker.set_thresholds(self._get_thresholds())

    def reset_tracks(self) -> None:
        """Deletes all tracks, so that a fire that still burns is confirmed again."""
        self._tracker.clear_tracks()
        self._proposals.reset_schedulers()
        self._budget = VerificationBudget(self._parameters.budget)
        self._burn_timer = BurnTimer(self._parameters.regions.burn_time_decay_rate)

    def dump_alarm_sample(self) -> bytes | None:
        """Returns the most confident confirmed track's crops, which `adapt` can learn from."""
        confirmed = [(t, t.status.confirmed_features) for t in self.tracks]
        confirmed_features = [(track, features) for track, features in confirmed if features]
        if not confirmed_features:
            return None
        track, features = max(confirmed_features, key=lambda pair: pair[1].mean_confidence)
        x1, y1, x2, y2 = self._tracker.get_normalized_box(track).clip(0, 1).tolist()
        crops = np.array(track.recent_crops)
        return AlarmSample(track.hazard, crops, features.to_reasons(), (x1, y1, x2, y2)).to_bytes()

    def process_frame(self, frame: Frame) -> FrameResult:
        """Processes the frame that answers `request`, and computes the next request."""
        is_full_scan = self._sampler.is_full_scan_due(frame.t)
        elapsed_seconds = max(frame.t - max(self._sampler.newest_t, 0.0), 0.0)
        self._budget.record_interval(elapsed_seconds, self.request.is_dense)
        self._sampler.record_frame(frame.t, is_full_scan)
        self._tracker.remove_redundant_tracks()
        self._observe_frame(frame, is_full_scan)

        detections, new_candidates, verifying = [], [], []
        for track in self.tracks:
            box = self._tracker.get_normalized_box(track)
            region = self._regions.match_box(box, track.hazard)
            if detection := self._evaluate_track(track, frame, box, region):
                detections.append(detection)
            if track.state is TrackState.VERIFYING and not region.is_masked:
                verifying.append((track, region.zone))
                if track.track_id not in self._candidate_ids:
                    self._candidate_ids.add(track.track_id)
                    confidence = track.latest.confidence
                    new_candidates.append(_describe(track, frame, "prealarm", confidence, region))
        waiting = [track for track, _ in verifying]
        self._semantic.cancel_other_requests([*waiting, self._proposals.view_monitor])
        self._candidate_ids &= {track.track_id for track in self.tracks}
        detections = merge_overlapping_detections(detections)

        # A further flame in a zone that alarms changes no output, so keyframes suffice for it.
        alarms = {(each.hazard, each.zone) for each in detections if each.stage == "alarm"}
        urgent = [track for track, zone in verifying if (HAZARDS[track.hazard], zone) not in alarms]
        self._sampler.update_request(frame.t, urgent, self._engine.name)

        coverage = self._compute_coverage()
        return FrameResult(
            t=self._sampler.newest_t,
            resolution_wh=frame.resolution_wh,
            detections=tuple(detections),
            infrared=self._is_infrared,
            engine=self._engine.name,
            engine_reason=self._engine.reason,
            health=(
                self._get_inference_health(),
                coverage.health,
                self._load_health,
                self._image_health,
            ),
            new_candidates=tuple(new_candidates),
            monitored_hazards=coverage.monitored_hazards,
        )

    def _observe_frame(self, frame: Frame, is_full_scan: bool) -> None:
        """Runs the engine, and adds its detections to the tracks."""
        prefiltered = None
        if is_full_scan:
            prefiltered = self._prefilter.process_frame(frame)
            self._image_health = self._image_quality.check_frame(frame, prefiltered.gray)
            self._is_infrared = prefiltered.is_infrared
        self._tracker.predict_boxes(frame)
        inspected = self._tracker.select_tracks(
            frame.t, prefiltered.changes if prefiltered else None
        )
        tracked = Detections.from_arrays(
            [track.box for track in inspected],
            np.ones(len(inspected)),
            [track.hazard for track in inspected],
        )
        detections = self._engine.detect(frame, tracked, prefiltered, self._regions)
        score_box = partial(self._engine.score_box, frame)
        self._tracker.update_with_detections(frame, detections, inspected, score_box)
        if prefiltered:
            hazards = [HAZARDS.index(each) for each in self._compute_coverage().monitored_hazards]
            for proposal in self._proposals.propose_tracks(
                frame, prefiltered, self._regions, self.tracks, hazards, self._budget
            ):
                self._tracker.add_proposal(frame, proposal, score_box)
        for track in self.tracks:
            track.is_infrared, track.engine = self._is_infrared, self._engine.name
        if prefiltered:
            self._tracker.store_scan_frame(frame)
            self._load_health = self._check_load(frame.t, prefiltered.changes)

    def _check_load(self, t: float, changes: ChangeMap) -> ComponentHealth:
        if self._semantic.is_overloaded(t):
            detail = (
                "the semantic verifier answers too late, so tracks are decided without it. "
                "Mask harmless objects, or move cameras to another node."
            )
            return ComponentHealth.degraded(Component.PIPELINE_LOAD, "overload", detail)
        track_wait_seconds = self._tracker.measure_max_wait_seconds(t, changes)
        wait_seconds = max(track_wait_seconds, self._engine.max_wait_seconds)
        if wait_seconds <= self._parameters.overload_wait_seconds:
            return ComponentHealth.ok(Component.PIPELINE_LOAD)
        detail = (
            "the view has so many changing, fire-like regions that some wait over "
            f"{self._parameters.overload_wait_seconds:.0f} s for inference. Mask the harmless ones."
        )
        return ComponentHealth.degraded(Component.PIPELINE_LOAD, "overload", detail)

    def _evaluate_track(
        self, track: Track, frame: Frame, box: np.ndarray, region: RegionMatch
    ) -> HazardDetection | None:
        """Advances the track's state, and returns its pre-alarm or alarm."""
        default_seconds = track.thresholds.duration_seconds
        delay_seconds = region.get_delay_seconds(default_seconds)
        if self._adaptation:
            delay_seconds = max(delay_seconds, self._adaptation.get_alarm_delay(track.hazard, box))
        window_seconds = min(delay_seconds, default_seconds)
        if frame.t >= self._sampler.newest_t:
            previous_status = track.status
            self._confirmation.update_track(track, frame, self._regions, window_seconds)
            is_starting = (previous_status.state, track.state) == _VERIFICATION_START
            changes = self._prefilter.changes
            if is_starting and not self._budget.try_admit(track, box, frame.t, changes):
                track.status = previous_status
        if region.is_masked:
            return None
        features = track.status.confirmed_features or track.status.prealarm_features
        if features is None:
            return None
        is_alarm = track.state is TrackState.CONFIRMED
        if is_alarm and delay_seconds > window_seconds:
            burn_seconds = self._burn_timer.record_burning(
                track.hazard, box, track.status.fire_start_t, track.last_matched_t, delay_seconds
            )
            is_alarm = burn_seconds >= delay_seconds
        stage: Stage = "alarm" if is_alarm else "prealarm"
        reasons = features.to_reasons()
        return _describe(track, frame, stage, features.mean_confidence, region, reasons)

    def _compute_coverage(self) -> Coverage:
        supported_hazards = self._engine.get_supported_hazards()
        return compute_coverage(self._settings, supported_hazards, self._regions.masked_hazards)

    def _get_inference_health(self) -> ComponentHealth:
        health = self._engine.get_health()
        if not health.reason and (
            detail := self._confirmation.get_model_failure(self._sampler.newest_t)
        ):
            return ComponentHealth.failed(Component.INFERENCE, "model_failed", detail)
        return health

    def _get_thresholds(self) -> list[ConfirmationThresholds]:
        get_thresholds = self._parameters.confirmation.get_thresholds
        return [get_thresholds(each, self._settings.get_sensitivity(each)) for each in HAZARDS]


def _describe(
    track: Track,
    frame: Frame,
    stage: Stage,
    confidence: float,
    region: RegionMatch,
    reasons: dict[str, float] | None = None,
) -> HazardDetection:
    x1, y1, x2, y2 = map(round, track.box.clip(0, frame.resolution_wh * 2).tolist())
    box = x1, y1, x2, y2
    hazard = HAZARDS[track.hazard]
    return HazardDetection(
        hazard, stage, round(confidence, 3), box, region.zone, reasons or {}, track.description
    )
