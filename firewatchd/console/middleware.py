"""What applies to every request: host and origin checks, response headers, error responses."""

import ipaddress
import socket
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from firewatchd.config.console import ConsoleConfig
from firewatchd.config.secrets import redact_secrets
from firewatchd.core.errors import UserError

RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob:; object-src 'none'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Server": "firewatchd",
}


def create_origin_check(config: ConsoleConfig) -> Middleware:
    """Returns a middleware that rejects DNS rebinding and cross-site requests."""

    @web.middleware
    async def check_origin(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not _is_allowed_host(request.headers.get("Host", ""), config):
            raise web.HTTPForbidden(
                text="unknown host name. Open the console at the address that it listens on, "
                'or add this name to the console\'s "hosts".'
            )
        if _is_cross_site(request):
            raise web.HTTPForbidden(text="pages of other sites cannot use the console.")
        return await handler(request)

    return check_origin


def _is_allowed_host(host_header: str, config: ConsoleConfig) -> bool:
    try:
        name = urlsplit(f"//{host_header}").hostname or ""
    except ValueError:
        return False
    requires_login = bool(config.accounts)
    with suppress(ValueError):
        return ipaddress.ip_address(name).is_loopback or requires_login
    machine_name = socket.gethostname().lower()
    short_name = machine_name.partition(".")[0]
    allowed_names = (machine_name, short_name, f"{short_name}.local", *config.hosts)
    return name == "localhost" or (requires_login and name in allowed_names)


def _is_cross_site(request: web.Request) -> bool:
    origin, host = request.headers.get("Origin"), request.headers["Host"]
    if origin is not None and origin.lower().partition("://")[2] != host.lower():
        return True
    is_navigation = request.path == "/" and request.headers.get("Sec-Fetch-Dest") == "document"
    fetch_site = request.headers.get("Sec-Fetch-Site", "none")
    return fetch_site not in ("none", "same-origin") and not is_navigation


@web.middleware
async def require_json_body(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A form cannot send JSON, and another site's script cannot without a preflight."""
    if request.method == "POST" and request.content_type != "application/json":
        raise web.HTTPUnsupportedMediaType(text="send Content-Type: application/json.")
    return await handler(request)


@web.middleware
async def convert_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Converts a UserError to 409, with its message as plain text."""
    try:
        return await handler(request)
    except UserError as error:
        raise web.HTTPConflict(text=redact_secrets(str(error))) from None


async def add_response_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(RESPONSE_HEADERS)
