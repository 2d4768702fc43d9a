import os
import time

import pytest

from firewatchd.alarms.evidence import EvidenceStore
from firewatchd.alarms.journal.database import append_event
from firewatchd.alarms.payloads import Event, format_timestamp
from firewatchd.config.node import NodeConfig

DAY_SECONDS = 86400


def create_store(state_dir, **limits):
    cameras = {"dock": {"url": "rtsp://127.0.0.1/dock"}}
    mqtt = {"url": "mqtt://127.0.0.1"}
    return EvidenceStore(
        NodeConfig(node="n", state_dir=state_dir, mqtt=mqtt, cameras=cameras, evidence=limits)
    )


def write_file(path, age_days):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(500))
    os.utime(path, (time.time() - age_days * DAY_SECONDS,) * 2)
    return path


def write_evidence(store, ages_in_days):
    for event_id, age_days in ages_in_days.items():
        write_file(store.get_snapshot_path(event_id), age_days)
        write_file(store.get_clip_path(event_id), age_days)


def list_names(store):
    return sorted(path.name for path in store.directory.iterdir())


@pytest.mark.parametrize("limits", [{"max_age": "2d"}, {"max_size": "2.5kB"}])
def test_oldest_evidence_is_deleted_whole_unless_its_alarm_is_latched(state_dir, limits):
    store = create_store(state_dir, **limits)
    write_evidence(store, {"a": 9, "b": 5, "c": 3, "d": 1})
    store.prune_files({"a"})
    assert list_names(store) == ["a.jpg", "a.mp4", "d.jpg", "d.mp4"]


def test_size_limit_deletes_false_and_would_be_alarms_before_an_older_real_one(state_dir):
    store = create_store(state_dir, max_size="1kB")
    write_evidence(store, {"a": 9, "b": 5, "c": 3, "d": 1})
    append_event(state_dir, "alarm", "dock", id="a")
    append_event(state_dir, "alarm", "dock", id="b")
    append_event(state_dir, "escalation", "dock", id="c", alarm_id="b")
    append_event(state_dir, "false_alarm", "dock", alarm_id="b")
    append_event(state_dir, "monitor_alarm", "dock", id="d")
    store.prune_files(())
    assert list_names(store) == ["a.jpg", "a.mp4"]


def test_samples_and_undone_adaptations_do_not_outlive_max_age(state_dir):
    store = create_store(state_dir, max_age="2d")
    paths = store.config.state_paths.get_camera_paths("removed")
    for event_id, age_days in (("a", 3), ("b", 1)):
        write_file(store.directory / f"{event_id}.sample.npz", age_days)
        store.keep_sample("removed", event_id)
    write_file(paths.adaptation_sets_directory / "1.undone.npz", 3)
    write_file(paths.adaptation_sets_directory / "2.npz", 3)
    store.prune_files(())
    assert sorted(path.name for path in paths.directory.rglob("*.npz")) == ["2.npz", "b.npz"]


def test_missing_clip_is_pending_only_shortly_after_its_event(state_dir):
    store = create_store(state_dir)
    old_timestamp = format_timestamp(time.time() - 600)
    old_event = Event.create("alarm", clip="clip", ts=old_timestamp)
    assert store.get_clip_status(Event.create("alarm", clip="clip")) == "pending"
    assert store.get_clip_status(old_event) == "missing"
    write_evidence(store, {old_event.id: 0})
    assert store.get_clip_status(old_event) == "available"


def test_event_id_cannot_name_a_file_elsewhere(state_dir):
    with pytest.raises(ValueError, match="not an event id"):
        create_store(state_dir).get_clip_path("../../journal")
