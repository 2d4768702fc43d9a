"""The journal's events and incidents, and the evidence of alarms, read off the event loop."""

import asyncio
import io
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Annotated, Any, TextIO
from zoneinfo import ZoneInfo

from aiohttp import web
from pydantic import BaseModel, Field

from firewatchd.alarms.export import write_csv
from firewatchd.alarms.incidents import Incident, read_incidents, write_incident_csv
from firewatchd.alarms.journal.database import read_camera_ids, read_events
from firewatchd.alarms.node_state import NodeState
from firewatchd.alarms.payloads import Event, format_timestamp
from firewatchd.console.state_payload import normalize_box
from firewatchd.console.validation import parse_query

MAX_LISTED_ROWS = 500

_Date = Annotated[date, Field(ge=date(1970, 1, 2), le=date(9998, 1, 1))]


class _HistoryFilter(BaseModel):
    """The query parameters that events and incidents share. Both dates are inclusive."""

    camera: str | None = None
    first_date: _Date | None = Field(default=None, alias="from")
    last_date: _Date | None = Field(default=None, alias="to")
    timezone: ZoneInfo | None = None


class HistoryRoutes:
    def __init__(self, node_state: NodeState) -> None:
        self._node_state = node_state
        self._export_lock = asyncio.Lock()

    def get_routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/cameras", self._list_camera_ids),
            web.get("/api/events", self._list_events),
            web.get("/api/events.csv", self._export_events),
            web.get("/api/incidents", self._list_incidents),
            web.get("/api/incidents.csv", self._export_incidents),
            web.get("/api/evidence", self._describe_evidence),
            web.get("/evidence/{id:[0-9a-f-]{1,64}}.{suffix:jpg|mp4}", self._get_evidence_file),
        ]

    def _parse_filter(self, request: web.Request) -> tuple[dict[str, Any], tzinfo | None]:
        """Returns the journal query's `camera`, `since` and `until`, and the time zone."""
        query = parse_query(request, _HistoryFilter)
        zone_info = query.timezone or self._node_state.config.zone_info

        def format_midnight(day: date) -> str:
            return format_timestamp(datetime.combine(day, time.min, zone_info).timestamp())

        since = query.first_date and format_midnight(query.first_date)
        until = query.last_date and format_midnight(query.last_date + timedelta(days=1))
        return {"camera": query.camera, "since": since, "until": until}, zone_info

    def _read_events(self, request: web.Request, limit: int | None) -> list[Event]:
        return read_events(
            self._node_state.config.state_dir,
            **self._parse_filter(request)[0],
            types=request.query.getall("type", []),
            id=request.query.get("id"),
            limit=limit,
        )

    def _read_incidents(self, request: web.Request, limit: int | None) -> list[Incident]:
        return read_incidents(
            self._node_state.config.state_dir,
            **self._parse_filter(request)[0],
            kinds=request.query.getall("kind", []),
            limit=limit,
        )

    async def _list_camera_ids(self, _: web.Request) -> web.Response:
        """Includes the ids in the journal of cameras that were since renamed or removed."""
        config = self._node_state.config
        journal_ids = await asyncio.to_thread(read_camera_ids, config.state_dir)
        return web.json_response(sorted({*config.cameras, *journal_ids}))

    async def _list_events(self, request: web.Request) -> web.Response:
        events = await asyncio.to_thread(self._read_events, request, MAX_LISTED_ROWS)
        return web.json_response([event.model_dump(exclude_unset=True) for event in events[::-1]])

    async def _list_incidents(self, request: web.Request) -> web.Response:
        incidents = await asyncio.to_thread(self._read_incidents, request, MAX_LISTED_ROWS)
        return web.json_response([incident.model_dump() for incident in incidents[::-1]])

    async def _export_events(self, request: web.Request) -> web.Response:
        return await self._export_csv(
            "events", lambda file: write_csv(self._read_events(request, None), file)
        )

    async def _export_incidents(self, request: web.Request) -> web.Response:
        _, zone_info = self._parse_filter(request)
        return await self._export_csv(
            "incidents",
            lambda file: write_incident_csv(self._read_incidents(request, None), file, zone_info),
        )

    async def _export_csv(self, name: str, write_rows: Callable[[TextIO], None]) -> web.Response:
        async with self._export_lock:
            await asyncio.to_thread(write_rows, buffer := io.StringIO())
        return web.Response(
            # Without the byte order mark, Excel decodes names in the system's code page.
            body=buffer.getvalue().encode("utf-8-sig"),
            content_type="text/csv",
            charset="utf-8",
            headers={"Content-Disposition": f'attachment; filename="firewatchd-{name}.csv"'},
        )

    def _read_evidence(self, event_id: str) -> dict[str, Any] | None:
        state_dir = self._node_state.config.state_dir
        event = next(iter(read_events(state_dir, id=event_id)), None)
        if not event:
            return None
        escalations = read_events(
            state_dir, camera=event.camera, types=["escalation"], since=event.ts
        )
        return {
            "event": event.model_dump(exclude_unset=True),
            "clip": self._node_state.evidence.get_clip_status(event),
            "box": event.box and event.resolution and normalize_box(event.box, event.resolution),
            "escalations": [
                escalation.model_dump(exclude_unset=True)
                for escalation in escalations
                if escalation.alarm_id == event_id and escalation.snapshot
            ],
        }

    async def _describe_evidence(self, request: web.Request) -> web.Response:
        evidence = await asyncio.to_thread(self._read_evidence, request.query.get("id", ""))
        if not evidence:
            raise web.HTTPNotFound(text="That event is not in the journal.")
        return web.json_response(evidence)

    async def _get_evidence_file(self, request: web.Request) -> web.StreamResponse:
        evidence, event_id = self._node_state.evidence, request.match_info["id"]
        if request.match_info["suffix"] == "jpg":
            return web.FileResponse(evidence.get_snapshot_path(event_id))
        return web.FileResponse(evidence.get_clip_path(event_id))
