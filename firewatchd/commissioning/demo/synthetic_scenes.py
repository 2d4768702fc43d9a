"""The demo's two cameras, rendered: a store in which a fire starts, and a yard without one.

Images are 640x360, the fire stays inside FIRE_BOX, and the same arguments give the same video.
No model is trained on these scenes.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

from firewatchd.capture.video_writer import VideoWriter
from firewatchd.core.frame import Pixels
from firewatchd.core.synthetic_flame import SyntheticFlame, generate_fractal_noise

Scene = Callable[[float], Pixels]
"""Returns the BGR image at a time in seconds."""
Color = Sequence[float]

WIDTH, HEIGHT = 640, 360
FRAME_RATE = 10
FIRE_BASE_XY, FIRE_HEIGHT = (400, 262), 110
FIRE_BOX = (345, 100, 455, 270)
YARD_LOOP_SECONDS = 8
SENSOR_NOISE_STD = 2.0


def render_video(path: Path, scene: Scene, seconds: float, frame_rate: int = FRAME_RATE) -> Path:
    """Encodes the first `seconds` of `scene` as H.264, and returns `path`."""
    with VideoWriter(path, frame_rate) as video:
        for index in range(round(seconds * frame_rate)):
            video.write_frame(scene(index / frame_rate))
    return path


def create_store_scene(ignition_seconds: float | None = 3.0) -> Scene:
    """Racks of cartons, and a pallet that catches fire at `ignition_seconds` (None: never)."""
    rng = np.random.default_rng(1)
    room = np.empty((HEIGHT, WIDTH, 3), np.uint8)
    room[:] = (104, 102, 96)
    _draw_polygon(room, (84, 87, 88), (0, 215), (WIDTH, 215), (WIDTH, HEIGHT), (0, HEIGHT))
    for x in range(0, WIDTH, 16):
        cv2.line(room, (x, 0), (x, 214), (92, 90, 85), 2)
    for x in range(-900, 1500, 150):
        cv2.line(room, (320 + (x - 320) // 3, 216), (x, HEIGHT), (72, 75, 76), 1, cv2.LINE_AA)
    _draw_cuboid(room, (530, 95, 605, 215), (112, 84, 56), depth=0)
    _draw_cuboid(room, (548, 112, 587, 145), (170, 160, 145), depth=0)
    for shelf_y in (100, 165, 230):
        x = 22
        while x < 245:
            width, height = int(rng.integers(24, 44)), int(rng.integers(26, 50))
            _draw_carton(room, (x, shelf_y - height, x + width, shelf_y), rng)
            x += width + int(rng.integers(7, 14))
        _draw_cuboid(room, (12, shelf_y, 292, shelf_y + 6), (120, 112, 104), depth=0)
    for x in (10, 148, 288):
        _draw_cuboid(room, (x, 30, x + 6, 248), (128, 76, 36), depth=0)
    cv2.ellipse(room, (404, 303), (78, 11), 0, 0, 360, (56, 58, 60), -1, cv2.LINE_AA)
    _draw_cuboid(room, (342, 292, 458, 303), (62, 84, 104), depth=8)
    for box in ((348, 262, 386, 291), (388, 258, 420, 291), (422, 264, 452, 291)):
        _draw_carton(room, box, rng)
    room = _add_texture(room, rng)
    flame, add_noise = SyntheticFlame(FIRE_BASE_XY, FIRE_HEIGHT), _create_sensor_noise(rng)

    def render_frame(t: float) -> Pixels:
        bgr = room.copy()
        if ignition_seconds is not None:
            flame.draw(bgr, t - ignition_seconds)
        return add_noise(bgr, t)

    return render_frame


def create_yard_scene() -> Scene:
    """A loading bay by day, which a van crosses every YARD_LOOP_S seconds."""
    rng = np.random.default_rng(2)
    bay = np.empty((HEIGHT, WIDTH, 3), np.uint8)
    bay[:] = np.linspace((214, 178, 140), (250, 250, 245), HEIGHT)[:, None]
    _draw_polygon(bay, (104, 104, 102), (0, 205), (WIDTH, 205), (WIDTH, HEIGHT), (0, HEIGHT))
    _draw_cuboid(bay, (-5, 70, 430, 210), (176, 174, 168), depth=22)
    for x in (30, 160, 290):
        _draw_cuboid(bay, (x, 115, x + 95, 210), (126, 98, 66), depth=0)
        for y in range(123, 210, 9):
            cv2.line(bay, (x, y), (x + 95, y), (104, 80, 54))
    _draw_cuboid(bay, (485, 160, 615, 218), (84, 110, 62), depth=12)
    for x in range(-140, 800, 130):
        cv2.line(bay, (320 + (x - 320) * 3 // 4, 290), (x, HEIGHT), (205, 205, 205), 2, cv2.LINE_AA)
    bay, add_noise = _add_texture(bay, rng), _create_sensor_noise(rng)

    def render_frame(t: float) -> Pixels:
        bgr = bay.copy()
        x = round((t % YARD_LOOP_SECONDS) / YARD_LOOP_SECONDS * (WIDTH + 300)) - 220
        _draw_cuboid(bgr, (x, 208, x + 100, 262), (222, 220, 216), depth=6)
        _draw_cuboid(bgr, (x + 100, 222, x + 134, 262), (206, 204, 200), depth=4)
        _draw_cuboid(bgr, (x + 108, 226, x + 130, 242), (84, 66, 52), depth=0)
        for wheel_x in (x + 24, x + 112):
            cv2.circle(bgr, (wheel_x, 264), 11, (30, 30, 30), -1, cv2.LINE_AA)
        return add_noise(bgr, t)

    return render_frame


def _draw_polygon(bgr: Pixels, color: Color, *vertices: tuple[int, int]) -> None:
    cv2.fillPoly(bgr, [np.array(vertices)], tuple(map(float, color)), cv2.LINE_AA)


def _draw_cuboid(bgr: Pixels, box: tuple[int, int, int, int], color: Color, depth: int) -> None:
    """Draws a cuboid from its front face, lit from above."""
    (x1, y1, x2, y2), d = box, depth
    top, side = ([level * light for level in color] for light in (1.15, 0.65))
    _draw_polygon(bgr, top, (x1, y1), (x1 + d, y1 - d), (x2 + d, y1 - d), (x2, y1))
    _draw_polygon(bgr, side, (x2, y1), (x2 + d, y1 - d), (x2 + d, y2 - d), (x2, y2))
    _draw_polygon(bgr, color, (x1, y1), (x2, y1), (x2, y2), (x1, y2))


def _draw_carton(bgr: Pixels, box: tuple[int, int, int, int], rng: np.random.Generator) -> None:
    shade = rng.uniform(0.75, 1.1)
    _draw_cuboid(bgr, box, [level * shade for level in (82, 108, 130)], depth=5)
    x1, y1 = box[:2]
    _draw_cuboid(bgr, (x1 + 4, y1 + 8, x1 + 13, y1 + 14), (178, 180, 180), depth=0)


def _add_texture(bgr: Pixels, rng: np.random.Generator) -> Pixels:
    """Adds surface texture and vignetting."""
    texture = generate_fractal_noise(rng, slope=1.2, size=WIDTH)[:HEIGHT]
    x, y = np.meshgrid(np.linspace(-1, 1, WIDTH), np.linspace(-0.7, 0.7, HEIGHT))
    light = (1 + 0.05 * texture) * (1 - 0.25 * (x**2 + y**2))
    return np.clip(bgr * light[..., None], 0, 255).astype(np.uint8)


def _create_sensor_noise(rng: np.random.Generator) -> Callable[[Pixels, float], Pixels]:
    """Returns a function that adds sensor noise, without which a static scene counts as frozen."""
    noise = (
        rng.normal(0, SENSOR_NOISE_STD, (2 * HEIGHT, WIDTH, 1)).round().astype(np.int8).repeat(3, 2)
    )

    def add_noise(bgr: Pixels, t: float) -> Pixels:
        row = int(np.random.default_rng(round(t * 1000)).integers(HEIGHT))
        return cv2.add(bgr, noise[row : row + HEIGHT], dtype=cv2.CV_8U)

    return add_noise
