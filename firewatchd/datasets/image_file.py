"""Still images, recognized by their content."""

import re
from pathlib import Path

import cv2
import numpy as np
import pi_heif
from PIL import Image, ImageOps

from firewatchd.core.errors import UserError
from firewatchd.core.frame import Pixels

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".jpe", ".png", ".webp", ".bmp", ".tif", ".tiff"}
    | {".avif", ".heic", ".heif", ".jp2", ".ppm", ".pgm"}
)
MAX_IMAGE_BYTES = 256 << 20
MAX_IMAGE_PIXELS = 210_000_000
"""The largest phone cameras have 200 megapixels."""

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "AVIF", "HEIF", "GIF", "JPEG2000", "PPM")
_ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
_JPEG_BOUNDARY = re.compile(rb"\xff\xd9[\x00\xff\r\n]{0,64}\xff\xd8\xff")
_MJPEG_PROBE_BYTES = 16 << 20
_MAX_EMBEDDED_JPEGS = 3
"""A photograph may be followed by previews and a gain map. More images make a Motion JPEG."""
# Pillow's plugins raise all of these for damaged data.
_DECODE_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError)

pi_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # `read_image` has its own limit.


def is_still_image(path: Path) -> bool:
    """Whether the content of `path` is one image, and not an animation or a Motion JPEG."""
    try:
        if path.stat().st_size > MAX_IMAGE_BYTES:  # Pillow would search all of it for a marker.
            return False
        with Image.open(path, formats=_FORMATS) as image:
            if image.format in _ANIMATED_FORMATS:
                return not getattr(image, "is_animated", False)
            return image.format != "JPEG" or not _is_motion_jpeg(path)
    except _DECODE_ERRORS:
        return False


def check_image_size(path: Path) -> None:
    """Raises UserError if the file is larger than MAX_IMAGE_BYTES, and OSError as usual."""
    if path.stat().st_size > MAX_IMAGE_BYTES:
        raise UserError(f"{path}: an image file is limited to {MAX_IMAGE_BYTES >> 20} MB")


def read_image(path: Path) -> Pixels:
    """Returns (height, width, 3) BGR, rotated as the file's EXIF orientation says."""
    try:
        check_image_size(path)
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise UserError(f"{path}: an image is limited to {MAX_IMAGE_PIXELS:,} pixels")
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith("I"):  # `convert` would clip 16-bit gray levels at 255.
                return cv2.cvtColor((np.asarray(image) >> 8).astype(np.uint8), cv2.COLOR_GRAY2BGR)
            rgb_image = image if image.mode == "RGB" else image.convert("RGB")
            return cv2.cvtColor(np.asarray(rgb_image), cv2.COLOR_RGB2BGR)
    except _DECODE_ERRORS as error:
        reason = getattr(error, "strerror", None) or "this image is empty or damaged"
        raise UserError(f"{path}: {reason}") from None


def _is_motion_jpeg(path: Path) -> bool:
    with path.open("rb") as file:
        boundary_count = len(_JPEG_BOUNDARY.findall(file.read(_MJPEG_PROBE_BYTES)))
    return boundary_count > (_MAX_EMBEDDED_JPEGS if path.suffix.lower() in IMAGE_SUFFIXES else 0)
