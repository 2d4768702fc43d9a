"""The metadata that YOLO exports carry, as Python literals."""

import ast
from typing import Any

from firewatchd.inference.backend import ModelInfo

DEFAULT_TRAINING_SIZE = 640


def read_literal(info: ModelInfo, key: str) -> Any:
    """Returns the value of the metadata entry `key`, or None if it is absent or malformed."""
    try:
        return ast.literal_eval(info.metadata[key])
    except KeyError, ValueError, SyntaxError, TypeError, MemoryError, RecursionError:
        return None


def read_class_names(info: ModelInfo) -> list[str]:
    """Returns the class names by class index; empty if the file has none."""
    match read_literal(info, "names"):
        case dict(names):
            by_index = {str(index): name for index, name in names.items()}
            return [str(by_index.get(str(index), "")) for index in range(len(names))]
        case list(names):
            return [str(name) for name in names]
    return []


def read_training_size(info: ModelInfo) -> int:
    """Returns the longer side of the training images, in pixels."""
    match read_literal(info, "imgsz"):
        case [int(height), int(width)]:
            return max(height, width)
        case [int(side)] | int(side):
            return side
    return DEFAULT_TRAINING_SIZE


def has_embedded_nms(info: ModelInfo) -> bool:
    """Whether the graph applies NMS, and with it a score threshold of its own."""
    arguments = read_literal(info, "args")
    return isinstance(arguments, dict) and arguments.get("nms") is True
