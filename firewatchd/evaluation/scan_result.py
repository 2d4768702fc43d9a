"""What a scan found in one file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from firewatchd.core.results import HazardDetection


@dataclass(frozen=True, slots=True)
class ScanResult:
    path: Path
    kind: Literal["image", "video", "error"]
    detections: list[tuple[float, HazardDetection]] = field(default_factory=list)
    """An image's detections, or a video's first alarm of each hazard, each with its second."""
    seconds: float = 0.0
    size_wh: tuple[int, int] = (0, 0)
    error: str = ""
    faults: dict[str, float] = field(default_factory=dict)
    """The second at which each fault first held, by reason."""
    track_indices: dict[str, int] = field(default_factory=dict)
    """In a file with several video tracks, the track of each hazard's alarm, from 0."""

    def to_json(self) -> dict[str, Any]:
        """Returns the object that `scan --json` prints."""
        result: dict[str, Any] = {"file": str(self.path), "kind": self.kind}
        if self.kind == "image":
            return result | {"detections": [self._describe(item) for _, item in self.detections]}
        if self.kind == "error":
            result["error"] = self.error
        if self.kind == "video" or self.detections:
            result["seconds"] = round(self.seconds, 2)
            result["alarms"] = [
                {"t": round(t, 2)} | self._describe(detection) for t, detection in self.detections
            ]
        return result | ({"faults": self.faults} if self.faults else {})

    def _describe(self, detection: HazardDetection) -> dict[str, Any]:
        fields = {
            "hazard": detection.hazard,
            "confidence": detection.confidence,
            "box": detection.box,
            "zone": detection.zone,
            "description": detection.description,
            "track": self.track_indices.get(detection.hazard),
        }
        return {key: value for key, value in fields.items() if value is not None}
