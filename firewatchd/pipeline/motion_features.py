"""Statistics of how a track's pixels change over time. They use no model's score.

None of them depends on which way is up, so a camera on its side gives the same values.
"""

import cv2
import numpy as np

from firewatchd.core.frame import Pixels
from firewatchd.pipeline.registration import Planes, RigidModel, blur_planes, register_crops
from firewatchd.pipeline.track_sequence import TrackSequence

MIN_OBSERVATION_COUNT = 3
MAX_OBSERVATION_COUNT = 14
MARGIN = 7
"""Pixels on each side of a crop that show only the surroundings."""

Features = dict[str, float]

_SIDE = 48 - 2 * MARGIN
_INNER = np.s_[:, MARGIN:-MARGIN, MARGIN:-MARGIN]
_POINTS = np.mgrid[-1 : 1 : _SIDE * 1j, -1 : 1 : _SIDE * 1j].reshape(2, -1).T.astype(np.float32)
_CENTER_WEIGHTS = (1.05 - np.hypot(*_POINTS.T) ** 3).clip(0.02, 1).reshape(_SIDE, _SIDE)
_IS_BORDER = np.pad(np.zeros((_SIDE, _SIDE), bool), MARGIN, constant_values=True)


def compute_motion_features(sequence: TrackSequence) -> Features:
    """Returns named, finite statistics of a sequence of at least MIN_OBSERVATION_COUNT."""
    features = _describe_boxes(sequence)
    crops, shifts = register_crops(sequence.crops, sequence.windows)
    blue, green, red = np.moveaxis(crops, 3, 0).astype(np.float32, order="C")
    green = blur_planes(green, 0.9)  # Red is clipped inside a flame. Green still shows its tongues.
    heat = (red + 0.3 * (green - blue))[_INNER]
    low, high = np.percentile(heat[:, ::2, ::2], [40, 97]).tolist()
    masks = ((heat - low) / (high - low + 8) * 2.5 - 1.25).clip(0, 1)
    cores = ((heat - low) / (high - low + 8) * 6 - 4.5).clip(0, 1)
    hot_weights = (cv2.GaussianBlur(masks.mean(0), (0, 0), 2.5) + 0.02) * _CENTER_WEIGHTS
    deviations = green - np.median(green, 0)

    features |= {
        "count": len(sequence),
        "interval": np.median(np.diff(sequence.times)),
        "shift": np.median(np.hypot(*np.diff(shifts, axis=0).T)),
    }
    for name, planes, weights, noise_level in (
        ("intensity", green[_INNER], hot_weights, 3),
        ("detail", (green - blur_planes(green, 2.5))[_INNER], hot_weights, 1.5),
        ("outline", blur_planes(128 * cores, 0.8), _CENTER_WEIGHTS, 3),
        ("deviation", deviations[_INNER], _CENTER_WEIGHTS, 1),
    ):
        features |= _add_prefix(name, _describe_residuals(RigidModel(planes, weights, noise_level)))
    features |= _add_prefix("mask", _describe_masks(masks * _CENTER_WEIGHTS))
    features |= _add_prefix("core", _describe_masks(cores * _CENTER_WEIGHTS))
    features |= _describe_variation(green, hot_weights, masks)
    features |= _describe_appearance(crops, heat, hot_weights)
    return {name: float(value) for name, value in features.items()}


def _add_prefix(prefix: str, features: Features) -> Features:
    return {f"{prefix}_{name}": value for name, value in features.items()}


def _get_quartiles(values: np.ndarray) -> tuple[float, float, float]:
    ordered, last = sorted(values.tolist()), len(values) - 1
    return ordered[last // 4], (ordered[last // 2] + ordered[-last // 2]) / 2, ordered[~(last // 4)]


def _correlate(first: np.ndarray, second: np.ndarray) -> float:
    first, second = first - first.mean(), second - second.mean()
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-3))


