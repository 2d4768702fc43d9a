"""The commissioning reports: monitor-only statistics and the walk test's record."""

import asyncio
import time
from pathlib import Path
from typing import Any

from aiohttp import web
from pydantic import BaseModel, Field

from firewatchd.alarms.monitor_report import read_monitor_report
from firewatchd.alarms.node_state import NodeState
from firewatchd.alarms.payloads import format_timestamp
from firewatchd.alarms.walk_test_record import read_walk_test_records
from firewatchd.console.validation import parse_query

MAX_IMAGES_PER_CAMERA = 24
_EVENT_PRIORITY = {"monitor_alarm": 2, "monitor_prealarm": 1}


class _ReportPeriod(BaseModel):
    hours: float = Field(default=24, gt=0, le=24 * 366)


def _build_monitor_report(state_dir: Path, since: str) -> list[dict[str, Any]]:
    """Keeps each camera's most severe events, newest first."""
    payload = []
    for report in read_monitor_report(state_dir, since=since):
        events = sorted(
            report.events,
            key=lambda event: (_EVENT_PRIORITY.get(event.type, 0), event.ts),
            reverse=True,
        )
        summaries = [
            event.model_dump(include={"id", "type", "ts"})
            for event in events[:MAX_IMAGES_PER_CAMERA]
        ]
        payload.append(report.model_dump(exclude={"events"}) | {"events": summaries})
    return payload


class ReportRoutes:
    def __init__(self, node_state: NodeState) -> None:
        self._node_state = node_state

    def get_routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/monitor_report", self._get_monitor_report),
            web.get("/api/walk_test", self._get_walk_test_record),
        ]

    async def _get_monitor_report(self, request: web.Request) -> web.Response:
        period = parse_query(request, _ReportPeriod)
        since = format_timestamp(time.time() - period.hours * 3600)
        state_dir = self._node_state.config.state_dir
        return web.json_response(await asyncio.to_thread(_build_monitor_report, state_dir, since))

    async def _get_walk_test_record(self, _: web.Request) -> web.Response:
        config = self._node_state.config
        records = await asyncio.to_thread(read_walk_test_records, config.state_dir, config.cameras)
        return web.json_response([record.model_dump() for record in records])
