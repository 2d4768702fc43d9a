"""Square excerpts of real clips: the generator's flames, plumes, negatives and backgrounds."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from firewatchd.core.frame import Pixels, resize_image

PATCH_SIZE = 96
"""Side of a patch, in pixels. Its subject spans the central half."""
FRAME_RATE = 5
MAX_FRAME_COUNT = 40
MIN_FRAME_COUNT = 15

PatchKind = Literal["flame", "smoke", "flame_candidate", "smoke_candidate", "background"]


@dataclass(frozen=True, slots=True)
class Patch:
    kind: PatchKind
    scene: str
    frames: Pixels
    """(frame_count, PATCH_SIZE, PATCH_SIZE, 3) BGR at FRAME_RATE."""


def get_looped_frame(frames: Pixels, t: float) -> Pixels:
    """Returns the frame at `t` seconds of `frames` at FRAME_RATE, played forward and backward."""
    period = max(2 * len(frames) - 2, 1)
    index = round(t * FRAME_RATE) % period
    return frames[min(index, period - index)]


def extract_patch(frames: Pixels, centers_xy: np.ndarray, side: float) -> Pixels:
    """Returns the square of `side` pixels around each of the (frame_count, 2) `centers_xy`."""
    resolution_wh = np.array(frames.shape[2:0:-1])
    side = min(max(round(side), 8), int(resolution_wh.min()))
    centers_xy = centers_xy.clip(side / 2, resolution_wh - side / 2)
    crops = [
        cv2.getRectSubPix(frame, (side, side), tuple(center))
        for frame, center in zip(frames, centers_xy.round().tolist(), strict=True)
    ]
    return np.array([resize_image(crop, (PATCH_SIZE, PATCH_SIZE)) for crop in crops])


def extract_track_patch(
    frames: Pixels, times: np.ndarray, boxes: np.ndarray, is_fixed: bool
) -> Pixels | None:
    """Returns the patch around a track, or None if fewer than MIN_FRAME_COUNT frames remain.

    Args:
        frames: The whole clip at FRAME_RATE.
        times: (n,) seconds of the track's matched observations, ascending.
        boxes: (n, 4) xyxy in pixels of `frames`.
        is_fixed: Keeps the patch at the median box, instead of following the smoothed boxes.
    """
    first = round(times[0] * FRAME_RATE)
    end = min(round(times[-1] * FRAME_RATE) + 1, first + MAX_FRAME_COUNT, len(frames))
    if end - first < MIN_FRAME_COUNT:
        return None
    frame_times = np.arange(first, end) / FRAME_RATE
    boxes, times = boxes[times <= frame_times[-1]], times[times <= frame_times[-1]]
    centers = (boxes[:, :2] + boxes[:, 2:]) / 2
    if is_fixed:
        path = np.tile(np.median(centers, 0), (len(frame_times), 1))
    else:
        weights = np.exp(-abs(frame_times[:, None] - times) / 0.5) + 1e-9
        path = weights @ centers / weights.sum(1, keepdims=True)
    side = 2 * np.median((boxes[:, 2:] - boxes[:, :2]).max(1))
    return extract_patch(frames[first:end], path, side)


def sample_patch(frames: Pixels, rng: np.random.Generator, is_salient: bool) -> Pixels:
    """Returns a random patch of a clip; if `is_salient`, one on something bright that changes."""
    first = rng.integers(max(len(frames) - MAX_FRAME_COUNT, 0) + 1)
    frames = frames[first : first + MAX_FRAME_COUNT]
    height, width = frames.shape[1:3]
    side = min(np.exp(rng.uniform(np.log(24), np.log(160))) if is_salient else 96, height, width)
    center = rng.uniform(side / 2, np.array([width, height]) - side / 2)
    if is_salient:
        red = frames[::2, ::4, ::4, 2].astype(np.float32) / 255
        saliency = ((red**2).std(0) ** 3).astype(np.float64) + 1e-12
        index = rng.choice(saliency.size, p=saliency.ravel() / saliency.sum())
        center = 4.0 * np.array(np.unravel_index(index, saliency.shape)[::-1])
    return extract_patch(frames, np.tile(center, (len(frames), 1)), side)
