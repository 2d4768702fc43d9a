"""Overlapping tiles, so that a small flame keeps its pixels."""

import math
from functools import lru_cache

import numpy as np

from firewatchd.core.frame import Region

MIN_OVERLAP_RATIO = 0.08


@lru_cache(maxsize=64)
def compute_tiles(resolution_wh: tuple[int, int], tile_wh: tuple[int, int]) -> tuple[Region, ...]:
    """Returns equal tiles of at most `tile_wh` that cover the frame, in row-major order."""
    x_spans, y_spans = map(_compute_spans, resolution_wh, tile_wh, strict=True)
    return tuple((x1, y1, x2, y2) for y1, y2 in y_spans for x1, x2 in x_spans)


def _compute_spans(length: int, tile_length: int) -> list[tuple[int, int]]:
    tile_length = min(tile_length, length)
    count = 1 + math.ceil((length - tile_length) / (tile_length * (1 - MIN_OVERLAP_RATIO)))
    starts = map(round, np.linspace(0, length - tile_length, count))
    return [(start, start + tile_length) for start in starts]
