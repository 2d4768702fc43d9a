"""Writes the CCTV validation set on which the still-image thresholds are chosen.

    python -m benchmarks.cctv_stills CLIPS IMAGES OUTPUT

The output is a YOLO data set. Its negatives are frames of the fire-free clips in CLIPS. Its
positives are other such frames with one flame from IMAGES pasted in, at 1 to 5% of the width.
"""

import argparse
from pathlib import Path
from random import Random

import av
import cv2

from firewatchd.core.detections import FLAME
from firewatchd.core.frame import resize_image
from firewatchd.datasets.clip_dataset import read_clip_dataset
from firewatchd.datasets.image_file import read_image
from firewatchd.datasets.yolo_dataset import read_yolo_dataset
from firewatchd.training.data.copy_paste import extract_patch, paste_patch

IMAGE_WIDTH, WINDOW_SIZE = 512, 160
FRAMES_PER_CLIP, POSITIVE_INTERVAL = 9, 3


def read_keyframes(path):
    """Returns up to FRAMES_PER_CLIP evenly spaced keyframes, as BGR of IMAGE_WIDTH."""
    with av.open(path) as container:
        container.streams.video[0].codec_context.skip_frame = "NONKEY"
        frames = [frame.to_ndarray(format="bgr24") for frame in container.decode(video=0)]
    height = max(frames[0].shape[0] * IMAGE_WIDTH // frames[0].shape[1], WINDOW_SIZE)
    selected = frames[:: max(len(frames) // FRAMES_PER_CLIP, 1)][:FRAMES_PER_CLIP]
    return [resize_image(frame, (IMAGE_WIDTH, height)) for frame in selected]


def paste_flame(bgr, flame_images, rng):
    """Pastes one flame into `bgr` in place, and returns its YOLO label line."""
    height, width = bgr.shape[:2]
    while True:
        image = rng.choice(flame_images)
        patch = extract_patch(read_image(image.path), image, rng)
        x, y = rng.randint(0, width - WINDOW_SIZE), rng.randint(0, height - WINDOW_SIZE)
        window = bgr[y : y + WINDOW_SIZE, x : x + WINDOW_SIZE]
        if patch is not None and (box := paste_patch(window, patch, rng)):
            x1, y1, x2, y2 = box
            center = f"{(x + (x1 + x2) / 2) / width} {(y + (y1 + y2) / 2) / height}"
            return f"0 {center} {(x2 - x1) / width} {(y2 - y1) / height}\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("clips", "images", "output"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    for subdirectory in ("images", "labels"):
        (args.output / subdirectory).mkdir(parents=True, exist_ok=True)
    (args.output / "data.yaml").write_text("names: [flame, smoke]\n")
    images, rng = read_yolo_dataset(args.images), Random(0)
    flame_images = [image for image in images if FLAME in image.ground_truth.hazard]
    for clip in read_clip_dataset(args.clips):
        for index, bgr in enumerate(read_keyframes(clip.path) if clip.label == "none" else []):
            name = f"{clip.path.stem}-{index}"
            cv2.imwrite(args.output / "images" / f"{name}.jpg", bgr)
            if index % POSITIVE_INTERVAL == 0:
                label = paste_flame(bgr, flame_images, rng)
                cv2.imwrite(args.output / "images" / f"{name}-flame.jpg", bgr)
                (args.output / "labels" / f"{name}-flame.txt").write_text(label)


if __name__ == "__main__":
    main()
