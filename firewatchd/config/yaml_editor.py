"""Edits keys in YAML text, and leaves every other line and comment unchanged.

A round trip through a YAML library would re-indent the file, and respell or reject the unquoted
passwords that `yaml_document` accepts.
"""

import difflib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode

from firewatchd.config.yaml_document import normalize_yaml

KeyPath = tuple[str, ...]

_BOM = "\N{ZERO WIDTH NO-BREAK SPACE}"
_ALIAS = re.compile(r"\*[^\s,\]}]+")
_COMMENT_AFTER_KEY = re.compile(r"(?<=:)( +)(# [^\r\n]*)")
_COMMENT_OR_QUOTED = re.compile(r"""(?<!\S)(#.*)|(?<![^\s\[{,:])(?:"(?:\\.|[^"\\])*"|'[^']*')""")


class YamlEditError(Exception):
    """The key is reached through an alias, or the edit would change something else."""


@dataclass(frozen=True, slots=True)
class RenameKey:
    """As the value of a change: renames the key in place, so that its comments stay with it."""

    new_key: str


class Removal(Enum):
    WITH_COMMENTS = auto()
    """As the value of a change: removes the key, and the comments inside and directly above it."""


def format_flow_value(value: Any) -> str:
    """Returns `value` as one line of YAML."""
    if isinstance(value, dict):
        entries = (
            f"{format_flow_value(key)}: {format_flow_value(item)}" for key, item in value.items()
        )
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(format_flow_value, value)) + "]"
    if isinstance(value, str) and re.fullmatch(r"\w[\w./-]*", value) and value != "null":
        return value
    return json.dumps(value, ensure_ascii=False)


def format_block_mapping(values: dict[str, Any], indent: int = 0) -> str:
    """Returns `key: value` lines that are indented by `indent` spaces, each after a newline."""
    text = ""
    for key, value in values.items():
        text += f"\n{' ' * indent}{format_flow_value(key)}:"
        if isinstance(value, dict) and value:
            text += format_block_mapping(value, indent + 2)
        else:
            text += f" {format_flow_value(value)}"
    return text


def edit_yaml(text: str, changes: Iterable[tuple[KeyPath, Any]]) -> str:
    """Applies `changes` in order, each a key path and its new value. Raises YamlEditError.

    The value None removes the key and keeps its comments. See also `RenameKey` and `Removal`.
    """
    original_lines = re.split(r"\r\n?|\n", text.removeprefix(_BOM))
    normalized_text = edited_text = normalize_yaml("\n".join(original_lines))
    for keys, value in changes:
        try:
            root = YAML(typ="safe", pure=True).compose(edited_text)
        except YAMLError:
            raise YamlEditError from None
        edited_text = _apply_change(edited_text, root, keys, value)
    # Normalization is undone: whole lines where no change touched them, else a comment's spacing.
    lines = edited_text.split("\n")[:-1]
    matcher = difflib.SequenceMatcher(None, normalized_text.split("\n")[:-1], lines, autojunk=False)
    comment_gaps = {comment: gap for gap, comment in _COMMENT_AFTER_KEY.findall(text)}

    def restore_gap(match: re.Match[str]) -> str:
        return f"{comment_gaps.get(match[2], match[1])}{match[2]}"

    lines = [_COMMENT_AFTER_KEY.sub(restore_gap, line) for line in lines]
    for old_index, new_index, count in matcher.get_matching_blocks():
        lines[new_index : new_index + count] = original_lines[old_index : old_index + count]
    newline = "\r\n" if "\r\n" in text else "\n"
    return _BOM * text.startswith(_BOM) + newline.join(lines)


def _apply_change(text: str, mapping: Any, keys: KeyPath, value: Any) -> str:
    entry = next((entry for entry in mapping.value if entry[0].value == keys[0]), None)
    is_removal = value is None or isinstance(value, Removal)
    if entry:
        key_node, value_node = entry
        if _is_alias(key_node, value_node):
            raise YamlEditError
        if keys[1:] and isinstance(value_node, MappingNode):
            return _apply_change(text, value_node, keys[1:], value)
    if is_removal or isinstance(value, RenameKey):
        if not entry or keys[1:]:
            return text
        if is_removal:
            return _remove_entry(text, mapping, key_node, value_node, keep_comments=value is None)
        start, end = key_node.start_mark.index, key_node.end_mark.index
        return text[:start] + format_flow_value(value.new_key) + text[end:]
    for key in reversed(keys[1:]):
        value = {key: value}
    if entry:
        return _replace_value(text, mapping, key_node, value_node, value)
    return _append_entry(text, mapping, {keys[0]: value})


