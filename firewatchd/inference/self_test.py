"""Self-tests, which prove that a loaded model still computes. Each raises ModelError."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from firewatchd.core.detections import FLAME, compute_ios
from firewatchd.core.errors import ModelError
from firewatchd.core.frame import Frame, Pixels
from firewatchd.core.synthetic_flame import SyntheticFlame
from firewatchd.inference.backend import InferenceSession
from firewatchd.inference.bundled_models import is_bundled
from firewatchd.inference.confirmer import Confirmer
from firewatchd.inference.detector import Detector
from firewatchd.inference.yolo_metadata import read_training_size
from firewatchd.vision.confidence import DECISION_THRESHOLD
from firewatchd.vision.crops import extract_crop

IMAGE_WH = (256, 160)
FLAME_BASE_XY, FLAME_HEIGHT, FLAME_AGE_SECONDS = (128, 130), 80, 2.0
FLAME_BOX = np.array([96, 40, 160, 136], np.float32)
MIN_BOX_OVERLAP = 0.5
MIN_SCORE_CHANGE = 1e-6
"""A detector whose scores differ by less with and without the flame ignores its input."""
TRIAL_SIDE = 96

log = logging.getLogger(__name__)


@cache
def render_test_images() -> tuple[Pixels, Pixels]:
    """Returns one BGR scene of `IMAGE_WH` without and with a flame inside `FLAME_BOX`."""
    width, height = IMAGE_WH
    shading = np.linspace(60, 95, height)[:, None, None] * (1.0, 1.0, 0.95)
    noise = np.random.default_rng(0).normal(0, 2, (height, width, 1))
    background = (shading + noise).astype(np.uint8)
    with_flame = background.copy()
    SyntheticFlame(FLAME_BASE_XY, FLAME_HEIGHT).draw(with_flame, FLAME_AGE_SECONDS)
    return background, with_flame


def run_trial(session: InferenceSession) -> None:
    """Runs one seeded random input. A session can open and still fail at its first run."""
    (spec,) = session.info.inputs
    side = TRIAL_SIDE if session.info.is_native else read_training_size(session.info)
    shape = (1, *(size or side for size in spec.shape[1:]))
    values = np.random.default_rng(0).random(shape)
    session.run_batch((255 * values if spec.dtype == "uint8" else values).astype(spec.dtype))


class DetectorSelfTest:
    """Requires a detector to find the rendered flame.

    A user's model may be sound and still miss a rendered flame, if it was trained for smoke or
    for thermal images. Until it has found the flame once, its scores only have to depend on
    the image.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._must_detect_flame = is_bundled(path)
        self.warning: str | None = None

    def __call__(self, detector: Detector) -> None:
        background, with_flame = render_test_images()
        detections = detector.detect_full_frame(Frame.from_bgr(with_flame), DECISION_THRESHOLD)
        flame_boxes = detections[detections.hazard == FLAME].xyxy
        if (compute_ios(flame_boxes, FLAME_BOX[None]) > MIN_BOX_OVERLAP).any():
            self._must_detect_flame, self.warning = True, None
            return
        if self._must_detect_flame:
            raise ModelError(f"{self._path}: self-test failed: a rendered flame was not detected")
        if not len(detections) and not detector.has_score_threshold:
            scores = detector.predict(np.stack([background, with_flame]))[1]
            if np.abs(scores[0] - scores[1]).max(initial=0) < MIN_SCORE_CHANGE:
                raise ModelError(
                    f"{self._path}: self-test failed: the scores do not depend on the image"
                )
        if "flame" in detector.hazards and not self.warning:
            self.warning = (
                f"{self._path.name} does not detect the self-test's rendered flame, so the "
                "self-test proves only that it runs. Check it on real fires with firewatchd eval."
            )
            log.warning("%s", self.warning)


def check_confirmer(path: Path, confirmer: Confirmer) -> None:
    """Runs one crop, which takes half a second. A bundled model must take it for a flame."""
    frame, crop_format = Frame.from_bgr(render_test_images()[1]), confirmer.crop_format
    crop = frame.to_bgr(crop_format.compute_region(FLAME_BOX, IMAGE_WH), crop_format.size_wh)
    if confirmer.score_crop(crop).logits[FLAME] <= 0 and is_bundled(path):
        raise ModelError(f"{path}: self-test failed: a rendered flame was not recognized")


def check_crop_classifier(
    path: Path, compute_flame_logits: Callable[[Sequence[Pixels]], NDArray[np.floating]]
) -> None:
    """Requires finite logits and, of a bundled model, a higher one for the rendered flame."""
    crops = [extract_crop(Frame.from_bgr(image), FLAME_BOX) for image in render_test_images()]
    logits = compute_flame_logits(crops)
    if not np.isfinite(logits).all():
        raise ModelError(f"{path}: the model returned NaN or infinite values")
    background_logit, flame_logit = logits
    if is_bundled(path) and flame_logit <= background_logit:
        raise ModelError(f"{path}: self-test failed: a rendered flame was not recognized")
