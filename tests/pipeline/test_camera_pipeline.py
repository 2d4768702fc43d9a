"""Sampling, zones, masks and settings, with stub models."""

import cv2
import numpy as np
import pytest

from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.alarm_sample import AlarmSample
from firewatchd.core.health import Component, HealthStatus
from tests.support.pipeline_harness import create_polygon, enlarge_scene
from tests.support.stub_models import (
    IMAGE_WH,
    create_scene,
    create_stub_camera,
    draw_flame,
    draw_lamp,
    draw_smoke,
)

FLAME_SCENE = create_scene(draw_flame)
LEFT = create_polygon(0, 0, 0.55, 1)
RIGHT = create_polygon(0.55, 0, 1, 1)
WHOLE_IMAGE = create_polygon(0.005, 0.01, 0.99, 1)


@pytest.mark.parametrize("onset_t", [0, 4.1, 4.9, 5.5, 6])
def test_wait_for_keyframe_does_not_delay_alarm(onset_t):
    alarm_t = create_stub_camera(create_scene(draw_flame, onset_t)).wait_for_alarm(20)
    assert 1 <= alarm_t - onset_t <= 3.3


def test_prealarm_and_one_candidate_report_precede_alarm():
    camera = create_stub_camera(FLAME_SCENE)
    camera.wait_for_alarm(10)
    assert next(each for result in camera.results for each in result.detections).stage == "prealarm"
    assert sum(len(result.new_candidates) for result in camera.results) == 1


def test_smoke_is_confirmed_over_longer_time_than_flame():
    camera = create_stub_camera(create_scene(draw_smoke, onset_t=3))
    assert 3 + 3.3 < camera.wait_for_alarm(20, hazard="smoke") < 3 + 7


def test_brief_flame_does_not_alarm():
    scene = create_scene(lambda image, t: t < 4.8 and draw_flame(image, t), onset_t=3.9)
    assert create_stub_camera(scene).wait_for_alarm(20) is None


def test_fire_alarms_on_panning_camera():
    camera = create_stub_camera(lambda t: np.roll(FLAME_SCENE(t), round(28 * t), axis=1))
    assert camera.wait_for_alarm(10) < 4


def test_fire_alarms_at_one_frame_per_second():
    assert create_stub_camera(FLAME_SCENE, frame_rate=1).wait_for_alarm(20) < 8


def test_fire_alarms_when_idle_and_dense_frames_come_from_streams_of_different_sizes():
    scene = create_scene(draw_flame, onset_t=5)
    camera = create_stub_camera(scene, dense_scene=enlarge_scene(scene, 2), zones={"left": LEFT})
    assert camera.wait_for_alarm(20, zone="left") <= 5 + 3.3
    result = camera.results[-1]
    assert result.resolution_wh == (960, 540)
    assert np.allclose(result.detections[0].box, (276, 205, 324, 284), atol=16)


def test_rejected_lamp_stops_dense_sampling():
    camera = create_stub_camera(create_scene(lambda image, t: draw_lamp(image)))
    assert camera.wait_for_alarm(120) is None
    assert camera.dense_frame_count <= 10


def test_fire_at_position_of_rejected_lamp_alarms():
    scene = create_scene(lambda image, t: draw_flame(image, t) if t > 69 else draw_lamp(image))
    assert 69 < create_stub_camera(scene).wait_for_alarm(90) < 78


def test_fire_is_confirmed_again_after_reset():
    camera = create_stub_camera(FLAME_SCENE)
    first_alarm_t = camera.wait_for_alarm(10)
    camera.pipeline.reset_tracks()
    assert 1 < camera.wait_for_alarm(20) - first_alarm_t < 5


def test_alarm_sample_holds_crops_and_box_of_fire(tmp_path):
    camera = create_stub_camera(FLAME_SCENE)
    assert camera.pipeline.dump_alarm_sample() is None
    camera.wait_for_alarm(10)
    (path := tmp_path / "sample.npz").write_bytes(camera.pipeline.dump_alarm_sample())
    sample = AlarmSample.load(path)
    assert len(sample.crops) >= 5
    assert np.allclose(np.multiply(sample.box, IMAGE_WH * 2), (138, 103, 162, 142), atol=8)


def test_mask_silences_only_its_region_and_hazards():
    assert create_stub_camera(FLAME_SCENE, masks={"stove": LEFT}).wait_for_alarm(15) is None
    assert create_stub_camera(FLAME_SCENE, masks={"stove": RIGHT}).wait_for_alarm(15)
    smoke_mask = LEFT | {"hazards": ["smoke"]}
    assert create_stub_camera(FLAME_SCENE, masks={"vent": smoke_mask}).wait_for_alarm(15)


@pytest.mark.parametrize("key", ["masks", "zones"])
def test_delay_slows_alarm(key):
    camera = create_stub_camera(FLAME_SCENE, **{key: {"welding": LEFT | {"delay": "20s"}}})
    assert 18 <= camera.wait_for_alarm(40) <= 23


