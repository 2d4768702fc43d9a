import numpy as np

from firewatchd.vision.change_map import ChangeMap

LEFT, RIGHT = np.array([0, 0, 0.4, 1]), np.array([0.6, 0, 1, 1])
NO_FLAME = np.zeros((64, 96), np.uint8)


def create_image(left_level=100, right_level=100):
    image = np.full(NO_FLAME.shape, right_level, np.uint8)
    image[:, :48] = left_level
    return image


def test_slow_change_adds_up_until_it_counts():
    changes = ChangeMap()
    for t in range(6):
        changes.update(create_image(left_level=100 + t), NO_FLAME, t)
    assert (changes.get_changed_t(LEFT), changes.get_changed_t(RIGHT)) == (4, 0)


def test_usual_change_is_not_novel_but_flame_color_there_is():
    changes = ChangeMap()
    for t in range(0, 20, 2):
        changes.update(create_image(left_level=100 + 60 * (t % 4 == 0)), NO_FLAME, t)
    assert changes.get_changed_t(LEFT) == 18 and changes.count_novel_cells(LEFT, 18) == 0
    flame_score = NO_FLAME.copy()
    flame_score[10:14, 10:14] = 255
    changes.update(create_image(left_level=160, right_level=130), flame_score, 20)
    assert changes.count_novel_cells(LEFT, 20) == 1 and changes.count_novel_cells(RIGHT, 20) > 1
