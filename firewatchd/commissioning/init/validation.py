"""Validates what `init` was given, with errors that name the argument or the row."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from firewatchd.config.endpoints import EndpointConfig
from firewatchd.config.error_messages import explain_errors
from firewatchd.config.secrets import redact_secrets
from firewatchd.core.errors import UsageError


def validate_section[Model: BaseModel](
    model: type[Model], values: dict[str, Any], location: str, directory: Path = Path()
) -> Model:
    """Raises a UsageError that starts with `location`. Relative paths start at `directory`."""
    try:
        return model.model_validate(values, context={"directory": directory})
    except ValidationError as error:
        _, message = explain_errors(error, values, model)[0]
        raise UsageError(redact_secrets(f"{location}: {message}")) from None


def get_endpoint_values(endpoint: EndpointConfig) -> dict[str, str]:
    """Returns the `url`, `user` and `password` that are set, as plain text."""
    password = endpoint.password.get_secret_value() if endpoint.password else None
    values = {"url": endpoint.url, "user": endpoint.user, "password": password}
    return {key: value for key, value in values.items() if value}
