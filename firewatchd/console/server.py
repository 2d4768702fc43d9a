"""The web console, with /healthz and /metrics, on the supervisor's event loop.

It follows the node's configuration across reloads, and is restarted only when its own section
changes. While no page is open it has no task, timer or subscription.
"""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError

from firewatchd.alarms.node_state import NodeState
from firewatchd.config.console import ConsoleConfig
from firewatchd.console import middleware
from firewatchd.console.adaptation_routes import AdaptationRoutes
from firewatchd.console.authentication import Authenticator
from firewatchd.console.camera_routes import CameraRoutes
from firewatchd.console.command_routes import CommandRoutes
from firewatchd.console.history_routes import HistoryRoutes
from firewatchd.console.region_routes import RegionRoutes
from firewatchd.console.report_routes import ReportRoutes
from firewatchd.console.sessions import SessionStore
from firewatchd.core.errors import UserError
from firewatchd.core.output_status import OutputsStatus

log = logging.getLogger(__name__)
# aiohttp logs a malformed request with its bytes, which may contain credentials.
log.addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
)

STATIC_DIRECTORY = Path(__file__).with_name("static")
MAX_BODY_BYTES = 500_000
METRICS_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


@dataclass(frozen=True, slots=True)
class DaemonServices:
    """What the console needs from the daemon besides `NodeState`."""

    config_path: Path
    get_preview: Callable[[str], Awaitable[bytes | None]]
    """Returns the last analyzed frame of a camera id as a JPEG."""
    reload_config: Callable[[], Awaitable[str | None]]
    """Returns once the configuration is in force, or with the reason why it is not."""
    render_metrics: Callable[[], bytes]
    list_problems: Callable[[], Sequence[str]]
    """Empty while the node is healthy."""
    get_outputs_status: Callable[[], OutputsStatus]


class ConsoleServer:
    def __init__(
        self, node_state: NodeState, config: ConsoleConfig, services: DaemonServices
    ) -> None:
        self._config = config
        self._services = services
        sessions_path = node_state.config.state_paths.console_sessions
        self._sessions = SessionStore(sessions_path, config.accounts)
        authenticator = Authenticator(config, node_state.config.node, self._sessions)
        self._camera_routes = CameraRoutes(
            node_state,
            services.get_preview,
            services.get_outputs_status,
            authenticator.is_authorized,
        )
        middlewares = [
            middleware.create_origin_check(config),
            authenticator.authenticate_request,
            middleware.require_json_body,
            middleware.convert_errors,
        ]
        app = web.Application(middlewares=middlewares, client_max_size=MAX_BODY_BYTES)
        app.on_response_prepare.append(middleware.add_response_headers)
        app.add_routes(
            [
                web.get("/", self._get_page),
                web.static("/static", STATIC_DIRECTORY),
                web.get("/healthz", self._get_health),
                web.get("/metrics", self._get_metrics),
                *authenticator.get_routes(),
                *self._camera_routes.get_routes(),
                *CommandRoutes(node_state).get_routes(),
                *HistoryRoutes(node_state).get_routes(),
                *ReportRoutes(node_state).get_routes(),
                *RegionRoutes(
                    node_state, services.config_path, services.reload_config
                ).get_routes(),
                *AdaptationRoutes(node_state, services.config_path).get_routes(),
            ]
        )
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5, logger=log)

    async def start(self) -> None:
        config = self._config
        ssl_context = await asyncio.to_thread(config.create_ssl_context)
        await self._sessions.load()
        await self._runner.setup()
        try:
            site = web.TCPSite(self._runner, config.host, config.port, ssl_context=ssl_context)
            await site.start()
        except OSError as error:
            await self._runner.cleanup()
            cause = os.strerror(error.errno or 0)
            raise UserError(
                f'cannot listen on {config.listen} ({cause}). Change the console\'s "listen".'
            ) from None
        log.info("the console is at %s://%s/", "https" if ssl_context else "http", config.listen)

    async def stop(self) -> None:
        self._camera_routes.close_streams()
        await self._runner.cleanup()
        await self._sessions.flush()

    async def _get_page(self, _: web.Request) -> web.StreamResponse:
        return web.FileResponse(STATIC_DIRECTORY / "index.html")

    async def _get_health(self, _: web.Request) -> web.Response:
        problems = list(self._services.list_problems())
        status = 503 if problems else 200
        return web.json_response({"ok": not problems, "problems": problems}, status=status)

    async def _get_metrics(self, _: web.Request) -> web.Response:
        headers = {"Content-Type": METRICS_CONTENT_TYPE}
        return web.Response(body=self._services.render_metrics(), headers=headers)
