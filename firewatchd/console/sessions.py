"""Login sessions. They are stored, so that a restart logs no guard out."""

import asyncio
import hashlib
import hmac
import logging
import secrets
import time
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from firewatchd.config.console import ConsoleUserConfig
from firewatchd.core.atomic_file import write_file_atomically

log = logging.getLogger(__name__)

MAX_IDLE_SECONDS = 30 * 86400
MAX_SESSIONS_PER_USER = 64
RENEWAL_SECONDS = 3600
"""The resolution of `last_used_at`, which bounds how often the file is written."""


class _Session(BaseModel):
    user: str
    password_digest: str
    """HMAC of the password, keyed by the token. The token is not stored, so the file reveals
    neither, and a changed password invalidates the session."""
    last_used_at: float


_SESSION_FILE = TypeAdapter(dict[str, _Session])


def _hash_token(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class SessionStore:
    """Maps tokens to the names in `accounts`. If `path` is unwritable, it works from memory."""

    def __init__(self, path: Path, accounts: Mapping[str, ConsoleUserConfig]) -> None:
        self._path = path
        self._accounts = accounts
        self._sessions: dict[str, _Session] = {}
        """By the hash of the token."""
        self._is_dirty = False
        self._writer: asyncio.Task[None] | None = None

    async def load(self) -> None:
        try:
            content = await asyncio.to_thread(self._path.read_bytes)
            stored_sessions = _SESSION_FILE.validate_json(content)
        except FileNotFoundError:
            return
        except OSError, ValidationError:
            log.warning("console: cannot read %s, so all users must log in again", self._path)
            return
        self._sessions = {
            key: session
            for key, session in stored_sessions.items()
            if session.user in self._accounts
        }

    async def flush(self) -> None:
        """Returns once all changes are written."""
        if self._writer:
            await asyncio.shield(self._writer)

    def create_session(self, user: str) -> str:
        """Returns the new token. Evicts the least recently used session of `user` at the limit."""
        user_keys = [key for key, session in self._sessions.items() if session.user == user]
        if len(user_keys) >= MAX_SESSIONS_PER_USER:
            del self._sessions[min(user_keys, key=lambda key: self._sessions[key].last_used_at)]
        token = secrets.token_urlsafe(32)
        self._sessions[_hash_token(token)] = _Session(
            user=user, password_digest=self._digest_password(token, user), last_used_at=time.time()
        )
        self._schedule_write()
        return token

    def get_user(self, token: str) -> str | None:
        """Returns the user of a valid session, and renews that session."""
        session = self._sessions.get(_hash_token(token))
        if not session:
            return None
        idle_seconds = time.time() - session.last_used_at
        password_digest = self._digest_password(token, session.user)
        if idle_seconds > MAX_IDLE_SECONDS or password_digest != session.password_digest:
            self.delete_session(token)
            return None
        if idle_seconds > RENEWAL_SECONDS:
            session.last_used_at = time.time()
            self._schedule_write()
        return session.user

    def delete_session(self, token: str) -> None:
        if self._sessions.pop(_hash_token(token), None):
            self._schedule_write()

    def _digest_password(self, token: str, user: str) -> str:
        password = self._accounts[user].password.get_secret_value()
        return hmac.digest(token.encode(), password.encode(), "sha256").hex()

    def _schedule_write(self) -> None:
        """Writes in the background, so that a stalled disk delays no login."""
        self._is_dirty = True
        if not self._writer or self._writer.done():
            self._writer = asyncio.create_task(self._write_changes())

    async def _write_changes(self) -> None:
        while self._is_dirty:
            self._is_dirty = False
            content = _SESSION_FILE.dump_json(self._sessions)
            try:
                await asyncio.to_thread(write_file_atomically, self._path, content)
            except OSError as error:
                log.warning("console: cannot write %s: %s", self._path, error.strerror)
