"""The time and memory of each command, on small and large inputs.

python -m benchmarks.commands CLIPS IMAGES [--images 5000] [--minutes 60]
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.cameras_scenes import CACHE_DIRECTORY, prepare_scenes
from benchmarks.markdown import print_machine, print_row, print_table
from firewatchd.datasets.yolo_dataset import read_yolo_dataset
from tests.support.video import run_ffmpeg

REPEAT_BELOW_SECONDS = 2
"""A faster command is run three times, and its best run counts."""
LOADER_SAMPLE_COUNT = 1000


def measure_command(arguments):
    """Returns the wall seconds, the CPU seconds and the peak memory in MB.

    The peak is at least that of this process, from which the command is forked.
    """
    command = [sys.executable, "-m", "firewatchd", *map(str, arguments)]
    started_at = time.monotonic()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"{arguments[0]} failed")
    return time.monotonic() - started_at, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def write_configuration(directory, camera_count):
    (directory / "cameras.d").mkdir(parents=True)
    zone = "zones:\n  racks:\n    polygon: [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]\n"
    for index in range(camera_count):
        url = f"url: rtsp://192.0.2.{index + 1}/stream1\n"
        (directory / f"cameras.d/c{index}.yaml").write_text(url + zone)
    settings = {"node": "bench", "mqtt": {"url": "mqtt://broker"}}
    (path := directory / "firewatchd.yaml").write_text(json.dumps(settings))
    return path


def prepare_commands(options, directory):
    """Writes the inputs into `directory`. Returns each command's arguments by its row heading."""
    images = [image.path.resolve() for image in read_yolo_dataset(options.images)]
    (image_directory := directory / "images").mkdir()
    for index, path in enumerate(itertools.islice(itertools.cycle(images), options.image_count)):
        (image_directory / f"{index}{path.suffix}").symlink_to(path)
    scene = prepare_scenes(options.clips, options.cache)[0]["day-1"]
    short_video, long_video, large_video = (directory / f"{n}.mp4" for n in ("1m", "long", "4k"))
    for path, minutes in ((short_video, 1), (long_video, options.minutes)):
        run_ffmpeg("-stream_loop", -1, "-i", scene, "-t", 60 * minutes, "-c", "copy", path)
    encoding = "-vf scale=3840:2160:flags=fast_bilinear -preset ultrafast -g 50 -b:v 16M"
    run_ffmpeg("-i", scene, "-t", 10, *encoding.split(), large_video)
    return {
        "`--help`": ["--help"],
        "`check`, 1 camera": ["check", "-c", write_configuration(directory / "one", 1)],
        "`check`, 200 cameras": ["check", "-c", write_configuration(directory / "many", 200)],
        "`scan`, 1 image": ["scan", images[0]],
        f"`scan`, {options.image_count:,} images": ["scan", "--json", image_directory],
        "`scan`, 10 s of 4K": ["scan", large_video],
        "`scan`, 1 minute of fire-free 1080p": ["scan", short_video],
        f"`scan`, {options.minutes} minutes of fire-free 1080p": ["scan", long_video],
        f"`eval`, {len(images)} images": ["eval", options.images],
    }


def measure_loader_rate(image_directory):
    """Returns the training samples of 256 px per CPU second."""
    from firewatchd.training.data.augmented_dataset import AugmentedDataset
    from firewatchd.training.data.image_cache import ImageCache

    dataset = AugmentedDataset(ImageCache([image_directory], 512), 256)
    started_at = time.process_time()
    for seed in range(LOADER_SAMPLE_COUNT):
        dataset[seed]
    return LOADER_SAMPLE_COUNT / (time.process_time() - started_at)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="a directory of clips with a clips.csv")
    parser.add_argument("images", type=Path, help="a YOLO data set")
    parser.add_argument("--images", type=int, default=5000, dest="image_count")
    parser.add_argument("--minutes", type=int, default=60, help="the length of the long video")
    parser.add_argument("--cache", type=Path, default=CACHE_DIRECTORY)
    options = parser.parse_args()
    print_machine()
    print_table(["Command", "Seconds", "CPU seconds", "Peak memory, MB"])
    with tempfile.TemporaryDirectory() as directory:
        for heading, arguments in prepare_commands(options, Path(directory)).items():
            runs = [measure_command(arguments)]
            if runs[0][0] < REPEAT_BELOW_SECONDS:
                runs += [measure_command(arguments), measure_command(arguments)]
            seconds, cpu_seconds, memory_mb = min(runs)
            print_row([heading, f"{seconds:.2f}", f"{cpu_seconds:.2f}", f"{memory_mb:.0f}"])
    rate = measure_loader_rate(options.images)
    print(f"\nThe data loader makes {rate:.0f} samples of 256 px in a CPU second.")


if __name__ == "__main__":
    main()
