"""Weights files: safetensors, with the configuration that rebuilds the network."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from firewatchd.core.atomic_file import write_file_atomically
from firewatchd.core.errors import UsageError
from firewatchd.inference.bundled_models import resolve_model_path
from firewatchd.training.nets.confirmer import PromptHead, SiglipEncoder
from firewatchd.training.nets.crop_classifier import CLASSIFIER_CHANNELS, CropClassifierNet
from firewatchd.training.nets.detector import ARCHITECTURES, DetectorNet
from firewatchd.training.nets.dinov2_confirmer import Dinov2Encoder, Dinov2Head

FORMAT_VERSION = 1
BEST_WEIGHTS_NAME = "best.safetensors"
STORED_FIELD_NAMES = {"backbone": "trunk", "image_size": "size", "sample_count": "samples"}
"""The `ModelConfig` fields that have another name in the metadata of weights and ONNX files."""
OPTIONAL_FIELD_NAMES = ("prompts", "fitted_to")
"""These are stored only if they are not empty."""
STORED_MODULE_NAMES = {
    "backbone": "trunk",
    "input_projection": "enter",
    "output_projection": "leave",
    "output_layer": "judge",
}
"""The module attributes that have another name in the keys of weights files and checkpoints."""


@dataclass(frozen=True)
class ModelConfig:
    model: str
    backbone: str | None
    image_size: int
    thresholds: dict[str, float] = field(default_factory=dict)
    """The decision threshold of each hazard, as a probability."""
    scores: dict[str, float] = field(default_factory=dict)
    """Metrics on the validation set. The first one selects the best checkpoint."""
    sample_count: int = 0
    """The number of samples that the weights were trained on."""
    prompts: dict[str, list[str]] = field(default_factory=dict)
    """Of a confirmer on SigLIP 2: the texts for "flame", "smoke" and "other"."""
    fitted_to: dict[str, str] = field(default_factory=dict)
    """Of a classifier: the digest of the detector weights that mined its crops, by file name."""

    @classmethod
    def from_metadata(cls, metadata: dict[str, Any]) -> Self:
        field_names = {stored: name for name, stored in STORED_FIELD_NAMES.items()}
        return cls(**{field_names.get(key, key): value for key, value in metadata.items()})

    def to_metadata(self) -> dict[str, Any]:
        fields = {k: v for k, v in asdict(self).items() if v or k not in OPTIONAL_FIELD_NAMES}
        return {STORED_FIELD_NAMES.get(key, key): value for key, value in fields.items()}

    def build_network(self, pretrained: bool = False) -> nn.Module:
        if self.model in ARCHITECTURES:
            return DetectorNet(self.model, self.backbone, pretrained)
        if self.model in CLASSIFIER_CHANNELS:
            return CropClassifierNet(self.model, self.backbone, pretrained)
        if self.model == "confirmer":
            return PromptHead(self.prompts) if self.prompts else Dinov2Head()
        names = ", ".join([*ARCHITECTURES, *CLASSIFIER_CHANNELS, "confirmer", "asvm", "temporal"])
        raise UsageError(f'unknown model "{self.model}": choose one of {names}')

    def build_confirmer_encoder(self) -> nn.Module:
        """Loads the frozen encoder on which a confirmer's head was trained."""
        return SiglipEncoder(str(self.backbone)) if self.prompts else Dinov2Encoder(self.backbone)


def get_stored_state(module: nn.Module) -> dict[str, Tensor]:
    """Returns the state dict of `module`, under the keys that files use."""
    return _rename_modules(module.state_dict(), STORED_MODULE_NAMES)


def load_stored_state(module: nn.Module, state: dict[str, Tensor]) -> None:
    """The inverse of `get_stored_state`."""
    attribute_names = {stored: name for name, stored in STORED_MODULE_NAMES.items()}
    module.load_state_dict(_rename_modules(state, attribute_names))


def save_weights(path: Path, net: nn.Module, config: ModelConfig) -> None:
    """Stores matrices and kernels as float16. Vectors stay float32: variances need its range."""
    tensors = {
        key: (value.half() if value.dim() > 1 else value).cpu().contiguous()
        for key, value in get_stored_state(net).items()
    }
    metadata = {"format": str(FORMAT_VERSION), "recipe": json.dumps(config.to_metadata())}
    write_file_atomically(path, save(tensors, metadata), private=False)


def resolve_weights_path(name_or_path: str) -> Path:
    """Returns the file of a bundled model's name, of a run directory, or of a weights file."""
    path = resolve_model_path(name_or_path, ".safetensors")
    return path / BEST_WEIGHTS_NAME if path.is_dir() else path


def load_weights(name_or_path: str) -> tuple[nn.Module, ModelConfig]:
    """Loads the network of `resolve_weights_path`, in evaluation mode."""
    path = resolve_weights_path(name_or_path)
    try:
        with safe_open(path, "pt") as file:
            config = ModelConfig.from_metadata(json.loads(file.metadata()["recipe"]))
    except OSError, SafetensorError, KeyError, TypeError, ValueError:
        raise UsageError(f"{path}: not a weights file from `firewatchd train`") from None
    net = config.build_network()
    load_stored_state(net, load_file(path))
    return net.eval(), config


def _rename_modules(state: dict[str, Tensor], names: dict[str, str]) -> dict[str, Tensor]:
    return {
        ".".join(names.get(part, part) for part in key.split(".")): value
        for key, value in state.items()
    }