def test_zone_can_shorten_confirmation_and_mask_cannot():
    default_t = create_stub_camera(FLAME_SCENE).wait_for_alarm(10)
    short = LEFT | {"delay": "1s"}
    assert create_stub_camera(FLAME_SCENE, zones={"tanks": short}).wait_for_alarm(10) < default_t
    assert create_stub_camera(FLAME_SCENE, masks={"tanks": short}).wait_for_alarm(10) == default_t


@pytest.mark.parametrize(
    ("visible_seconds", "period_seconds", "alarms"),
    [(21, 28, True), (16, 28, True), (6, 28, False)],
)
def test_time_toward_delay_accumulates_with_decay(visible_seconds, period_seconds, alarms):
    scene = create_scene(
        lambda image, t: t % period_seconds < visible_seconds and draw_flame(image, t)
    )
    alarm_t = create_stub_camera(scene, zones={"bay": LEFT | {"delay": "30s"}}).wait_for_alarm(150)
    assert (30 < alarm_t < 100) if alarms else (alarm_t is None)


def test_adaptation_delays_alarm():
    class DelayingAdaptation:
        def adjust_logits(self, engine, features, hazards, boxes):
            return np.zeros(len(boxes), np.float32)

        def get_alarm_delay(self, hazard, box):
            return 20.0

    camera = create_stub_camera(FLAME_SCENE, adaptation=DelayingAdaptation())
    assert 18 <= camera.wait_for_alarm(40) <= 23


def test_second_fire_in_another_zone_alarms_without_extra_delay():
    def draw(image, t):
        draw_flame(image, t)
        if t >= 15:
            draw_flame(image, t, (380, 200))

    camera = create_stub_camera(create_scene(draw), zones={"left": LEFT, "right": RIGHT})
    assert camera.wait_for_alarm(30, zone="right") <= 15 + 3.3
    assert {each.zone for each in camera.results[-1].detections} == {"left", "right"}


def test_unmonitored_hazard_alarms_only_after_settings_add_it():
    camera = create_stub_camera(FLAME_SCENE, hazards=["smoke"])
    assert camera.wait_for_alarm(10) is None
    assert camera.results[-1].monitored_hazards == ("smoke",)
    camera.pipeline.update_settings(DetectionSettings())
    assert camera.wait_for_alarm(20) <= 15


def test_permitted_mask_silences_running_fire_until_it_ends():
    settings = DetectionSettings(masks={"hot_work": LEFT | {"schedule": "never"}})
    camera = create_stub_camera(FLAME_SCENE, masks=settings.masks)
    assert camera.wait_for_alarm(10)
    camera.pipeline.update_settings(settings.resolve(None, {"hot_work"}))
    assert camera.wait_for_alarm(30) is None
    camera.pipeline.update_settings(settings.resolve(None))
    assert camera.wait_for_alarm(40) <= 35


def test_sensitivity_changes_by_hazard_and_keeps_tracks():
    camera = create_stub_camera(create_scene(lambda *both: (draw_flame(*both), draw_smoke(*both))))
    camera.run_until(3)
    before = {track: track.thresholds for track in camera.pipeline.tracks}
    camera.pipeline.update_settings(DetectionSettings(sensitivity={"smoke": "low"}))
    changed = {track.hazard: track.thresholds != before[track] for track in camera.pipeline.tracks}
    assert changed == {0: False, 1: True}


@pytest.mark.parametrize(
    ("mask", "status", "monitored_hazards"),
    [
        (WHOLE_IMAGE, HealthStatus.FAILED, ()),
        (WHOLE_IMAGE | {"hazards": ["smoke"]}, HealthStatus.DEGRADED, ("flame",)),
        (WHOLE_IMAGE | {"delay": "30s"}, HealthStatus.OK, ("flame", "smoke")),
        (create_polygon(0, 0, 0.9, 1), HealthStatus.OK, ("flame", "smoke")),
    ],
)
def test_silencing_mask_over_whole_image_is_reported(mask, status, monitored_hazards):
    camera = create_stub_camera(FLAME_SCENE, masks={"all": mask})
    assert camera.process_next_frame().monitored_hazards == monitored_hazards
    assert camera.get_health(Component.COVERAGE).status == status


def test_fire_alarms_while_image_quality_is_faulty():
    def render(t):
        image = np.zeros((270, 480, 3), np.uint8) if t > 3 else FLAME_SCENE(t) // 3
        if t > 41:
            draw_flame(image, t)
        return cv2.blur(image, (3, 3))

    camera = create_stub_camera(render)
    camera.run_until(40)
    assert camera.get_health(Component.IMAGE_QUALITY).status != HealthStatus.OK
    assert camera.wait_for_alarm(50) <= 41 + 3.3
