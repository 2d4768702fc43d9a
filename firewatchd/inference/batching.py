"""Combines the inference requests of several clients into batches. It reads no clock."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from firewatchd.inference.backend import InferenceSession, Tensor
from firewatchd.inference.onnx_backend import MAX_GPU_BATCH_SIZE

BATCH_DEADLINE_SECONDS = 0.003


@dataclass(frozen=True, slots=True, eq=False)
class InferenceRequest[Client]:
    client: Client
    session: InferenceSession
    batch: Tensor
    received_at: float


@dataclass(slots=True)
class RequestBatcher[Client]:
    """Groups requests by session and input shape. Each client has one request at a time."""

    deadline_seconds: float = BATCH_DEADLINE_SECONDS
    max_batch_size: int = MAX_GPU_BATCH_SIZE
    _groups: dict[object, list[InferenceRequest[Client]]] = field(default_factory=dict)
    """In the order of each group's first request."""

    def add_request(self, request: InferenceRequest[Client]) -> None:
        key = (id(request.session), request.batch.shape[1:], request.batch.dtype)
        self._groups.setdefault(key, []).append(request)

    def get_next_deadline(self) -> float | None:
        """Returns the time at which the oldest request must run, or None if there is none."""
        oldest_group = next(iter(self._groups.values()), None)
        return oldest_group[0].received_at + self.deadline_seconds if oldest_group else None

    def pop_ready_group(self, now: float, client_count: int) -> list[InferenceRequest[Client]]:
        """Returns the requests to run together now; empty if all should wait.

        A group is ready at its deadline, when it is full, or when all `client_count` clients
        are waiting, since no further request can then arrive.
        """
        all_clients_wait = sum(map(len, self._groups.values())) >= client_count
        for key, group in self._groups.items():
            is_due = now >= group[0].received_at + self.deadline_seconds
            is_full = sum(len(request.batch) for request in group) >= self.max_batch_size
            if all_clients_wait or is_due or is_full:
                return self._groups.pop(key)
        return []


def run_request_group[Client](group: Sequence[InferenceRequest[Client]]) -> list[list[Tensor]]:
    """Runs a group as one batch. Returns each request's rows of every output."""
    outputs = group[0].session.run_batch(np.concatenate([request.batch for request in group]))
    boundaries = np.cumsum([len(request.batch) for request in group])[:-1]
    split_outputs = [np.split(output, boundaries) for output in outputs]
    return [list(rows) for rows in zip(*split_outputs, strict=True)]
