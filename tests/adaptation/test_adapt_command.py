"""`firewatchd adapt`, as users run it, on the bundled A-SVM."""

import json
import shutil

import cv2
import pytest

from firewatchd.alarms.journal.database import read_events
from firewatchd.capture.file_source import FileFrameSource
from firewatchd.commissioning.demo.synthetic_scenes import create_store_scene, render_video
from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.atomic_file import write_file_atomically
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.pipeline.camera_pipeline import CameraPipeline
from tests.support.mediamtx import MediaMtx
from tests.support.nuisance_scenes import (
    NORMALIZED_FLAME_BOX,
    create_lamp_scene,
    create_poster_scene,
    write_false_alarm_sample,
)
from tests.support.ports import find_free_port


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    """`later` holds ten more images of the lamp, which no adaptation is fitted to."""
    directory, scene = tmp_path_factory.mktemp("footage"), create_lamp_scene()
    render_video(directory / "lamp.mp4", scene, 2)
    render_video(directory / "fire.mp4", create_store_scene(-5), 8)
    (directory / "later").mkdir()
    for index in range(10):
        cv2.imwrite(str(directory / f"later/{index}.jpg"), scene(60 + index))
    return directory


class Site:
    """A configuration with the cameras `dock` and `yard`."""

    def __init__(self, directory, run_cli):
        self.config_path, self.state_directory = directory / "firewatchd.yaml", directory / "state"
        self.dock_directory = self.state_directory / "cameras/dock"
        self._run_cli = run_cli
        self.set_url(f"rtsp://127.0.0.1:{find_free_port()}/dock")

    def set_url(self, url):
        cameras = {name: {"url": url, "engine": "asvm"} for name in ("dock", "yard")}
        config = {"node": "n", "state_dir": str(self.state_directory), "cameras": cameras}
        self.config_path.write_text(json.dumps(config | {"mqtt": {"url": "mqtt://127.0.0.1"}}))

    def run_command(self, command, *arguments, status=0, camera="dock"):
        """Returns standard output or, after a failure, the one line of standard error."""
        options = ["-c", self.config_path, "--camera", camera]
        output = self._run_cli(command, *options, *arguments, status=status)
        assert not status or output.err.count("\n") == 1
        return output.err if status else output.out

    def run_adapt(self, *arguments, **options):
        return self.run_command("adapt", *arguments, **options)

    def run_scan(self, path, **options):
        lines = self.run_command("scan", "--json", path, **options).splitlines()
        return [json.loads(line) for line in lines]

    def count_positives(self, path, **options):
        results = self.run_scan(path, **options)
        return sum(bool(result.get("alarms") or result.get("detections")) for result in results)

    def list_adaptations(self):
        return [json.loads(line) for line in self.run_adapt("--list", "--json").splitlines()]

    def read_events(self):
        return read_events(self.state_directory, camera="dock")


@pytest.fixture
def site(tmp_path, run_cli):
    return Site(tmp_path, run_cli)


def test_fire_free_footage_suppresses_one_cameras_lamp_until_it_is_undone(site, footage):
    assert site.run_adapt(footage / "lamp.mp4").startswith("Adaptation 1: learned")
    assert site.count_positives(footage / "later") == 0
    assert site.count_positives(footage / "later", camera="yard") == 10
    assert site.count_positives(footage / "fire.mp4") == 1
    assert [(item["source"], item["fire"]) for item in site.list_adaptations()] == [("lamp.mp4", 0)]

    site.run_adapt("--undo", 1)
    assert site.count_positives(footage / "later") == 10
    assert site.run_adapt("--list") == "No adaptations.\n"
    assert site.run_adapt(footage / "lamp.mp4").startswith("Adaptation 2")
    event_types = [event.type for event in site.read_events()]
    assert event_types == ["adapted", "adaptation_undone", "adapted"]


def test_false_alarm_acts_once_approved_and_a_fire_at_its_position_still_alarms(site, footage):
    write_false_alarm_sample(site.dock_directory, "0a", create_lamp_scene())
    assert "Waiting for --approve or --discard: 0a" in site.run_adapt("--list")
    assert site.count_positives(footage / "later") == 10

    site.run_adapt("--approve", "0a")
    assert site.count_positives(footage / "later") <= 1
    assert site.count_positives(footage / "fire.mp4") == 1
    assert "Waiting" not in site.run_adapt("--list")
    assert site.read_events()[-1].alarm_id == "0a"


