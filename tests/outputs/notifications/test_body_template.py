import json
from urllib.parse import parse_qs
from xml.etree import ElementTree

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from jinja2.exceptions import SecurityError

from firewatchd.outputs.notifications.body_template import BodyTemplate

XML = BodyTemplate('<a b="{{ node }}">{{ node ~ "" }}</a>', "text/xml; charset=utf-8")
JSON = BodyTemplate('["{{ node }}", {{ node | tojson }}]', "application/vnd.api+json")
FORM = BodyTemplate("a={{ node }}&b=1", "application/x-www-form-urlencoded")
PLAIN = BodyTemplate("{{ node }}", "text/plain")


@settings(max_examples=50)
@given(st.text("<>&\"'\\{}%+=;#a é火", min_size=1))
@example('<a>&"')
@example("{{ 7*7 }}")
@example('\\", "injected": "')
def test_name_stays_text_in_every_content_type(name):
    variables = {"node": name}
    element = ElementTree.fromstring(XML.render_body(variables))
    assert (element.text, element.attrib, len(element)) == (name, {"b": name}, 0)
    assert json.loads(JSON.render_body(variables)) == [name, name]
    assert parse_qs(FORM.render_body(variables).decode()) == {"a": [name], "b": ["1"]}
    assert PLAIN.render_body(variables).decode() == name


def test_missing_and_typed_values_keep_the_body_valid():
    variables = {"event": {"box": [1, 2], "test": True, "zone": None, "detail": "a\0b"}}
    source = "[{{ event.box }}, {{ event.test }}, {{ event.zone }}, {{ event.zone[0].x }}]"
    body = BodyTemplate(source, "application/json").render_body(variables)
    assert json.loads(body) == [[1, 2], True, None, None]
    source = "<a>{{ event.zone }}{{ event.absent }}{{ event.detail }}</a>"
    assert BodyTemplate(source, "application/xml").render_body(variables) == b"<a>ab</a>"


def test_template_cannot_call_python_internals():
    with pytest.raises(SecurityError):
        BodyTemplate("{{ node.__class__() }}", "text/plain").render_body({"node": "a"})
