"""Identifies a request's user, by session cookie or HTTP Basic, and enforces roles."""

import base64
import hashlib
import hmac
import logging
import time
from dataclasses import dataclass, field
from typing import get_args

from aiohttp import web
from aiohttp.typedefs import Handler

from firewatchd.config.console import ConsoleConfig, Role
from firewatchd.config.field_types import ConfigModel
from firewatchd.console.sessions import SessionStore
from firewatchd.console.validation import parse_body
from firewatchd.core.token_bucket import TokenBucket

log = logging.getLogger(__name__)

FAILED_LOGIN_BURST = 20
FAILED_LOGINS_PER_SECOND = 0.2
LOCKOUT_SECONDS = 60
MAX_TRACKED_CLIENTS = 1024
COOKIE_MAX_AGE_SECONDS = 400 * 86400
"""The longest that browsers allow. The session store decides when a session ends."""

_BASIC_CHALLENGE = {"WWW-Authenticate": 'Basic realm="firewatchd", charset="UTF-8"'}
_WRONG_CREDENTIALS = "Wrong user or password."


@dataclass(frozen=True, slots=True)
class Identity:
    user: str | None
    """None if the console has no accounts."""
    role: Role


_IDENTITY_KEY = web.RequestKey("identity", Identity)


class _LoginRequest(ConfigModel):
    user: str
    password: str


@dataclass(slots=True)
class _FailedLogins:
    token_bucket: TokenBucket = field(
        default_factory=lambda: TokenBucket(FAILED_LOGIN_BURST, FAILED_LOGINS_PER_SECOND)
    )
    locked_until: float = 0.0


def has_role(request: web.Request, required_role: Role) -> bool:
    """Whether the request's user has `required_role` or a higher one."""
    roles = get_args(Role)
    return roles.index(request[_IDENTITY_KEY].role) >= roles.index(required_role)


def require_role(request: web.Request, required_role: Role) -> None:
    if not has_role(request, required_role):
        role = request[_IDENTITY_KEY].role
        raise web.HTTPForbidden(text=f"this needs the role {required_role}, and yours is {role}.")


def describe_sender(request: web.Request) -> str:
    """Returns the `sender` of the events that `request` causes."""
    user = request[_IDENTITY_KEY].user
    return f"console {user}@{request.remote}" if user else f"console {request.remote}"


class Authenticator:
    def __init__(self, config: ConsoleConfig, node_name: str, sessions: SessionStore) -> None:
        self._accounts = config.accounts
        self._sessions = sessions
        # Cookies ignore the port, so two nodes behind one host name need different cookie names.
        self._cookie_name = f"firewatchd-{hashlib.sha256(node_name.encode()).hexdigest()[:8]}"
        self._failed_logins: dict[tuple[str | None, str | None], _FailedLogins] = {}
        """By address and user. All unknown users of one address share the user None."""

    def get_routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/session", self._get_session),
            web.post("/api/login", self._log_in),
            web.post("/api/logout", self._log_out),
        ]

    @web.middleware
    async def authenticate_request(
        self, request: web.Request, handler: Handler
    ) -> web.StreamResponse:
        is_login = request.path == "/api/login"
        is_page = request.path == "/" or isinstance(
            request.match_info.route.resource, web.StaticResource
        )
        if not is_login and (identity := self._identify(request)):
            request[_IDENTITY_KEY] = identity
        elif not is_login and not is_page:
            raise self._create_unauthorized(request, "log in with one of the console's users.")
        return await handler(request)

    def is_authorized(self, request: web.Request) -> bool:
        """Whether the credentials of a long-lived request still hold. Renews its session."""
        try:
            return self._identify(request) is not None
        except web.HTTPError:
            return False

    def _identify(self, request: web.Request) -> Identity | None:
        if not self._accounts:
            return Identity(None, "installer")
        # The session is checked first, so that no lockout affects a user who is logged in.
        if user := self._sessions.get_user(request.cookies.get(self._cookie_name, "")):
            return Identity(user, self._accounts[user].role)
        scheme, _, encoded_credentials = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "basic":
            return None
        try:
            user, _, password = base64.b64decode(encoded_credentials).decode().partition(":")
        except ValueError:
            return None
        return self._verify_password(request, user, password)

    def _verify_password(self, request: web.Request, user: str, password: str) -> Identity:
        """Raises 401 for wrong credentials, and 429 during a lockout."""
        account = self._accounts.get(user)
        client = (request.remote, user if account else None)
        failures = self._failed_logins.get(client) or _FailedLogins()
        now = time.monotonic()
        if now < failures.locked_until:
            raise web.HTTPTooManyRequests(text="Too many wrong logins. Wait a minute.")
        expected_password = account.password.get_secret_value() if account else ""
        if hmac.compare_digest(password.encode(), expected_password.encode()) and account:
            return Identity(user, account.role)
        if not failures.token_bucket.try_acquire(now):
            failures.locked_until = now + LOCKOUT_SECONDS
            log.warning("console: too many wrong logins from %s", request.remote)
        self._failed_logins[client] = failures
        if len(self._failed_logins) > MAX_TRACKED_CLIENTS:
            del self._failed_logins[next(iter(self._failed_logins))]
        raise self._create_unauthorized(request, _WRONG_CREDENTIALS)

    def _create_unauthorized(self, request: web.Request, message: str) -> web.HTTPUnauthorized:
        """Omits the Basic challenge for the console's page, where it would open a prompt."""
        is_from_page = (
            request.headers.get("X-Requested-With") == "fetch"
            or self._cookie_name in request.cookies
        )
        return web.HTTPUnauthorized(text=message, headers={} if is_from_page else _BASIC_CHALLENGE)

    async def _get_session(self, request: web.Request) -> web.Response:
        identity = request[_IDENTITY_KEY]
        return web.json_response({"user": identity.user, "role": identity.role})

    async def _log_in(self, request: web.Request) -> web.Response:
        login = parse_body(await request.read(), _LoginRequest)
        user = login.user.strip()
        request[_IDENTITY_KEY] = self._verify_password(request, user, login.password)
        response = await self._get_session(request)
        response.set_cookie(
            self._cookie_name,
            self._sessions.create_session(user),
            max_age=COOKIE_MAX_AGE_SECONDS,
            httponly=True,
            samesite="Strict",
            # Behind a TLS proxy, only the Origin header shows the browser's scheme.
            secure=request.secure or request.headers.get("Origin", "").startswith("https:"),
        )
        return response

    async def _log_out(self, request: web.Request) -> web.Response:
        # The invalid cookie stays: it suppresses the Basic challenge in the user's other tabs.
        self._sessions.delete_session(request.cookies.get(self._cookie_name, ""))
        await self._sessions.flush()
        return web.json_response({})
