"""The smallest flame that the pipeline detects at a given resolution."""

MIN_FLAME_FRACTION = 0.01
"""Of the image's longer side."""
MIN_FLAME_PIXELS = 12
FULL_SENSITIVITY_WIDTH = round(MIN_FLAME_PIXELS / MIN_FLAME_FRACTION)
"""In a narrower image, the smallest flame is a larger fraction of the width."""


def compute_min_flame_fraction(resolution_wh: tuple[int, int]) -> float:
    """Returns the width of the smallest flame, as a fraction of the image's width."""
    return max(MIN_FLAME_FRACTION * max(resolution_wh), MIN_FLAME_PIXELS) / resolution_wh[0]
