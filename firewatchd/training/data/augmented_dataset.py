"""Augmented training samples: whole images, mosaics and zoomed crops, with pasted objects.

A sample's labels are rows of x1, y1, x2, y2, hazard index and `LabelKind`.
"""

from enum import IntEnum
from random import Random

import cv2
import numpy as np
from numpy.typing import NDArray

from firewatchd.core.detections import FLAME, SMOKE, compute_box_areas
from firewatchd.core.frame import Pixels, Region, resize_image
from firewatchd.core.results import HAZARDS
from firewatchd.datasets.camera_simulation import sample_log_uniform, simulate_camera
from firewatchd.datasets.yolo_dataset import LabeledImage
from firewatchd.training.data.copy_paste import extract_patch, paste_patch, sample_salient_point
from firewatchd.training.data.image_cache import ImageCache
from firewatchd.training.data.synthetic_objects import draw_fog, draw_light, draw_plume

MAX_LABEL_COUNT = 32
MOSAIC_FRACTION, ZOOM_FRACTION = 0.3, 0.17
ROTATION_FRACTION = 0.1
"""Rotated by a multiple of 90 degrees, as corridor-mode, fisheye and ceiling cameras are."""
PLUME_FRACTION, FOG_FRACTION = 0.15, 0.08
"""Of the samples that have no label."""

Labels = NDArray[np.float32]
LabelRows = list[list[float]]


class LabelKind(IntEnum):
    PADDING = 0
    POSITIVE = 1
    IGNORED = 2
    """The hazard is unlabeled inside this box, so its loss is masked there."""


