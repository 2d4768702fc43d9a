"""Turns pydantic's validation errors into messages that name the fix and repeat no value."""

import difflib
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from firewatchd.config.field_types import ConfigKeyError, format_duration, parse_duration
from firewatchd.config.node import NodeConfig
from firewatchd.config.yaml_document import KeyPath

_EXPECTED_MAPPING = "expected indented `key: value` lines here, with a space after each colon"
_MESSAGES = {
    "model_type": _EXPECTED_MAPPING,
    "dict_type": _EXPECTED_MAPPING,
    "model_attributes_type": _EXPECTED_MAPPING,
    "tuple_type": "expected a list in square brackets",
    "list_type": "expected a list in square brackets",
    "string_type": "expected text. Put it in quotes",
    "path_type": "expected a path",
    "bool_parsing": "write true or false",
    "bool_type": "write true or false",
    "float_parsing": "expected a number, with a point for decimals",
    "float_type": "expected a number",
    "finite_number": "expected a number",
    "int_parsing": "expected a whole number",
    "int_type": "expected a whole number",
    "too_long": "has too many entries; the limit is {max_length}",
    "too_short": "must not be empty",
    "string_too_long": "is too long; the limit is {max_length} characters",
    "string_too_short": "must not be empty",
    "less_than": "must be less than {lt}",
    "less_than_equal": "must be at most {le}",
    "greater_than": "must be more than {gt}",
    "greater_than_equal": "must be at least {ge}",
    "literal_error": "choose {expected}",
    "value_error": "{error}",
}


def explain_errors(
    error: ValidationError, data: Any, model: type[BaseModel] = NodeConfig
) -> list[tuple[KeyPath, str]]:
    """Returns the key path and the message of each cause of `error`, from validating `data`."""
    details = error.errors()
    # Every camera repeats an error in `defaults`.
    details = [detail for detail in details if detail["loc"][:1] == ("defaults",)] or details
    # A misspelled key also makes the correct one missing, and a bad entry shortens its list.
    causes = [detail for detail in details if detail["type"] not in ("missing", "too_short")]
    return [_explain_error(detail, data, model) for detail in causes or details]


def _explain_error(
    detail: Mapping[str, Any], data: Any, model: type[BaseModel]
) -> tuple[KeyPath, str]:
    keys: KeyPath = tuple(key for key in detail["loc"] if key != "[key]")
    context = detail.get("ctx", {})
    if isinstance(context.get("error"), ConfigKeyError):
        keys += context["error"].keys
    if detail["type"] == "extra_forbidden":
        return keys, _explain_unknown_key(keys, model)
    if detail["type"] == "missing":
        if isinstance(keys[-1], int):
            return keys, "polygon: write each vertex as [x, y]"
        parent = f' to "{keys[-2]}"' if len(keys) > 1 and isinstance(keys[-2], str) else ""
        return keys, f'"{keys[-1]}" is missing. Add it{parent}'
    if detail["type"].startswith(("less_than", "greater_than")) and _is_duration(data, keys):
        context = {name: format_duration(limit) for name, limit in context.items()}
    message = _MESSAGES.get(detail["type"], "").format_map(context) or detail["msg"]
    names = [key for key in keys if isinstance(key, str)]
    return keys, f"{names[-1]}: {message}" if names else message


def _explain_unknown_key(keys: KeyPath, model: type[BaseModel]) -> str:
    if not re.fullmatch(r"[\w -]{1,40}", unknown_key := str(keys[-1])):
        return "unknown key. Put a space after each colon, and quotes around a value"
    allowed_keys = list(_find_section(model, keys[:-1]).model_fields)
    matches = difflib.get_close_matches(unknown_key.lower(), allowed_keys, n=1)
    hint = f'did you mean "{matches[0]}"?' if matches else f"allowed: {', '.join(allowed_keys)}"
    return f'unknown key "{unknown_key}" ({hint})'


def _find_section(model: type[BaseModel], keys: KeyPath) -> type[BaseModel]:
    """Returns the model that validates the mapping at `keys`."""
    if not keys:
        return model
    annotations = list(_walk_annotation(model.model_fields[str(keys[0])].annotation))
    is_collection = any(
        getattr(annotation, "__origin__", None) in (dict, list, tuple) for annotation in annotations
    )
    section = next(item for item in annotations if hasattr(item, "model_fields"))
    return _find_section(section, keys[2 if is_collection else 1 :])


def _walk_annotation(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _walk_annotation(argument)


def _is_duration(data: Any, keys: KeyPath) -> bool:
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        for key in keys:
            data = data[key]
        return parse_duration(data) > 0
    return False
