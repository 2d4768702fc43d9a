"""Measures site adaptation on a directory with a clips.csv that has the column `camera`.

    python -m benchmarks.adaptation PART... CLIPS [--engine detector]

frames    frame F1 on the last two thirds of each fixed-camera clip, before and after adapting
          on its first third, and the CPU time of adapting
approved  each clip's first alarm is approved as false: its effect, and the next alarm's delay
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import math
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

from firewatchd.adaptation.camera_adaptation import CameraAdaptation
from firewatchd.adaptation.fitting import AdaptationRejectedError
from firewatchd.adaptation.footage import LabeledFrame, sample_video_frames
from firewatchd.adaptation.manager import AdaptationManager
from firewatchd.capture.file_source import FileFrameSource
from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.atomic_file import write_file_atomically
from firewatchd.datasets.clip_dataset import read_clip_dataset
from firewatchd.evaluation.scanner import Scanner
from firewatchd.inference.model_registry import ModelRegistry

TRAINING_FRAME_COUNT, SCORED_FRAME_COUNT = 30, 20
LOOPED_SECONDS = 45


def create_camera(unadapted, directory):
    """Returns a new camera's adaptation manager, and a scanner that follows its adaptations."""
    models, settings = unadapted.models, unadapted.settings
    camera_directory = Path(tempfile.mkdtemp(dir=directory))
    scanner = Scanner(models, settings, CameraAdaptation(camera_directory, models))
    return AdaptationManager(camera_directory, settings, models), scanner


def measure_frames(unadapted, clips, directory):
    counts, cpu_seconds = Counter(), []
    for clip in clips:
        if clip.columns["camera"] != "fixed" or clip.label == "smoke":
            continue
        manager, adapted = create_camera(unadapted, directory)
        duration = float(clip.columns["seconds"])
        onset = clip.onset_seconds if clip.is_positive else math.inf
        frames = sample_video_frames(clip.path, TRAINING_FRAME_COUNT, 0, duration / 3)
        started_at = time.process_time()
        try:
            manager.adapt_to_frames(
                (LabeledFrame(item, item.t >= onset) for item in frames), "clip"
            )
        except AdaptationRejectedError as error:
            print(f"  {clip.path.name}: {error}")
        cpu_seconds.append(time.process_time() - started_at)
        adapted.adaptation.refresh()
        for frame in sample_video_frames(clip.path, SCORED_FRAME_COUNT, duration / 3, duration):
            for name, scanner in (("unadapted", unadapted), ("adapted", adapted)):
                has_flame = any(item.hazard == "flame" for item in scanner.scan_image(frame))
                counts[name, frame.t >= onset, has_flame] += 1
    for name in ("unadapted", "adapted"):
        hits, misses = counts[name, True, True], counts[name, True, False]
        false_positives, true_negatives = counts[name, False, True], counts[name, False, False]
        print(
            f"{name}: F1 {200 * hits / (2 * hits + misses + false_positives):.1f}; {hits} of "
            f"{hits + misses} fire frames, {false_positives} of "
            f"{false_positives + true_negatives} others"
        )
    print(f"adapting on {TRAINING_FRAME_COUNT} frames: {median(cpu_seconds):.1f} s of CPU")


def find_first_alarm(scanner, path):
    """Returns the second and the sample of the first alarm in the video, or None."""
    pipeline = scanner.create_pipeline()
    with FileFrameSource(path) as source:
        while frame := source.read_frame(pipeline.request):
            if any(item.stage == "alarm" for item in pipeline.process_frame(frame).detections):
                return source.latest_time, pipeline.dump_alarm_sample()
    return None


def measure_approvals(unadapted, clips, directory):
    outcomes, added_delays = Counter(), []
    for clip in clips:
        if not (alarm := find_first_alarm(unadapted, clip.path)):
            continue
        manager, adapted = create_camera(unadapted, directory)
        write_file_atomically(manager.store.paths.samples_directory / "0.npz", alarm[1])
        manager.approve_sample("0")
        adapted.adaptation.refresh()
        # A short fire clip is looped, so that it outlasts the delay.
        path = loop_video(clip, directory) if clip.is_positive else clip.path
        next_alarm = find_first_alarm(adapted, path)
        effect = manager.store.load_set(1).effect
        outcome = f"alarms {next_alarm[0] - alarm[0]:.1f} s later" if next_alarm else "no alarm"
        print(f"  {clip.path.name} ({clip.label}): {effect}, {outcome}")
        outcomes[clip.is_positive, str(effect), bool(next_alarm)] += 1
        if clip.is_positive and next_alarm:
            added_delays.append(next_alarm[0] - alarm[0])
    for (is_positive, effect, has_alarm), count in sorted(outcomes.items()):
        kind, result = (
            "real fires" if is_positive else "false alarms",
            "alarm" if has_alarm else "do not",
        )
        print(f"{kind}, {effect}: {count} {result}")
    print(f"the longest added delay of a real fire: {max(added_delays, default=0):.1f} s")


def loop_video(clip, directory):
    path = directory / clip.path.name
    command = ["ffmpeg", "-v", "error", "-y", "-stream_loop", "-1", "-i", clip.path]
    subprocess.run([*command, "-t", str(LOOPED_SECONDS), "-c", "copy", path], check=True)
    return path


def main():
    parts = {"frames": measure_frames, "approved": measure_approvals}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts, nargs="+")
    parser.add_argument("clips", type=Path)
    parser.add_argument("--engine", choices=("asvm", "detector"), default="asvm")
    arguments = parser.parse_args()
    unadapted = Scanner(ModelRegistry(), DetectionSettings(engine=arguments.engine))
    with tempfile.TemporaryDirectory() as directory:
        for part in arguments.part:
            parts[part](unadapted, read_clip_dataset(arguments.clips), Path(directory))


if __name__ == "__main__":
    main()
