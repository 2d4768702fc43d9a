"""The configuration of the web console."""

import re
import ssl
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PrivateAttr, model_validator

from firewatchd.config.endpoints import ListenerConfig
from firewatchd.config.field_types import (
    Choice,
    CommaSeparated,
    ConfigKeyError,
    ConfigModel,
    ReadableFile,
)
from firewatchd.config.secrets import Secret

MAX_USERS = 256

Role = Literal["viewer", "operator", "installer"]
"""In ascending order: each role may do all that those before it may."""


def _check_host_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9_.-]+", name):
        raise ValueError("write the name alone, such as fire.example.com, with no scheme or port")
    return name


def _check_user_name(name: str) -> str:
    if not re.fullmatch(r"[^:]{1,64}", name) or not name.isprintable() or name != name.strip():
        raise ValueError('a user name has up to 64 characters, no ":" and no space at either end')
    return name


HostName = Annotated[str, AfterValidator(_check_host_name)]
UserName = Annotated[str, AfterValidator(_check_user_name)]


class ConsoleUserConfig(ConfigModel):
    """One account of the console."""

    password: Secret
    role: Choice[Role] = Field(
        default="viewer",
        description="An operator also handles alarms and permits. An installer may do everything.",
    )

    @model_validator(mode="after")
    def _check_password_is_set(self) -> ConsoleUserConfig:
        if not self.password.get_secret_value():
            raise ConfigKeyError("must not be empty", "password")
        return self


class ConsoleConfig(ListenerConfig):
    """The web console, with /healthz and /metrics."""

    user: str | None = Field(default=None, description="An account with the role installer.")
    password: Secret | None = None
    users: dict[UserName, ConsoleUserConfig] = Field(
        default={}, max_length=MAX_USERS, description="Accounts with roles, by user name."
    )
    hosts: Annotated[tuple[Choice[HostName], ...], CommaSeparated] = Field(
        default=(), description="Further host names, such as that of a reverse proxy."
    )
    cert_file: ReadableFile | None = Field(
        default=None, description="A certificate chain, in PEM. It turns HTTPS on."
    )
    key_file: ReadableFile | None = Field(
        default=None, description="Its key, with no passphrase, unless cert_file contains it."
    )

    _certificate: bytes = PrivateAttr(default=b"")
    """Takes part in equality, so that a reload restarts the console with a renewed certificate."""

    @property
    def accounts(self) -> dict[str, ConsoleUserConfig]:
        """`users`, and `user` as an installer. If it is empty, the console needs no login."""
        if not self.user or not self.password:
            return self.users
        installer = ConsoleUserConfig.model_construct(password=self.password, role="installer")
        return {self.user: installer} | self.users

    def create_ssl_context(self) -> ssl.SSLContext | None:
        """Returns None without `cert_file`. Raises OSError if the files are unusable."""
        if not self.cert_file:
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # Without `password`, OpenSSL would prompt on the terminal for an encrypted key.
        context.load_cert_chain(self.cert_file, self.key_file, password="")
        return context

    @model_validator(mode="after")
    def _check_accounts(self) -> ConsoleConfig:
        if bool(self.user) != bool(self.password):
            raise ValueError('give both "user" and "password", or neither')
        if self.user in self.users:
            raise ConfigKeyError('is also in "users". Keep one of them', "user")
        message = 'other machines could reset alarms. Add "user" and "password", or "users"'
        if not self.is_loopback and not self.accounts:
            raise ConfigKeyError(f"{message}, or use 127.0.0.1", "listen")
        if self.hosts and not self.accounts:
            raise ConfigKeyError(message, "hosts")
        return self

    @model_validator(mode="after")
    def _check_certificate(self) -> ConsoleConfig:
        if self.key_file and not self.cert_file:
            raise ConfigKeyError('needs a "cert_file" beside it', "key_file")
        try:
            self.create_ssl_context()
            self._certificate = self.cert_file.read_bytes() if self.cert_file else b""
        except OSError:
            raise ConfigKeyError(
                'give a PEM certificate, and as "key_file" its own key with no passphrase',
                "cert_file",
            ) from None
        return self
