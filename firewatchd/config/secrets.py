"""Secrets: where they are read from, and how they are kept out of text."""

import os
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import BeforeValidator, SecretStr, ValidationInfo, WithJsonSchema

from firewatchd.config.field_types import resolve_config_path

MAX_SECRET_CHARACTERS = 4096
ENVIRONMENT_FILE = Path("environment")
"""Beside the main configuration file. The systemd unit names it as its `EnvironmentFile`."""
_CREDENTIAL_STORE = Path("/etc/credstore")
"""Where systemd finds a `LoadCredential=NAME`, and so where commands outside the unit look."""

_URL_CREDENTIALS = re.compile(r"(?<=://)\S*@")
_QUERY_SECRET = re.compile(
    r"(?i)((?:pass(?:word|wd)?|pwd|pas|psw|token|secret|auth|key)=)[^&\s'\"]+"
)


def redact_secrets(text: str) -> str:
    """Returns `text` without the credentials in its URLs and in their query parameters."""
    return _URL_CREDENTIALS.sub("***@", _QUERY_SECRET.sub(r"\1***", text))


def redact_url(url: str) -> str:
    """Returns the scheme, host and port of `url`, since any other part may hold a token."""
    if "://" not in url:
        return url
    parts = urlsplit(url)
    has_more = parts.path.strip("/") or parts.query
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{'/***' if has_more else ''}"


def resolve_secret(value: Any, info: ValidationInfo) -> Any:
    """Returns the text behind `${NAME}`, `{env: NAME}`, `{file: PATH}` or `{credential: NAME}`."""
    match value:
        case str() if reference := re.fullmatch(r"\$\{(\w+)\}", value):
            return _read_variable(reference[1], info)
        case {"env": str(name)} if len(value) == 1:
            return _read_variable(name, info)
        case {"file": str(path)} if len(value) == 1:
            return _read_secret_file(resolve_config_path(Path(path), info))
        case {"credential": str(name)} if len(value) == 1:
            return _read_credential(name)
        case dict() | list():
            raise ValueError(
                "write it in single quotes, or as {env: NAME}, {file: PATH} or {credential: NAME}"
            )
    return value


def _read_variable(name: str, info: ValidationInfo) -> str:
    """Prefers the environment file, because a process's own environment is stale at a reload."""
    path = resolve_config_path(ENVIRONMENT_FILE, info)
    value = os.environ.get(name)
    with suppress(OSError, ValueError):
        pattern = rf"(?m)^[ \t]*{re.escape(name)}[ \t]*=(.*)"
        if assignments := re.findall(pattern, path.read_text(encoding="utf-8-sig")):
            value = _unquote_variable(assignments[-1].strip())
    if not value:
        raise ValueError(
            f"the environment variable {name} is not set. Add it to {path}, "
            "and let this user read that file"
        )
    return value


def _unquote_variable(text: str) -> str:
    """Follows systemd.exec(5): quotes count only at the start, and `#` starts no comment."""
    if text.startswith(("'", '"')):
        return "".join(shlex.split(re.sub(r"\\([$`])", r"\1", text) if text[0] == '"' else text))
    return re.sub(r"\\(.)", r"\1", text)


def _read_credential(name: str) -> str:
    """Prefers a readable file in the store, because the unit's copy is stale at a reload."""
    stored_path = _CREDENTIAL_STORE / name
    unit_directory = os.environ.get("CREDENTIALS_DIRECTORY")
    if unit_directory and not os.access(stored_path, os.R_OK):
        return _read_secret_file(Path(unit_directory, name))
    return _read_secret_file(stored_path)


def _read_secret_file(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            secret = file.read(MAX_SECRET_CHARACTERS + 1).rstrip("\n")
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text") from None
    if not 0 < len(secret) < MAX_SECRET_CHARACTERS or "\n" in secret:
        raise ValueError(f"{path} must hold the secret alone, on one line")
    return secret


TEXT_OR_SOURCE = WithJsonSchema(
    {
        "anyOf": [
            {"type": ["string", "number"]},
            {
                "type": "object",
                "properties": {key: {"type": "string"} for key in ("env", "file", "credential")},
                "additionalProperties": False,
                "minProperties": 1,
                "maxProperties": 1,
            },
        ]
    }
)
Secret = Annotated[SecretStr, BeforeValidator(resolve_secret), TEXT_OR_SOURCE]
