"""The semantic verifier's model, which scores a crop for each hazard and names what it shows."""

from dataclasses import dataclass

import numpy as np

from firewatchd.core.frame import Pixels
from firewatchd.core.results import HAZARDS
from firewatchd.inference.backend import InferenceSession
from firewatchd.inference.verifier import convert_to_logits
from firewatchd.vision.crops import CLASSIFIER_FORMAT, SEMANTIC_FORMAT


@dataclass(frozen=True, slots=True)
class SemanticScore:
    """Each tuple has one entry for each of HAZARDS."""

    logits: tuple[float, ...]
    """The model's threshold is 0."""
    descriptions: tuple[str | None, ...] = (None,) * len(HAZARDS)
    """The hazard's best prompt if its logit is positive, and otherwise the best of all prompts."""


class Confirmer:
    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        metadata = session.info.read_export_metadata()
        probabilities = np.array([metadata["thresholds"][name] for name in HAZARDS], np.float32)
        self._threshold_logits = convert_to_logits(probabilities)
        prompts = metadata.get("prompts", {})
        self._texts = [text for texts in prompts.values() for text in texts]
        self._groups = np.array([group for group, texts in prompts.items() for _ in texts])
        self.crop_format = SEMANTIC_FORMAT if prompts else CLASSIFIER_FORMAT
        """A head that was trained on DINOv2 has no prompts, and takes the classifier's crops."""

    def score_crop(self, crop: Pixels) -> SemanticScore:
        """Scores a BGR `crop` in `crop_format`. Raises ModelError."""
        scores, *outputs = self.session.run_batch(crop[None])
        logits = tuple((convert_to_logits(scores[0]) - self._threshold_logits).tolist())
        if not self._texts:
            return SemanticScore(logits)
        descriptions = []
        for hazard, logit in zip(HAZARDS, logits, strict=True):
            is_eligible = (self._groups == hazard) | (logit <= 0)
            descriptions.append(self._texts[np.where(is_eligible, outputs[0][0], -np.inf).argmax()])
        return SemanticScore(logits, tuple(descriptions))
