"""`firewatchd enhance`. Its model is a fake, or a tiny LLaVA that the test builds."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from firewatchd.core.errors import UsageError
from firewatchd.datasets.image_file import IMAGE_SUFFIXES, read_image
from firewatchd.training.enhance.description import QUESTIONS, select_filters_from_description
from firewatchd.training.enhance.enhancer import RECORDS_DIRECTORY_NAME, DatasetEnhancer
from tests.support.daemon import run_firewatchd
from tests.support.yolo_dataset import write_yolo_dataset


@pytest.fixture
def directory(tmp_path):
    """Only the image 0.jpg is dark."""
    directory = write_yolo_dataset(tmp_path / "dataset", 3)
    for index, gain in enumerate((0.3, 1.2, 1)):
        path = str(directory / f"images/{index}.jpg")
        cv2.imwrite(path, cv2.convertScaleAbs(cv2.imread(path), alpha=gain))
    return directory


class FakeDescriber:
    """Describes only brightness, and raises KeyboardInterrupt after `interrupt_after` images."""

    def __init__(self, interrupt_after=None):
        self.image_count, self._interrupt_after = 0, interrupt_after

    def __call__(self, bgr, question):
        if question != QUESTIONS["luminance"]:
            return "It is fine."
        if self.image_count == self._interrupt_after:
            raise KeyboardInterrupt
        self.image_count += 1
        return "It is dark." if bgr.mean() < 60 else "It is bright."


def count_described_images(directory, output_directory, model="describer"):
    describer = FakeDescriber()
    assert (
        len([*DatasetEnhancer(directory, output_directory, model, describer).enhance_images()]) == 3
    )
    return describer.image_count


@pytest.mark.parametrize(
    ("attribute", "answer", "filters"),
    [
        ("luminance", "Dark.", ("clahe",)),
        ("luminance", "The brightness is very low.", ("clahe",)),
        ("luminance", "It is bright, not dark.", ()),
        ("luminance", "It is bright, with dark smoke.", ()),
        ("edges", "It is not noisy, but it is blurry.", ("unsharp",)),
        ("edges", "Clear, without any blur.", ()),
        ("quality", "The photo is grainy.", ("bilateral",)),
        ("quality", "It isn't grainy. It is noise-free.", ()),
    ],
)
def test_description_selects_only_affirmed_filters(attribute, answer, filters):
    assert (
        select_filters_from_description(dict.fromkeys(QUESTIONS, "") | {attribute: answer})
        == filters
    )


def test_labels_and_good_images_are_copied_and_dark_image_is_brightened(directory, tmp_path):
    results = [
        *DatasetEnhancer(
            directory,
            output_directory := tmp_path / "output",
            "describer",
            FakeDescriber(),
        ).enhance_images()
    ]
    assert [result.filters for result in results] == [("clahe",), (), ()]
    files = [path.relative_to(directory) for path in directory.rglob("*.*")]
    changed = [
        name
        for name in files
        if (output_directory / name).read_bytes() != (directory / name).read_bytes()
    ]
    assert changed == [Path("images/0.jpg")]
    before, after = (cv2.imread(str(root / changed[0])) for root in (directory, output_directory))
    assert after.shape == before.shape and after.mean() > before.mean()


@pytest.mark.parametrize("suffix", sorted(IMAGE_SUFFIXES))
def test_image_with_any_supported_suffix_is_enhanced(tmp_path, suffix):
    (tmp_path / "source").mkdir()
    dark = np.random.default_rng(0).integers(10, 14, (64, 64, 3), np.uint8)
    (tmp_path / f"source/0{suffix}").write_bytes(cv2.imencode(".png", dark)[1])
    list(DatasetEnhancer(tmp_path / "source", tmp_path / "output").enhance_images())
    assert read_image(tmp_path / f"output/0{suffix}").mean() > dark.mean() + 2


def test_interrupted_run_resumes_and_describes_only_changed_images(directory, tmp_path):
    output_directory = tmp_path / "output"
    with pytest.raises(KeyboardInterrupt):
        [
            *DatasetEnhancer(
                directory, output_directory, "describer", FakeDescriber(interrupt_after=1)
            ).enhance_images()
        ]
    assert count_described_images(directory, output_directory) == 2

    (output_directory / "images/0.jpg").unlink()
    assert (
        count_described_images(directory, output_directory) == 0
        and (output_directory / "images/0.jpg").exists()
    )

    (directory / "images/0.jpg").write_bytes(bright := (directory / "images/1.jpg").read_bytes())
    (output_directory / RECORDS_DIRECTORY_NAME / "images/2.jpg.json").write_text("[1")
    assert (
        count_described_images(directory, output_directory) == 2
        and (output_directory / "images/0.jpg").read_bytes() == bright
    )
    assert count_described_images(directory, output_directory, "another") == 3


def test_existing_files_are_never_overwritten(directory, tmp_path):
    (tmp_path / "used").mkdir()
    (tmp_path / "used/notes.txt").touch()
    for source, output_directory, message in (
        (directory, directory, "outside"),
        (directory, directory / "inside", "outside"),
        (directory, tmp_path / "used", "contains other files"),
        (
            tmp_path / "absent",
            tmp_path / "output",
            "not a directory that contains images",
        ),
    ):
        with pytest.raises(UsageError, match=message):
            next(DatasetEnhancer(source, output_directory).enhance_images())


def test_unreadable_image_is_reported_and_others_are_enhanced(directory, tmp_path):
    (directory / "images/1.jpg").write_text("not an image")
    result = run_firewatchd("enhance", directory, "--out", tmp_path / "output", "--statistics")
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and "1.jpg" in result.stderr
    assert "images/0.jpg: clahe" in result.stdout and "images/2.jpg" in result.stdout


def save_tiny_llava(directory):
    """Saves a model that always answers "dark": all logits are equal, so token 0 wins."""
    import tokenizers
    import transformers

    vocabulary = tokenizers.models.WordLevel({"dark": 0, "?": 1, "<image>": 2}, "?")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(vocabulary)
    )
    tokenizer.add_special_tokens({"additional_special_tokens": ["<image>"]})
    images = transformers.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=16)
    template = "<image>{{ messages[0].content[1].text }}"
    transformers.LlavaProcessor(
        images, tokenizer, 8, "default", template, "<image>", 1
    ).save_pretrained(directory)
    dimensions = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(**dimensions, image_size=16, patch_size=8),
        text_config=transformers.LlamaConfig(**dimensions, vocab_size=3, num_hidden_layers=1),
        image_token_index=2,
    )
    model = transformers.LlavaForConditionalGeneration(config)
    model.lm_head.weight.data.zero_()
    model.save_pretrained(directory)
    return directory


def test_llava_describes_each_image_and_non_model_directory_is_rejected(directory, tmp_path):
    from firewatchd.training.enhance.describer import Describer

    describer = Describer(str(save_tiny_llava(tmp_path / "llava")))
    results = DatasetEnhancer(
        directory, output_directory := tmp_path / "output", "llava", describer
    ).enhance_images()
    assert [result.filters for result in results] == [("clahe",)] * 3
    record = json.loads(
        (output_directory / RECORDS_DIRECTORY_NAME / "images/1.jpg.json").read_text()
    )
    assert record["description"]["edges"].startswith("dark dark")
    with pytest.raises(UsageError, match="cannot load a vision-language model"):
        Describer(str(directory))
