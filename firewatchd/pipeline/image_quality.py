"""Whether a camera still shows its scene well enough to detect a fire in it."""

from dataclasses import dataclass

import cv2
import numpy as np

from firewatchd.core.frame import Frame, Pixels
from firewatchd.core.health import Component, ComponentHealth, FaultReason
from firewatchd.vision.freeze_detector import FreezeDetector
from firewatchd.vision.image_content import (
    DARK_LEVEL,
    MIN_CELL_EDGE_FRACTION,
    ImageContent,
    classify_image_content,
)
from firewatchd.vision.scene_signature import (
    Floats,
    SceneSignature,
    compute_cell_means,
    deserialize_signatures,
    serialize_signatures,
)

Defect = tuple[FaultReason, str]
"""A fault's reason and detail."""

FROZEN: Defect = "frozen", "the image has stopped changing. Restart the camera or its encoder."
BLANK: Defect = "covered", "the image has no detail. Remove whatever covers the lens."
TOO_DARK: Defect = (
    "too_dark",
    "it is too dark to detect smoke; flame is still monitored. Add light or infrared.",
)
OBSTRUCTED: Defect = "covered", "most of the view is blocked. Clear it, or send accept_view."
DEFOCUSED: Defect = (
    "defocused",
    "the image is blurred. Clean or focus the lens, or send accept_view.",
)
TURNED: Defect = (
    "turned",
    "the view differs from the reference view. Turn the camera back, or send accept_view.",
)
CONTENT_DEFECTS: dict[ImageContent, Defect] = {
    ImageContent.GLARE: (
        "dazzled",
        "most of the image is overexposed. Shade the camera or turn it away from the light.",
    ),
    ImageContent.DARK: TOO_DARK,
    ImageContent.BLANK: BLANK,
    ImageContent.CARD: (
        "covered",
        'the image is a placeholder such as "NO SIGNAL". Check the camera and its recorder.',
    ),
    ImageContent.OBSTRUCTED: OBSTRUCTED,
    ImageContent.TEXTURE: (
        "covered",
        "the image shows only a uniform texture. Uncover the lens, or send accept_view.",
    ),
}
ACCEPTABLE_CONTENTS = (ImageContent.OBSTRUCTED, ImageContent.TEXTURE)
"""An operator can confirm with `accept_view` that the view really is like this."""


@dataclass(frozen=True, slots=True)
class ImageQualityParameters:
    min_edge_ratio: float = 0.15
    """Relative to the reference view: with fewer edges, the scene has disappeared."""
    min_sharpness_ratio: float = 0.5
    min_similarity: float = 0.3
    high_similarity: float = 0.5
    background_similarity: float = 0.4
    """A frame this similar to the mean of the last good frames shows the same view."""
    background_frame_count: int = 6
    unobstructed_similarity: float = 0.8
    """From this similarity on, the grid cells are not compared one by one."""
    min_cell_similarity: float = 0.2
    max_flat_gradient: float = 1.0
    max_blocked_fraction: float = 0.55
    """Of the grid cells that have detail in the reference view."""
    intact_cell_similarity: float = 0.6
    min_intact_fraction: float = 0.1
    """An obstruction leaves at least this fraction of cells intact; new lighting alters all."""
    max_shift_fraction: float = 0.1
    """Of the image height: a view that has moved this far has turned, however slowly."""
    jitter_fraction: float = 0.02
    min_shift_response: float = 0.25
    max_reference_count: int = 6


