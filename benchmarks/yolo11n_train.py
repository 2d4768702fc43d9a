"""Trains the YOLO11n peer for a given time, with Ultralytics' own trainer, and exports it.

Ultralytics is AGPL: run this from an environment of its own, and ship nothing that it makes.
"""

import argparse
import json
import os
from pathlib import Path

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")

from ultralytics import YOLO

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("directories", nargs="+", type=Path)
parser.add_argument("--val", type=Path, required=True)
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--minutes", type=float, required=True)
parser.add_argument("--size", type=int, default=320)
parser.add_argument("--batch", type=int, default=128)
parser.add_argument("--workers", type=int, default=4)
args = parser.parse_args()

args.out.mkdir(parents=True, exist_ok=True)
data = args.out / "data.yaml"
train = [str(directory.resolve() / "images") for directory in args.directories]
val = str(args.val.resolve() / "images")
data.write_text(json.dumps({"train": train, "val": val, "names": ["flame", "smoke"]}))
model = YOLO("yolo11n.yaml")
model.train(
    data=data,
    time=args.minutes / 60,
    imgsz=args.size,
    batch=args.batch,
    workers=args.workers,
    cache="ram",
    close_mosaic=0,
    # Ultralytics' default for short runs. The alternative needs bfloat16, slow on most CPUs.
    optimizer="AdamW",
    lr0=0.00167,
    momentum=0.9,
    warmup_bias_lr=0.0,
    warmup_epochs=0.2,
    plots=False,
    project=args.out.resolve(),
    name="run",
    exist_ok=True,
)
model.export(format="onnx", dynamic=True, simplify=False, device="cpu")
