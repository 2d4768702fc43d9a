"""Keeps the broker's retained topics equal to the node's state, by reading them back."""

import logging
import math
from collections.abc import Callable, Mapping

log = logging.getLogger(__name__)

RETRY_SECONDS = 2.0
_MIN_CORRECTION_INTERVAL_SECONDS = 0.25
"""Per topic, so that two publishers that correct each other cannot flood the broker."""


class RetainedStateSynchronizer:
    """The retained topics of one connection. `publish(topic, payload)` sends a retained message."""

    def __init__(self, publish: Callable[[str, bytes], None], clock: Callable[[], float]) -> None:
        self.expected_payloads: dict[str, bytes] = {}
        self.unconfirmed_since: dict[str, float] = {}
        """When each topic began to wait for the read-back of its expected payload."""
        self._sent_at: dict[str, float] = {}
        self._corrected_at: dict[str, float] = {}
        self._publish, self._clock = publish, clock

    def update_payloads(self, payloads: Mapping[str, bytes]) -> None:
        """Publishes, in order, each of `payloads` that has changed."""
        for topic, payload in payloads.items():
            if self.expected_payloads.get(topic) != payload:
                self.expected_payloads[topic] = payload
                self.send_topic(topic)

    def clear_topic(self, topic: str) -> None:
        """Deletes the retained message. A panel may ignore that, so a 1 first returns to 0.

        A fault is exempt: what it described is no longer monitored.
        """
        if self.expected_payloads.get(topic) == b"1" and not topic.endswith("/fault"):
            self._publish(topic, b"0")
        for times in (self.unconfirmed_since, self._sent_at, self._corrected_at):
            times.pop(topic, None)
        self.expected_payloads.pop(topic, None)
        self._publish(topic, b"")

    def handle_message(self, topic: str, payload: bytes, correct_mismatch: bool) -> None:
        """Compares a live message with the expected payload of `topic`."""
        if payload == self.expected_payloads[topic]:
            self.unconfirmed_since.pop(topic, None)
        elif correct_mismatch and topic not in self.unconfirmed_since:
            now = self.unconfirmed_since[topic] = self._clock()
            if now - self._corrected_at.get(topic, -math.inf) > _MIN_CORRECTION_INTERVAL_SECONDS:
                self._corrected_at[topic] = now
                log.warning("%s was overwritten, by a late will or another client", topic)
                self.send_topic(topic)

    def retry_unconfirmed(self) -> None:
        for topic in list(self.unconfirmed_since):
            if self._clock() - self._sent_at[topic] > RETRY_SECONDS:
                self.send_topic(topic)

    def resend_all(self) -> None:
        for topic in self.expected_payloads:
            self.send_topic(topic)

    def send_topic(self, topic: str) -> None:
        """Publishes the expected payload of `topic`, changed or not."""
        now = self._sent_at[topic] = self._clock()
        self.unconfirmed_since.setdefault(topic, now)
        self._publish(topic, self.expected_payloads[topic])
