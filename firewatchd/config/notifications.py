"""The `notifications` and `webhooks` sections."""

import logging
import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from firewatchd.config.endpoints import check_url
from firewatchd.config.field_types import (
    Choice,
    CommaSeparated,
    ConfigKeyError,
    ConfigModel,
    ReadableFile,
)
from firewatchd.config.secrets import Secret

MAX_DESTINATIONS = 32
MAX_TEMPLATE_CHARACTERS = 16384
TEMPLATE_VARIABLES = ("event", "node", "camera_name", "camera_host", "group", "text", "snapshot")

EventType = Literal[
    "alarm",
    "escalation",
    "alarm_adopted",
    "prealarm",
    "acknowledge",
    "reset",
    "false_alarm",
    "fault",
    "restore",
    "test",
    "disable",
    "enable",
    "accept_view",
    "mask_start",
    "mask_end",
    "profile_start",
    "profile_end",
    "walk_test_start",
    "walk_test_alarm",
    "walk_test_end",
    "monitor_prealarm",
    "monitor_alarm",
    "backup_restored",
    "peer_lost",
    "peer_restored",
    "takeover",
    "handback",
    "standby_check_failed",
    "notification_failed",
    "notification_restored",
    "started",
    "stopped",
    "reload",
    "reload_failed",
]
EventTypes = Annotated[tuple[Choice[EventType], ...], CommaSeparated, Field(min_length=1)]
_PARENT_EVENT_TYPES = {
    "escalation": "alarm",
    "peer_lost": "fault",
    "notification_failed": "fault",
    "standby_check_failed": "fault",
    "peer_restored": "restore",
    "notification_restored": "restore",
}
"""Selecting the value in `events` also selects the key."""


class DestinationConfig(ConfigModel):
    """What notifications and webhooks have in common."""

    url: Secret
    name: str | None = Field(
        default=None,
        min_length=1,
        max_length=64,
        description="Shown in the log and console. It keeps the queue when the url changes.",
    )
    events: EventTypes

    def accepts_event_type(self, event_type: str) -> bool:
        return event_type in self.events or _PARENT_EVENT_TYPES.get(event_type) in self.events


class NotificationConfig(DestinationConfig):
    """A service that Apprise can send to."""

    url: Secret = Field(description="An Apprise URL, such as ntfys://HOST/TOPIC.")
    events: EventTypes = ("alarm", "fault", "restore", "test")
    snapshot: bool = Field(default=True, description="Attach the camera's image.")

    @field_validator("url")
    @classmethod
    def _check_apprise_url(cls, url: SecretStr) -> SecretStr:
        from apprise import Apprise

        for library in ("apprise", "urllib3"):  # Their warnings may quote a token.
            logging.getLogger(library).propagate = False
        if Apprise.instantiate(url.get_secret_value()) is None:
            raise ValueError(
                "is not a URL that Apprise accepts. Check the service's format in Apprise's "
                "documentation, or use webhooks for a plain http:// receiver"
            )
        return url


def _check_header_text(text: str) -> str:
    if not re.fullmatch(r"[ -~]+", text):
        raise ValueError("an HTTP header holds printable ASCII characters, on one line")
    return text


HeaderText = Annotated[str, AfterValidator(_check_header_text)]


class WebhookConfig(DestinationConfig):
    """An HTTP request for each event."""

    url: Secret = Field(description="http:// or https://.")
    events: EventTypes = ("alarm", "test")
    method: Choice[Literal["post", "put", "get"]] = "post"
    body: str | None = Field(
        default=None,
        max_length=MAX_TEMPLATE_CHARACTERS,
        description="A Jinja2 template. The default is the event as JSON.",
    )
    content_type: HeaderText = Field(
        default="application/json", description="Also selects how values in the body are escaped."
    )
    headers: dict[HeaderText, Secret] = Field(default={}, description="More request headers.")
    user: str | None = Field(default=None, description="For HTTP Basic authentication.")
    password: Secret | None = None
    ca_file: ReadableFile | None = Field(default=None, description="A private CA, in PEM.")
    verify_tls: bool = True

    @field_validator("url")
    @classmethod
    def _check_http_url(cls, url: SecretStr) -> SecretStr:
        text = url.get_secret_value().strip()
        check_url(re.sub(r"(?<=://)[^/]*@", "", text, count=1), ("http", "https"))
        return SecretStr(text)

    @field_validator("headers")
    @classmethod
    def _check_header_values(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for value in headers.values():
            _check_header_text(value.get_secret_value())
        return headers

    @field_validator("body")
    @classmethod
    def _check_template(cls, body: str) -> str:
        from jinja2 import TemplateSyntaxError, meta
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        environment = ImmutableSandboxedEnvironment()
        try:
            environment.compile(body)
            variables = meta.find_undeclared_variables(environment.parse(body))
        except TemplateSyntaxError as error:
            raise ValueError(f"line {error.lineno} of the template: {error.message}") from None
        except RecursionError, SyntaxError:
            raise ValueError("the template is nested too deeply") from None
        if unknown_variables := variables.difference(TEMPLATE_VARIABLES):
            raise ValueError(
                f'unknown variable "{min(unknown_variables)}". Use {", ".join(TEMPLATE_VARIABLES)}'
            )
        return body

    @model_validator(mode="after")
    def _check_related_keys(self) -> WebhookConfig:
        if self.password and not self.user:
            raise ConfigKeyError('needs a "user" beside it', "password")
        if self.method == "get" and self.body:
            raise ConfigKeyError("a GET request has no body. Remove it, or use post", "body")
        if not self.body and "json" not in self.content_type.lower():
            raise ConfigKeyError('needs a "body": the default body is JSON', "content_type")
        return self
