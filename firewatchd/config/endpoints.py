"""URLs with their credentials, and addresses to listen on."""

import ipaddress
import re
from typing import Annotated, Any
from urllib.parse import quote, unquote, urlsplit

from pydantic import (
    Field,
    PlainSerializer,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from firewatchd.config.field_types import ConfigKeyError, ConfigModel
from firewatchd.config.secrets import TEXT_OR_SOURCE, Secret, redact_url, resolve_secret

Url = Annotated[str, TEXT_OR_SOURCE, PlainSerializer(redact_url, when_used="json")]
"""Holds no `user:password@` once loaded. Pass it through `redact_url` before showing it."""

_URL_WITH_CREDENTIALS = re.compile(
    r"(\w+://)(?![\w.-]+(?::\d+)?\?[^@=]*=)([^:/]*)(?::([^/]*))?@([^@/]*(?:/.*)?)"
)
"""The lookahead leaves an @ in the query of a URL without a path."""
_UNENCODED_PASSWORD = re.compile(
    r"(?!localhost\b)[^./:\[]+(?::\d+/[^=]*@[\w.-]+(?::\d+)?/|(?::\d+)?/[^=]*@[\w-]+(?:\.[\w-]+){2})"
)
"""Text such as "admin:80/word@10.0.0.5/live": its host and port are really the credentials."""
_ENCODING_HELP = "put the password in its own key, or percent-encode its @ # % / ? and spaces"


def has_credentials(url: str) -> bool:
    return bool(_URL_WITH_CREDENTIALS.fullmatch(url.strip()))


def check_url(url: str, schemes: tuple[str, ...]) -> str:
    """Returns the URL with its scheme in lower case."""
    scheme, separator, rest = url.partition("://")
    if not separator or scheme.lower() not in schemes:
        raise ValueError("must start with " + " or ".join(f"{name}://" for name in schemes))
    try:
        parts = urlsplit(url)
        is_valid = parts.hostname and parts.port != 0 and parts.hostname.encode("idna")
    except ValueError:
        is_valid = False
    if not is_valid or re.search(r"[\s#]|^[^/?]*@", rest) or _UNENCODED_PASSWORD.match(rest):
        raise ValueError(
            f"is not of the form {scheme.lower()}://HOST:PORT. With a login, {_ENCODING_HELP}"
        )
    return f"{scheme.lower()}://{rest}"


class EndpointConfig(ConfigModel):
    """A server that is reached by URL. Credentials in the URL move to `user` and `password`."""

    url: Url
    user: str | None = None
    password: Secret | None = None

    @model_validator(mode="before")
    @classmethod
    def _extract_credentials(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, dict):
            return data
        data = dict(data)
        for key in ("url", "substream"):
            try:
                url = resolve_secret(data.get(key), info)
            except ValueError as error:
                raise ConfigKeyError(str(error), key) from None
            if not isinstance(url, str):
                continue
            data[key] = url = url.strip()
            if match := _URL_WITH_CREDENTIALS.fullmatch(url):
                data[key] = match[1] + match[4]
                for name, text in (("user", match[2]), ("password", match[3])):
                    if not text:
                        continue
                    if data.get(name) not in (None, unquote(text)):
                        raise ConfigKeyError(f"holds a second, different {name}. Give it once", key)
                    data[name] = unquote(text)
        return data

    @model_validator(mode="after")
    def _check_password_has_user(self) -> EndpointConfig:
        if self.password and not self.user:
            raise ConfigKeyError('needs a "user" beside it', "password")
        return self

    def _encode_credentials(self) -> str:
        """Returns "user:password", percent-encoded. The result is a secret."""
        password = (self.password or SecretStr("")).get_secret_value()
        return f"{quote(self.user or '', safe='')}:{quote(password, safe='')}"

    def _insert_credentials(self, url: str) -> str:
        return url.replace("://", f"://{self._encode_credentials()}@", 1) if self.user else url


class ListenerConfig(ConfigModel):
    """A server that this node runs."""

    listen: str = Field(description='An IP address and a port, such as "127.0.0.1:8080".')

    @field_validator("listen")
    @classmethod
    def _check_listen_address(cls, listen: str) -> str:
        listen = re.sub("^localhost:", "127.0.0.1:", listen.strip())
        try:
            parts = urlsplit(f"//{listen}")
            ipaddress.ip_address(parts.hostname or "")
            if parts.port and parts.netloc == listen:
                return listen
        except ValueError:
            pass
        raise ValueError('write an IP address and a port, such as "127.0.0.1:8080" or "[::]:8080"')

    @property
    def host(self) -> str:
        return self.listen.rpartition(":")[0].strip("[]")

    @property
    def port(self) -> int:
        return int(self.listen.rpartition(":")[2])

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self.host).is_loopback
