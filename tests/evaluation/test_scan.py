"""`firewatchd scan`, as users run it, with the bundled models."""

import json
import subprocess
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from firewatchd.commissioning.demo.synthetic_scenes import (
    FIRE_BOX,
    create_store_scene,
    create_yard_scene,
    render_video,
)
from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.detections import compute_ios
from firewatchd.evaluation import scanner as scanner_module
from firewatchd.evaluation.scanner import Scanner
from firewatchd.inference.model_registry import ModelRegistry

FIRE_POLYGON = "[[0.3, 0], [0.9, 0], [0.9, 1], [0.3, 1]]"


def run_ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-v", "error", *map(str, arguments)], check=True)
    return arguments[-1]


def is_inside(box, outer_box):
    return compute_ios(np.array([box]), np.array([outer_box]))[0, 0] > 0.6


@pytest.fixture
def scan(run_cli):
    def run(*arguments, status=0):
        lines = run_cli("scan", "--json", *arguments, status=status).out.splitlines()
        return [json.loads(line) for line in lines]

    return run


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clips")
    render_video(directory / "fire.mp4", create_store_scene(ignition_seconds=3), 11)
    render_video(directory / "yard.mp4", create_yard_scene(), 8)
    return directory


@pytest.fixture(scope="module")
def fire_image():
    return Image.fromarray(create_store_scene(0)(5)[..., ::-1])


@pytest.fixture
def camera_options(tmp_path):
    """Returns the options that select a camera with the given keys."""

    def write_config(camera_keys):
        (path := tmp_path / "site.yaml").write_text(
            f"node: a\nstate_dir: {tmp_path}\ntimezone: Europe/Berlin\n"
            "mqtt: {url: 'mqtt://127.0.0.1'}\n"
            f"cameras:\n  dock: {{url: 'rtsp://127.0.0.1/a', {camera_keys}}}\n"
        )
        return "-c", path, "--camera", "dock"

    return write_config


def test_fire_alarms_at_its_position_after_ignition_and_the_yard_does_not(scan, clips):
    fire, yard = scan(clips)
    alarm = fire["alarms"][0]
    assert alarm["hazard"] == "flame" and 3 < alarm["t"] < 9 and is_inside(alarm["box"], FIRE_BOX)
    assert yard == {"file": str(clips / "yard.mp4"), "kind": "video", "seconds": 8, "alarms": []}


def test_fire_alarms_in_monochrome(scan, clips, tmp_path):
    video = run_ffmpeg("-i", clips / "fire.mp4", "-vf", "hue=s=0", "-g", 20, tmp_path / "gray.mp4")
    assert is_inside(scan(video)[0]["alarms"][0]["box"], FIRE_BOX)


def test_flame_of_one_percent_of_the_width_is_found_in_video_and_in_an_image(scan, tmp_path):
    fire_scene, background = create_store_scene(0), create_store_scene(None)(0)
    background = cv2.resize(background, (1920, 1080))

    def render_frame(t):
        bgr = background.copy()
        if t >= 2.5:
            flame = fire_scene(t + 3)[130:270, 345:455]
            flame = cv2.resize(flame, (30, 38), interpolation=cv2.INTER_AREA)
            alpha = ((flame[..., 2:] - 170.0) / 60).clip(0, 1)
            bgr[700:738, 1500:1530] = flame * alpha + bgr[700:738, 1500:1530] * (1 - alpha)
        return bgr

    cv2.imwrite(str(tmp_path / "small.png"), render_frame(5))
    video_path = render_video(tmp_path / "small.mp4", render_frame, 11, frame_rate=5)
    video, image = scan(video_path, tmp_path / "small.png")
    assert is_inside(video["alarms"][0]["box"], (1500, 700, 1530, 738))
    assert is_inside(image["detections"][0]["box"], (1500, 700, 1530, 738))


def test_frozen_video_is_a_fault(scan, tmp_path):
    bgr = create_store_scene(None)(0)
    (result,) = scan(render_video(tmp_path / "frozen.mp4", lambda t: bgr, 65, frame_rate=2))
    assert list(result["faults"]) == ["frozen"]


