"""The learning page's routes. `firewatchd adapt` makes each change, in its own process."""

import asyncio
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from aiohttp import web
from pydantic import Field

from firewatchd.alarms.journal.database import read_events
from firewatchd.alarms.node_state import NodeState
from firewatchd.config.field_types import ConfigModel
from firewatchd.config.secrets import redact_secrets
from firewatchd.console.adaptation_files import (
    describe_adaptation_set,
    find_adaptation_sets,
    find_samples,
    render_crop_strip,
)
from firewatchd.console.authentication import describe_sender, require_role
from firewatchd.console.state_payload import normalize_box
from firewatchd.console.validation import parse_body
from firewatchd.core.errors import UserError
from firewatchd.core.state_paths import CameraPaths

ADAPT_TIMEOUT_SECONDS = 300


class _Decision(ConfigModel):
    camera: str
    action: Literal["approve", "discard", "undo"]
    id: Annotated[str, Field(pattern=r"^[0-9a-f][0-9a-f-]{0,63}$")]
    """A sample's event id or, for `undo`, an adaptation's number."""


class AdaptationRoutes:
    def __init__(self, node_state: NodeState, config_path: Path) -> None:
        self._node_state = node_state
        self._config_path = config_path
        self._process_lock = asyncio.Lock()
        self._pending_decisions: set[tuple[str, str]] = set()
        """The camera and id of each decision that is running or queued."""

    def get_routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/samples", self._list_samples),
            web.get("/api/sample", self._get_sample_image),
            web.get("/api/adaptations", self._list_adaptations),
            web.get("/api/adaptation", self._get_adaptation_image),
            web.post("/api/learning", self._apply_decision),
        ]

    def _get_camera_paths(self, camera_id: str | None) -> dict[str, CameraPaths]:
        """Returns the paths of `camera_id` or, for None, of every configured camera."""
        config = self._node_state.config
        if camera_id is not None and camera_id not in config.cameras:
            raise UserError("there is no camera with that id")
        camera_ids = config.cameras if camera_id is None else [camera_id]
        return {key: config.state_paths.get_camera_paths(key) for key in camera_ids}

    def _read_samples(self) -> list[dict[str, Any]]:
        """Returns the pending samples, newest first, each with its last refusal."""
        state_dir = self._node_state.config.state_dir
        refusals = {
            event.alarm_id: event.detail
            for event in read_events(state_dir, types=["adaptation_refused"])
        }
        # Marking an alarm as false a second time stores its sample again.
        approved_ids = {adaptation["event_id"] for adaptation in self._read_adaptations(None)}
        samples = []
        for camera_id, paths in self._get_camera_paths(None).items():
            for event_id in find_samples(paths).keys() - approved_ids:
                sample: dict[str, Any] = {
                    "camera": camera_id,
                    "id": event_id,
                    "refusal": refusals.get(event_id),
                    "is_busy": (camera_id, event_id) in self._pending_decisions,
                }
                for alarm in read_events(state_dir, id=event_id):
                    sample |= {"event_id": event_id, "ts": alarm.ts, "hazard": alarm.hazard}
                    if alarm.box and alarm.resolution:
                        sample["box"] = normalize_box(alarm.box, alarm.resolution)
                samples.append(sample)
        return sorted(samples, key=lambda sample: sample["id"], reverse=True)

    def _read_adaptations(self, camera_id: str | None) -> list[dict[str, Any]]:
        """Returns the adaptations in force, newest first."""
        adaptations = [
            describe_adaptation_set(path)
            | {"camera": key, "is_busy": (key, number) in self._pending_decisions}
            for key, paths in self._get_camera_paths(camera_id).items()
            for number, path in find_adaptation_sets(paths).items()
        ]
        return sorted(adaptations, key=lambda adaptation: adaptation["ts"] or "", reverse=True)

    async def _list_samples(self, _: web.Request) -> web.Response:
        return web.json_response(await asyncio.to_thread(self._read_samples))

    async def _list_adaptations(self, request: web.Request) -> web.Response:
        camera_id = request.query.get("camera")
        return web.json_response(await asyncio.to_thread(self._read_adaptations, camera_id))

    async def _get_sample_image(self, request: web.Request) -> web.Response:
        return await self._get_image(request, "sample", request.query.get("id", ""))

    async def _get_adaptation_image(self, request: web.Request) -> web.Response:
        return await self._get_image(request, "lesson", request.query.get("number", ""))

    async def _get_image(
        self, request: web.Request, kind: Literal["sample", "lesson"], key: str
    ) -> web.Response:
        (paths,) = self._get_camera_paths(request.query.get("camera", "")).values()
        find_files = find_samples if kind == "sample" else find_adaptation_sets
        try:
            jpeg = await asyncio.to_thread(lambda: render_crop_strip(find_files(paths)[key], kind))
        except KeyError, UserError:
            raise web.HTTPNotFound(text="that file is gone or damaged.") from None
        return web.Response(body=jpeg, content_type="image/jpeg")

    async def _apply_decision(self, request: web.Request) -> web.Response:
        require_role(request, "installer")
        decision = parse_body(await request.read(), _Decision)
        self._get_camera_paths(decision.camera)
        key = (decision.camera, decision.id)
        if key in self._pending_decisions:
            raise UserError("A decision on this is in progress already.")
        self._pending_decisions.add(key)
        event_type, detail = "refused", f"{decision.action} {decision.id}"
        try:
            message = await self._run_adapt(decision)
            event_type = "learning"
        finally:
            self._pending_decisions.remove(key)
            self._node_state.record_event(
                event_type, decision.camera, sender=describe_sender(request), detail=detail
            )
        return web.json_response({"message": message})

    async def _run_adapt(self, decision: _Decision) -> str:
        """Returns the command's output, or raises UserError with its last line of stderr."""
        # `nice` leaves the CPU to detection.
        command = ["nice", sys.executable, "-m", "firewatchd", "adapt"]
        command += [f"--config={self._config_path}", f"--camera={decision.camera}"]
        command += [f"--{decision.action}={decision.id}"]
        async with self._process_lock:
            process = await asyncio.create_subprocess_exec(
                *command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
            )
            try:
                async with asyncio.timeout(ADAPT_TIMEOUT_SECONDS):
                    stdout, stderr = await process.communicate()
            except TimeoutError:
                raise UserError(
                    f"no result after {ADAPT_TIMEOUT_SECONDS} s. Run firewatchd adapt in a shell."
                ) from None
            finally:
                if process.returncode is None:
                    process.kill()
        if process.returncode:
            lines = stderr.decode(errors="replace").strip().splitlines()
            raise UserError(lines[-1] if lines else "firewatchd adapt failed without a message.")
        return redact_secrets(stdout.decode(errors="replace").strip())
