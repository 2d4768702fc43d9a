"""The models that are installed with the package."""

from collections.abc import Iterable
from pathlib import Path

from firewatchd.core.digests import compute_file_digest

MODELS_DIRECTORY = Path(__file__).parents[1] / "models"
BUNDLED_DETECTORS = ("semafire", "yolo-mfd", "fsdnet")
BUNDLED_MODELS = (*BUNDLED_DETECTORS, "verifier", "confirmer", "temporal", "decision", "asvm")


def resolve_model_path(name_or_path: str, suffix: str) -> Path:
    """Returns the file of a bundled model with `suffix`. Any other text is a path."""
    if name_or_path in BUNDLED_MODELS:
        return MODELS_DIRECTORY / f"{name_or_path}{suffix}"
    return Path(name_or_path)


def compute_bundled_digests(file_names: Iterable[str]) -> dict[str, str]:
    """Returns what a model stores as `fitted_to`: the digest of each bundled file, by name."""
    return {name: compute_file_digest(MODELS_DIRECTORY / name) for name in file_names}


def is_bundled(path: Path) -> bool:
    return path.parent == MODELS_DIRECTORY