def test_bad_files_are_named_and_the_others_reported_in_order(run_cli, clips, tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.jpg").write_text("hello")
    (tmp_path / "directory").mkdir()
    bad_paths = [tmp_path / name for name in ("absent.mp4", "empty.mp4", "text.jpg", "directory")]
    output = run_cli("scan", "--json", *bad_paths, clips / "yard.mp4", status=1)
    kinds = [json.loads(line)["kind"] for line in output.out.splitlines()]
    assert kinds == ["error"] * 4 + ["video"]
    assert [line.split(":")[0] for line in output.err.splitlines()] == list(map(str, bad_paths))


def test_content_decides_and_every_file_is_accounted_for(scan, clips, fire_image, tmp_path, caplog):
    formats = {"a.avif": "AVIF", "b.jfif": "JPEG", "c": "PNG", "d.mp4": "JPEG"}
    for name, image_format in formats.items():
        fire_image.save(tmp_path / name, image_format)
    (tmp_path / "e.bin").write_bytes((clips / "yard.mp4").read_bytes())
    (tmp_path / "notes.txt").write_text("The night shift's notes.\n" * 100)

    *images, video = scan(tmp_path)

    assert [(image["kind"], bool(image["detections"])) for image in images] == [("image", True)] * 4
    assert (video["file"], video["kind"]) == (str(tmp_path / "e.bin"), "video")
    assert "notes.txt: skipped" in caplog.text


def test_fire_in_the_second_video_track_alarms(scan, clips, tmp_path):
    inputs = ["-i", clips / "yard.mp4", "-i", clips / "fire.mp4"]
    video = run_ffmpeg(*inputs, "-map", 0, "-map", 1, "-c", "copy", tmp_path / "two.mkv")
    alarm = scan(video)[0]["alarms"][0]
    assert (alarm["hazard"], alarm["track"]) == ("flame", 1)


def test_video_split_into_time_ranges_gives_the_same_alarm(clips, tmp_path, monkeypatch):
    monkeypatch.setattr(scanner_module, "WARM_UP_SECONDS", 5)
    (playlist := tmp_path / "list.txt").write_text(
        f"file {render_video(tmp_path / 'empty.mp4', create_store_scene(None), 6)}\n" * 3
        + f"file {clips / 'fire.mp4'}\n"
    )
    video = run_ffmpeg("-f", "concat", "-safe", 0, "-i", playlist, "-c", "copy", tmp_path / "a.mp4")
    scanner = Scanner(ModelRegistry(), DetectionSettings(hazards="flame"))

    whole = scanner.scan_file(video)
    split = replace(scanner, threads_per_video=2).scan_file(video)

    assert (split.kind, split.seconds) == ("video", whole.seconds)
    assert split.detections[0][0] == pytest.approx(whole.detections[0][0], abs=2)
    assert split.detections[0][0] > 21


def test_images_of_any_shape_are_scanned(scan, tmp_path):
    for height, width in ((1, 1), (3, 900), (900, 3), (33, 47)):
        cv2.imwrite(str(tmp_path / f"{height}.png"), np.full((height, width), 90, np.uint8))
    assert [result["detections"] for result in scan(tmp_path)] == [[]] * 4


def test_scheduled_mask_follows_the_time_of_the_recording(scan, run_cli, clips, camera_options):
    mask = f"masks: {{stove: {{polygon: {FIRE_POLYGON}, schedule: 'mon 08:00-17:00'}}}}"
    arguments = clips / "fire.mp4", *camera_options(mask)

    assert not scan(*arguments, "--start-time", "2027-01-04T07:30:00Z")[0]["alarms"]
    # The mask ends 2 s into the recording, which is in the configuration's time zone.
    assert scan(*arguments, "--start-time", "2027-01-04 16:59:58")[0]["alarms"]
    output = run_cli("scan", "--json", *arguments)
    assert json.loads(output.out)["alarms"] and "scheduled masks" in output.err
    assert "--start-time" in run_cli("scan", *arguments, "--start-time", "monday", status=2).err


def test_cameras_rotation_makes_the_image_upright(scan, fire_image, camera_options, tmp_path):
    fire_image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "sideways.png")
    (result,) = scan(tmp_path / "sideways.png", *camera_options("rotate: 90"))
    assert is_inside(result["detections"][0]["box"], FIRE_BOX)


def test_unknown_camera_names_the_known_ones(run_cli, clips, camera_options):
    options = camera_options("verify: true")[:-1]
    assert "It has: dock" in run_cli("scan", clips, *options, "yard", status=2).err


def test_save_mirrors_the_directories_and_overwrites_no_input(run_cli, clips, fire_image, tmp_path):
    for name in ("day/a.jpg", "day/a.png", "night/a.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        fire_image.save(tmp_path / name)
    (tmp_path / "night/b.mkv").symlink_to(clips / "fire.mp4")
    output_directory = tmp_path / "annotated"
    (output_directory / "day").mkdir(parents=True)
    fire_image.save(output_directory / "day/a.jpg")

    table = run_cli("scan", tmp_path, "--save", output_directory).out

    assert table.split()[0] == "found" and "annotated" not in table
    names = {str(path.relative_to(output_directory)) for path in output_directory.rglob("*.*")}
    assert names == {"day/a.jpg", "day/a.png.jpg", "night/a.jpg", "night/b.mp4"}
    video_path, last_frame_path = output_directory / "night/b.mp4", tmp_path / "last.png"
    run_ffmpeg("-sseof", -1, "-i", video_path, "-frames:v", 1, last_frame_path)
    for path in (output_directory / "day/a.jpg", last_frame_path):
        assert (
            cv2.countNonZero(cv2.inRange(cv2.imread(str(path)), (0, 0, 190), (70, 70, 255))) > 200
        )
    assert "among the scanned" in run_cli("scan", tmp_path, "--save", tmp_path, status=2).err
