import logging

import pytest

from firewatchd.core.detections import FLAME, SMOKE
from firewatchd.core.errors import UsageError
from firewatchd.datasets.yolo_dataset import read_yolo_dataset

NAMES = "names: [fire, smoke]\n"
LABEL = "0 0.5 0.5 0.2 0.4\n"
ROBOFLOW = ("{split}/images/{split}.jpg", "{split}/labels/{split}.txt")
ULTRALYTICS = ("images/{split}/{split}.jpg", "labels/{split}/{split}.txt")


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content)
    return directory


def list_stems(path, *arguments, **options):
    images = read_yolo_dataset(path, *arguments, **options)
    assert all(len(image.ground_truth) == 1 for image in images)
    return [image.path.stem for image in images]


@pytest.mark.parametrize(
    ("layout", "splits"),
    [
        (ROBOFLOW, "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"),
        (ROBOFLOW, "train: C:\\data\\fire\\train\\images\nval: /content/fire/valid/images\n"),
        (ROBOFLOW, ""),
        (ULTRALYTICS, "path: .\ntrain: images/train\nval: images/valid\n"),
        (ULTRALYTICS, "path: ../datasets/fire\ntrain: [images/train]\nval: valid.txt\n"),
        (ULTRALYTICS, ""),
    ],
)
def test_splits_are_never_merged(tmp_path, layout, splits):
    files = {name.format(split=split): LABEL for name in layout for split in ("train", "valid")}
    files |= {"data.yaml": splits + NAMES, "valid.txt": "./images/valid/valid.jpg\n"}
    directory = write_files(tmp_path / "fire", files)

    assert list_stems(directory) == list_stems(directory / "data.yaml") == ["train"]
    assert list_stems(directory, default_split="val") == list_stems(directory, "valid") == ["valid"]
    split_directory = directory / ("valid" if layout is ROBOFLOW else "images/valid")
    assert list_stems(split_directory) == ["valid"]
    with pytest.raises(UsageError, match="The splits that have images: train, val"):
        read_yolo_dataset(directory, "test")


def test_one_split_with_the_data_yaml_of_its_export_is_read(tmp_path):
    splits = "train: ../train/images\nval: ../valid/images\n"
    files = {"data.yaml": splits + NAMES, "images/a.jpg": "", "labels/a.txt": LABEL}
    write_files(tmp_path, {"train/images/other.jpg": ""})
    assert list_stems(write_files(tmp_path / "valid", files)) == ["a"]


def test_polygons_become_boxes_and_the_class_mapping_is_logged(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    labels = "1 0.1 0.2 0.5 0.3 0.3 0.9\n2 0.5 0.5 1 1\n" + LABEL
    files = {"images/a.jpg": "", "labels/a.txt": labels}
    files["data.yaml"] = "names:\n  0: Fire\n  1: White Smoke\n  2: fire truck\n"
    (image,) = read_yolo_dataset(write_files(tmp_path, files))
    assert image.ground_truth.hazard.tolist() == [SMOKE, FLAME]
    expected = [0.1, 0.2, 0.5, 0.9, 0.4, 0.3, 0.6, 0.7]
    assert image.ground_truth.xyxy.ravel().tolist() == pytest.approx(expected)
    assert '"Fire" is flame, "White Smoke" is smoke, "fire truck" is ignored' in caplog.text


def test_directory_without_any_labels_holds_negatives_and_says_so(tmp_path, caplog):
    (image,) = read_yolo_dataset(write_files(tmp_path, {"data.yaml": NAMES, "images/a.jpg": ""}))
    assert not len(image.ground_truth) and "every image counts as free of fire" in caplog.text


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"images/a.jpg": "", "Label/a.txt": LABEL}, "no image has a label file"),
        ({"images/a.jpg": "", "labels/b.txt": LABEL}, "no image has a label file"),
        ({"images/a.jpg": "", "images/a.xml": "<a/>"}, "no image has a label file"),
        ({"train/images/a.jpg": ""}, "no image of this split has a label file"),
        ({"images/a.jpg": "", "labels/a.txt": "\n0 412 220 48 81\n"}, r"a\.txt:2: .* from 0 to 1"),
        ({"images/a.jpg": "", "labels/a.txt": "0 nan 0 0 0\n"}, r"a\.txt:1: "),
        ({"images/a.jpg": "", "data.yaml": "names: " + "[" * 100_000}, "nested more than"),
        ({"images/a.jpg": "", "data.yaml": "names: [car]"}, "no class is called"),
        ({}, "no images here"),
    ],
)
def test_bad_dataset_names_the_cause(tmp_path, files, expected):
    with pytest.raises(UsageError, match=expected):
        read_yolo_dataset(write_files(tmp_path, {"data.yaml": NAMES} | files))


def test_huge_label_file_is_refused(tmp_path):
    write_files(tmp_path, {"data.yaml": NAMES, "images/a.jpg": "", "labels/a.txt": ""})
    with (tmp_path / "labels/a.txt").open("wb") as file:
        file.truncate(5 << 30)
    with pytest.raises(UsageError, match="larger than"):
        read_yolo_dataset(tmp_path)