def test_real_fire_approved_as_false_still_alarms_at_most_twenty_seconds_later(site, tmp_path):
    video = render_video(tmp_path / "long.mp4", create_store_scene(-5), 27, 5)
    pipeline = CameraPipeline(DetectionSettings(engine="asvm"), ModelRegistry())
    with FileFrameSource(video) as source:
        while not (sample := pipeline.dump_alarm_sample()):
            pipeline.process_frame(source.read_frame(pipeline.request))
        unadapted_t = source.latest_time
    write_file_atomically(site.dock_directory / "false_alarms/0a.npz", sample)

    assert "could be real flame" in site.run_adapt("--approve", "0a")
    assert "only delays an alarm, by at most 20 s" in site.run_adapt("--list")
    assert unadapted_t < site.run_scan(video)[0]["alarms"][0]["t"] <= unadapted_t + 20


def test_footage_of_a_real_fire_is_not_learned_as_harmless(site, footage):
    assert "like real fire" in site.run_adapt(footage / "fire.mp4", "--frames", 20, status=1)
    sample_path = write_false_alarm_sample(site.dock_directory, "0a", create_store_scene(0))
    site.run_adapt("--discard", "0a")
    assert not sample_path.exists() and not site.list_adaptations()
    event_types = [event.type for event in site.read_events()]
    assert event_types == ["adaptation_refused", "sample_discarded"]


def test_fire_is_learned_beside_a_lamp_and_a_static_object_never_as_fire(site, footage, tmp_path):
    site.run_adapt(footage / "lamp.mp4", "--fire", footage / "fire.mp4", "--frames", 20)
    (adaptation,) = site.list_adaptations()
    assert adaptation["harmless"] >= 15 and adaptation["fire"] >= 15
    assert site.count_positives(footage / "later") <= 1

    poster_video = render_video(tmp_path / "poster.mp4", create_poster_scene(), 1)
    assert "labeled fire and are static" in site.run_adapt("--fire", poster_video)
    assert len(site.list_adaptations()) == 1


def test_yolo_labels_give_the_positives(site, footage, tmp_path):
    dataset, fire_scene = tmp_path / "labeled", create_store_scene(0)
    shutil.copytree(footage / "later", dataset / "images")
    (dataset / "labels").mkdir()
    (dataset / "data.yaml").write_text("names: [fire]")
    top_left, bottom_right = NORMALIZED_FLAME_BOX.reshape(2, 2)
    label = " ".join(map(str, [0, *(top_left + bottom_right) / 2, *(bottom_right - top_left)]))
    for index in range(6):
        cv2.imwrite(str(dataset / f"images/fire{index}.jpg"), fire_scene(5 + index / 5))
        (dataset / f"labels/fire{index}.txt").write_text(label)
    site.run_adapt(dataset)
    (adaptation,) = site.list_adaptations()
    assert adaptation["fire"] >= 4 and adaptation["harmless"] >= 10
    assert site.count_positives(dataset / "images") == 6


def test_live_camera_is_learned_and_an_unreachable_one_is_named(site, footage, tmp_path):
    assert "127.0.0.1" in site.run_adapt("--live", 2, status=1)
    with MediaMtx(tmp_path) as server:
        site.set_url(server.publish_file("dock", footage / "lamp.mp4").url)
        assert "2 s of the live camera" in site.run_adapt("--live", 2)
    assert site.count_positives(footage / "later") == 0


def test_damaged_cache_is_named_and_kept_while_the_unadapted_model_runs(site, footage, caplog):
    site.run_adapt(footage / "lamp.mp4")
    path = site.dock_directory / "adaptation.npz"
    path.write_bytes(truncated := path.read_bytes()[:-50])
    assert site.count_positives(footage / "later") == 10
    assert f"{path}: this adaptation is damaged" in caplog.text and "adapt --refit" in caplog.text
    assert path.read_bytes() == truncated

    assert "is kept as" in site.run_adapt("--refit")
    assert next(site.dock_directory.glob("*.damaged")).read_bytes() == truncated
    assert site.count_positives(footage / "later") == 0


@pytest.mark.parametrize(
    ("arguments", "status", "expected"),
    [
        ([], 2, "give one of"),
        (["--list", "--refit"], 2, "give one of"),
        (["--list", "--burning"], 2, "goes with --live"),
        (["--approve", "../0a"], 2, "no sample of"),
        (["--approve", "truncated"], 1, "this sample is damaged"),
        (["--undo", 3], 2, "no adaptation 3"),
        (["empty"], 2, "no images or videos"),
        (["absent.mp4"], 1, "absent.mp4"),
        (["firewatchd.yaml"], 1, "firewatchd.yaml"),
    ],
)
def test_bad_input_gets_one_line(site, tmp_path, monkeypatch, arguments, status, expected):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (site.dock_directory / "false_alarms").mkdir(parents=True)
    (site.dock_directory / "false_alarms/truncated.npz").write_bytes(b"PK")
    assert expected in site.run_adapt(*arguments, status=status)
    assert not site.list_adaptations()
