"""Rate limiting."""


class TokenBucket:
    """Allows a burst of `capacity` operations, and `tokens_per_second` on average."""

    def __init__(self, capacity: float, tokens_per_second: float) -> None:
        self._capacity = capacity
        self._tokens_per_second = tokens_per_second
        self._token_count = float(capacity)
        self._updated_at = 0.0

    def try_acquire(self, now: float) -> bool:
        """Takes one token, if there is one at `now`, a monotonic time in seconds."""
        refill_count = (now - self._updated_at) * self._tokens_per_second
        self._token_count = min(self._capacity, self._token_count + refill_count)
        self._updated_at = now
        if self._token_count < 1:
            return False
        self._token_count -= 1
        return True
