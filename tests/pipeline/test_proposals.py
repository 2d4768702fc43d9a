"""Tracks that start without a model, on a detector that detects nothing."""

import cv2
import numpy as np
import pytest

from firewatchd.inference.confirmer import SemanticScore
from firewatchd.pipeline.parameters import ProposalParameters
from firewatchd.pipeline.proposal_stage import ProposalScheduler
from firewatchd.pipeline.track import Cue
from firewatchd.vision.proposal import Proposal
from tests.support.pipeline_harness import SimulatedCamera, create_polygon
from tests.support.stub_models import (
    SMOKE_COLOR,
    StubModels,
    create_scene,
    create_stub_camera,
    draw_flame,
    draw_smoke,
)

WHITE = (255, 255, 255)
TEXTURE = np.random.default_rng(0).integers(40, 120, (270, 480, 1), np.uint8).repeat(3, 2)
FLAME_SCENE = create_scene(lambda image, t: draw_flame(image, t, color=WHITE), onset_t=5)


def render_infrared_flame(t):
    return FLAME_SCENE(t)[..., 1:2].repeat(3, 2)


def render_fog(t):
    return (TEXTURE + min(0.05 * t, 0.8) * (190.0 - TEXTURE)).astype(np.uint8)


def render_passing_object(t):
    image = TEXTURE.copy()
    cv2.rectangle(image, (round(8 * t), 100), (round(8 * t) + 30, 170), (30, 30, 180), -1)
    return image


def run_without_detections(scene, end_t, **settings):
    """Returns the time of the first alarm, and the cues of all tracks until then."""
    models, cues = StubModels(), set()
    models.detector.min_size = 10_000
    camera = create_stub_camera(scene, models, **settings)
    while camera.now < end_t:
        result = camera.process_next_frame()
        cues |= {track.cue for track in camera.pipeline.tracks}
        if any(each.stage == "alarm" for each in result.detections):
            return camera.now, cues
    return None, cues


def test_new_saturated_blob_alarms_without_engine():
    alarm_t, cues = run_without_detections(render_infrared_flame, 15)
    assert alarm_t <= 5 + 3.3 and cues == {Cue.SATURATED_BLOB}


def test_static_blob_and_masked_blob_start_no_track():
    assert run_without_detections(lambda t: render_infrared_flame(9), 15) == (None, set())
    masks = {"torch": create_polygon(0.2, 0.2, 0.5, 0.7)}
    assert run_without_detections(render_infrared_flame, 15, masks=masks) == (None, set())


@pytest.mark.parametrize("scene", [render_fog, render_passing_object])
def test_fog_and_solid_object_start_no_track(scene):
    assert run_without_detections(scene, 24) == (None, set())


def draw_room_fire(image, t, draw=draw_flame):
    for x in range(40, 480, 100):
        draw(image, t, (x, 268), height=260)


def test_fire_over_most_of_image_alarms_without_engine():
    alarm_t, cues = run_without_detections(create_scene(draw_room_fire, onset_t=5), 15)
    assert alarm_t <= 5 + 5 and Cue.VIEW_CHANGE in cues


@pytest.mark.parametrize("delay", [{}, {"delay": "60s"}])
def test_masked_fire_is_blanked_in_the_whole_frame(delay):
    masks = {"furnace": create_polygon(0, 0, 0.5, 1, **delay)}
    scene = create_scene(lambda image, t: draw_room_fire(image[:, :230], t), onset_t=5)
    assert Cue.VIEW_CHANGE in run_without_detections(scene, 15)[1]
    assert Cue.VIEW_CHANGE not in run_without_detections(scene, 15, masks=masks)[1]


@pytest.mark.parametrize(
    ("get_gain", "expected_counts"),
    [
        (lambda t: 1, [0]),
        (lambda t: 1.6 if 9 < t < 11 else 1, [0]),
        (lambda t: 1.6 if t > 9 else 1, [1]),
        (lambda t: 1.6 if t % 8 > 3 else 1, range(3, 8)),
    ],
)
def test_whole_frame_is_scored_once_after_a_lasting_change(get_gain, expected_counts):
    models = StubModels()
    camera = create_stub_camera(lambda t: cv2.convertScaleAbs(TEXTURE, alpha=get_gain(t)), models)
    assert camera.wait_for_alarm(120) is None
    assert len(models.confirmer.crops) in expected_counts


@pytest.mark.parametrize(("step", "expected_count"), [(0, 3), (1.2, 6)])
def test_rising_whole_frame_score_is_exempt_from_the_budget(step, expected_count):
    models = StubModels()
    logits = np.minimum(-4 + step * np.arange(20), 0.9).tolist()
    crops = models.confirmer.crops

    def score_crop(crop):
        crops.append(crop)
        return SemanticScore((logits[len(crops) - 1],) * 2)

    models.confirmer.score_crop = score_crop
    camera = create_stub_camera(lambda t: np.full_like(TEXTURE, int(8 * t)), models)
    camera.run_until(29)
    assert len(crops) == expected_count


def test_recurring_proposals_are_rate_limited_and_do_not_delay_novel_one():
    scheduler, selected = ProposalScheduler(ProposalParameters()), {}
    road = [Proposal(np.array([x, 0.8, x + 0.05, 0.85]), 0.9) for x in np.arange(0, 0.9, 0.1)]
    for t in range(0, 300, 2):
        selected[t] = scheduler.select_proposals(road, t)
    assert sum(map(bool, selected.values())) <= 10
    assert {id(each) for batch in selected.values() for each in batch} == set(map(id, road))
    fire = Proposal(np.array([0.5, 0.2, 0.52, 0.25]), 0.3)
    assert scheduler.select_proposals([*road, fire], 300)[0] is fire


def test_room_full_of_smoke_alarms_though_the_engine_scores_it_low():
    scene = create_scene(lambda image, t: draw_room_fire(image, t, draw_smoke), onset_t=5)
    models = StubModels()
    models.detector.min_size, models.confirmer.logit = 10_000, 3.0
    models.verifier.logit = -4
    camera = SimulatedCamera(scene, models)
    assert camera.wait_for_alarm(20, hazard="smoke")


def test_changed_region_does_not_get_the_semantic_score_of_a_poster_beside_it():
    def draw(image, t):
        image[20:100, 320:440] = SMOKE_COLOR
        if t > 5:
            for x in 60, 130, 200:
                draw_flame(image, t, (x, 268), height=240, color=(150, 150, 150))

    models = StubModels()
    models.detector.min_size = 10_000
    camera = SimulatedCamera(create_scene(draw), models)
    assert camera.wait_for_alarm(16) is None
    assert {(crop[..., 0] > 200).any() for crop in models.confirmer.crops} == {True, False}
