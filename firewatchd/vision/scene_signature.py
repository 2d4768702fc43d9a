"""A camera's view as edge orientations, which change little with lighting or infrared."""

import io
import math
import zipfile
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from firewatchd.core.frame import Pixels, resize_image

FORMAT_VERSION = 1
SIZE_WH, COARSE_SIZE_WH = (120, 68), (30, 17)
GRID_SIZE_WH = (12, 7)
NOISE_GRADIENT = 12.0
"""The Sobel response of noise. An edge has twice as much."""
MAX_SHIFT_PIXELS = 8
"""In the signature's pixels: how far wind and a loose mount may move the view."""
HIGH_SIMILARITY = 0.5
_HANN_WINDOW = cv2.createHanningWindow(SIZE_WH, cv2.CV_32F)

Floats = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class SceneSignature:
    gray: Pixels
    """The image at SIZE_WH. Only this and `sharpness` are stored."""
    sharpness: float
    """The ratio of fine to coarse detail, which is independent of contrast."""
    gradient: Floats
    """(height, width): the L1 magnitude of the Sobel gradient."""
    edges: Floats
    """(height, width, 2): the cosine and sine of twice each edge's angle, so without polarity."""

    @classmethod
    def from_gray(cls, gray: Pixels, sharpness: float | None = None) -> SceneSignature:
        small = resize_image(gray, SIZE_WH)
        dx, dy = (derivative.astype(np.float32) for derivative in cv2.spatialGradient(small))
        dx_squared, dy_squared = dx * dx, dy * dy
        energy = dx_squared + dy_squared
        energy += max(NOISE_GRADIENT**2, cv2.mean(energy)[0] / 2)
        edges = cv2.merge([(dx_squared - dy_squared) / energy, 2 * dx * dy / energy])
        # Every view has horizontal and vertical edges, so only local deviations identify one.
        edges = cv2.blur(edges, (3, 3)) - cv2.blur(edges, (15, 15))
        if sharpness is None:
            fine = cv2.Laplacian(cv2.GaussianBlur(gray, (3, 3), 0), cv2.CV_16S)
            coarse = cv2.Laplacian(resize_image(small, COARSE_SIZE_WH), cv2.CV_16S)
            sharpness = cv2.meanStdDev(fine)[1].item() / (cv2.meanStdDev(coarse)[1].item() + 1)
        return cls(small, sharpness, np.abs(dx) + np.abs(dy), edges)

    @property
    def edge_mask(self) -> NDArray[np.bool]:
        return self.gradient > 2 * NOISE_GRADIENT

    @property
    def edge_fraction(self) -> float:
        return np.count_nonzero(self.edge_mask) / self.gray.size

    def compute_similarity(self, other: SceneSignature) -> float:
        """Returns about 0 for another view, and up to 1 for the same one."""
        return self._find_best_shift(other)[0]

    def compute_cell_similarities(self, other: SceneSignature) -> Floats:
        """Returns the (rows, columns) similarities of the grid cells, after aligning `other`."""
        shift_yx = self._find_best_shift(other)[1]
        own, aligned = self.edges, np.roll(other.edges, shift_yx, axis=(0, 1))
        product, own_energy, other_energy = (
            compute_cell_means((a * b).sum(axis=2))
            for a, b in ((own, aligned), (own, own), (aligned, aligned))
        )
        return product / np.sqrt(own_energy * other_energy + 1e-6)

    def estimate_shift(self, other: SceneSignature) -> tuple[float, float]:
        """Returns the shift of `other` in pixels, and its confidence from 0 to 1.

        Phase correlation weights all frequencies alike, so it finds faint static detail behind
        moving objects. The window hides the borders and the text overlays near them.
        """
        images = (
            each.gray.astype(np.float32) - each.gray.mean(dtype=np.float32)
            for each in (self, other)
        )
        shift_xy, response = cv2.phaseCorrelate(*images, _HANN_WINDOW)
        return math.hypot(*shift_xy), response

    def _find_best_shift(self, other: SceneSignature) -> tuple[float, tuple[int, int]]:
        """Returns the highest correlation, and the (y, x) shift of `other` that gives it."""
        norm = np.linalg.norm(self.edges) * np.linalg.norm(other.edges)
        if (similarity := np.vdot(self.edges, other.edges) / (norm + 1e-6)) > HIGH_SIMILARITY:
            return float(similarity), (0, 0)
        margin = MAX_SHIFT_PIXELS
        template = other.edges[margin:-margin, margin:-margin]
        scores = cv2.matchTemplate(self.edges, template, cv2.TM_CCORR_NORMED)
        _, best_score, _, (x, y) = cv2.minMaxLoc(scores)
        return best_score, (y - margin, x - margin)


def compute_cell_means(values: NDArray[np.generic]) -> Floats:
    """Returns the (rows, columns) means of an image over a grid of GRID_SIZE_WH."""
    return cv2.resize(values.astype(np.float32), GRID_SIZE_WH, interpolation=cv2.INTER_AREA)


def serialize_signatures(signatures: list[SceneSignature], is_accepted: bool = False) -> bytes:
    """Returns the content of `view.npz`. `is_accepted`: an operator confirmed the first one."""
    file = io.BytesIO()
    np.savez(
        file,
        version=FORMAT_VERSION,
        gray=[signature.gray for signature in signatures],
        sharpness=[signature.sharpness for signature in signatures],
        is_accepted=is_accepted,
    )
    return file.getvalue()


def deserialize_signatures(content: bytes) -> tuple[list[SceneSignature], bool]:
    """Returns the arguments of `serialize_signatures`. Raises ValueError for other content."""
    try:
        arrays = np.load(io.BytesIO(content))
        is_newer = arrays["version"] > FORMAT_VERSION
        if not is_newer:
            pairs = zip(arrays["gray"], arrays["sharpness"], strict=True)
            signatures = [SceneSignature.from_gray(gray, float(value)) for gray, value in pairs]
            return signatures, bool(arrays.get("is_accepted", False))
    except (OSError, EOFError, LookupError, ValueError, zipfile.BadZipFile, cv2.error) as error:
        raise ValueError("it is damaged") from error
    raise ValueError("a newer firewatchd wrote it")
