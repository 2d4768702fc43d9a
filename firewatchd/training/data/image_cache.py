"""Labeled images, decoded once and kept in memory up to a size limit."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from firewatchd.core.frame import Pixels, resize_image
from firewatchd.datasets.image_file import read_image
from firewatchd.datasets.yolo_dataset import LabeledImage, read_yolo_dataset

MAX_CACHE_BYTES = 8 * 2**30


class ImageCache:
    """The images of YOLO data sets, reduced to at most `max_side` pixels.

    A directory that is listed twice appears twice in `images`, and is sampled twice as often.
    `split` and `default_split` are those of `read_yolo_dataset`.
    """

    def __init__(
        self,
        directories: Sequence[Path],
        max_side: int,
        split: str | None = None,
        default_split: str = "train",
    ) -> None:
        datasets = {
            directory: read_yolo_dataset(directory, split, default_split)
            for directory in set(directories)
        }
        self.images = [image for directory in directories for image in datasets[directory]]
        self._max_side = max_side
        self._cache: dict[Path, Pixels] = {}
        self._free_bytes = MAX_CACHE_BYTES
        # Decoding every file now reports a damaged one before the training starts.
        with ThreadPoolExecutor() as pool:
            list(pool.map(self._preload, dict.fromkeys(image.path for image in self.images)))

    def get_pixels(self, image: LabeledImage) -> Pixels:
        """Returns (height, width, 3) BGR, which the caller must not modify."""
        cached = self._cache.get(image.path)
        return self._read_reduced(image.path) if cached is None else cached

    def _preload(self, path: Path) -> None:
        bgr = self._read_reduced(path)
        self._free_bytes -= bgr.nbytes
        if self._free_bytes > 0:
            self._cache[path] = bgr

    def _read_reduced(self, path: Path) -> Pixels:
        bgr = read_image(path)
        height, width = bgr.shape[:2]
        scale = self._max_side / max(height, width)
        if scale >= 1:
            return bgr
        return resize_image(bgr, (max(round(width * scale), 1), max(round(height * scale), 1)))
