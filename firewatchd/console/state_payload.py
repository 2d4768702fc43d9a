"""The JSON of /api/state and /api/stream."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from firewatchd.alarms.snapshot import CameraSnapshot, NodeSnapshot
from firewatchd.config.schedule import is_schedule_active
from firewatchd.core.output_status import OutputsStatus


def normalize_box(box: Sequence[float], resolution_wh: Sequence[int]) -> list[float]:
    """Converts an xyxy box in pixels to fractions of `resolution_wh`."""
    return [round(float(value / resolution_wh[index % 2]), 4) for index, value in enumerate(box)]


def build_state_payload(snapshot: NodeSnapshot, outputs: OutputsStatus) -> dict[str, Any]:
    now = time.time()
    return {
        "name": snapshot.config.node,
        "time": now,
        "timezone": snapshot.config.timezone,
        "node": snapshot.status.model_dump(),
        "watching": snapshot.is_progressing,
        "troubles": [fault.detail for fault in snapshot.faults.values()],
        "faults": [asdict(fault) for fault in snapshot.faults.values()],
        "journal_lost": snapshot.is_journal_lost,
        "cameras": [
            _build_camera_payload(camera_id, camera, now)
            for camera_id, camera in snapshot.cameras.items()
        ],
        "peers": [
            {
                "node": peer.node,
                "state": peer.state,
                "since": peer.since,
                "cameras": [{**status, "id": key} for key, status in peer.cameras.items()],
            }
            for peer in outputs.peers
        ],
        "destinations": [asdict(destination) for destination in outputs.destinations],
    }


def _build_camera_payload(camera_id: str, camera: CameraSnapshot, now: float) -> dict[str, Any]:
    result = camera.frame_result
    boxes = []
    if result:
        boxes = [
            {
                "hazard": detection.hazard,
                "stage": detection.stage,
                "confidence": float(detection.confidence),
                "box": normalize_box(detection.box, result.resolution_wh),
            }
            for detection in result.detections
        ]
    masks = camera.config.masks if camera.config else {}
    return camera.status.model_dump() | {
        "id": camera_id,
        "configured": camera.config is not None,
        "live": result is not None,
        "analyses": camera.analyzed_frame_count,
        "frame_time": now - camera.frame_age_seconds if camera.analyzed_frame_count else None,
        "boxes": boxes,
        "scheduled_masks": [
            name for name, mask in masks.items() if not is_schedule_active(mask.schedule, None)
        ],
    }
