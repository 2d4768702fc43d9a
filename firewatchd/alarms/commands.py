"""The syntax of the commands that a panel or an operator sends."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from firewatchd.config.field_types import parse_duration
from firewatchd.core.errors import UserError

MAX_COMMAND_BYTES = 256
MAX_DURATION_SECONDS = 8 * 3600
"""The limit of `disable`, `mask` and `walk_test`. A longer duration is reduced to it."""

_USAGE = (
    "reset [EVENT_ID], acknowledge [EVENT_ID], false_alarm [EVENT_ID], test [live], accept_view, "
    "disable 30m [REASON], enable, mask NAME 2h [REASON], unmask NAME, walk_test 30m [REASON] "
    "or walk_test end"
)

Verb = Literal[
    "reset",
    "acknowledge",
    "false_alarm",
    "test",
    "accept_view",
    "disable",
    "enable",
    "mask",
    "unmask",
    "walk_test",
    "end_walk_test",
]


class CommandRejectedError(UserError):
    """A command was not executed. The message gives the reason."""


@dataclass(frozen=True, slots=True)
class Command:
    verb: Verb
    alarm_id: str | None = None
    is_live: bool = False
    seconds: float = 0.0
    reason: str | None = None
    mask_name: str = ""


def parse_command(text: str) -> Command:
    """Keywords are case-insensitive. Raises CommandRejectedError if `text` is no command."""
    if len(text.encode(errors="replace")) > MAX_COMMAND_BYTES:
        raise CommandRejectedError(f"a command has at most {MAX_COMMAND_BYTES} bytes")
    words = text.split()
    if not all(word.isprintable() for word in words):
        raise CommandRejectedError("a command is printable text")
    match text.lower().split():
        case [
            ("reset" | "acknowledge" | "false_alarm" | "test" | "accept_view" | "enable") as verb
        ]:
            return Command(verb)
        case [("reset" | "acknowledge" | "false_alarm") as verb, alarm_id]:
            return Command(verb, alarm_id)
        case ["test", "live"]:
            return Command("test", is_live=True)
        case ["walk_test", "end"]:
            return Command("end_walk_test")
        case [("disable" | "walk_test") as verb, *_]:
            seconds, reason = _split_duration(words[1:])
            if not seconds:
                raise CommandRejectedError(f"give a duration, such as: {verb} 30m")
            return Command(verb, seconds=seconds, reason=reason)
        case ["mask", *_]:
            return _parse_mask_command(words[1:])
        case ["unmask", _, *_]:
            return Command("unmask", mask_name=" ".join(words[1:]))
    raise CommandRejectedError(f"unknown command. Send {_USAGE}")


def _parse_mask_command(arguments: Sequence[str]) -> Command:
    """A mask's name may have several words, so it extends to the first duration."""
    for index in range(1, len(arguments)):
        seconds, reason = _split_duration(arguments[index:])
        if seconds:
            name = " ".join(arguments[:index])
            return Command("mask", seconds=seconds, reason=reason, mask_name=name)
    raise CommandRejectedError("give a mask's name and a duration, such as: mask welding-bay 2h")


def _split_duration(words: Sequence[str]) -> tuple[float, str | None]:
    """Returns the seconds of the longest duration that `words` start with (or 0), and the rest.

    Its units must descend, so that the reason in `30m 3D printer` does not add three days.
    """
    for word_count in range(len(words), 0, -1):
        text = " ".join(words[:word_count]).lower()
        with suppress(ValueError):
            seconds = parse_duration(text)
            unit_ranks = ["dhms".index(unit) for unit in re.findall(r"\d ?([dhms])", text)]
            if word_count == 1 or unit_ranks == sorted(set(unit_ranks)):
                return min(seconds, MAX_DURATION_SECONDS), " ".join(words[word_count:]) or None
    return 0.0, None
