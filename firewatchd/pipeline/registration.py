"""Aligns a track's crops, and measures how much of one crop another cannot explain."""

import cv2
import numpy as np
from numpy.typing import NDArray

from firewatchd.core.frame import Pixels
from firewatchd.pipeline.track_window import WINDOW_CROP_SIZE

Planes = NDArray[np.float32]
"""(n, height, width)."""

MAX_SHIFT = 10
"""In pixels of a crop."""
SHIFT_PENALTY = 0.006
"""Correlation that a shift must gain per pixel, so that noise does not move a still scene."""
_SHIFTS = np.arange(-MAX_SHIFT, MAX_SHIFT + 1, dtype=np.float32)
_PENALTIES = SHIFT_PENALTY * np.hypot(*np.meshgrid(_SHIFTS, _SHIFTS))


def register_crops(crops: Pixels, windows: np.ndarray) -> tuple[Pixels, np.ndarray]:
    """Scales and shifts (n, size, size, 3) `crops` of (n, 4) `windows` onto the middle one.

    Returns the aligned crops and their (n, 2) xy shifts in pixels of a crop.
    """
    middle, size = len(crops) // 2, (WINDOW_CROP_SIZE, WINDOW_CROP_SIZE)
    window_sizes = windows[:, 2:] - windows[:, :2]
    template = crops[middle, MAX_SHIFT:-MAX_SHIFT, MAX_SHIFT:-MAX_SHIFT, 1]
    aligned, shifts = [], []
    for crop, scale in zip(crops, window_sizes / window_sizes[middle], strict=True):
        matrix = np.column_stack([np.diag(scale), (1 - scale) * (WINDOW_CROP_SIZE - 1) / 2])
        green = cv2.warpAffine(crop[..., 1], matrix, size, borderMode=cv2.BORDER_REPLICATE)
        correlations = cv2.matchTemplate(green, template, cv2.TM_CCOEFF_NORMED)
        shifts.append(np.subtract(cv2.minMaxLoc(correlations - _PENALTIES)[3], MAX_SHIFT))
        matrix[:, 2] -= shifts[-1]
        aligned.append(cv2.warpAffine(crop, matrix, size, borderMode=cv2.BORDER_REPLICATE))
    return np.array(aligned), np.array(shifts)


def blur_planes(planes: Planes, sigma: float) -> Planes:
    kernel = (2 * round(2 * sigma) + 1,) * 2
    return np.array([cv2.GaussianBlur(plane, kernel, sigma) for plane in planes])


class RigidModel:
    """Explains each plane by each other one, as a weighted linear regression.

    The regressors linearize what a rigid object can do: a small affine motion, a change of focus,
    and a nonlinear change of brightness. A flame changes in ways that they cannot express.

    Args:
        planes: (n, side, side) aligned images.
        weights: (side, side) importance of each pixel.
        noise_level: Deviation, in the units of `planes`, below which a plane has no structure.
    """

    def __init__(self, planes: Planes, weights: Planes, noise_level: float) -> None:
        # Every second pixel suffices, since the planes are smooth.
        center, weights = planes[:, 1:-1:2, 1:-1:2], weights[1:-1:2, 1:-1:2]
        left, right = planes[:, 1:-1:2, :-2:2], planes[:, 1:-1:2, 2::2]
        above, below = planes[:, :-2:2, 1:-1:2], planes[:, 2::2, 1:-1:2]
        twist = np.diff(planes[:, ::2, ::2], axis=1)
        count, side = center.shape[:2]
        x = np.linspace(-1, 1, side, dtype=np.float32)
        y, gradient_x, gradient_y = x[:, None], right - left, below - above
        regressors = (
            *(np.ones_like(center), center, center * center / 128, np.diff(twist, axis=2)),
            *(gradient_x, x * gradient_x, y * gradient_x, left + right - 2 * center),
            *(gradient_y, x * gradient_y, y * gradient_y, above + below - 2 * center),
        )
        root_weights = np.sqrt(weights / weights.sum()).ravel()
        self._design = np.stack(regressors, 1).reshape(count, len(regressors), -1) * root_weights
        self._targets = self._design[:, 1]
        gram = (self._design @ self._design.transpose(0, 2, 1)).astype(np.float64)
        ridge = 1e-4 * gram.diagonal(0, 1, 2)[:, None] + 1e-3
        products = self._design @ self._targets.T
        self._coefficients = np.linalg.solve(gram + ridge * np.eye(len(regressors)), products)
        self._coefficients = self._coefficients.astype(np.float32)
        self._residuals = self._targets - self._coefficients.transpose(0, 2, 1) @ self._design
        variances = (self._targets**2).sum(1) - (self._targets @ root_weights) ** 2
        self.contrasts = np.sqrt(variances.clip(0))
        """(n,) weighted standard deviation of each plane."""
        errors = np.sqrt(np.einsum("ijk,ijk->ij", self._residuals, self._residuals))
        self.errors = errors / (self.contrasts + noise_level)
        """(n, n): [i, j] is the residual of plane j given plane i, relative to j's contrast."""

    def get_consecutive_residuals(self) -> Planes:
        """Returns the (n - 1, pixel_count) weighted residuals of each plane given the previous."""
        indices = np.arange(len(self._targets) - 1)
        return self._residuals[indices, indices + 1]
