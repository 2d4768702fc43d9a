"""`eval` and `mine` through the command line, and the scores that they compute."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from firewatchd.commissioning.demo.synthetic_scenes import (
    create_store_scene,
    create_yard_scene,
    render_video,
)
from firewatchd.core.detections import compute_ios
from firewatchd.core.errors import ModelError, UsageError
from firewatchd.core.results import FrameResult, HazardDetection
from firewatchd.datasets.clip_dataset import LabeledClip
from firewatchd.datasets.yolo_dataset import read_yolo_dataset
from firewatchd.evaluation.clip_scores import ClipScores, scan_clip
from firewatchd.evaluation.confidence_bounds import compute_proportion_bounds, compute_rate_bounds
from firewatchd.evaluation.operating_curves import compute_operating_curves
from firewatchd.evaluation.scan_result import ScanResult
from firewatchd.evaluation.track_mining import MinedTrack
from firewatchd.inference.detector import NativeDetector
from firewatchd.pipeline.parameters import DEFAULT_PARAMETERS, PipelineParameters
from tests.support.nuisance_scenes import FLAME_BOX, create_poster_scene
from tests.support.yolo_dataset import write_yolo_dataset


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clips")
    render_video(directory / "fire.mp4", create_store_scene(ignition_seconds=0), 6)
    render_video(directory / "yard.mp4", create_yard_scene(), 3)
    (directory / "clips.csv").write_text(
        "file,label,onset_s,light,box,nuisance\n"
        "fire.mp4,flame,0,day,0.5 0.3 0.75 0.8,\n"
        "yard.mp4,none,,day,,<van>\n"
    )
    return directory


@dataclass(frozen=True)
class FakeScanner:
    """Alarms at 5 s, in the top left quarter, if the threshold offset is under the file's name."""

    parameters: PipelineParameters = DEFAULT_PARAMETERS

    def scan_file(self, path, observe):
        alarms = []
        if self.parameters.confirmation.threshold_offset < float(path.name):
            alarms = [HazardDetection("flame", "alarm", 0.9, (0, 0, 100, 50))]
        observe(FrameResult(5.0, (200, 100), tuple(alarms)))
        return ScanResult(path, "video", [(5.0, alarm) for alarm in alarms], seconds=1800)


def create_clip(logit, label="flame", onset_seconds=0.0, **columns):
    return LabeledClip(Path(str(logit)), label, onset_seconds, columns)


def test_eval_scores_images_and_clips_and_writes_a_report(run_cli, clips, tmp_path):
    images, report = write_yolo_dataset(tmp_path / "<set>", 3), tmp_path / "report.html"
    (images / "labels" / "0.txt").unlink()
    lines = run_cli("eval", "--json", images, clips, "--report", report).out.splitlines()
    image_scores, clip_scores = map(json.loads, lines)
    assert (image_scores["image recall"], image_scores["false positives"]) == (100, 50)
    assert (clip_scores["caught"], clip_scores["false alarms"]) == (1, 0)
    page = report.read_text()
    for expected in ("false: 0.jpg", "flame, light: day", "1 of 1", "&lt;van&gt;", "not tried"):
        assert expected in page
    assert "<set>" not in page and "<van>" not in page


def test_eval_fails_if_a_model_fails(run_cli, clips, monkeypatch):
    def fail(self, bgr):
        raise ModelError("the session is broken")

    monkeypatch.setattr(NativeDetector, "predict", fail)
    output = run_cli("eval", clips, status=1)
    assert "model failed" in output.err and "caught" not in output.out


@pytest.mark.parametrize(
    ("box", "onset_seconds", "expected_delay"),
    [
        ("", 1, 4),
        ("0.4 0.4 1 1", 1, 4),
        ("0.6 0 1 1", 1, None),
        ("0 0 1 1", 6, None),
        ("", 6, None),
    ],
)
def test_alarm_counts_only_at_the_fire_and_after_its_onset(box, onset_seconds, expected_delay):
    clip = create_clip(1, onset_seconds=onset_seconds, box=box)
    assert scan_clip(FakeScanner(), clip).delay_seconds == expected_delay


@pytest.mark.parametrize("box", ["10 20 30 40", "0.1 0.2", "0.5 0.5 0.1 0.9", "left", "nan 0 1 1"])
def test_invalid_box_is_named(box):
    with pytest.raises(UsageError, match=f'box "{box}"'):
        scan_clip(FakeScanner(), create_clip(1, box=box))


def test_operating_curves_count_alarms_at_each_threshold_by_light():
    clips = [create_clip(logit, light="day") for logit in (9, 1.5, -1.5)]
    clips += [create_clip(-9, light="ir"), create_clip(0.5, "none", light="ir")]
    clips += [create_clip(-2.5, "none", light="day")]
    curves = compute_operating_curves(FakeScanner(), ClipScores(FakeScanner(), clips).results)
    assert list(curves) == [("flame", "all"), ("flame", "day"), ("flame", "ir")]
    assert [point.detected_count for point in curves["flame", "all"]] == [3, 3, 2, 2, 2, 1, 1]
    assert [point.false_alarm_rate for point in curves["flame", "all"]] == [2, 1, 1, 1, 0, 0, 0]
    assert [point.false_alarm_rate for point in curves["flame", "day"]] == [2, 0, 0, 0, 0, 0, 0]


def test_confidence_bounds_equal_the_tabulated_values():
    assert compute_rate_bounds(0, 1) == pytest.approx((0, 2.996), abs=1e-3)
    assert compute_rate_bounds(2, 0.5) == pytest.approx((0.711, 12.592), abs=1e-3)
    assert compute_proportion_bounds(10, 10) == pytest.approx((0.05**0.1, 1))
    assert compute_proportion_bounds(0, 10) == pytest.approx((0, 1 - 0.05**0.1))


def test_mine_exports_frames_of_fire_free_clips_and_tracks_of_all(run_cli, clips, tmp_path):
    run_cli("mine", clips, "--out", tmp_path, "--frames", 2)
    assert [image.path.name[:4] for image in read_yolo_dataset(tmp_path)] == ["yard"] * 2
    assert list((tmp_path / "tracks").glob("fire-*.npz"))


def test_mine_exports_a_track_that_the_pipeline_would_reject(run_cli, tmp_path):
    video = render_video(tmp_path / "poster.mp4", create_poster_scene(), 3)
    run_cli("mine", video, "--out", tmp_path, "--frames", 1)
    sequences = [MinedTrack.load(path).sequence for path in (tmp_path / "tracks").iterdir()]
    sequence = max(sequences, key=len)  # A fragment's track ends when it is merged.
    assert sequence.crops.shape == (len(sequence), 48, 48, 3)
    assert sequence.times == pytest.approx([0.2 * index for index in range(15)], abs=0.01)
    assert compute_ios(sequence.boxes, FLAME_BOX[None]).min() > 0.5
    assert len({tuple(window) for window in sequence.windows}) <= 2
