import cv2
import numpy as np
import pytest

from firewatchd.commissioning.demo.synthetic_scenes import create_store_scene, create_yard_scene
from firewatchd.core.frame import Frame
from firewatchd.vision.prefilter import Prefilter, compute_flame_color_score, is_infrared
from firewatchd.vision.region_proposer import RegionProposer

NO_BOXES = np.zeros((0, 4), np.float32)


def tint_image(bgr, tint):
    return (cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)[..., None] * np.array(tint)).astype(np.uint8)


@pytest.mark.parametrize(
    ("bgr", "is_flame"),
    [((20, 130, 250), True), ((90, 235, 255), True), ((250, 130, 20), False),
     ((40, 220, 40), False), ((20, 50, 90), False), ((180, 180, 180), False)],
)  # fmt: skip
def test_only_bright_red_to_yellow_has_flame_color(bgr, is_flame):
    assert (compute_flame_color_score(np.full((2, 2, 3), bgr, np.uint8)) > 128).all() == is_flame


@pytest.mark.parametrize(
    ("tint", "infrared"), [((1, 1, 1), True), ((1, 0.75, 0.95), True), ((0.3, 0.7, 1), False)]
)
def test_infrared_includes_purple_cast_but_not_sodium_light(tint, infrared):
    assert is_infrared(tint_image(create_yard_scene()(0), tint)) == infrared


def test_color_image_is_not_infrared():
    assert not is_infrared(create_yard_scene()(0))


def test_new_region_precedes_known_lamps_and_each_lamp_is_proposed():
    room = create_store_scene(None)(0) // 2
    lamps = [(x, y) for x in range(40, 640, 100) for y in (60, 180)]
    for lamp in lamps:
        cv2.circle(room, lamp, 3, (30, 160, 255), -1)
    prefilter, proposer = Prefilter(), RegionProposer()

    def propose(t, count):
        prefiltered = prefilter.process_frame(Frame.from_bgr(room, t))
        return proposer.propose_centers(prefiltered, t, count, NO_BOXES) * (640, 360)

    centers = np.concatenate([propose(t, 4) for t in range(0, 8, 2)])
    assert all(np.abs(centers - lamp).max(1).min() < 16 for lamp in lamps)
    cv2.circle(room, (300, 300), 2, (30, 140, 240), -1)
    assert np.abs(propose(8, 1) - (300, 300)).max() < 16


def test_faint_small_region_precedes_bright_edges():
    yard_at_night = np.full((270, 480, 3), 60, np.uint8)
    yard_at_night[40:240:20, :300] = yard_at_night[:, 320:400:20] = 255
    yard_at_night[130:133, 440:444] = 200
    prefiltered = Prefilter().process_frame(Frame.from_bgr(yard_at_night))
    first = RegionProposer().propose_centers(prefiltered, 0, 1, NO_BOXES) * (480, 270)
    assert np.abs(first - (442, 131)).max() < 8