def _replace_value(text: str, mapping: Any, key_node: Any, value_node: Any, value: Any) -> str:
    start, end = text.index(":", key_node.end_mark.index) + 1, _find_end(text, key_node, value_node)
    indent = key_node.start_mark.column
    line_end = text.index("\n", end)
    remainder = text[end:line_end] + _extract_comments(text[start:end], indent)
    if isinstance(value, dict) and not mapping.flow_style:
        return text[:start] + remainder + format_block_mapping(value, indent + 2) + text[line_end:]
    return f"{text[:start]} {format_flow_value(value)}{remainder}{text[line_end:]}"


def _append_entry(text: str, mapping: Any, values: dict[str, Any]) -> str:
    if mapping.flow_style:
        index = _find_end(text, *mapping.value[-1]) if mapping.value else mapping.end_mark.index - 1
        separator = ", " if mapping.value else ""
        return text[:index] + separator + format_flow_value(values)[1:-1] + text[index:]
    index = _find_block_end(text, *mapping.value[-1])
    indent = mapping.value[0][0].start_mark.column
    return text[:index] + format_block_mapping(values, indent) + text[index:]


def _remove_entry(
    text: str, mapping: Any, key_node: Any, value_node: Any, keep_comments: bool
) -> str:
    start, end = key_node.start_mark.index, _find_end(text, key_node, value_node)
    indent = key_node.start_mark.column
    line_start = max(text.rfind("\n", 0, start), 0)
    if mapping.flow_style:
        if comma := re.match(r"\s*,", text[end:]):
            end += comma.end()
        has_own_lines = text[line_start:start].isspace() and re.match(r" *(#.*)?\n", text[end:])
        if not has_own_lines:
            comments = _extract_comments(text[start:end], indent) if keep_comments else ""
            return text[:start] + (comments and f"{comments}\n{' ' * indent}") + text[end:]
    end = text.index("\n", end)
    if keep_comments:
        return text[:line_start] + _extract_comments(text[line_start:end], indent) + text[end:]
    while (previous_start := text.rfind("\n", 0, line_start)) >= 0:
        if not text.startswith(f"\n{' ' * indent}#", previous_start):
            break
        line_start = previous_start
    return text[:line_start] + text[_find_block_end(text, key_node, value_node) :]


def _is_alias(key_node: Any, value_node: Any) -> bool:
    """The composer resolves an alias to its anchor's node, which lies earlier in the text."""
    return bool(value_node.start_mark.index < key_node.start_mark.index)


def _find_end(text: str, key_node: Any, value_node: Any) -> int:
    """Returns the index after the value's last character. A block's `end_mark` lies later."""
    is_scalar = isinstance(value_node, ScalarNode)
    if is_scalar and not value_node.value and not value_node.style:
        return text.index(":", key_node.end_mark.index) + 1
    if _is_alias(key_node, value_node):
        alias = _ALIAS.search(text, key_node.end_mark.index)
        return alias.end() if alias else len(text) - 1
    if is_scalar or value_node.flow_style:
        return len(text[: value_node.end_mark.index].rstrip())
    if isinstance(value_node, MappingNode):
        return _find_end(text, *value_node.value[-1])
    return _find_end(text, key_node, value_node.value[-1])


def _find_block_end(text: str, key_node: Any, value_node: Any) -> int:
    """Returns the index of the newline after the entry and the comments indented below it."""
    end = text.index("\n", _find_end(text, key_node, value_node))
    nested_comment = re.compile(rf"\n+ {{{key_node.start_mark.column + 1},}}#.*")
    while comment := nested_comment.match(text, end):
        end = comment.end()
    return end


def _extract_comments(text: str, indent: int) -> str:
    """Returns the comments in `text`, each indented by `indent` spaces after a newline."""
    comments = _COMMENT_OR_QUOTED.findall(text)
    return "".join(f"\n{' ' * indent}{comment}" for comment in comments if comment)
