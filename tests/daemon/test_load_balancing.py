import pytest
from hypothesis import given
from hypothesis import strategies as st

from firewatchd.daemon.load_balancing import (
    CameraMove,
    compute_worker_limits,
    needs_another_worker,
    plan_moves,
    select_worker,
)


@pytest.mark.parametrize(
    ("workers", "camera_count", "expected"),
    [
        ("auto", 0, (1, 1)),
        ("auto", 2, (1, 2)),
        ("auto", 7, (3, 7)),
        ("auto", 200, (8, 8)),
        (3, 2, (2, 2)),
        (12, 40, (12, 12)),
    ],
)
def test_worker_limits_on_eight_cores(workers, camera_count, expected):
    assert compute_worker_limits(workers, camera_count, core_count=8) == expected


def test_new_camera_goes_to_the_least_loaded_worker():
    assert select_worker([{"a": 0.0}, {}]) == 1
    assert select_worker([{"a": 0.5}, {"b": 0.1, "c": 0.1}]) == 1


def test_only_movable_cameras_leave_a_busy_worker():
    loads = [{"fire": 0.5, "a": 0.2, "b": 0.05}, {"c": 0.1}]
    assert plan_moves(loads, {"a", "b", "c"}) == [CameraMove("a", 1)]
    assert plan_moves(loads, {"c"}) == []
    assert plan_moves([{"a": 0.2, "b": 0.2}, {}], {"a", "b"}) == []


def test_worker_is_added_only_when_no_other_has_room():
    assert needs_another_worker([{"a": 0.4, "b": 0.4}])
    assert not needs_another_worker([{"a": 0.4, "b": 0.4}, {}])
    assert not needs_another_worker([{"a": 0.9}])


@given(st.lists(st.lists(st.floats(0, 0.5), max_size=8), min_size=1, max_size=4))
def test_moves_never_raise_the_highest_load_and_move_a_camera_once(camera_loads):
    loads = [{f"{w}-{c}": x for c, x in enumerate(row)} for w, row in enumerate(camera_loads)]
    highest_before = max(sum(cameras.values()) for cameras in loads)
    moves = plan_moves(loads, {camera_id for cameras in loads for camera_id in cameras})
    assert len({move.camera_id for move in moves}) == len(moves)
    for move in moves:
        source = loads[int(move.camera_id.partition("-")[0])]
        loads[move.worker_index][move.camera_id] = source.pop(move.camera_id)
    assert max(sum(cameras.values()) for cameras in loads) <= highest_before + 1e-9
