"""Renders a webhook's body in a Jinja2 sandbox, with every value escaped for the content type."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote_plus

from jinja2 import ChainableUndefined, Undefined, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup

_INVALID_XML_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def _format_text(value: Any) -> str:
    return "" if value is None else str(value)


def _format_xml(value: Any) -> str:
    """Leaves the escaping itself to Jinja2's autoescape."""
    if isinstance(value, Markup):
        return value
    return _INVALID_XML_CHARACTERS.sub("", _format_text(value))


def _format_json(value: Any) -> str:
    """Returns a string without its quotes, which the template supplies, or any other JSON value."""
    if isinstance(value, Markup):  # The output of `tojson`.
        return value
    if isinstance(value, str):
        return json.dumps(value)[1:-1]
    return json.dumps(None if isinstance(value, Undefined) else value)


def _format_form_field(value: Any) -> str:
    return quote_plus(_format_text(value))


def _select_formatter(content_type: str) -> Callable[[Any], str]:
    media_type = content_type.partition(";")[0].strip().lower()
    if media_type.endswith("json"):
        return _format_json
    if media_type.endswith(("xml", "html")):
        return _format_xml
    if media_type == "application/x-www-form-urlencoded":
        return _format_form_field
    return _format_text


class BodyTemplate:
    """A compiled template. Values are substituted once, and are never evaluated as a template."""

    def __init__(self, source: str, content_type: str) -> None:
        formatter = _select_formatter(content_type)
        environment = ImmutableSandboxedEnvironment(
            autoescape=formatter is _format_xml, finalize=formatter, undefined=ChainableUndefined
        )
        self.variable_names = meta.find_undeclared_variables(environment.parse(source))
        self._template = environment.from_string(source)

    def render_body(self, variables: Mapping[str, Any]) -> bytes:
        return self._template.render(variables).encode()
