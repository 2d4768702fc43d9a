"""Prometheus metrics and the health check, both computed from a snapshot on request."""

from collections.abc import Callable, Iterable, Iterator

from prometheus_client import CollectorRegistry, Counter, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from firewatchd.alarms.node_state import NodeState
from firewatchd.alarms.outbox import MQTT_DESTINATION
from firewatchd.alarms.snapshot import NodeSnapshot, StateChange
from firewatchd.core.output_status import OutputsStatus

_CAMERA_FLAGS = {
    "alarm": "1 while an alarm is latched or a live test runs.",
    "test": "1 while only a live test sets the alarm.",
    "prealarm": "1 during a pre-alarm.",
    "fault": "1 while the camera is not monitored.",
    "disabled": "1 while the camera is disabled.",
    "infrared": "1 while the image is infrared.",
    "standby": "1 while a peer monitors the camera.",
}
_CAMERA_INFO_LABELS = ("state", "fault_reason", "engine", "provider")
_ALERTING_EVENT_TYPES = ("alarm", "fault")
"""Their counters start at 0, because `increase()` misses the first sample of a series."""


def list_problems(node_state: NodeState) -> list[str]:
    """Returns nothing while every camera is monitored and the node has no fault, alarm or not."""
    snapshot = node_state.get_snapshot()
    problems = [fault.detail for fault in snapshot.faults.values()]
    if not snapshot.is_progressing:
        problems.append("the analysis loop makes no progress.")
    for camera_id, camera in snapshot.cameras.items():
        if camera.status.fault:
            problems.append(f"{camera_id}: {camera.status.fault_detail}")
    return problems


def _create_gauge(
    name: str, description: str, label: str, samples: Iterable[tuple[str, float]]
) -> Metric:
    """`samples` are pairs of the label's value and the gauge's value."""
    gauge = GaugeMetricFamily(f"firewatchd_{name}", description, labels=[label])
    for label_value, value in samples:
        gauge.add_metric([label_value], value)
    return gauge


def _collect_camera_metrics(snapshot: NodeSnapshot) -> Iterator[Metric]:
    cameras = snapshot.cameras.items()
    for flag, description in _CAMERA_FLAGS.items():
        samples = [(camera_id, getattr(camera.status, flag)) for camera_id, camera in cameras]
        yield _create_gauge(f"camera_{flag}", description, "camera", samples)
    ages = [(camera_id, camera.frame_age_seconds) for camera_id, camera in cameras]
    yield _create_gauge("camera_frame_age_seconds", "Since the last analysis.", "camera", ages)
    info = GaugeMetricFamily(
        "firewatchd_camera_info", "Always 1.", labels=["camera", *_CAMERA_INFO_LABELS]
    )
    frame_counts = CounterMetricFamily(
        "firewatchd_camera_frames_analysed", "Frames analyzed.", labels=["camera"]
    )
    for camera_id, camera in cameras:
        label_values = [getattr(camera.status, label) or "" for label in _CAMERA_INFO_LABELS]
        info.add_metric([camera_id, *label_values], 1)
        frame_counts.add_metric([camera_id], camera.analyzed_frame_count)
    yield from (info, frame_counts)


def _collect_output_metrics(status: OutputsStatus) -> Iterator[Metric]:
    lost_peers = [(peer.node, peer.state == "lost") for peer in status.peers]
    yield _create_gauge("peer_lost", "1 while a peer is lost.", "peer", lost_peers)
    failures = [(each.name, each.error is not None) for each in status.destinations]
    yield _create_gauge("destination_failing", "1 after a failed send.", "destination", failures)
    backlogs = [(each.name, each.pending_count) for each in status.destinations]
    yield _create_gauge("destination_pending_events", "Events to send.", "destination", backlogs)


class _NodeCollector(Collector):
    def __init__(self, node_state: NodeState, get_status: Callable[[], OutputsStatus]) -> None:
        self._node_state, self._get_status = node_state, get_status

    def collect(self) -> Iterator[Metric]:
        snapshot = self._node_state.get_snapshot()
        mqtt_backlog = len(self._node_state.outbox.open_cursor(MQTT_DESTINATION))
        gauges = {
            "alarm": ("1 while any camera has an alarm.", snapshot.status.alarm),
            "fault": ("1 while any camera or the node has a fault.", snapshot.status.fault),
            "watching": ("1 while the analysis loop makes progress.", snapshot.is_progressing),
            "outbox_events": ("Events not yet delivered to the broker.", mqtt_backlog),
        }
        for name, (description, value) in gauges.items():
            yield GaugeMetricFamily(f"firewatchd_{name}", description, value)
        faults = [(reason, 1) for reason in snapshot.faults]
        yield _create_gauge("node_fault", "1 for each fault of the node itself.", "reason", faults)
        yield from _collect_camera_metrics(snapshot)
        yield from _collect_output_metrics(self._get_status())


def create_registry(
    node_state: NodeState, get_outputs_status: Callable[[], OutputsStatus] = OutputsStatus
) -> CollectorRegistry:
    """Returns a registry that stays subscribed to `node_state`. Create only one for each."""
    registry = CollectorRegistry()
    registry.register(_NodeCollector(node_state, get_outputs_status))
    ProcessCollector(registry=registry)
    event_counter = Counter(
        "firewatchd_events", "Events journaled.", ["camera", "type"], registry=registry
    )

    def initialize_counters(camera_ids: Iterable[str]) -> None:
        for camera_id in camera_ids:
            for event_type in _ALERTING_EVENT_TYPES:
                event_counter.labels(camera_id, event_type)

    def count_events(change: StateChange) -> None:
        initialize_counters(change.camera_ids)
        for event in change.events:
            event_counter.labels(event.camera or "", event.type).inc()

    initialize_counters(node_state.get_snapshot().cameras)
    node_state.subscribe(count_events)
    return registry
