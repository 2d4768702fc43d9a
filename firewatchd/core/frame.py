"""A decoded frame, kept as YUV planes so that only the regions in use are converted."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Region = tuple[int, int, int, int]
"""xyxy, in integer pixels."""

MAX_RESOLUTION_WH = (8192, 4320)
MAX_PIXELS = MAX_RESOLUTION_WH[0] * MAX_RESOLUTION_WH[1]
"""The limit on an image's area. It applies in any orientation."""

_ROTATE_CODES = {
    90: cv2.ROTATE_90_CLOCKWISE,
    180: cv2.ROTATE_180,
    270: cv2.ROTATE_90_COUNTERCLOCKWISE,
}


def _compute_yuv_to_bgr_matrix(full_range: bool, bt709: bool) -> NDArray[np.float32]:
    """Returns the (3, 4) affine transform from Y, U, V to B, G, R."""
    red, blue = (0.2126, 0.0722) if bt709 else (0.299, 0.114)
    u, v, green = 2 * (1 - blue), 2 * (1 - red), 1 - red - blue
    matrix = np.array([[1, u, 0], [1, -u * blue / green, -v * red / green], [1, 0, v]])
    if not full_range:
        matrix *= [255 / 219, 255 / 224, 255 / 224]
    offset = -matrix @ [0 if full_range else 16, 128, 128]
    return np.column_stack([matrix, offset]).astype(np.float32)


_YUV_TO_BGR_MATRICES = {
    (full_range, bt709): _compute_yuv_to_bgr_matrix(full_range, bt709)
    for full_range in (False, True)
    for bt709 in (False, True)
}


def resize_image(pixels: Pixels, size_wh: tuple[int, int]) -> Pixels:
    """Returns `pixels` resized to `size_wh` without aliasing.

    It halves repeatedly, because OpenCV's area filter is fast only for a factor of 2.
    """
    width, height = size_wh
    while pixels.shape[1] >= 2 * width and pixels.shape[0] >= 2 * height:
        even = pixels[: pixels.shape[0] & ~1, : pixels.shape[1] & ~1]
        pixels = cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(pixels, size_wh, interpolation=cv2.INTER_LINEAR)


@dataclass(frozen=True, slots=True)
class Frame:
    """One decoded image. Its planes may be overwritten once the next frame is requested."""

    t: float
    """Stream time in seconds. It starts at 0 and is continuous across reconnects."""
    y: Pixels
    """(height, width) luma."""
    u: Pixels
    """Chroma, at the luma's size or subsampled."""
    v: Pixels
    full_range: bool = False
    bt709: bool = False
    is_keyframe: bool = True
    gop_index: int | None = None
    """Identifies the preceding keyframe; None if the stream has none (intra refresh).

    Within one GOP an encoder may repeat a static scene bit for bit.
    """

    @classmethod
    def from_bgr(cls, bgr: Pixels, t: float = 0.0) -> Frame:
        y, v, u = cv2.split(cv2.cvtColor(bgr, cv2.COLOR_BGR2YCrCb))
        return cls(t, y, u, v, full_range=True)

    @property
    def resolution_wh(self) -> tuple[int, int]:
        return self.y.shape[1], self.y.shape[0]

    def to_bgr(
        self, region: Region | None = None, size_wh: tuple[int, int] | None = None
    ) -> Pixels:
        """Returns a (height, width, 3) copy of `region`, resized to `size_wh`.

        `region` must lie inside the frame, and defaults to all of it.
        """
        width, height = self.resolution_wh
        x1, y1, x2, y2 = region or (0, 0, width, height)
        size_wh = size_wh or (x2 - x1, y2 - y1)
        step_x, step_y = round(width / self.u.shape[1]), round(height / self.u.shape[0])
        chroma = np.s_[y1 // step_y : -(-y2 // step_y), x1 // step_x : -(-x2 // step_x)]
        planes = self.y[y1:y2, x1:x2], self.u[chroma], self.v[chroma]
        yuv = cv2.merge([resize_image(plane, size_wh) for plane in planes])
        return cv2.transform(yuv, _YUV_TO_BGR_MATRICES[self.full_range, self.bt709])


def rotate_frame(frame: Frame, degrees: int) -> Frame:
    """Returns `frame` rotated clockwise by `degrees`, a multiple of 90."""
    if not degrees % 360:
        return frame
    code = _ROTATE_CODES[degrees % 360]
    y, u, v = (cv2.rotate(plane, code) for plane in (frame.y, frame.u, frame.v))
    return replace(frame, y=y, u=u, v=v)