def compute_travel(sequence: TrackSequence) -> float:
    """Returns the box's speed in its own size per second, with or without the camera's motion.

    Only a move of both opposite edges counts: a fire that spreads moves one.
    """
    third, boxes, times = max(len(sequence) // 3, 1), sequence.boxes, sequence.times
    size = np.sqrt(np.median((boxes[:, 2:] - boxes[:, :2]).prod(1))) + 1
    distances = []
    for path in (boxes, boxes - np.tile(sequence.camera_offsets, 2)):
        near, far = (np.median(path[-third:], 0) - np.median(path[:third], 0)).reshape(2, 2)
        distances.append(np.hypot(*np.minimum(abs(near), abs(far)) * (near * far > 0)))
    return float(min(distances) / size / max(times[-third:].mean() - times[:third].mean(), 0.1))


def _describe_boxes(sequence: TrackSequence) -> Features:
    size = np.sqrt((sequence.windows[:, 2:] - sequence.windows[:, :2]).prod(1)).mean()
    # Below the crop's size, compression artifacts are enlarged with the subject.
    return {"travel": compute_travel(sequence), "window_size": min(size, 48)}


def _describe_residuals(model: RigidModel) -> Features:
    """A flame resembles no earlier frame; a periodic or briefly occluded object resembles some."""
    errors, count = model.errors, len(model.errors)
    low, middle, high = _get_quartiles(errors.diagonal(1))
    best_low, best, _ = _get_quartiles((errors + 9 * np.eye(count)).min(0))
    distant = _get_quartiles(errors[np.triu_indices(count, min(3, count - 1))])
    maps = abs(model.get_consecutive_residuals())
    mean_map = maps.mean(0) + 1e-6
    similarities = maps @ mean_map / (np.linalg.norm(maps, axis=1) + 1e-6)
    return {
        "contrast": _get_quartiles(model.contrasts)[1],
        "contrast_variation": model.contrasts.std() / (model.contrasts.mean() + 1),
        "next_low": low,
        "next": middle,
        "next_spread": (high - low) / (middle + 0.01),
        "best_low": best_low,
        "best": best,
        "best_ratio": best / (middle + 0.01),
        "distant_low": distant[0],
        "distant_ratio": distant[1] / (middle + 0.01),
        "map_similarity": similarities.mean() / np.linalg.norm(mean_map),
        "map_coverage": mean_map.mean() ** 2 / (mean_map**2).mean(),
    }


def _describe_masks(masks: Planes) -> Features:
    """A flame's bright region keeps its base, and changes its area and its far end."""
    flat = masks.reshape(len(masks), -1) + 1e-6
    areas = flat.sum(1)
    centroids = flat @ _POINTS / areas[:, None]
    offsets = _POINTS - centroids.mean(0)
    mean_mask, activity = flat.mean(0), abs(np.diff(flat, axis=0)).mean(0) + 1e-6
    minor, major = np.linalg.eigvalsh((offsets.T * mean_mask) @ offsets / mean_mask.sum()) + 1e-4
    steps = np.diff(centroids, axis=0)
    overlaps = np.minimum(flat[1:], flat[:-1]).sum(1) / np.maximum(flat[1:], flat[:-1]).sum(1)
    perimeters = np.hypot(np.diff(masks, axis=1)[..., 1:], np.diff(masks, axis=2)[:, 1:]).sum(
        (1, 2)
    )
    roughness = perimeters / np.sqrt(areas + 1)
    log_areas = np.log(areas + 3)
    area_steps = _get_quartiles(abs(np.diff(log_areas)))
    return {
        "area": areas.mean(),
        "area_variation": log_areas.std(),
        "area_step_low": area_steps[0],
        "area_step": area_steps[1],
        "area_trend": abs(_correlate(log_areas, np.arange(len(areas)))),
        "overlap": _get_quartiles(overlaps)[1],
        "persistence": flat.min(0).sum() / areas.mean(),
        "envelope": areas.mean() / flat.max(0).sum(),
        "elongation": np.sqrt(major / minor),
        "roughness": roughness.mean(),
        "roughness_variation": roughness.std() / (roughness.mean() + 0.1),
        "centroid_step": _get_quartiles(np.hypot(*steps.T))[1] / np.sqrt(major),
        "centroid_momentum": np.vdot(steps[1:], steps[:-1]) / (np.vdot(steps, steps) + 1e-5),
        "activity_offset": np.hypot(*activity @ offsets / activity.sum()) / np.sqrt(major),
    }


def _describe_variation(green: Planes, hot_weights: Planes, masks: Planes) -> Features:
    """Compares the subject's variation with its surroundings', and counts its independent modes."""
    count, weights = len(green), (hot_weights / hot_weights.sum()).ravel()
    inner, border = green[_INNER].reshape(count, -1), green[:, _IS_BORDER]
    inner_steps, border_steps = np.diff(inner, axis=0), np.diff(border, axis=0)
    border_levels = border.mean(1)
    border_steps -= np.diff(border_levels)[:, None]
    inner_change = _get_quartiles(abs(inner_steps) @ weights)[1]
    border_change = _get_quartiles(abs(border_steps).mean(1))[1]
    centered = (inner - inner.mean(0)) * np.sqrt(weights)
    modes = np.linalg.eigvalsh(centered @ centered.T)[::-1].clip(0) + 1e-3
    total = modes.sum()
    deviation = inner.std(0)
    inner_drift, border_drift = (abs(part[-1] - part[0]) for part in (inner, border))
    edges = abs(np.diff(inner[[0, -1]], axis=1)).mean(1) + 0.2
    return {
        "inner_change": inner_change,
        "border_change": border_change,
        "change_ratio": inner_change / (border_change + 0.3),
        "deviation_ratio": deviation.mean() / (border.std(0).mean() + 0.3),
        "drift_ratio": inner_drift.mean() / (border_drift.mean() + 0.3),
        "first_mode": modes[0] / total,
        "second_mode": modes[1] / total,
        "third_mode": modes[2] / total,
        "smoothness": (inner_steps**2).mean(0) @ weights / (total / count + 0.1),
        "step_coherence": abs(inner_steps @ weights).sum()
        / (abs(inner_steps) @ weights + 0.1).sum(),
        "skewness": ((inner - inner.mean(0)) ** 3).mean(0) @ weights / (deviation**3 @ weights + 1),
        "heat_activity": _correlate(deviation, masks.mean(0).ravel()),
        "border_flicker": _get_quartiles(abs(np.diff(np.log(border_levels + 10))))[1],
        "illumination": _correlate(np.diff(border_levels), np.diff(masks.sum((1, 2)))),
        "edge_trend": np.log(edges[1] / edges[0]),
    }


def _describe_appearance(crops: Pixels, heat: Planes, hot_weights: Planes) -> Features:
    weights = (hot_weights / hot_weights.sum()).ravel()
    blue, green, red = weights @ crops[_INNER].mean(0).reshape(-1, 3)
    return {
        "warmth": (red - blue) / (red + 20),
        "redness": (red - green) / (red + 20),
        "saturation": (heat > 240).mean(0).ravel() @ weights,
    }
