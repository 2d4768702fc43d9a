"""Drives a node through random faults, restarts and commands, and checks it against a model."""

import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from firewatchd.alarms.commands import CommandRejectedError
from firewatchd.alarms.journal.database import get_journal_path
from firewatchd.alarms.outbox import MQTT_DESTINATION
from firewatchd.core.health import Component, ComponentHealth
from tests.support.fake_workers import SCENE_DETECTIONS, STREAM_LOST
from tests.support.node_state_harness import NodeStateHarness

CAMERA_IDS = ("dock", "yard")
COVERED = ComponentHealth.failed(Component.IMAGE_QUALITY, "covered", "covered.")
MODEL_FAILED = ComponentHealth.degraded(Component.INFERENCE, "model_failed", "NaN.")
CLEAR_AFTER_SECONDS = 12

camera_ids = st.sampled_from(CAMERA_IDS)
camera_lists = st.sampled_from([CAMERA_IDS, CAMERA_IDS, ("dock",), ("yard",)])


class NodeStateMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = tempfile.TemporaryDirectory()
        self.harness = NodeStateHarness(Path(self.directory.name), clear_after=CLEAR_AFTER_SECONDS)
        self.configured_ids = CAMERA_IDS
        self.expected_latches = {}
        self.suspended_until = {}
        """By (camera id, command): the latest time at which the override may end."""
        self.last_frames = {}
        """By camera id: (time, failure) of the last frame since the camera's start."""
        self.fire_free_since = {}
        self.undelivered_ids = []
        self.checked_event_count = 0

    def teardown(self):
        self.harness.close()
        self.directory.cleanup()

    @property
    def statuses(self):
        cameras = self.harness.node_state.get_snapshot().cameras
        return {camera_id: camera.status for camera_id, camera in cameras.items()}

    @rule(
        camera_id=camera_ids,
        scene=st.sampled_from(["quiet", "quiet", *SCENE_DETECTIONS]),
        failure=st.sampled_from([None, None, None, COVERED, MODEL_FAILED, STREAM_LOST]),
        seconds=st.sampled_from([1, 7, 20]),
    )
    def play_scene(self, camera_id, scene, failure, seconds):
        if camera_id not in self.configured_ids:
            return
        harness = self.harness
        for _ in range(seconds):
            before = self.statuses[camera_id]
            harness.process_scene(scene, camera_id, failure=failure)
            status = self.statuses[camera_id]
            self.last_frames[camera_id] = (harness.now, failure)
            if scene != "quiet" or failure:
                self.fire_free_since.pop(camera_id, None)
            else:
                self.fire_free_since.setdefault(camera_id, harness.now)
            if scene not in ("quiet", "glow") and not (before.disabled or before.walk_test_until):
                assert status.alarm_id, "a fault must not hide or delay an alarm"
                self.expected_latches.setdefault(camera_id, status.alarm_id)
            elif before.alarm_id and not status.alarm_id:
                assert harness.now - self.fire_free_since[camera_id] >= CLEAR_AFTER_SECONDS
                assert self.expected_latches.pop(camera_id) not in self.undelivered_ids
            harness.advance_clock(1)
            self.check_events()

    @rule(camera_id=camera_ids, failure=st.sampled_from([None, COVERED, MODEL_FAILED]))
    def play_delivered_fire_and_its_end(self, camera_id, failure):
        """The sequence that reaches `clear_after`, which single random steps rarely form."""
        self.play_scene(camera_id, "flame", None, 1)
        self.deliver_events()
        self.play_scene(camera_id, "quiet", failure, CLEAR_AFTER_SECONDS + 2)

    @rule(seconds=st.sampled_from([5, 20, 4000]))
    def wait_without_frames(self, seconds):
        self.harness.advance_clock(seconds)
        if seconds > 15:
            self.fire_free_since.clear()

    @rule(cameras=camera_lists, clock_step=st.sampled_from([0, -86400, 86400]), lose=st.booleans())
    def restart(self, cameras, clock_step, lose):
        self.harness.close()
        if lose:
            get_journal_path(self.harness.state_dir).unlink()
            self.undelivered_ids.clear()
        self.harness.unix_time_offset += clock_step
        self.harness.restart(cameras)
        self.harness.advance_clock(0)
        assert not lose or self.harness.node_state.get_snapshot().is_journal_lost
        self._forget_overrides(cameras)
        self.last_frames.clear()
        self.fire_free_since.clear()

    @rule(cameras=camera_lists)
    def reload(self, cameras):
        self.harness.node_state.apply_config(self.harness.create_config(cameras))
        self._forget_overrides(cameras)

    def _forget_overrides(self, cameras):
        """The time for which a camera is not configured does not count."""
        self.configured_ids = cameras
        self.suspended_until = {
            key: deadline for key, deadline in self.suspended_until.items() if key[0] in cameras
        }

    @rule(
        camera_id=st.sampled_from([None, *CAMERA_IDS]),
        text=st.sampled_from(
            [
                *("reset", "false_alarm", "reset 0123", "acknowledge", "test live", "accept_view"),
                *("disable 1h", "enable", "walk_test 1h", "walk_test end", "nonsense"),
            ]
        ),
        is_expired=st.sampled_from([False, False, False, True]),
    )
    def send_command(self, camera_id, text, is_expired):
        addressed_ids = [each for each in self.statuses if camera_id in (None, each)]
        expires_at = self.harness.now + (-1 if is_expired else 1)
        try:
            self.harness.node_state.submit_command(camera_id, text, "tester", expires_at)
        except CommandRejectedError:
            return
        assert not is_expired
        for each in addressed_ids:
            if text in ("reset", "false_alarm"):
                self.expected_latches.pop(each, None)
            elif text.endswith("1h") and each in self.configured_ids:
                self.suspended_until[each, text] = self.harness.now + 3600

    @rule()
    def deliver_events(self):
        self.harness.deliver_events()
        self.undelivered_ids.clear()

    @invariant()
    def check_latches(self):
        latches = {key: status.alarm_id for key, status in self.statuses.items() if status.alarm_id}
        assert latches == self.expected_latches
        assert self.harness.node.alarm or not latches

    @invariant()
    def check_that_no_fault_is_proven(self):
        for camera_id, status in self.statuses.items():
            if not status.fault:
                frame_time, failure = self.last_frames[camera_id]
                assert self.harness.now - frame_time <= 15
                assert failure in (None, COVERED)
                assert not (status.disabled or status.walk_test_until)
            assert self.harness.node.fault or not status.fault

    @invariant()
    def check_that_overrides_expire(self):
        for (camera_id, text), deadline in self.suspended_until.items():
            status = self.statuses[camera_id]
            if self.harness.now >= deadline:
                assert not (status.disabled if text == "disable 1h" else status.walk_test_until)

    @invariant()
    def check_events(self):
        """Each event stays in the outbox, in order and with its id, until it is delivered."""
        new_events = self.harness.events[self.checked_event_count :]
        self.checked_event_count += len(new_events)
        self.undelivered_ids += [event.id for event in new_events]
        cursor = self.harness.node_state.outbox.open_cursor(MQTT_DESTINATION)
        pending_ids = [event.id for event in cursor.peek() if event.id in self.undelivered_ids]
        assert pending_ids == self.undelivered_ids


TestNodeInvariants = NodeStateMachine.TestCase
TestNodeInvariants.settings = settings(max_examples=40, stateful_step_count=30)
