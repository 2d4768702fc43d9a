"""Blocking senders for Apprise services and webhooks. Libraries load only when they are used."""

import base64
import json
import re
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, Protocol
from urllib.parse import quote, unquote, urlsplit, urlunsplit

from firewatchd.config.notifications import DestinationConfig, NotificationConfig, WebhookConfig
from firewatchd.core.tls import create_client_context
from firewatchd.outputs.notifications.message import Message

SEND_TIMEOUT_SECONDS = 30.0
_HTTP_TIMEOUT_SECONDS = 5.0
_CONTENT_REJECTED_CODES = (400, 413, 415, 422, 552, 554)
"""HTTP and SMTP replies that refuse this message's content, so that repeating it cannot help."""


class DeliveryError(Exception):
    """A message was not delivered. The text holds no secret."""

    def __init__(self, message: str, is_content_rejected: bool = False) -> None:
        super().__init__(message)
        self.is_content_rejected = is_content_rejected


class Sender(Protocol):
    uses_image: bool

    def send_message(self, message: Message) -> None:
        """Blocks until the receiver has accepted `message`. Raises DeliveryError otherwise."""


class AppriseSender:
    def __init__(self, config: NotificationConfig) -> None:
        from apprise import Apprise

        self._url = config.url.get_secret_value()
        self._apprise = Apprise(self._url)
        self.uses_image = config.snapshot and self._apprise[0].attachment_support

    def send_message(self, message: Message) -> None:
        from apprise.attachment.memory import AttachMemory

        attachment = message.image and AttachMemory(
            message.image, name=f"{message.event.id}.jpg", mimetype="image/jpeg"
        )
        with self._apprise.notify(
            message.body,
            message.title,
            notify_type=message.severity,
            body_format="text",
            attach=attachment or None,
            timeout=SEND_TIMEOUT_SECONDS,
        ) as result:
            if result:
                return
            reasons = " ".join(entry.message for entry in result.logs())
        codes = "|".join(map(str, _CONTENT_REJECTED_CODES))
        is_content_rejected = bool(re.search(rf"(error=|\()({codes})\b", reasons))
        raise DeliveryError(self._redact_url_parts(reasons) or "no response.", is_content_rejected)

    def _redact_url_parts(self, text: str) -> str:
        """Any part of an Apprise URL, even the host, may be a token."""
        parts = re.split(r"[/:@?&=]", self._url.partition("://")[2])
        secrets = {form for part in parts for form in (part, unquote(part)) if len(form) > 3}
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return text[:300]


class WebhookSender:
    """Follows no redirect, which would turn a POST into a GET or take credentials elsewhere."""

    def __init__(self, config: WebhookConfig) -> None:
        self._config = config
        self._url = urlsplit(config.url.get_secret_value())
        self._template = None
        self.uses_image = False
        if config.body:
            from firewatchd.outputs.notifications.body_template import BodyTemplate

            self._template = BodyTemplate(config.body, config.content_type)
            self.uses_image = "snapshot" in self._template.variable_names

    def send_message(self, message: Message) -> None:
        body = None if self._config.method == "get" else self._render_body(message)
        target = urlunsplit(("", "", self._url.path or "/", self._url.query, ""))
        try:
            with closing(self._create_connection()) as connection:
                connection.request(
                    self._config.method.upper(),
                    quote(target, safe="%/?:@!$&'()*+,;=[]"),
                    body,
                    self._build_headers(message),
                )
                status = connection.getresponse().status
        except (OSError, HTTPException) as error:
            reason = getattr(error, "strerror", None) or type(error).__name__
            raise DeliveryError(f"the request failed ({reason}).") from None
        if not 200 <= status < 300:
            raise DeliveryError(
                f"the receiver answered HTTP {status}.", status in _CONTENT_REJECTED_CODES
            )

    def _render_body(self, message: Message) -> bytes:
        context: dict[str, Any] = {
            "node": message.node,
            "camera_name": message.camera_name,
            "group": message.group,
            "text": message.title,
        }
        if self._template is None:
            event_fields = message.event.model_dump(mode="json", exclude_unset=True)
            return json.dumps(event_fields | context).encode()
        context |= {
            "event": message.event.model_dump(mode="json"),
            "camera_host": message.camera_host,
            "snapshot": base64.b64encode(message.image or b"").decode(),
        }
        try:
            return self._template.render_body(context)
        except Exception as error:
            reason = f'the body template fails on a "{message.event.type}" event ({error}).'
            raise DeliveryError(reason, is_content_rejected=True) from None

    def _create_connection(self) -> HTTPConnection:
        host = self._url.hostname or ""
        if self._url.scheme == "http":
            return HTTPConnection(host, self._url.port or 80, timeout=_HTTP_TIMEOUT_SECONDS)
        context = create_client_context(self._config.ca_file, self._config.verify_tls)
        return HTTPSConnection(
            host, self._url.port or 443, timeout=_HTTP_TIMEOUT_SECONDS, context=context
        )

    def _build_headers(self, message: Message) -> dict[str, str]:
        config = self._config
        headers = {"Content-Type": config.content_type, "Idempotency-Key": message.event.id}
        if user := config.user or unquote(self._url.username or ""):
            password = unquote(self._url.password or "")
            if config.password:
                password = config.password.get_secret_value()
            credentials = base64.b64encode(f"{user}:{password}".encode()).decode()
            headers["Authorization"] = f"Basic {credentials}"
        return headers | {
            name.title(): value.get_secret_value() for name, value in config.headers.items()
        }


def create_sender(config: DestinationConfig) -> Sender:
    if isinstance(config, WebhookConfig):
        return WebhookSender(config)
    assert isinstance(config, NotificationConfig)
    return AppriseSender(config)
