"""The state of peers and notification destinations, which the outputs report to the console."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

PeerState = Literal["unknown", "online", "lost"]


@dataclass(frozen=True, slots=True)
class PeerStatus:
    """Another node, as seen through the broker."""

    node: str
    state: PeerState
    since: str
    """When `state` last changed, in RFC 3339."""
    cameras: Mapping[str, Mapping[str, Any]]
    """The last `state` payload of each camera, by id. It is stale unless the peer is online."""


@dataclass(frozen=True, slots=True)
class DestinationStatus:
    """A notification service or a webhook."""

    name: str
    """Holds no secret."""
    pending_count: int
    failing_since: str | None
    """The time of the first of the consecutive failures, in RFC 3339."""
    error: str | None


@dataclass(frozen=True, slots=True)
class OutputsStatus:
    peers: tuple[PeerStatus, ...] = ()
    destinations: tuple[DestinationStatus, ...] = ()
