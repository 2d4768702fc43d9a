"""A YAML file as plain values, with the line of each.

Every scalar stays text, and the models convert it. A camera `01`, a password `0123` and a time
`22:00` therefore mean what was typed.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError, events

from firewatchd.core.bounded_file import read_bounded_file
from firewatchd.core.errors import UsageError

MAX_FILE_BYTES = 1_000_000
MAX_DEPTH = 16
MAX_VALUES = 200_000
"""In one file, counting each use of an alias in full."""

KeyPath = tuple[str | int, ...]

_NO_BREAK_SPACE_MESSAGE = "a no-break space, as web pages leave. Retype the spaces"
_QUOTE_PASSWORD_MESSAGE = (
    "YAML misreads this password. Put it in single quotes, doubling any ' inside"
)

_HINT_BY_ERROR = {
    FileNotFoundError: ". Name yours with -c FILE, or write one with firewatchd init",
    IsADirectoryError: ". Name the YAML file in it",
    PermissionError: ". Use sudo, or let this user read it",
}

_BARE_PASSWORD = re.compile(r"(?m)^( *password *:) +(?!# )([^\s'\"{*|>].*)")


def normalize_yaml(text: str) -> str:
    """Rewrites, line for line, what people type and this YAML parser would refuse or misread."""

    def quote_password(match: re.Match[str]) -> str:
        password = match[2].partition(" # ")[0].rstrip(" \t")
        if " #" in password:
            return match[0]
        return match[1] + " '" + password.replace("'", "''") + "'"

    lines = (line.rstrip(" \t") for line in re.split(r"\r\n?|\n", text))
    spaced = (re.sub(r"^( *[\w.-]+:)[ \t]+", r"\1 ", line) for line in lines)
    commented = (
        re.sub(r"(?<![ \t])[ \t]+# ", " # ", line, count=1) if "\t" in line else line
        for line in spaced
    )
    return _BARE_PASSWORD.sub(quote_password, "\n".join(commented) + "\n")


@dataclass
class YamlDocument:
    """The values of one file. A key with no value holds None."""

    path: Path
    data: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)

    def get_location(self, keys: KeyPath) -> str:
        """Returns `FILE:LINE` for these keys, or for the nearest enclosing ones that were typed."""
        while keys and keys not in self.lines:
            keys = keys[:-1]
        return f"{self.path}:{self.lines.get(keys, 1)}"


class _DocumentBuilder:
    """Builds from parser events, so that a limit stops the work as soon as it is passed."""

    def __init__(self, path: Path, text: str) -> None:
        self.document = YamlDocument(path)
        self._text = text
        self._events: Iterator[Any] = YAML(typ="safe", pure=True).parse(text)
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._value_count = 0

    def build(self) -> YamlDocument:
        try:
            for event in self._events:
                if isinstance(event, events.NodeEvent):
                    data = self._build_value(event, ())
                    if data is not None and self.document.data is not None:
                        raise self._create_error(
                            event.start_mark, 'a second document. Remove the "---"'
                        )
                    self.document.data = self.document.data or data
        except YAMLError as error:
            raise self._explain_syntax_error(error) from None
        return self.document

    def _get_line(self, mark: Any) -> str:
        return self._text.split("\n")[mark.line]

    def _create_error(self, mark: Any, message: str) -> UsageError:
        return UsageError(f"{self.document.path}:{mark.line + 1}: {message}")

    def _explain_syntax_error(self, error: Any) -> UsageError:
        # The parser's own text quotes the file, which may hold a password.
        if not hasattr(error, "problem_mark"):
            line = self._text.count("\n", 0, error.position) + 1
            return UsageError(f"{self.document.path}:{line}: a control character. Retype the line")
        mark = error.problem_mark
        if re.search("quoted scalar|simple key|flow (seq|map)", error.context or ""):
            mark = error.context_mark
        if "\t" in self._get_line(mark):
            return self._create_error(mark, "YAML does not allow a tab here. Use spaces")
        if "\N{NO-BREAK SPACE}" in "".join(self._text.split("\n")[: mark.line + 1][-2:]):
            return self._create_error(
                mark, f"here or on the line above is {_NO_BREAK_SPACE_MESSAGE}"
            )
        if self._text.startswith("```"):
            return self._create_error(mark, "remove the ``` lines that were pasted with the text")
        if re.match(r"\s*password\s*:", self._get_line(mark)):
            return self._create_error(mark, _QUOTE_PASSWORD_MESSAGE)
        return self._create_error(
            mark,
            "not valid YAML. Check the indentation, the space after each colon, and that quotes "
            "and brackets are closed, here and on the line above",
        )

    def _build_value(self, event: Any, keys: KeyPath) -> Any:
        mark, initial_count = event.start_mark, self._value_count
        self.document.lines.setdefault(keys, mark.line + 1)
        if len(keys) > MAX_DEPTH:
            raise self._create_error(mark, f"nested more than {MAX_DEPTH} deep")
        if keys[-1:] == ("password",) and self._is_password_truncated(event):
            raise self._create_error(mark, _QUOTE_PASSWORD_MESSAGE)
        value: Any
        size = 1
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._create_error(
                    mark, "an alias with no anchor above it. Quote text with a *"
                )
            value, size = self._anchors[event.anchor]
        elif event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._create_error(
                mark, "YAML tags are not supported. Quote text that starts with !"
            )
        elif isinstance(event, events.ScalarEvent):
            is_null = not event.style and event.value in ("", "~", "null")
            value = None if is_null else event.value
        elif isinstance(event, events.SequenceStartEvent):
            value = [
                self._build_value(item, (*keys, i))
                for i, item in enumerate(self._iterate_children())
            ]
        else:
            value = self._build_mapping(keys, event.flow_style)
        self._value_count += size
        if self._value_count > MAX_VALUES:
            raise self._create_error(
                mark, f"more than {MAX_VALUES:,} values, with aliases expanded"
            )
        if event.anchor and not isinstance(event, events.AliasEvent):
            self._anchors[event.anchor] = value, self._value_count - initial_count
        return value

    def _is_password_truncated(self, event: Any) -> bool:
        """Whether YAML took some of an unquoted password for a comment or an anchor."""
        if not isinstance(event, events.ScalarEvent) or event.style:
            return False
        return not event.value or bool(re.match(r" +#\S", self._text[event.end_mark.index :]))

    def _iterate_children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield event

    def _build_mapping(self, keys: KeyPath, is_flow_style: bool) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for event in self._iterate_children():
            mark = event.start_mark
            if not isinstance(event, events.ScalarEvent):
                raise self._create_error(mark, "a key must be text. Put it in quotes")
            key = event.value
            if not event.style and "://" in key:
                raise self._create_error(mark, 'a URL is no key. Write it after "url: "')
            if "\N{NO-BREAK SPACE}" in key:
                raise self._create_error(mark, _NO_BREAK_SPACE_MESSAGE)
            if key in values:
                first = self.document.lines[(*keys, key)]
                raise self._create_error(
                    mark, f'"{key}" is already on line {first}. Keep one of them'
                )
            self.document.lines[(*keys, key)] = mark.line + 1
            value_event = next(self._events)
            if getattr(value_event, "value", None) == "" and not value_event.style:
                value_event.start_mark = mark
            values[key] = self._build_value(value_event, (*keys, key))
            if values[key] is None and is_flow_style and "password" in values:
                raise self._create_error(mark, _QUOTE_PASSWORD_MESSAGE)
        merged = values.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                location = self.document.get_location((*keys, "<<"))
                raise UsageError(f'{location}: "<<" takes the alias of a block of settings')
            values = other | values
        return values


def read_yaml_document(path: Path) -> YamlDocument:
    try:
        content = read_bounded_file(path, MAX_FILE_BYTES)
        text = content.decode("utf-8-sig")
    except OSError as error:
        hint = _HINT_BY_ERROR.get(type(error), "")
        raise UsageError(f"{path}: {error.strerror}{hint}") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}:{line}: not UTF-8 text. Save the file as UTF-8") from None
    return parse_yaml_document(text, path)


def parse_yaml_document(text: str, path: Path) -> YamlDocument:
    """`path` names the text's source in error messages."""
    return _DocumentBuilder(path, normalize_yaml(text)).build()
