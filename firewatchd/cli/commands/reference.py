from pathlib import Path
from typing import Annotated

from typer import Argument


def command(
    dataset: Annotated[
        Path, Argument(help="A YOLO data set that the verifier was not trained on.")
    ],
) -> None:
    """Rebuilds the reference fires that validate adaptations, after the verifier is replaced."""
    from firewatchd.adaptation.crop_scorer import CropScorer
    from firewatchd.adaptation.reference_builder import extract_positive_crops, write_reference
    from firewatchd.datasets.yolo_dataset import read_yolo_dataset
    from firewatchd.inference.model_registry import ModelRegistry

    positives = extract_positive_crops(read_yolo_dataset(dataset, default_split="val"))
    print(write_reference(CropScorer.from_registry(ModelRegistry(), "detector"), positives))
