import numpy as np

from firewatchd.commissioning.demo.synthetic_scenes import create_store_scene
from firewatchd.vision.flicker import MIN_FLICKER, measure_flicker
from tests.support.nuisance_scenes import create_poster_scene, extract_scene_crops


def test_flame_flickers_and_swaying_blinking_or_repeated_object_does_not():
    static = extract_scene_crops(create_poster_scene())
    flame = extract_scene_crops(create_store_scene(0))
    swaying = [np.roll(crop, index % 5 - 2, axis=1) for index, crop in enumerate(static)]
    blinking = [crop // (1 + index % 2) for index, crop in enumerate(static)]
    for rigid in (static, swaying, blinking, [flame[0]] * 5):
        assert measure_flicker(np.array(rigid)) < MIN_FLICKER
    assert measure_flicker(flame) > MIN_FLICKER
    assert measure_flicker(np.concatenate([flame, flame])) > MIN_FLICKER
