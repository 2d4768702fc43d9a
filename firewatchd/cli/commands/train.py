import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from firewatchd.cli.extras import require_extra
from firewatchd.cli.scan_options import SplitOption
from firewatchd.core.errors import UsageError

DEFAULT_WORKER_COUNT = min((os.cpu_count() or 2) // 2, 12)


def command(
    directories: Annotated[
        list[Path], Argument(help="YOLO data sets. One that is listed twice is sampled twice.")
    ],
    output_directory: Annotated[
        Path, Option("--out", help="The run directory. The same command resumes the run.")
    ],
    validation_directory: Annotated[
        Path | None, Option("--val", help="The data set that selects the weights and thresholds.")
    ] = None,
    model: Annotated[
        str,
        Option(
            help="semafire, yolo-mfd, fsdnet, plain, teacher, verifier, confirmer or asvm; "
            "or temporal, which takes directories with a clips.csv."
        ),
    ] = "semafire",
    backbone: Annotated[
        str | None, Option("--trunk", help='The backbone: a timm name, or "paper".')
    ] = None,
    initial_weights: Annotated[
        str | None, Option("--from", help="Fine-tune a bundled model, or another run.")
    ] = None,
    backbone_weights: Annotated[
        str | None, Option("--trunk-from", help="Reuse a detector's backbone under a new neck.")
    ] = None,
    teacher_weights: Annotated[str | None, Option("--teacher", help="A run to distill.")] = None,
    mining_weights: Annotated[
        str, Option("--detector", help="The detector whose false positives a classifier learns.")
    ] = "semafire",
    mining_samples_per_image: Annotated[
        int, Option("--scenes", min=1, help="Augmented samples per image to mine crops from.")
    ] = 3,
    max_crop_count: Annotated[
        int | None, Option("--crops", min=1, help="Stop mining at about this many crops.")
    ] = None,
    image_size: Annotated[
        int, Option("--size", min=96, help="The input size in pixels, a multiple of 32.")
    ] = 320,
    epochs: Annotated[float, Option(min=0.001)] = 50,
    minutes: Annotated[float | None, Option(min=0.001, help="Train by time, not epochs.")] = None,
    batch_size: Annotated[int, Option("--batch", min=2, help="The batch size per process.")] = 32,
    learning_rate: Annotated[float, Option("--rate", min=0, help="Peak learning rate.")] = 0.002,
    freeze_fraction: Annotated[
        float, Option("--freeze", min=0, max=1, help="Fraction of the run with a frozen backbone.")
    ] = 0,
    worker_count: Annotated[
        int, Option("--workers", min=0, help="Data loader processes.")
    ] = DEFAULT_WORKER_COUNT,
    pretrained: Annotated[bool, Option(help="Start the backbone from ImageNet weights.")] = True,
    use_compile: Annotated[bool, Option("--compile", help="torch.compile, for long runs.")] = False,
    split: SplitOption = None,
    seed: int = 0,
) -> None:
    """Train a model on YOLO data sets, on a GPU if there is one."""
    if model == "temporal":
        from firewatchd.training.temporal.dataset import DatasetConfig
        from firewatchd.training.temporal.train import train_temporal

        print(train_temporal(directories, output_directory, DatasetConfig(seed)))
        return
    if validation_directory is None:
        raise UsageError(f"--model {model} needs --val, a YOLO data set for validation")
    if model == "asvm":
        from firewatchd.training.asvm.train import train_asvm

        print(train_asvm(directories, validation_directory, output_directory, seed, split))
        return
    if image_size % 32:
        raise UsageError(f"--size {image_size}: use a multiple of 32")
    with require_extra("train"):
        from firewatchd.training.train import TrainingConfig, train_model
        from firewatchd.training.trainer import TrainerConfig
        from firewatchd.training.weights import ModelConfig

    config = TrainingConfig(
        training_directories=directories,
        validation_directory=validation_directory,
        model_config=ModelConfig(model, backbone, image_size),
        initial_weights=initial_weights,
        backbone_weights=backbone_weights,
        teacher_weights=teacher_weights,
        mining_weights=mining_weights,
        mining_samples_per_image=mining_samples_per_image,
        max_crop_count=max_crop_count,
        pretrained=pretrained,
        split=split,
    )
    trainer_config = TrainerConfig(
        output_directory=output_directory,
        epochs=epochs,
        minutes=minutes,
        batch_size=batch_size,
        learning_rate=learning_rate,
        worker_count=worker_count,
        freeze_fraction=freeze_fraction,
        use_compile=use_compile,
        seed=seed,
    )
    print(train_model(config, trainer_config))
