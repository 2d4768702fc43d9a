"""When the semantic verifier is asked, what it is shown, and how its answer counts."""

from itertools import chain, repeat
from types import SimpleNamespace

import pytest

from firewatchd.commissioning.demo.synthetic_scenes import create_store_scene
from firewatchd.core.health import Component, HealthStatus
from firewatchd.inference.confirmer import SemanticScore
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.pipeline.track_scorer import MAX_SEMANTIC_WAIT_SECONDS
from tests.support.fake_backend import DeferredJobRunner
from tests.support.pipeline_harness import SimulatedCamera, create_polygon
from tests.support.stub_models import (
    FLAME_COLOR,
    IMAGE_WH,
    StubModels,
    create_scene,
    draw_flame,
    draw_lamp,
    draw_smoke,
)

FLAME_SCENE = create_scene(draw_flame)


def render_gray_flame(t):
    return FLAME_SCENE(t)[..., 2:].repeat(3, 2)


@pytest.fixture
def models():
    return StubModels(ModelRegistry().get_svm())


@pytest.mark.parametrize(
    ("scene", "settings", "description"),
    [
        (FLAME_SCENE, {}, "a fire"),
        (create_store_scene(-5), {"engine": "asvm"}, "a fire"),
        (render_gray_flame, {"hazards": ["flame"]}, "a fire"),
        (create_scene(draw_smoke), {}, "a plume"),
    ],
)
def test_each_hazard_and_engine_is_scored_twice_and_described(models, scene, settings, description):
    assert SimulatedCamera(scene, models, **settings).wait_for_alarm(8, description=description)
    assert len(models.confirmer.crops) == 2


def test_verify_false_turns_it_off(models):
    assert SimulatedCamera(FLAME_SCENE, models, verify=False).wait_for_alarm(8, description=None)
    assert not models.confirmer.crops


def test_static_object_is_never_scored(models):
    SimulatedCamera(create_scene(lambda image, t: draw_lamp(image)), models).run_until(80)
    assert not models.confirmer.crops


def test_score_of_an_earlier_object_does_not_count_against_a_fire_at_its_position(models):
    def draw(image, t):
        draw_flame(image, t, color=FLAME_COLOR if t > 20 else (0, 0, 210))

    # The decision follows the semantic score alone.
    models.get_decision_model = lambda: SimpleNamespace(
        compute_logit=lambda evidence: evidence.semantic_logit or 0
    )
    models.confirmer.logit = -9
    camera = SimulatedCamera(create_scene(draw), models)
    assert camera.wait_for_alarm(20) is None and models.confirmer.crops
    models.confirmer.logit = 2
    assert camera.wait_for_alarm(35)


def test_one_chance_score_does_not_confirm_a_track(models):
    models.get_decision_model = lambda: SimpleNamespace(
        compute_logit=lambda evidence: evidence.semantic_logit or 0
    )
    logits = chain([1.2], repeat(-1.5))
    models.confirmer.score_crop = lambda crop: SemanticScore((next(logits),) * 2)
    assert SimulatedCamera(FLAME_SCENE, models).wait_for_alarm(12) is None


def test_late_second_score_is_no_overload(models):
    models.get_decision_model = lambda: SimpleNamespace(compute_logit=lambda evidence: 0.5)
    models.job_runner = DeferredJobRunner()
    camera = SimulatedCamera(FLAME_SCENE, models)
    camera.run_until(1.5)
    models.job_runner.run_jobs()
    assert camera.wait_for_alarm(20, description="a fire") > 2 * MAX_SEMANTIC_WAIT_SECONDS
    assert camera.get_health(Component.PIPELINE_LOAD).status is HealthStatus.OK


def test_masked_burner_is_blanked_in_the_crop_of_its_neighbor(models):
    def draw(image, t):
        draw_flame(image, t)
        image[100:140, 180:195] = (0, 255, 0)

    masks = {"burner": create_polygon(175, 90, 200, 150, IMAGE_WH)}
    for settings, is_visible in ({}, True), ({"masks": masks}, False):
        assert SimulatedCamera(create_scene(draw), models, **settings).wait_for_alarm(8)
        assert (models.confirmer.crops[-1][..., 1] > 230).any() == is_visible


def test_frames_go_on_while_the_answer_is_pending_and_the_alarm_waits_for_it(models):
    models.job_runner = DeferredJobRunner()
    camera = SimulatedCamera(FLAME_SCENE, models)
    assert camera.wait_for_alarm(4) is None and len(models.job_runner.jobs) == 1
    models.job_runner.run_jobs()
    assert camera.wait_for_alarm(4.5, description="a fire")
    assert camera.get_health(Component.PIPELINE_LOAD).status is HealthStatus.OK


def test_late_answer_is_overload_and_the_fire_alarms_without_it(models):
    models.job_runner = DeferredJobRunner()
    camera = SimulatedCamera(FLAME_SCENE, models)
    assert camera.wait_for_alarm(MAX_SEMANTIC_WAIT_SECONDS + 1)
    camera.run_until(10)
    assert camera.get_health(Component.PIPELINE_LOAD).reason == "overload"
    assert all(future.cancelled() for _, future in models.job_runner.jobs)
    camera.run_until(45)
    assert camera.get_health(Component.PIPELINE_LOAD).status is HealthStatus.OK


def test_model_that_fails_to_run_is_a_fault_and_the_alarm_is_on_time(models):
    models.confirmer.error = "confirmer.onnx returned NaN"
    camera = SimulatedCamera(FLAME_SCENE, models)
    assert camera.wait_for_alarm(3)
    assert "without the semantic verifier" in camera.get_health(Component.INFERENCE).detail
    models.confirmer.error = None
    camera.process_next_frame()
    assert camera.get_health(Component.INFERENCE).status is HealthStatus.OK


def test_plume_that_the_engine_loses_still_alarms(models):
    camera = SimulatedCamera(create_scene(draw_smoke), models)
    camera.run_until(2)
    models.detector.min_size = 10_000
    assert camera.wait_for_alarm(5, hazard="smoke")


@pytest.mark.parametrize(("draw", "seconds"), [(draw_flame, 1.5), (draw_flame, 2), (draw_smoke, 3)])
def test_fire_that_ends_within_its_window_does_not_alarm(models, draw, seconds):
    scene = create_scene(lambda image, t: draw(image, t) if t < seconds else None)
    assert SimulatedCamera(scene, models).wait_for_alarm(12) is None
