"""Proposes the saturated blobs that are new or change their outline: flames in near infrared."""

import math

import cv2
import numpy as np

from firewatchd.core.detections import compute_iou
from firewatchd.core.frame import Frame, Pixels
from firewatchd.vision.prefilter import PrefilterResult
from firewatchd.vision.proposal import Proposal, extract_search_image, find_components

INFRARED_LEVEL, COLOR_LEVEL = 205, 240
"""The gray level from which a pixel belongs to a blob."""
MAX_LOW_LIGHT_LEVEL = 115
"""A color image with a higher mean has white surfaces, and the detector works there."""
MIN_AREA = 4
"""In thumbnail pixels."""
MAX_AREA_RATIO = 0.2
MIN_LEVEL_CHANGE = 20
"""A pixel that enters or leaves a blob with less change is noise."""
MIN_CHANGE_RATIO = 0.04
"""The changed pixels of a blob's box, over the blob's area."""
MIN_PERSISTENCE_RATIO = 0.25
"""The fraction of a blob that was in a blob in the previous scan too."""
QUIET_SECONDS = 20.0
"""A blob is proposed at first sight only if no other appeared for this long, as headlights do."""
_CLOSING_KERNEL = np.ones((3, 3), np.uint8)


class BlobProposer:
    def __init__(self) -> None:
        self._previous_gray = np.zeros((0, 0), np.uint8)
        self._level = COLOR_LEVEL
        self._last_new_blob_t = -math.inf

    def propose_regions(self, prefiltered: PrefilterResult, t: float) -> list[Proposal]:
        gray, previous_gray = prefiltered.gray, self._previous_gray
        self._previous_gray = gray
        self._level = INFRARED_LEVEL if prefiltered.is_infrared else COLOR_LEVEL
        is_low_light = prefiltered.is_infrared or cv2.mean(gray)[0] <= MAX_LOW_LIGHT_LEVEL
        if gray.shape != previous_gray.shape or not is_low_light:
            return []
        binary, previous_binary = self._segment(gray), self._segment(previous_gray)
        has_changed = cv2.compare(cv2.absdiff(gray, previous_gray), MIN_LEVEL_CHANGE, cv2.CMP_GE)
        has_changed &= binary ^ previous_binary
        is_quiet = t - self._last_new_blob_t >= QUIET_SECONDS
        proposals = []
        for blob in find_components(binary, MIN_AREA):
            change_ratio = cv2.countNonZero(has_changed[blob.rows, blob.columns]) / blob.area
            if change_ratio < MIN_CHANGE_RATIO or blob.area > MAX_AREA_RATIO * gray.size:
                continue
            persistence = np.count_nonzero(blob.select_pixels(previous_binary)) / blob.area
            if persistence < MIN_PERSISTENCE_RATIO:
                self._last_new_blob_t = t
            if persistence >= MIN_PERSISTENCE_RATIO or is_quiet:
                box = blob.get_box((gray.shape[1], gray.shape[0]))
                proposals.append(Proposal(box, _score_blob(blob.select_pixels(gray))))
        return proposals

    def locate_region(self, frame: Frame, box: np.ndarray) -> Proposal | None:
        thumbnail_wh = self._previous_gray.shape[1], self._previous_gray.shape[0]
        bgr, offset_xy = extract_search_image(frame, box, thumbnail_wh)
        gray = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
        blobs = find_components(self._segment(gray), MIN_AREA // 2)
        boxes = np.reshape([blob.get_box(thumbnail_wh, offset_xy) for blob in blobs], (-1, 4))
        overlaps = compute_iou(box[None], boxes)[0]
        if not overlaps.any():
            return None
        index = overlaps.argmax()
        return Proposal(boxes[index], _score_blob(blobs[index].select_pixels(gray)))

    def _segment(self, gray: Pixels) -> Pixels:
        binary = cv2.compare(gray, self._level, cv2.CMP_GE)
        return cv2.morphologyEx(binary, cv2.MORPH_CLOSE, _CLOSING_KERNEL)


def _score_blob(levels: Pixels) -> float:
    """Rises with the blob's mean gray level, and with its area up to about 100 pixels."""
    return float(levels.mean() / 255 * len(levels) / (len(levels) + 10))
