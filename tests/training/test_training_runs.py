"""Whole training runs on small synthetic data sets, from the images to the ONNX file."""

import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from safetensors import safe_open

from firewatchd.cli.commands import export as export_command
from firewatchd.cli.commands import train as train_command
from firewatchd.core.detections import FLAME
from firewatchd.core.errors import UsageError
from firewatchd.core.frame import Frame
from firewatchd.datasets.image_file import read_image
from firewatchd.inference.confirmer import Confirmer
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.inference.onnx_backend import OnnxBackend
from firewatchd.inference.verifier import Verifier
from firewatchd.pipeline.region_filter import NO_REGIONS
from firewatchd.pipeline.semantic_verifier import extract_semantic_crop
from firewatchd.training.classifier_task import CropClassifierTask
from firewatchd.training.crop_mining import UNKNOWN, MinedCrops
from firewatchd.training.export import export_onnx
from firewatchd.training.nets.prompts import PROMPTS
from firewatchd.training.trainer import Trainer, TrainerConfig
from firewatchd.training.weights import ModelConfig, load_weights, save_weights
from firewatchd.vision.crops import CROP_SIZE, SEMANTIC_FORMAT
from tests.support.yolo_dataset import write_yolo_dataset

FIXTURES_DIRECTORY = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    return write_yolo_dataset(tmp_path_factory.mktemp("dataset"), names="[Fire]")


def run_training(dataset_directory, output_directory, **options):
    options = {"image_size": 96, "batch_size": 4, "worker_count": 0} | options
    train_command.command([dataset_directory], output_directory, dataset_directory, **options)


def create_crops(count, seed):
    """Returns noise with an orange disk (a flame) or a blue disk (a negative), alternately."""
    generator = np.random.default_rng(seed)
    crops = list(generator.integers(0, 120, (count, CROP_SIZE, CROP_SIZE, 3), np.uint8))
    for index, crop in enumerate(crops):
        color = (30, 150, 250) if index % 2 else (250, 150, 30)
        cv2.circle(crop, generator.integers(36, 60, 2).tolist(), 28, color, -1)
    return MinedCrops(crops, np.array([[index % 2, UNKNOWN] for index in range(count)], np.float32))


def test_distilled_fine_tuning_exports_a_detector_that_finds_flames(dataset_directory, tmp_path):
    run_training(
        dataset_directory,
        tmp_path,
        initial_weights="fsdnet",
        teacher_weights="semafire",
        epochs=2,
        learning_rate=1e-4,
    )
    net, config = load_weights(str(tmp_path))
    initial_net, initial_config = load_weights("fsdnet")
    assert config.sample_count > initial_config.sample_count
    assert not torch.equal(net.heads[0].layers[2].weight, initial_net.heads[0].layers[2].weight)
    export_command.command(str(tmp_path), tmp_path / "site.onnx")
    detector = ModelRegistry(str(tmp_path / "site.onnx"), "cpu").get_detector()
    frame = Frame.from_bgr(read_image(dataset_directory / "images/0.jpg"))
    assert FLAME in detector.detect_full_frame(frame, 0.05, scale=3).hazard


def test_crop_classifier_separates_unseen_crops_after_export(tmp_path):
    config = ModelConfig("verifier", "test_efficientnet", CROP_SIZE)
    task = CropClassifierTask(
        config.build_network(), config, create_crops(32, 0), create_crops(8, 1)
    )
    Trainer(task, TrainerConfig(tmp_path, 10, None, 8, 0.02, 0)).run()
    export_command.command(str(tmp_path), path := tmp_path / "v.onnx", '{"verifier_weight": 0.7}')
    verifier = Verifier(OnnxBackend("cpu").open_session(path))
    assert verifier.calibration.verifier_weight == 0.7
    logits, _ = verifier.classify_crops(create_crops(12, 2).crops)
    assert logits[::2, FLAME].max() < 0 < logits[1::2, FLAME].min()


@pytest.mark.parametrize(
    ("calibration", "message"),
    [('{"weight": 1}', "--calibration weight"), ("{", "Invalid JSON"), ("{}", "to a verifier")],
)
def test_invalid_calibration_is_reported(tmp_path, calibration, message):
    with pytest.raises(UsageError, match=message):
        export_command.command("semafire", tmp_path / "model.onnx", calibration)


