"""Enforces the evidence limits periodically, outside the event loop."""

import asyncio
import logging

from firewatchd.alarms.node_state import NodeState

log = logging.getLogger(__name__)

MIN_INTERVAL_SECONDS = 5.0
MAX_INTERVAL_SECONDS = 600.0


class EvidencePruner:
    def __init__(self, node_state: NodeState) -> None:
        self._node_state = node_state
        self._due_at = 0.0

    def request_pruning(self) -> None:
        """Makes the next pass start within MIN_INTERVAL_SECONDS."""
        self._due_at = 0.0

    async def run(self) -> None:
        node_state = self._node_state
        while True:
            if node_state.clock() >= self._due_at:
                interval_seconds = min(
                    node_state.config.evidence.max_age / 10, MAX_INTERVAL_SECONDS
                )
                self._due_at = node_state.clock() + interval_seconds
                cameras = node_state.get_snapshot().cameras.values()
                latched_ids = {each for camera in cameras for each in camera.evidence_ids}
                try:
                    await asyncio.to_thread(node_state.evidence.prune_files, latched_ids)
                except OSError as error:
                    log.error("cannot prune the evidence: %s", error)
            await asyncio.sleep(MIN_INTERVAL_SECONDS)
