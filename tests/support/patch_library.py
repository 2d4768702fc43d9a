"""Drawn stand-ins for the real footage that the clip generator pastes."""

import cv2
import numpy as np

from firewatchd.datasets.synthetic.patches import PATCH_SIZE, Patch


def draw_tongues(rng, color):
    image = np.full((PATCH_SIZE, PATCH_SIZE, 3), 30, np.uint8)
    for x in range(34, 63, 7):
        tip_xy = x + int(rng.integers(-8, 9)), int(rng.integers(22, 55))
        cv2.line(image, (x, 70), tip_xy, color, 5)
    return image


def create_patch_library():
    rng = np.random.default_rng(0)
    flame, smoke = (
        np.array([draw_tongues(rng, color) for _ in range(20)])
        for color in ((40, 170, 255), (180, 180, 180))
    )
    wall = cv2.resize(rng.integers(20, 110, (8, 8, 3), np.uint8), (PATCH_SIZE, PATCH_SIZE))
    lamp = cv2.circle(wall.copy(), (48, 48), 20, (40, 170, 255), -1)
    frames = {
        "flame": flame,
        "smoke": smoke,
        "background": np.array([wall] * 20),
        "flame_candidate": np.array([lamp] * 20),
        "smoke_candidate": np.array([wall] * 20),
    }
    return {kind: [Patch(kind, "drawn", value)] for kind, value in frames.items()}