class ImageQualityMonitor:
    """Checks each frame by itself. `CameraHealthAggregator` debounces the results."""

    def __init__(
        self,
        fixed_view: bool,
        serialized_references: bytes | None,
        parameters: ImageQualityParameters | None = None,
    ) -> None:
        self.serialized_references = serialized_references
        """The reference view, then the same view in other lighting. The caller stores it."""
        self._is_fixed_view = fixed_view
        self._parameters = parameters or ImageQualityParameters()
        self._freeze_detector = FreezeDetector()
        self._references: list[SceneSignature] = []
        self._is_accepted = False
        self._last_good_signature: SceneSignature | None = None
        self._background: Floats | None = None
        """The running mean of the good frames, in which traffic and people fade."""
        self._background_count = 0
        self._load_defect: Defect | None = None
        try:
            if serialized_references:
                self._references, self._is_accepted = deserialize_signatures(serialized_references)
        except ValueError as error:
            detail = (
                f"the reference view cannot be read: {error}. Check the view; send accept_view."
            )
            self._load_defect = "turned", detail

    def accept_view(self) -> None:
        """Replaces the reference view with the one in the next frames."""
        self._references, self._last_good_signature = [], None
        self._background, self._background_count = None, 0
        self._is_accepted, self._load_defect = True, None

    def check_frame(self, frame: Frame, gray: Pixels) -> ComponentHealth:
        """`gray` is the thumbnail of `frame`. Frames come in time order.

        A good first frame gives UNKNOWN, because one frame cannot show that the image is live.
        """
        signature = SceneSignature.from_gray(gray)
        self._freeze_detector.add_frame(frame, signature.gray)
        defect = self._check_content(signature)
        if not defect and self._freeze_detector.is_frozen is None:
            if not self._references:
                self._update_background(signature)
            return ComponentHealth.unknown(Component.IMAGE_QUALITY)
        if not defect and self._freeze_detector.is_frozen:
            defect = FROZEN
        if defect := defect or self._load_defect or self._check_against_references(signature):
            return ComponentHealth.failed(Component.IMAGE_QUALITY, *defect)
        self._update_background(signature)
        return ComponentHealth.ok(Component.IMAGE_QUALITY)

    def _update_background(self, signature: SceneSignature) -> None:
        self._last_good_signature = signature
        max_count = self._parameters.background_frame_count
        self._background_count = min(self._background_count + 1, max_count)
        if self._background is None:
            self._background = signature.gray.astype(np.float32)
        cv2.accumulateWeighted(signature.gray, self._background, 1 / self._background_count)

    def _find_continuous_view(self, signature: SceneSignature) -> SceneSignature | None:
        """Returns a reference view for `signature`, if it resembles the last good frames."""
        parameters, previous = self._parameters, self._last_good_signature
        if previous is None or self._background is None:
            return None
        if signature.compute_similarity(previous) > parameters.high_similarity:
            return None if self._is_obstructed(signature, previous) else signature
        if previous.estimate_shift(signature)[1] <= parameters.min_shift_response:
            return None
        mean_gray = cv2.convertScaleAbs(self._background)
        background = SceneSignature.from_gray(mean_gray, signature.sharpness)
        if signature.compute_similarity(background) <= parameters.background_similarity:
            return None
        if self._is_obstructed(signature, background):
            return None
        blended = cv2.addWeighted(mean_gray, 0.75, signature.gray, 0.25, 0)
        return SceneSignature.from_gray(blended, signature.sharpness)

    def _check_content(self, signature: SceneSignature) -> Defect | None:
        content, references = classify_image_content(signature), self._references
        is_acceptable = content in ACCEPTABLE_CONTENTS and self._is_accepted
        if is_acceptable and (not references or classify_image_content(references[0]) is content):
            content = ImageContent.SCENE
        if content is ImageContent.SCENE:
            usual_edge_fraction = min((each.edge_fraction for each in references), default=0.0)
            if signature.edge_fraction >= self._parameters.min_edge_ratio * usual_edge_fraction:
                return None
            is_dark = signature.gray.mean() < DARK_LEVEL
            content = ImageContent.DARK if is_dark else ImageContent.BLANK
        if content in (ImageContent.BLANK, ImageContent.OBSTRUCTED) and self._is_blurred(signature):
            return DEFOCUSED
        return CONTENT_DEFECTS[content]

    def _is_blurred(self, signature: SceneSignature) -> bool:
        """Whether `signature` is a blurred copy of a reference view."""
        similarity = self._find_best_reference(signature)[0]
        return similarity > self._parameters.min_similarity and self._is_unsharp(signature)

    def _is_unsharp(self, signature: SceneSignature) -> bool:
        usual_sharpness = min(reference.sharpness for reference in self._references)
        return signature.sharpness < self._parameters.min_sharpness_ratio * usual_sharpness

    def _check_against_references(self, signature: SceneSignature) -> Defect | None:
        parameters = self._parameters
        if not self._references:
            # A view with nothing static in it, such as the sky, gets no reference.
            view = self._find_continuous_view(signature) if self._is_fixed_view else signature
            if view:
                self._add_reference(view)
            return None
        if self._is_unsharp(signature):
            return DEFOCUSED
        if not self._is_fixed_view:
            return None
        similarity, reference = self._find_best_reference(signature)
        if similarity >= parameters.unobstructed_similarity:
            return None
        is_aligned = similarity > parameters.min_similarity
        if similarity <= parameters.high_similarity:
            shift_fraction = self._measure_shift(signature)
            if shift_fraction is not None and shift_fraction > parameters.max_shift_fraction:
                return TURNED
            is_aligned |= shift_fraction is not None and shift_fraction < parameters.jitter_fraction
        is_obstructed = reference is not None and self._is_obstructed(signature, reference)
        if is_aligned and not is_obstructed:
            return None
        # Dusk changes an image completely but slowly, so each frame resembles the one before.
        if view := self._find_continuous_view(signature):
            self._add_reference(view)
            return None
        return OBSTRUCTED if is_obstructed else TURNED

    def _find_best_reference(
        self, signature: SceneSignature
    ) -> tuple[float, SceneSignature | None]:
        """Returns the highest similarity to a reference view, and that view."""
        best_similarity, best_reference = 0.0, None
        for reference in self._references:
            if (similarity := signature.compute_similarity(reference)) > best_similarity:
                best_similarity, best_reference = similarity, reference
            if best_similarity >= self._parameters.unobstructed_similarity:
                break
        return best_similarity, best_reference

    def _is_obstructed(self, signature: SceneSignature, reference: SceneSignature) -> bool:
        """Whether something else has replaced most of `reference`, while a part is unchanged."""
        parameters = self._parameters
        has_detail = compute_cell_means(reference.edge_mask) >= MIN_CELL_EDGE_FRACTION
        similarities = signature.compute_cell_similarities(reference)[has_detail]
        # A cell that has only become dark keeps some noise, unlike one behind a black object.
        is_lit = compute_cell_means(signature.gray) >= DARK_LEVEL
        is_flat = compute_cell_means(signature.gradient) < parameters.max_flat_gradient
        is_replaced = (is_lit | is_flat)[has_detail] & (
            similarities < parameters.min_cell_similarity
        )
        blocked_count = np.count_nonzero(is_replaced)
        intact_count = np.count_nonzero(similarities > parameters.intact_cell_similarity)
        return bool(
            blocked_count > parameters.max_blocked_fraction * len(similarities)
            and intact_count >= parameters.min_intact_fraction * len(similarities)
        )

    def _measure_shift(self, signature: SceneSignature) -> float | None:
        """Returns the largest shift from a reference view, in image heights; None if unrelated."""
        estimates = (reference.estimate_shift(signature) for reference in self._references)
        min_response = self._parameters.min_shift_response
        shifts = [shift for shift, response in estimates if response > min_response]
        return max(shifts) / signature.gray.shape[0] if shifts else None

    def _add_reference(self, signature: SceneSignature) -> None:
        """Keeps the first reference view and the most recent others."""
        recent = [*self._references[1:], signature][1 - self._parameters.max_reference_count :]
        self._references = [*self._references[:1], *recent]
        self.serialized_references = serialize_signatures(self._references, self._is_accepted)
