"""Reports a fire once, although each of its fragments may have a track."""

from collections.abc import Iterable
from dataclasses import replace

from firewatchd.core.results import HazardDetection


def merge_overlapping_detections(detections: Iterable[HazardDetection]) -> list[HazardDetection]:
    """Returns alarms first, then by confidence. A box absorbs the later ones that it overlaps.

    Detections of different hazards or zones are never merged.
    """
    merged: list[HazardDetection] = []
    for detection in sorted(detections, key=lambda each: (each.stage != "alarm", -each.confidence)):
        x1, y1, x2, y2 = detection.box
        for index, kept in enumerate(merged):
            left, top, right, bottom = kept.box
            overlaps = max(x1, left) < min(x2, right) and max(y1, top) < min(y2, bottom)
            if overlaps and (kept.hazard, kept.zone) == (detection.hazard, detection.zone):
                union = min(x1, left), min(y1, top), max(x2, right), max(y2, bottom)
                merged[index] = replace(kept, box=union)
                break
        else:
            merged.append(detection)
    return merged
