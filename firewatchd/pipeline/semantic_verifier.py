"""One camera's requests to the semantic verifier, which costs a hundred detector passes."""

import math
from collections.abc import Collection, Hashable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from firewatchd.core.errors import ModelError
from firewatchd.core.frame import Frame, Pixels
from firewatchd.inference.confirmer import SemanticScore
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.pipeline.region_filter import RegionFilter
from firewatchd.vision.crops import CropFormat, compute_box_region

OVERLOAD_HOLD_SECONDS = 30.0
"""How long an overdue request counts as an overload."""
BLANK_LEVEL = 114


@dataclass(frozen=True, slots=True)
class _Request:
    t: float
    crop: Pixels
    future: Future[SemanticScore]


def extract_semantic_crop(
    frame: Frame,
    box: np.ndarray,
    crop_format: CropFormat,
    regions: RegionFilter,
    hazard: int | None,
    has_context: bool = True,
) -> Pixels:
    """Returns the surroundings of the (4,) `box`, in pixels, with masked areas blanked.

    A masked burner must not lend its looks to a neighbor. With a `hazard`, only its silencing
    masks are blanked, and only outside `box`, since a fire may outgrow its mask. Without
    `has_context`, the crop shows only `box`.
    """
    compute_region = crop_format.compute_region if has_context else compute_box_region
    region = compute_region(box, frame.resolution_wh)
    crop = frame.to_bgr(region, crop_format.size_wh)
    scale = frame.resolution_wh * 2
    visible_box = None if hazard is None else box / scale
    is_masked = regions.find_masked_pixels(
        np.divide(region, scale), crop_format.size_wh, hazard, visible_box
    )
    crop[is_masked] = BLANK_LEVEL
    return crop


class SemanticVerifier:
    """Holds one pending request for each key, such as a track. No call blocks in the daemon."""

    def __init__(self, models: ModelRegistry, is_enabled: bool) -> None:
        self._models, self._is_enabled = models, is_enabled
        self._requests: dict[Hashable, _Request] = {}
        self._overdue_t = -math.inf
        self._failure: tuple[str, Pixels] | None = None
        """The error of the last request, and its crop. The fault lasts until a request succeeds."""

    @property
    def is_available(self) -> bool:
        with suppress(ModelError):
            return self._is_enabled and not self._failure and bool(self._models.get_confirmer())
        return False

    def check_model(self, t: float) -> None:
        """Raises ModelError while the model fails, and repeats the request that failed."""
        if not self._is_enabled:
            return
        self._models.get_confirmer()
        if self._failure:
            if self not in self._requests:
                self._submit_crop(self, t, self._failure[1], priority=0)
            self.take_score(self)
        if self._failure:
            raise ModelError(self._failure[0])

    def request_score(
        self,
        key: Hashable,
        frame: Frame,
        box: np.ndarray,
        regions: RegionFilter,
        hazard: int | None,
        priority: float,
        has_context: bool = True,
    ) -> None:
        """Needs `is_available`. All but `key` and `priority` are for `extract_semantic_crop`."""
        with suppress(ModelError):
            crop_format = self._models.get_confirmer().crop_format
            crop = extract_semantic_crop(frame, box, crop_format, regions, hazard, has_context)
            self._submit_crop(key, frame.t, crop, priority)

    def take_score(self, key: Hashable) -> SemanticScore | None:
        """Returns the answer to the request of `key` once, or None while there is none."""
        if not (request := self._requests.get(key)) or not request.future.done():
            return None
        del self._requests[key]
        try:
            score, self._failure = request.future.result(), None
        except ModelError as error:
            score, self._failure = None, (str(error), request.crop)
        return score

    def is_pending(self, key: Hashable) -> bool:
        return key in self._requests

    def check_deadline(self, key: Hashable, t: float, max_wait_seconds: float) -> bool:
        """Returns whether `key` may still wait at stream time `t`. A late answer is an overload."""
        request = self._requests.get(key)
        if request and t - request.t > max_wait_seconds:
            self._overdue_t = t
            return False
        return request is not None

    def is_overloaded(self, t: float) -> bool:
        return t - self._overdue_t < OVERLOAD_HOLD_SECONDS

    def cancel_other_requests(self, live_keys: Collection[Hashable]) -> None:
        for key in self._requests.keys() - {self, *live_keys}:
            self._requests.pop(key).future.cancel()

    def _submit_crop(self, key: Hashable, t: float, crop: Pixels, priority: float) -> None:
        models = self._models
        future = models.job_runner.submit_job(
            lambda: models.get_confirmer().score_crop(crop), priority
        )
        self._requests[key] = _Request(t, crop, future)
