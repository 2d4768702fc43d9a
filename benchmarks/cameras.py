"""CPU, memory and alarm delay per live 1080p camera, beside the usual open designs.

    python -m benchmarks.cameras CLIPS --yolo yolo11n.onnx [--yolo-320 yolo11n-320.onnx]

Prints Markdown tables and draws a plot. docs/performance.md describes the method.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import cameras_measurement as measurement
from benchmarks.cameras_scenes import CACHE_DIRECTORY, SCENE_SECONDS, prepare_scenes
from benchmarks.cameras_throughput import measure_throughput
from benchmarks.markdown import print_machine, print_table
from firewatchd.config.node import MAX_CAMERAS
from tests.support.mediamtx import MediaMtx, Recording

PEER_NAMES = {"bare": "bare decoding", "yolo": "YOLO11n loop", "gated": "motion-gated loop"}
PEER_SECONDS = 6
THROUGHPUT_SECONDS = 6
FIRST_CPU_FRACTION = 0.6
"""The search starts with the cameras that would take this fraction of the CPU."""
SEARCH_FACTOR = 1.25
"""The step of the search for the most cameras, until one count has failed and one has held."""
SEARCH_RUN_SECONDS = 50
"""About the duration of one run of the search."""


def select_next_count(runs):
    """Returns the next camera count of the search, or None if the limit is known within 10%."""
    failed_count = min((run.camera_count for run in runs if not run.is_held), default=None)
    held_counts = [run.camera_count for run in runs if run.is_held]
    if failed_count is None:
        affordable_count = FIRST_CPU_FRACTION * 1000 * os.cpu_count() / runs[0].cpu_ms_per_camera
        return min(MAX_CAMERAS, round(max(SEARCH_FACTOR * max(held_counts) + 1, affordable_count)))
    held_count = max((count for count in held_counts if count < failed_count), default=0)
    if failed_count - held_count <= max(1, held_count / 10):
        return None
    return max((held_count + failed_count) // 2, round(failed_count / SEARCH_FACTOR))


def print_costs(peers, runs):
    print_table(
        ("Design", "CPU per camera, ms/s", "Cameras per core", "PSS per camera, MB"),
        *(
            (PEER_NAMES[design], f"{c.cpu_ms:.0f}", f"{1000 / c.cpu_ms:.1f}", f"{c.pss_mb:.0f}")
            for design, c in peers.items()
        ),
    )
    headings = ["Cameras", "CPU per camera, ms/s", "Capture + analysis + supervisor"]
    headings += ["PSS, MB", "Alarm delays, s", "False alarms", "Faults"]
    roles, rows = ("capture", "analysis", "supervisor"), []
    for run in runs:
        parts = (f"{run.cpu_ms_by_role[role] / run.camera_count:.1f}" for role in roles)
        delays = ("none" if delay is None else f"{delay:.1f}" for delay in run.alarm_delays)
        rows.append(
            [
                run.camera_count,
                f"{run.cpu_ms_per_camera:.1f}",
                " + ".join(parts),
                f"{run.pss_mb:.0f}",
                ", ".join(delays),
                run.false_alarm_count,
                ", ".join(run.fault_reasons) or "none",
            ]
        )
    print_table(headings, *rows)


def print_summary(peers, runs, frame_rates, doctor_estimate):
    largest = max((run for run in runs if run.is_held), key=lambda r: r.camera_count, default=None)
    reference = largest or runs[0]
    cpu_ms, count = reference.cpu_ms_per_camera, reference.camera_count
    rows = [(f"CPU per idle camera, with {count} cameras", f"{cpu_ms:.1f} ms/s")]
    for design, cost in peers.items():
        ratio = cpu_ms / cost.cpu_ms
        rows.append((f"Against the {PEER_NAMES[design]}", f"{ratio:.3f} (1/{1 / ratio:.1f})"))
    rows.append(("Cameras held", largest.camera_count if largest else 0))
    if frame_rates and all(frame_rates):
        one, two = frame_rates
        rows.append(("Frames a second, one and two workers", f"{one:.0f}, {two:.0f}"))
        rows.append(("Two workers against one", f"{two / one:.2f}x"))
    last = reference if reference is not runs[0] else runs[-1]
    if further_count := last.camera_count - runs[0].camera_count:
        further_mb = (last.pss_mb - runs[0].pss_mb) / further_count
        rows.append(("Memory per further camera", f"{further_mb:.1f} MB"))
    if doctor_estimate:
        rows.append(("`doctor`'s estimate of cameras", doctor_estimate))
    print_table(("Measure", "Result"), *rows)


def draw_plot(peers, runs, path):
    from matplotlib.figure import Figure

    figure = Figure((11, 3.3), layout="constrained")
    cpu, memory, delay = figure.subplots(1, 3)
    costs = {PEER_NAMES[design]: cost.cpu_ms for design, cost in peers.items()}
    costs = dict(sorted(costs.items(), key=lambda item: -item[1]))
    costs |= {f"firewatchd, {run.camera_count}": run.cpu_ms_per_camera for run in runs}
    colors = ["0.6"] * len(peers) + ["C3"] * len(runs)
    cpu.bar_label(cpu.barh(list(costs), list(costs.values()), color=colors), fmt=" %.0f")
    cpu.invert_yaxis()
    cpu.margins(x=0.15)
    cpu.set(title="CPU per camera", xlabel="ms per second")
    memory.plot([run.camera_count for run in runs], [run.pss_mb for run in runs], "o-", color="C3")
    memory.set(title="Memory, all processes", xlabel="cameras", ylabel="MB (PSS)", ylim=0)
    for run in runs:
        for seconds in run.alarm_delays:
            seconds = seconds or measurement.ALARM_TIMEOUT_SECONDS
            delay.plot(run.camera_count, seconds, "o" if run.is_held else "x", color="C3")
    delay.axhline(measurement.MAX_DELAY_SECONDS, color="0.6", linestyle=":")
    delay.set(title="Delay to the alarm (x: not held)", xlabel="cameras", ylabel="s", ylim=0)
    figure.savefig(path, dpi=110)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("clips", type=Path, help="a directory of clips with a clips.csv")
    add("--yolo", type=Path, help="YOLO11n for 384x640, for the YOLO11n loop")
    add("--yolo-320", type=Path, help="YOLO11n for 320x320, for the motion-gated loop")
    add("--counts", type=int, nargs="+", default=[8], help="the first camera counts")
    add("--minutes", type=float, default=6, help="search for the most cameras until this time")
    add("--seconds", type=float, default=SCENE_SECONDS, help="the duration of a CPU measurement")
    add("--only-counts", action="store_true", help="no peers, throughput, doctor, search or plot")
    add("--console", choices=("closed", "open"), help="open: in Chromium, on this machine")
    add("--cache", type=Path, default=CACHE_DIRECTORY, help="keeps the encoded scenes")
    add("--plot", type=Path, default=Path("docs/cameras.png"))
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    scenes, fire_paths = prepare_scenes(arguments.clips, arguments.cache)
    deadline = time.monotonic() + 60 * arguments.minutes
    negatives = [Recording(path) for path in scenes.values()]
    peers, runs, frame_rates, doctor_estimate = {}, [], [], None
    with tempfile.TemporaryDirectory() as name, MediaMtx(directory := Path(name)) as server:
        if not arguments.only_counts:
            frame_rates = [
                measure_throughput(directory / f"w{n}", scenes["busy-1"], n, THROUGHPUT_SECONDS)
                for n in (1, 2)
            ]
        publishers = []
        for index, recording in enumerate(negatives[:2] + negatives):
            publishers.append(server.publish_file(f"s{index}", recording))
            time.sleep(0.15)  # Real cameras' keyframes are not synchronized.
        fire_sources = list(zip(publishers, negatives, map(Recording, fire_paths), strict=False))
        urls = [publisher.url for publisher in publishers[len(fire_sources) :]]

        def measure_count(count):
            (run_directory := directory / f"run-{len(runs)}").mkdir()
            runs.append(
                measurement.measure_node(
                    run_directory, urls, fire_sources, count, arguments.seconds, arguments.console
                )
            )
            print(runs[-1], file=sys.stderr)

        for count in arguments.counts:
            measure_count(count)
        if not arguments.only_counts:
            model_paths = {"bare": Path(), "yolo": arguments.yolo, "gated": arguments.yolo_320}
            for design, path in model_paths.items():
                if path:
                    peers[design] = measurement.measure_peer(
                        design, path.absolute(), urls, PEER_SECONDS
                    )
            doctor_estimate = measurement.read_doctor_estimate(directory, urls)
            while time.monotonic() + SEARCH_RUN_SECONDS < deadline:
                count = select_next_count(runs)
                if not count or count in (run.camera_count for run in runs):
                    break
                measure_count(count)
    runs.sort(key=lambda run: run.camera_count)
    print_machine()
    print_costs(peers, runs)
    print_summary(peers, runs, frame_rates, doctor_estimate)
    if not arguments.only_counts:
        draw_plot(peers, runs, arguments.plot)


if __name__ == "__main__":
    main()
