"""Static flame-like objects at the position of the store scene's fire."""

import cv2
import numpy as np

from firewatchd.commissioning.demo.synthetic_scenes import FIRE_BOX, create_store_scene
from firewatchd.core.alarm_sample import AlarmSample
from firewatchd.core.atomic_file import write_file_atomically
from firewatchd.core.detections import FLAME
from firewatchd.core.frame import Frame
from firewatchd.vision import crops

FLAME_BOX = np.array([365, 160, 435, 266], np.float32)
NORMALIZED_FLAME_BOX = FLAME_BOX / np.float32([640, 360, 640, 360])


def create_poster_scene():
    """A backlit photograph of the same fire."""
    x1, y1, x2, y2 = FIRE_BOX
    light = np.zeros((360, 640, 3), np.uint8)
    fire_light = cv2.subtract(create_store_scene(0)(5), create_store_scene(None)(5))
    light[y1:y2, x1:x2] = fire_light[y1:y2, x1:x2]
    return _add_to_store(light)


def create_lamp_scene():
    """A cluster of orange tubes, which A-SVM takes for a flame."""
    light, rng = np.zeros((360, 640, 3), np.uint8), np.random.default_rng(0)
    for x, y, green in rng.integers((380, 185, 0), (420, 250, 170), (30, 3)).tolist():
        cv2.line(light, (x, y - 12), (x, y + 8), (0, green, 150 + green * 105 // 170), 6)
    return _add_to_store(cv2.GaussianBlur(light, (0, 0), 1.5))


def _add_to_store(light):
    room, shade = create_store_scene(None), light.max(2, keepdims=True) / 400
    return lambda t: cv2.add((room(t) * (1 - shade)).astype(np.uint8), light)


def extract_scene_crops(scene, count=12):
    frames = (Frame.from_bgr(scene(5 + n / 5)) for n in range(count))
    return np.array([crops.extract_crop(frame, FLAME_BOX) for frame in frames])


def write_false_alarm_sample(camera_directory, event_id, scene):
    """Writes what the `false_alarm` command would."""
    path = camera_directory / "false_alarms" / f"{event_id}.npz"
    box = tuple(NORMALIZED_FLAME_BOX.tolist())
    sample = AlarmSample(FLAME, extract_scene_crops(scene), {"confidence": 0.9}, box)
    write_file_atomically(path, sample.to_bytes())
    return path