class AugmentedDataset:
    """An infinite data set of `image_size` x `image_size` samples, indexed by a random seed."""

    def __init__(self, cache: ImageCache, image_size: int) -> None:
        self._cache, self._image_size = cache, image_size
        self._flame_images = [image for image in cache.images if FLAME in image.ground_truth.hazard]
        self._negative_images = [
            image
            for image in cache.images
            if FLAME in image.labeled_hazards and not len(image.ground_truth)
        ]

    def __getitem__(self, seed: int) -> tuple[Pixels, Labels]:
        """Returns (image_size, image_size, 3) BGR and (MAX_LABEL_COUNT, 6) labels."""
        rng, size = Random(seed), self._image_size
        canvas = np.full((size, size, 3), rng.randrange(160), np.uint8)
        rows = self._draw_layout(canvas, rng)
        rows += self._add_objects(canvas, is_negative=not rows, rng=rng)
        rows = sorted(rows, key=lambda row: -row[5])[:MAX_LABEL_COUNT]
        labels = np.zeros((MAX_LABEL_COUNT, 6), np.float32)
        labels[: len(rows)] = np.reshape(rows, (-1, 6))
        for _ in range(rng.randint(1, 3) if rng.random() < ROTATION_FRACTION else 0):
            canvas = cv2.rotate(canvas, cv2.ROTATE_90_CLOCKWISE)
            x1, y1, x2, y2 = labels[: len(rows), :4].T
            labels[: len(rows), :4] = np.column_stack([size - y2, x1, size - y1, x2])
        is_flame = (labels[:, 4] == FLAME) & (labels[:, 5] == LabelKind.POSITIVE)
        return simulate_camera(canvas, labels[is_flame, :4], rng), labels

    def _draw_layout(self, canvas: Pixels, rng: Random) -> LabelRows:
        size, layout = self._image_size, rng.random()
        if layout >= MOSAIC_FRACTION:
            zoom_range = (1.5, 4.0) if layout < MOSAIC_FRACTION + ZOOM_FRACTION else (0.75, 1.25)
            return self._draw_image(canvas, (0, 0, size, size), zoom_range, rng)
        x, y = (round(size * rng.uniform(0.3, 0.7)) for _ in range(2))
        rows = []
        for quadrant in (0, 0, x, y), (x, 0, size, y), (0, y, x, size), (x, y, size, size):
            rows += self._draw_image(canvas, quadrant, (0.7, 1.6), rng)
        return rows

    def _draw_image(
        self, canvas: Pixels, region: Region, zoom_range: tuple[float, float], rng: Random
    ) -> LabelRows:
        """Draws a random image into `region` of `canvas`, and returns its labels."""
        image = rng.choice(self._cache.images)
        bgr = self._cache.get_pixels(image)
        region_wh = np.subtract(region[2:], region[:2])
        source_wh = np.array(bgr.shape[1::-1])
        # Many data sets squeeze wide images into squares, so widening is sampled more often.
        stretch = sample_log_uniform(rng, 0.85, 1.5 if rng.random() < 0.4 else 1.15) ** 0.5
        target_wh = source_wh * region_wh.max() / source_wh.max()
        target_wh *= sample_log_uniform(rng, *zoom_range) * np.array([stretch, 1 / stretch])
        offset = (region_wh - target_wh) * (rng.random(), rng.random())
        if zoom_range[0] > 1:
            anchor = region_wh * (rng.uniform(0.2, 0.8), rng.uniform(0.2, 0.8))
            zoom_center = _sample_zoom_center(bgr, image, rng) * target_wh
            offset = np.clip(anchor - zoom_center, region_wh - target_wh, 0)
        if rng.random() < 0.5:  # A negative width flips the image horizontally.
            offset[0], target_wh[0] = region_wh[0] - offset[0], -target_wh[0]
        while (source_wh >= 1.7 * abs(target_wh)).all():  # warpAffine does not antialias.
            source_wh = source_wh // 2
            bgr = resize_image(bgr, tuple(source_wh))
        scale = target_wh / source_wh
        matrix = np.column_stack([np.diag(scale), offset + (scale - 1) / 2])
        destination = canvas[region[1] : region[3], region[0] : region[2]]
        cv2.warpAffine(
            bgr, matrix, tuple(region_wh), destination, borderMode=cv2.BORDER_TRANSPARENT
        )

        corners = np.sort(image.ground_truth.xyxy.reshape(-1, 2, 2) * target_wh + offset, axis=1)
        clipped_boxes = (np.clip(corners, 0, region_wh) + region[:2]).reshape(-1, 4)
        visible_area = compute_box_areas(clipped_boxes)
        is_visible = visible_area > 0.25 * compute_box_areas(corners.reshape(-1, 4))
        is_visible |= visible_area > 0.3 * region_wh.prod()
        kinds = np.where(is_visible & (visible_area > 16), LabelKind.POSITIVE, LabelKind.IGNORED)
        rows = np.column_stack([clipped_boxes, image.ground_truth.hazard, kinds])[visible_area > 0]
        unlabeled_hazards = set(range(len(HAZARDS))) - image.labeled_hazards
        return rows.tolist() + [
            [*region, hazard, LabelKind.IGNORED] for hazard in unlabeled_hazards
        ]

    def _add_objects(self, canvas: Pixels, is_negative: bool, rng: Random) -> LabelRows:
        """Adds plumes, fog, lights, hard negatives and small flames, and returns their labels."""
        rows: LabelRows = []
        if is_negative and rng.random() < PLUME_FRACTION and (box := draw_plume(canvas, rng)):
            rows.append([*box, SMOKE, LabelKind.POSITIVE])
        elif is_negative and rng.random() < FOG_FRACTION:
            draw_fog(canvas, rng)
        if rng.random() >= (0.55 if is_negative else 0.1):
            return rows
        for _ in range(rng.choice([0, 0, 1, 2, 3])):
            draw_light(canvas, rng)
        self._paste_patches(canvas, self._negative_images, rng)
        flame_boxes = self._paste_patches(canvas, self._flame_images, rng)
        return rows + [[*box, FLAME, LabelKind.POSITIVE] for box in flame_boxes]

    def _paste_patches(
        self, canvas: Pixels, source_images: list[LabeledImage], rng: Random
    ) -> list[Region]:
        boxes = []
        for image in rng.choices(source_images, k=rng.randint(0, 3)) if source_images else ():
            patch = extract_patch(self._cache.get_pixels(image), image, rng)
            if patch is not None and (box := paste_patch(canvas, patch, rng)):
                boxes.append(box)
        return boxes


def _sample_zoom_center(bgr: Pixels, image: LabeledImage, rng: Random) -> np.ndarray:
    """Returns a normalized xy: the center of the smallest box, or a salient point."""
    if not len(image.ground_truth) or rng.random() < 0.25:
        return np.array(sample_salient_point(bgr, rng))
    return (
        image.ground_truth.xyxy[compute_box_areas(image.ground_truth.xyxy).argmin()]
        .reshape(2, 2)
        .mean(0)
    )
