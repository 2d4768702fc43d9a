"""The questions for the vision-language model, and the filters that its answers select."""

import re
from collections.abc import Mapping

from firewatchd.training.enhance.filters import FilterName

QUESTIONS = {
    "luminance": "Is this photo dark or bright?",
    "edges": "Is this photo blurry or clear?",
    "quality": "Is this photo grainy or smooth?",
}
"""One for each attribute: a small model that is asked for all three describes the scene."""

_NOUNS_AFTER_DARK = r"smoke|clouds?|plumes?|colou?r|gr[ae]y|red|blue|green|brown|orange"
_FILTER_PATTERNS: dict[str, tuple[FilterName, str]] = {
    "luminance": (
        "clahe",
        rf"(?:dark|darkness|dim|dimly)(?![ ,-]+(?:{_NOUNS_AFTER_DARK}))|under-?exposed|poorly lit"
        r"|low[ -](?:brightness|light)|brightness(?: is|:) (?:very )?low",
    ),
    "edges": (
        "unsharp",
        r"blur(?:ry|red|riness)?|hazy|out of focus|low[ -]contrast|contrast(?: is|:) (?:very )?low",
    ),
    "quality": ("bilateral", r"noisy|noise(?![ -]free)|grainy|graininess|speckled"),
}
_CLAUSE = re.compile(r"[.;\n]|\b(?:but|though|although|however)\b")
_NEGATION = re.compile(r"\b(?:no|not|neither|nor|without|free of|little|rather than)\b(?!,)|n't")


def select_filters_from_description(description: Mapping[str, str]) -> tuple[FilterName, ...]:
    """`description` maps each key of QUESTIONS to the model's answer."""
    return tuple(
        filter_name
        for attribute, (filter_name, pattern) in _FILTER_PATTERNS.items()
        if _is_affirmed(description[attribute], pattern)
    )


def _is_affirmed(answer: str, pattern: str) -> bool:
    for clause in _CLAUSE.split(answer.lower()):
        match = re.search(rf"\b(?:{pattern})\b", clause)
        if match and not _NEGATION.search(clause, 0, match.start()):
            return True
    return False
