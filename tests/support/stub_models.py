"""Models that go by color alone, and scenes drawn in those colors, to test the pipeline's logic."""

from collections import Counter
from itertools import pairwise

import cv2
import numpy as np

from firewatchd.core.detections import FLAME, SMOKE
from firewatchd.core.errors import ModelError
from firewatchd.inference.bundled_models import MODELS_DIRECTORY
from firewatchd.inference.confirmer import SemanticScore
from firewatchd.inference.decision_model import DecisionModel
from firewatchd.inference.detector import Detector
from firewatchd.inference.job_runner import InlineJobRunner
from firewatchd.inference.temporal_model import TemporalModel
from firewatchd.pipeline.track_scorer import TrackScore
from firewatchd.pipeline.track_status import TrackFeatures
from firewatchd.vision.crops import SEMANTIC_FORMAT
from firewatchd.vision.score_fusion import ScoreCalibration
from tests.support.pipeline_harness import SimulatedCamera

BUNDLED_TEMPORAL_MODEL = TemporalModel.load(MODELS_DIRECTORY / "temporal.npz")
BUNDLED_DECISION_MODEL = DecisionModel.load(MODELS_DIRECTORY / "decision.npz")
IMAGE_WH = (480, 270)
FLAME_COLOR, SMOKE_COLOR = (20, 150, 255), (255, 170, 130)
MAX_BOX_COUNT = 64
_TEXTURE = np.random.default_rng(0).integers(20, 90, (34, 60, 1), np.uint8)
WALL = cv2.resize(_TEXTURE * np.float32([0.7, 1, 0.6]), IMAGE_WH).astype(np.uint8)


class StubDetector(Detector):
    """Takes each red region for a flame and each blue one for smoke, from `min_size` pixels."""

    size, thresholds, min_size = 256, np.full(2, 0.5, np.float32), 2

    def __init__(self):
        self.input_counts = Counter()

    def predict(self, bgr):
        self.input_counts[bgr.shape[2], bgr.shape[1]] += len(bgr)
        boxes = np.zeros((len(bgr), MAX_BOX_COUNT, 2, 4), np.float32)
        scores = np.zeros((len(bgr), MAX_BOX_COUNT, 2), np.float32)
        for index, image in enumerate(bgr):
            for hazard, channel in (FLAME, 2), (SMOKE, 0):
                binary = (image[..., channel] > 200).astype(np.uint8)
                contours, _ = cv2.findContours(binary, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
                for point, (x, y, w, h) in enumerate(map(cv2.boundingRect, contours)):
                    if min(w, h) >= self.min_size and point < MAX_BOX_COUNT:
                        boxes[index, point, hazard] = x, y, x + w, y + h
                        # Larger regions score higher, so a small fire ranks below any lamp.
                        scores[index, point, hazard] = 0.8 + min(w * h / 2000, 0.15)
        return boxes, scores


class StubCropClassifier:
    calibration = ScoreCalibration()

    def __init__(self):
        self.logit, self.crop_count = 2.0, 0

    def classify_crops(self, crops):
        self.crop_count += len(crops)
        logits = np.full((len(crops), 2), self.logit, np.float32)
        return logits, np.zeros((len(crops), 4), np.float32)


class StubConfirmer:
    """Gives `logit` to a crop with red or blue pixels, as `StubDetector` does, and else -5."""

    crop_format = SEMANTIC_FORMAT

    def __init__(self):
        self.logit, self.crops, self.error = 5.0, [], None

    def score_crop(self, crop):
        if self.error:
            raise ModelError(self.error)
        self.crops.append(crop)
        logits = tuple(self.logit if (crop[..., each] > 200).any() else -5.0 for each in (2, 0))
        return SemanticScore(logits, ("a fire", "a plume"))


class StubModels:
    """Replaces `ModelRegistry`. A model fails while its name is a key of `errors`."""

    scans_all_tiles = False

    def __init__(self, svm=None):
        self.detector, self.verifier, self.svm = StubDetector(), StubCropClassifier(), svm
        self.confirmer, self.job_runner = StubConfirmer(), InlineJobRunner()
        self.errors = {}

    def get_detector(self):
        return self._get_model("detector", self.detector)

    def get_verifier(self):
        return self._get_model("verifier", self.verifier)

    def get_confirmer(self):
        return self._get_model("confirmer", self.confirmer)

    def get_temporal_model(self):
        return self._get_model("temporal", BUNDLED_TEMPORAL_MODEL)

    def get_decision_model(self):
        return self._get_model("decision", BUNDLED_DECISION_MODEL)

    def get_svm(self):
        return self._get_model("svm", self.svm)

    def _get_model(self, name, model):
        if name in self.errors:
            raise ModelError(self.errors[name])
        return model


class StubScorer:
    """Accepts a track whose crops keep changing over the window, and rejects any other."""

    def score_track(self, track, frame, regions, window_seconds):
        recent = [
            each for each in track.observations if each.t >= track.latest.t - window_seconds - 0.5
        ]
        crops = [each.window_crop for each in recent if each.is_matched]
        changes = [cv2.absdiff(*pair).mean() > 0.5 for pair in pairwise(crops)]
        duration_seconds = track.latest.t - next((o.t for o in recent if o.is_matched), np.inf)
        features = TrackFeatures(max(duration_seconds, 0), track.latest.confidence, 0.5, 0.0)
        if not track.latest.is_matched or (len(changes) >= 2 and np.mean(changes) <= 0.5):
            return TrackScore(-10.0, features)
        return TrackScore(10.0, features)


def draw_flame(image, t, base_xy=(150, 140), height=40, color=FLAME_COLOR):
    """Draws five tongues, which are different at each `t`."""
    rng, (x, y) = np.random.default_rng([round(t * 100), *base_xy]), base_xy
    half_width = max(height // 4, 2)
    cv2.line(image, (x - half_width, y), (x + half_width, y), color, 3)
    for offset in np.linspace(-half_width, half_width, 5).astype(int).tolist():
        tip_xy = x + offset + int(rng.integers(-2, 3)), y - int(height * rng.uniform(0.5, 1))
        cv2.line(image, (x + offset, y), tip_xy, color, max(height // 10, 2))


def draw_smoke(image, t, base_xy=(350, 200), height=90):
    draw_flame(image, t, base_xy, height, SMOKE_COLOR)


def draw_lamp(image, center_xy=(150, 120), radius=12):
    cv2.circle(image, center_xy, radius, FLAME_COLOR, -1)


def create_scene(draw, onset_t=0.0):
    """Returns a scene in which `draw(image, t)` paints on a wall from `onset_t`."""

    def render(t):
        image = WALL.copy()
        if t >= onset_t:
            draw(image, t)
        return image

    return render


def create_stub_camera(scene, models=None, **arguments):
    return SimulatedCamera(scene, models or StubModels(), scorer=StubScorer(), **arguments)
