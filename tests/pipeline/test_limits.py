"""Each compute limit delays work and drops no fire, and a static image costs little."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firewatchd.core.detections import FLAME, Detections
from firewatchd.core.frame import Frame
from firewatchd.core.health import Component, HealthStatus
from firewatchd.pipeline.candidate_queue import CandidateQueue
from firewatchd.pipeline.parameters import (
    DEFAULT_PARAMETERS,
    BudgetParameters,
    QueueParameters,
    TrackingParameters,
)
from firewatchd.pipeline.track_status import TrackState
from tests.support.pipeline_harness import create_polygon, enlarge_scene
from tests.support.stub_models import (
    IMAGE_WH,
    WALL,
    StubModels,
    create_scene,
    create_stub_camera,
    draw_flame,
    draw_lamp,
)

POSITIONS = [(x, y) for y in (50, 110) for x in range(30, 460, 46)]
TILE_INPUT_WH = DEFAULT_PARAMETERS.cnn.tile_input_wh


def create_crowded_scene(draw_object, object_count, onset_t):
    def draw(image, t):
        for position in POSITIONS[:object_count]:
            draw_object(image, t, position)
        if t >= onset_t:
            draw_flame(image, t, (240, 230), height=14)

    return create_scene(draw)


def draw_burner(image, t, position):
    draw_flame(image, t, position, height=30)


def draw_static_lamp(image, t, position):
    draw_lamp(image, position)


def test_twenty_masked_burners_do_not_delay_small_fire():
    masks = {
        f"burner_{x}_{y}": create_polygon(x - 16, y - 36, x + 16, y + 6, IMAGE_WH)
        for x, y in POSITIONS
    }
    alone, crowded = (
        create_stub_camera(create_crowded_scene(draw_burner, count, 6.1), masks=masks)
        for count in (0, 20)
    )
    assert 6.1 < crowded.wait_for_alarm(20) == alone.wait_for_alarm(20)


@pytest.mark.parametrize("max_track_count", [6, 48])
def test_new_fire_among_twenty_lamps_alarms(max_track_count):
    tracking = TrackingParameters(max_track_count=max_track_count)
    camera = create_stub_camera(
        create_crowded_scene(draw_static_lamp, 20, 20.1),
        parameters=replace(DEFAULT_PARAMETERS, tracking=tracking),
    )
    camera.run_until(20)
    assert len(camera.pipeline.tracks) >= min(max_track_count, 20)
    assert 20.1 < camera.wait_for_alarm(40) <= 20.1 + 3.5
    assert camera.get_health(Component.PIPELINE_LOAD).status == HealthStatus.OK


def test_fire_that_burns_from_start_among_twenty_lamps_alarms():
    camera = create_stub_camera(create_crowded_scene(draw_static_lamp, 20, 0))
    assert camera.wait_for_alarm(30) < 12


def test_more_fires_than_one_frame_inspects_are_all_confirmed():
    zones = {str(x): create_polygon(x - 20, 0, x + 20, 80, IMAGE_WH) for x, _ in POSITIONS[:10]}
    camera = create_stub_camera(create_crowded_scene(draw_burner, 10, np.inf), zones=zones)
    camera.run_until(20)
    alarms = {each.zone for r in camera.results for each in r.detections if each.stage == "alarm"}
    assert alarms == set(zones)


def test_limit_that_keeps_deferring_tracks_is_overload():
    def draw_pulsing_lamp(image, t, position):
        draw_lamp(image, position, radius=9 + 3 * (int(t / 2) % 2))

    tracking = TrackingParameters(max_tracks_per_frame=1)
    parameters = replace(DEFAULT_PARAMETERS, tracking=tracking, overload_wait_seconds=4.0)
    scene = create_crowded_scene(draw_pulsing_lamp, 20, np.inf)
    camera = create_stub_camera(lambda t: scene(min(t, 30)), parameters=parameters)
    camera.run_until(30)
    assert any(each.reason == "overload" for result in camera.results for each in result.health)
    camera.run_until(90)
    assert camera.get_health(Component.PIPELINE_LOAD).status == HealthStatus.OK


def test_queue_takes_new_candidate_first_and_starves_none():
    queue, selected_x = CandidateQueue(QueueParameters()), []
    for scan in range(12):
        positions = [*range(0, 400, 40), *([440] if scan >= 6 else [])]
        boxes = [(x, 0, x + 20, 20) for x in positions]
        candidates = Detections.from_arrays(boxes, np.ones(len(boxes)), [FLAME] * len(boxes))
        indices = queue.select_candidates(candidates, Frame.from_bgr(WALL, 2.0 * scan), 3)
        selected_x.append({positions[index] for index in indices})
    assert 440 in selected_x[6]
    assert len(set().union(*selected_x[:4])) == 10 and len(set().union(*selected_x[8:])) == 11
    assert 0 < queue.max_wait_seconds <= 6


def test_static_image_gets_little_inference_and_every_region_is_refreshed():
    models = StubModels()
    scene = enlarge_scene(create_scene(lambda image, t: draw_lamp(image)), 2)
    camera = create_stub_camera(scene, models)
    camera.run_until(80)
    assert [track.state for track in camera.pipeline.tracks] == [TrackState.SUPPRESSED]
    models.detector.input_counts.clear()
    models.verifier.crop_count, scan_count = 0, 60
    camera.run_until(80 + 2 * scan_count)
    assert 10 <= models.detector.input_counts[256, 128] <= scan_count / 4
    assert 10 <= models.detector.input_counts[TILE_INPUT_WH] <= scan_count / 4
    assert 3 <= models.verifier.crop_count <= scan_count / 4


def test_small_fire_in_long_static_image_alarms_at_once():
    models = StubModels()
    models.detector.min_size = 6
    scene = create_scene(lambda image, t: draw_flame(image, t, (400, 200), height=8), onset_t=45)
    assert create_stub_camera(enlarge_scene(scene, 2), models).wait_for_alarm(60) <= 45 + 3.3


def test_gpu_gets_all_tiles_in_each_scan():
    models = StubModels()
    models.scans_all_tiles = True
    create_stub_camera(enlarge_scene(lambda t: WALL, 2), models).run_until(4)
    assert models.detector.input_counts[TILE_INPUT_WH] == 3 * 12


def test_parameters_refuse_track_timeout_within_one_scan_period():
    with pytest.raises(ValueError, match="track_timeout_seconds"):
        replace(DEFAULT_PARAMETERS, tracking=TrackingParameters(track_timeout_seconds=2))


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(16, 700), st.integers(16, 700)), min_size=1, max_size=3))
def test_random_frames_of_changing_size_give_boxes_inside_frame(sizes_wh):
    def render(t):
        rng = np.random.default_rng(round(t * 10))
        image = WALL.copy()
        for x, y in rng.integers((0, 0), IMAGE_WH, (4, 2)).tolist():
            draw_flame(image, t, (x // 60 * 60, y // 90 * 90), 60, (255, 255, 255))
        return cv2.resize(image, sizes_wh[int(t) % len(sizes_wh)])

    camera = create_stub_camera(render)
    camera.run_until(5)
    for result in camera.results:
        for x1, y1, x2, y2 in (each.box for each in result.detections + result.new_candidates):
            assert 0 <= x1 <= x2 <= result.resolution_wh[0]
            assert 0 <= y1 <= y2 <= result.resolution_wh[1]


def test_recurring_nuisance_is_verified_within_budget_and_delays_no_fire():
    def draw(image, t):
        # It looks different in each keyframe, and holds still in between.
        draw_flame(image, t // 2, (100, 200))
        if t >= 100.1:
            draw_flame(image, t, (350, 100))

    parameters = replace(DEFAULT_PARAMETERS, budget=BudgetParameters(capacity_seconds=1))
    camera = create_stub_camera(create_scene(draw), parameters=parameters)
    camera.run_until(40)
    dense_frame_count = camera.dense_frame_count
    camera.run_until(100)
    assert 0 < camera.dense_frame_count - dense_frame_count <= 4 * 4
    assert 100.1 < camera.wait_for_alarm(120) <= 100.1 + 3.5
