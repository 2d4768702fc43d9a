"""Records the scores of a clip's tracks once, and replays them through any decision."""

import hashlib
import pickle
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import firewatchd
from firewatchd.capture.file_source import FileFrameSource
from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.atomic_file import write_file_atomically
from firewatchd.core.digests import compute_file_digest
from firewatchd.core.results import HAZARDS
from firewatchd.evaluation.clip_scores import overlaps_fire, read_fire_box
from firewatchd.inference.bundled_models import compute_bundled_digests
from firewatchd.pipeline.camera_pipeline import CameraPipeline
from firewatchd.pipeline.confirmation_parameters import ConfirmationParameters
from firewatchd.pipeline.confirmation_policy import ConfirmationPolicy, TrackSummary
from firewatchd.pipeline.confirmation_stage import summarize_track
from firewatchd.pipeline.parameters import PipelineParameters
from firewatchd.pipeline.semantic_verifier import SemanticVerifier
from firewatchd.pipeline.track_scorer import TrackScore, TrainedScorer
from firewatchd.pipeline.track_status import TrackState, TrackStatus
from firewatchd.training.temporal.dataset import CONFIRMER_FILE, ENGINE_FILES

RECORDING_PARAMETERS = PipelineParameters(
    confirmation=ConfirmationParameters(threshold_offset=-0.5, strong_margin=4)
)
"""Rejects and confirms later than the defaults, so that a trace covers nearby decisions too."""
MODEL_FILES = (*ENGINE_FILES, CONFIRMER_FILE, "temporal.npz")
REPLAYED_MODULES = ("confirmation_parameters.py", "confirmation_policy.py")
"""A change of these, or of the decision's weights, keeps the traces."""


@dataclass(frozen=True, slots=True)
class Step:
    summary: TrackSummary
    score: TrackScore
    threshold: float
    verification_start_t: float
    is_counted: bool
    """Whether an alarm at this step detects the clip's fire or, if it has none, is false."""


class RecordingScorer:
    def __init__(self, models, clip):
        self._scorer, self._clip = TrainedScorer(models, SemanticVerifier(models, True)), clip
        self._fire_box = read_fire_box(clip) if clip.is_positive else None
        self.traces = defaultdict(list)
        """The steps of each track, by its hazard and id."""

    def score_track(self, track, frame, regions, window_seconds):
        score = self._scorer.score_track(track, frame, regions, window_seconds)
        is_counted = frame.t >= self._clip.onset_seconds and (
            self._fire_box is None or overlaps_fire(track.box, frame.resolution_wh, self._fire_box)
        )
        summary = summarize_track(track, frame.t, window_seconds)
        threshold, start_t = track.thresholds.decision_logit, track.status.verification_start_t
        step = Step(summary, score, threshold, start_t, is_counted)
        self.traces[HAZARDS[track.hazard], track.track_id].append(step)
        return score


@cache
def compute_pipeline_digest():
    package = Path(firewatchd.__file__).parent
    sources = sorted([*package.glob("pipeline/*.py"), *package.glob("vision/**/*.py")])
    digests = [compute_file_digest(path) for path in sources if path.name not in REPLAYED_MODULES]
    inputs = digests, compute_bundled_digests(MODEL_FILES)
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]


def record_traces(models, engine, clip):
    scorer = RecordingScorer(models, clip)
    settings = DetectionSettings(engine=engine)
    pipeline = CameraPipeline(settings, models, parameters=RECORDING_PARAMETERS, scorer=scorer)
    with FileFrameSource(clip.path) as source:
        while frame := source.read_frame(pipeline.request):
            pipeline.process_frame(frame)
    return dict(scorer.traces)


def load_traces(cache_directory, models, engine, clip):
    name = f"{compute_file_digest(clip.path)}-{engine}.pickle"
    path = cache_directory / "traces" / compute_pipeline_digest() / name
    if not path.exists():
        write_file_atomically(path, pickle.dumps(record_traces(models, engine, clip)))
    return pickle.loads(path.read_bytes())


def replay_trace(steps, decision, policy):
    """Returns the stream time at which one track alarms, or None."""
    status, start_t = TrackStatus(), None
    for step in steps:
        if step.verification_start_t != start_t:
            start_t = step.verification_start_t
            status = TrackStatus(TrackState.VERIFYING, start_t)
        if step.score.evidence:
            logit = decision.compute_logit(step.score.evidence)
        else:
            logit = step.score.logit - step.threshold + policy.thresholds.decision_logit
        status = policy.compute_next_status(status, step.summary, replace(step.score, logit=logit))
        if status.state is TrackState.CONFIRMED and step.is_counted:
            return step.summary.t
    return None


def replay_traces(traces, decision, parameters):
    """Returns the time of a clip's first counted alarm of each hazard that has one."""
    alarm_times = {}
    for (hazard, _), steps in traces.items():
        policy = ConfirmationPolicy(parameters, parameters.get_thresholds(hazard, "normal"))
        if (t := replay_trace(steps, decision, policy)) is not None:
            alarm_times[hazard] = min(t, alarm_times.get(hazard, t))
    return alarm_times
