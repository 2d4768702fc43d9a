"""The zone editor's routes. They serve the regions in force, and save only what takes effect."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from aiohttp import web

from firewatchd.alarms.node_state import NodeState
from firewatchd.config.region_editor import (
    CameraRegions,
    PreviousNames,
    read_regions,
    save_regions,
)
from firewatchd.config.secrets import redact_secrets
from firewatchd.console.authentication import describe_sender, has_role, require_role
from firewatchd.console.validation import parse_body
from firewatchd.core.errors import UserError


class _SaveRequest(CameraRegions):
    camera: str
    revision: str
    previous_names: PreviousNames | None = None


class RegionRoutes:
    def __init__(
        self,
        node_state: NodeState,
        config_path: Path,
        reload_config: Callable[[], Awaitable[str | None]],
    ) -> None:
        self._node_state = node_state
        self._config_path = config_path
        self._reload_config = reload_config
        self._config_lock = asyncio.Lock()
        """Held from a save until its reload ends, while the file is ahead of what is in force."""

    def get_routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/areas", self._get_regions),
            web.post("/api/areas", self._save_regions),
            web.post("/api/reload", self._reload),
        ]

    async def _get_regions(self, request: web.Request) -> web.Response:
        camera_id = request.query.get("camera", "")
        async with self._config_lock:
            regions = CameraRegions.from_config(self._node_state.config, camera_id)
            revision = regions.compute_revision()
            file_problem = None
            if has_role(request, "installer"):
                file_problem = await asyncio.to_thread(self._find_file_problem, camera_id, revision)
        return web.json_response(
            regions.model_dump() | {"revision": revision, "file_problem": file_problem}
        )

    def _find_file_problem(self, camera_id: str, revision: str) -> str | None:
        """Returns why the configuration on disk does not have the regions of `revision`."""
        try:
            if read_regions(self._config_path, camera_id).compute_revision() == revision:
                return None
        except UserError as error:
            return redact_secrets(f"Nothing can be saved until this is corrected:\n{error}")
        return "The configuration file has other zones or masks, which are not in force yet."

    async def _save_regions(self, request: web.Request) -> web.Response:
        require_role(request, "installer")
        body = await asyncio.to_thread(parse_body, await request.read(), _SaveRequest)
        async with self._config_lock:
            saved_file = await asyncio.to_thread(
                save_regions,
                self._config_path,
                body.camera,
                body,
                body.revision,
                body.previous_names,
            )
            if failure := await self._reload_config():
                # Otherwise a mask that nobody believes saved would take effect at the next start.
                await asyncio.to_thread(saved_file.roll_back)
                raise UserError(f"Not saved, because the reload failed: {failure}")
        zone_names, mask_names = (", ".join(names) or "none" for names in (body.zones, body.masks))
        self._node_state.record_event(
            "zones_saved",
            body.camera,
            sender=describe_sender(request),
            detail=f"zones: {zone_names}; masks: {mask_names}",
        )
        return web.json_response(
            {"file": str(saved_file.path), "revision": body.compute_revision()}
        )

    async def _reload(self, request: web.Request) -> web.Response:
        require_role(request, "installer")
        async with self._config_lock:
            if failure := await self._reload_config():
                raise UserError(f"The reload failed: {failure}")
        return web.json_response({})
