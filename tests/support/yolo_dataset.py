"""A small YOLO data set of rendered images."""

import cv2
import numpy as np

from firewatchd.commissioning.demo.synthetic_scenes import create_store_scene, create_yard_scene


def write_yolo_dataset(directory, count=6, names="[flame, smoke]", start_seconds=4):
    """Two of every three images contain a flame. Another `start_seconds` gives other frames."""
    for subdirectory in ("images", "labels"):
        (directory / subdirectory).mkdir(parents=True)
    (directory / "data.yaml").write_text(f"names: {names}\n")
    flame_scene, negative_scene = create_store_scene(0), create_yard_scene()
    for index in range(count):
        has_flame = index % 3 != 2
        bgr = (flame_scene if has_flame else negative_scene)(start_seconds + index / 3)
        cv2.imwrite(str(directory / "images" / f"{index}.jpg"), bgr)
        if has_flame:
            x, y, w, h = cv2.boundingRect((bgr[..., 2] > 235).astype(np.uint8))
            line = f"0 {(x + w / 2) / 640} {(y + h / 2) / 360} {w / 640} {h / 360}\n"
            (directory / "labels" / f"{index}.txt").write_text(line)
    return directory
