import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firewatchd.outputs.peers.peer_view import PeerCameraHealth, PeerView
from firewatchd.outputs.peers.standby_policy import StandbyInputs, StandbyState, compute_next_state

MONITORED, UNMONITORED, UNKNOWN = PeerCameraHealth
HEALTHY_STATE = {
    "state": "normal",
    "alarm": False,
    "prealarm": False,
    "fault": False,
    "fault_reason": None,
    "boot_id": "b1",
}


def create_view(status=b"online", is_heartbeat_retained=False, **state_changes):
    view = PeerView("plant-b", started_at=0)
    view.handle_message("status", None, status, True, 0)
    view.handle_message(
        "state", "dock", json.dumps(HEALTHY_STATE | state_changes).encode(), True, 0
    )
    view.handle_message("heartbeat", None, b'{"boot_id": "b1"}', is_heartbeat_retained, 1)
    return view


@pytest.mark.parametrize(
    ("changes", "now", "expected_health"),
    [
        ({}, 14, MONITORED),
        ({"state": "alarm", "alarm": True}, 2, MONITORED),
        ({}, 14.1, UNMONITORED),
        ({"status": b"offline"}, 2, UNMONITORED),
        ({"status": b""}, 2, UNMONITORED),
        ({"fault": True, "fault_reason": "covered"}, 2, UNMONITORED),
        ({"state": "standby", "standby": True}, 2, UNMONITORED),
        ({"fault": True, "fault_reason": "starting"}, 2, UNKNOWN),
        ({"boot_id": "earlier"}, 2, UNKNOWN),
        ({"fault": "malformed"}, 2, UNKNOWN),
        ({"is_heartbeat_retained": True}, 2, UNKNOWN),
    ],
)
def test_peer_monitors_a_camera_only_with_current_proof(changes, now, expected_health):
    assert create_view(**changes).get_camera_health("dock", now)[0] is expected_health


def test_starting_node_waits_for_one_heartbeat_before_it_takes_over():
    pending = StandbyState("pending", 0)
    assert compute_next_state(pending, StandbyInputs(UNKNOWN), 12).mode == "pending"
    assert compute_next_state(pending, StandbyInputs(UNKNOWN), 14).mode == "active"
    assert compute_next_state(pending, StandbyInputs(UNMONITORED), 1).mode == "active"
    assert compute_next_state(pending, StandbyInputs(MONITORED), 1).mode == "standby"


def test_reference_view_is_refreshed_at_start_and_hourly():
    state, refresh_times = StandbyState("pending", 0), []
    for now in range(0, 8000, 10):
        inputs = StandbyInputs(MONITORED, may_refresh=True, is_refresh_complete=True)
        state = compute_next_state(state, inputs, now)
        refresh_times += [now] * (state.mode == "refresh")
    assert refresh_times == [10, 3620, 7230]


INPUTS = st.builds(
    StandbyInputs,
    st.sampled_from([MONITORED] * 4 + [UNMONITORED, UNKNOWN]),
    *[st.booleans()] * 3,
)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from([1, 29, 61]), INPUTS), max_size=30))
def test_handback_needs_a_healthy_minute_and_no_fire(steps):
    state, now, healthy_since = StandbyState("active", 0), 0, None
    for gap_seconds, inputs in steps:
        now += gap_seconds
        healthy_since = (healthy_since or now) if inputs.peer_health is MONITORED else None
        was_active, state = state.mode == "active", compute_next_state(state, inputs, now)
        if healthy_since is None:
            assert state.mode == "active"
        elif was_active:
            may_hand_back = now - healthy_since >= 60 and not inputs.has_fire_indication
            assert state.mode == ("standby" if may_hand_back else "active")