def write_tiny_siglip(directory):
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast, SiglipConfig, SiglipModel

    words = sorted({word for texts in PROMPTS.values() for text in texts for word in text.split()})
    vocabulary = {word: index for index, word in enumerate(["?", *words])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="?").save_pretrained(directory)
    layers = {"num_hidden_layers": 1, "intermediate_size": 64}
    text_config = layers | {
        "vocab_size": len(vocabulary),
        "hidden_size": 24,
        "projection_size": 768,
    }
    text_config |= {"bos_token_id": 0, "eos_token_id": 0}
    torch.manual_seed(0)
    config = SiglipConfig(text_config=text_config, vision_config=layers | {"patch_size": 56})
    SiglipModel(config).save_pretrained(directory)


def test_stored_dinov2_head_still_exports_and_scores(tmp_path):
    from transformers import Dinov2Config, Dinov2Model

    dimensions = {"hidden_size": 384, "num_attention_heads": 6, "mlp_ratio": 1, "patch_size": 14}
    Dinov2Model(Dinov2Config(**dimensions, num_hidden_layers=1)).save_pretrained(tmp_path / "dino")
    head, config = load_weights(str(FIXTURES_DIRECTORY / "e3ccdcc/confirmer.safetensors"))
    config = replace(config, backbone=str(tmp_path / "dino"))
    export_onnx(head, config, path := tmp_path / "confirmer.onnx")
    confirmer = Confirmer(OnnxBackend("cpu").open_session(path))
    assert confirmer.crop_format.size_wh == (CROP_SIZE, CROP_SIZE)
    score = confirmer.score_crop(create_crops(1, 0).crops[0])
    assert np.isfinite(score.logits).all() and score.descriptions == (None, None)


def test_confirmer_learns_from_mined_crops_and_exports_in_4_bits(dataset_directory, tmp_path):
    write_tiny_siglip(tmp_path / "siglip")
    run_training(
        dataset_directory,
        tmp_path,
        model="confirmer",
        backbone=str(tmp_path / "siglip"),
        learning_rate=0.05,
        mining_samples_per_image=8,
        batch_size=16,
        epochs=20,
    )
    export_command.command(str(tmp_path), path := tmp_path / "confirmer.onnx")
    assert b"MatMulNBits" in path.read_bytes()
    assert load_weights(str(tmp_path))[1].scores["flame"] > 90

    bgr = read_image(dataset_directory / "images/0.jpg")
    x, y, width, height = cv2.boundingRect((bgr[..., 2] > 235).astype(np.uint8))
    flame_box, wall_box = np.array([[x, y, x + width, y + height], [20, 20, 60, 80]], np.float32)
    confirmer = Confirmer(OnnxBackend("cpu").open_session(path))
    flame, wall = (
        confirmer.score_crop(
            extract_semantic_crop(Frame.from_bgr(bgr), box, SEMANTIC_FORMAT, NO_REGIONS, FLAME)
        )
        for box in (flame_box, wall_box)
    )
    assert flame.logits[FLAME] > max(wall.logits[FLAME], 0)
    assert flame.descriptions[FLAME] in PROMPTS["flame"]


def test_weights_files_keep_their_stored_names(tmp_path):
    for model, prefixes in (
        ("semafire", ("trunk.net.", "neck.context.enter.", "neck.context.leave.")),
        ("verifier", ("trunk.", "judge.")),
    ):
        config = ModelConfig(model, "test_efficientnet", 96, sample_count=7)
        save_weights(path := tmp_path / f"{model}.safetensors", config.build_network(), config)
        with safe_open(path, "pt") as file:
            metadata, keys = json.loads(file.metadata()["recipe"]), file.keys()
        assert list(metadata) == ["model", "trunk", "size", "thresholds", "scores", "samples"]
        assert all(any(key.startswith(prefix) for key in keys) for prefix in prefixes)
        assert load_weights(str(path))[1] == config


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "yolo"}, 'unknown model "yolo"'),
        ({"image_size": 100}, "multiple of 32"),
        ({"model": "plain", "backbone": "paper"}, "not from a paper"),
        ({"model": "plain", "backbone": "mobilenet9"}, "--trunk mobilenet9"),
        ({"model": "verifier", "backbone_weights": "semafire"}, "one detector to another"),
        ({"initial_weights": "absent"}, "not a weights file"),
    ],
)
def test_invalid_options_are_reported(dataset_directory, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        run_training(dataset_directory, tmp_path, **options)
