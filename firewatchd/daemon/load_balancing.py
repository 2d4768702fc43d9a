"""Decides how many analysis workers run, and which camera moves between them. Pure functions."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

CAMERAS_PER_INITIAL_WORKER = 3
BUSY_UTILIZATION = 0.6
"""Above this fraction of its time, a worker has too little reserve for a new fire."""
MIN_UTILIZATION_GAP = 0.25
"""A move discards the camera's background model and suppressed tracks, so it must gain this."""

WorkerLoads = Sequence[Mapping[str, float]]
"""For each worker, the fraction of its time that each of its cameras takes."""


@dataclass(frozen=True, slots=True)
class CameraMove:
    camera_id: str
    worker_index: int


def compute_worker_limits(
    workers: int | Literal["auto"], camera_count: int, core_count: int
) -> tuple[int, int]:
    """Returns the initial and the largest number of workers for the `workers` setting."""
    if workers != "auto":
        count = max(1, min(workers, camera_count))
        return count, count
    max_count = max(1, min(core_count, camera_count))
    return max(1, min(max_count, math.ceil(camera_count / CAMERAS_PER_INITIAL_WORKER))), max_count


def select_worker(loads: WorkerLoads) -> int:
    """Returns the index of the worker for a new camera. A load of 0 counts as the mean load."""
    measured = [load for cameras in loads for load in cameras.values() if load]
    mean_load = sum(measured) / len(measured) if measured else 1.0
    totals = [sum(load or mean_load for load in cameras.values()) for cameras in loads]
    return totals.index(min(totals))


def needs_another_worker(loads: WorkerLoads) -> bool:
    """Whether a worker with several cameras is busy, and no other worker can relieve it."""
    totals = [sum(cameras.values()) for cameras in loads]
    return any(
        len(cameras) > 1 and BUSY_UTILIZATION < total < min(totals) + MIN_UTILIZATION_GAP
        for cameras, total in zip(loads, totals, strict=True)
    )


def plan_moves(loads: WorkerLoads, movable_ids: Collection[str]) -> list[CameraMove]:
    """Returns the moves from busy workers to the least busy one. Each reduces their imbalance."""
    remaining = [dict(cameras) for cameras in loads]
    moves: list[CameraMove] = []
    unmoved_ids = set(movable_ids)
    while True:
        totals = [sum(cameras.values()) for cameras in remaining]
        target = totals.index(min(totals))
        candidates = [
            (total, load, camera_id, source)
            for source, total in enumerate(totals)
            if total > max(BUSY_UTILIZATION, totals[target] + MIN_UTILIZATION_GAP)
            for camera_id, load in remaining[source].items()
            if camera_id in unmoved_ids and 0 < load <= (total - totals[target]) * 0.75
        ]
        if not candidates:
            return moves
        _, _, camera_id, source = max(candidates)
        remaining[target][camera_id] = remaining[source].pop(camera_id)
        unmoved_ids.remove(camera_id)
        moves.append(CameraMove(camera_id, target))
