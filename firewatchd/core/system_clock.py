"""Whether the system clock can be trusted."""

import ctypes

_TIME_ERROR = 5
_TIMEX_BYTES = 512
"""More than `struct timex` has on any architecture."""


def is_clock_synchronized() -> bool:
    """Whether the kernel reports a clock that NTP or PTP disciplines (adjtimex(2)).

    The zeroed `modes` field makes the call read-only, so it needs no privilege.
    """
    clock_state = ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES))
    return 0 <= clock_state < _TIME_ERROR
