"""Maps the class names of data sets and of users' models to hazards."""

import re
import unicodedata

from firewatchd.core.detections import FLAME, SMOKE

_HAZARD_BY_WORD = {"flame": FLAME, "flames": FLAME, "fire": FLAME, "fires": FLAME, "smoke": SMOKE}
_HAZARD_BY_WORD |= {"wildfire": FLAME, "smokes": SMOKE}
_NEGATIONS = frozenset({"no", "non", "not", "without", "false", "fake"})
_QUALIFIERS = frozenset(
    {"white", "black", "gray", "grey", "dark", "light", "thin", "thick", "dense", "heavy"}
    | {"small", "medium", "large", "big", "plume", "detected"}
)


def get_hazard_index(class_name: str) -> int | None:
    """Returns the hazard of a name like "White Smoke", but None for "no fire" or "fire truck"."""
    class_name = unicodedata.normalize("NFKC", class_name)
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", class_name)]
    nouns = [word for word in words if word not in _QUALIFIERS]
    if not nouns or nouns[-1] not in _HAZARD_BY_WORD or _NEGATIONS.intersection(words):
        return None
    return _HAZARD_BY_WORD[nouns[-1]]
