"""Rendered fires among flame-like objects, with the bundled models of both engines."""

import cv2
import pytest

from firewatchd.commissioning.demo.synthetic_scenes import create_store_scene
from firewatchd.core.synthetic_flame import SyntheticFlame
from firewatchd.inference.model_registry import ModelRegistry
from tests.support.pipeline_harness import SimulatedCamera, create_polygon

IMAGE_WH = (960, 540)
ROOM = cv2.resize(create_store_scene(None)(0), IMAGE_WH)

pytestmark = pytest.mark.parametrize("engine", ["detector", "asvm"])


@pytest.fixture(scope="module")
def models():
    return ModelRegistry()


def create_scene(fire, onset_t, burners=(), background=ROOM):
    def render(t):
        image = background.copy()
        for burner in burners:
            burner.draw(image, t + 5)
        fire.draw(image, t - onset_t)
        return image

    return render


def test_masked_burners_do_not_delay_small_fire(models, engine):
    positions = [(x, 130) for x in range(100, 900, 140)]
    burners = [SyntheticFlame(position, 50, seed) for seed, position in enumerate(positions)]
    masks = {str(x): create_polygon(x - 45, y - 90, x + 45, y + 20, IMAGE_WH) for x, y in positions}
    fire = SyntheticFlame((230, 470), 30, 99)
    alone_t, crowded_t = (
        SimulatedCamera(
            create_scene(fire, 4.1, each), models, engine=engine, masks=masks
        ).wait_for_alarm(20)
        for each in ([], burners)
    )
    assert 4.1 < crowded_t <= alone_t + 0.5


def test_small_fire_that_touches_flame_like_lamp_alarms(models, engine):
    room_with_lamp = ROOM.copy()
    SyntheticFlame((450, 400), 100, 1).draw(room_with_lamp, 5)
    scene = create_scene(SyntheticFlame((485, 400), 30, 99), 8.1, background=room_with_lamp)
    assert 8.1 < SimulatedCamera(scene, models, engine=engine).wait_for_alarm(25) < 20
