"""The base class of the configuration's sections, and the field types that they share."""

import re
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

_UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_DURATION_PART = r"(\d{1,9}(?:\.\d+)?) *(d|days?|h|hours?|m|min|minutes?|s|sec|seconds?) *"
_UNIT_BYTES = {"kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12}
_UNIT_BYTES |= {"kib": 2**10, "mib": 2**20, "gib": 2**30, "tib": 2**40}


class ConfigModel(BaseModel):
    """A section of the configuration. Unknown keys are errors, and no error repeats a value."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        hide_input_in_errors=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_blank_values(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {} if data is None else data
        return {
            key: value
            for key, value in data.items()
            if value is not None or key not in cls.model_fields
        }


class ConfigKeyError(ValueError):
    """A section's error about the value at `keys` below it, so that the message names that line."""

    def __init__(self, message: str, *keys: str) -> None:
        super().__init__(message)
        self.keys = keys


def parse_duration(text: str) -> float:
    """Returns the seconds in `10s`, `2m` or `1h30m`."""
    text = text.strip().lower()
    if text == "0":
        return 0.0
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise ValueError("write a time with its unit, such as 10s, 2m, 1h30m or 30d")
    parts = re.findall(_DURATION_PART, text)
    return sum(float(count) * _UNIT_SECONDS[unit[0]] for count, unit in parts)


def format_duration(seconds: float) -> str:
    """Returns `seconds` in the largest unit that divides it, such as `10m`."""
    for unit, unit_seconds in _UNIT_SECONDS.items():
        if seconds and not seconds % unit_seconds:
            return f"{seconds / unit_seconds:g}{unit}"
    return f"{seconds:g}s"


def resolve_config_path(path: Path, info: ValidationInfo) -> Path:
    """Resolves a relative `path` against the directory of the main configuration file."""
    return ((info.context or {}).get("directory", Path()) / path).absolute()


def _parse_seconds(value: Any) -> Any:
    return parse_duration(value) if isinstance(value, str) else value


def _parse_size(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *([kmgt]i?b)", value.strip().lower())
    if not match:
        raise ValueError("write a size with its unit, such as 500MB or 2GB")
    return int(float(match[1]) * _UNIT_BYTES[match[2]])


def _check_readable(path: Path) -> Path:
    try:
        path.open("rb").close()
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    return path


def _split_at_commas(value: Any) -> Any:
    return re.split(r"\s*,\s*", value) if isinstance(value, str) else value


def _normalize_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Seconds = Annotated[
    float,
    BeforeValidator(_parse_seconds),
    WithJsonSchema({"type": ["string", "number"], "examples": ["2m"]}),
]
Bytes = Annotated[
    int,
    BeforeValidator(_parse_size),
    WithJsonSchema({"type": ["string", "integer"], "examples": ["2GB"]}),
]
ConfigPath = Annotated[Path, AfterValidator(resolve_config_path)]
ReadableFile = Annotated[ConfigPath, AfterValidator(_check_readable)]
# With a `type` statement, pydantic would put each use into the published schemas by name.
T = TypeVar("T")
Choice = Annotated[T, BeforeValidator(_normalize_case)]
"""One of a few words, in any case."""
CommaSeparated = BeforeValidator(_split_at_commas, json_schema_input_type=str | list[str])
