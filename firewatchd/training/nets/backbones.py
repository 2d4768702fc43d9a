"""Pretrained backbones, and their input normalization."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from firewatchd.core.errors import UsageError
from firewatchd.training.nets.layers import concat_channels, upsample_2x

DEFAULT_BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
DINOV2_BACKBONE = "facebook/dinov2-small"
DINOV2_CHANNELS, DINOV2_PATCH_SIZE = 384, 14


class Normalize(nn.Module):
    """Converts (n, height, width, 3) uint8 BGR to (n, 3, height, width) standardized RGB."""

    def __init__(
        self,
        mean: tuple[float, ...] = timm.data.IMAGENET_DEFAULT_MEAN,
        std: tuple[float, ...] = timm.data.IMAGENET_DEFAULT_STD,
    ) -> None:
        super().__init__()
        means, deviations = torch.tensor([mean, std])[..., None, None]
        self.register_buffer("scale", 1 / (255 * deviations), persistent=False)
        self.register_buffer("shift", -means / deviations, persistent=False)
        self.register_buffer("rgb_indices", torch.tensor([2, 1, 0]), persistent=False)

    def forward(self, bgr: Tensor) -> Tensor:
        # The cast comes first, because TensorRT supports no other operator on uint8.
        rgb = bgr.float().permute(0, 3, 1, 2).index_select(1, self.rgb_indices)
        return rgb * self.scale + self.shift


def create_timm_model(name: str, pretrained: bool, **options: object) -> nn.Module:
    try:
        return timm.create_model(name, pretrained, **options)
    except (RuntimeError, OSError) as error:
        raise UsageError(f"--trunk {name}: timm cannot load this backbone: {error}") from None


class TimmBackbone(nn.Module):
    """Returns the feature maps of the timm model `name` at strides 8, 16 and 32."""

    def __init__(self, name: str, pretrained: bool) -> None:
        super().__init__()
        # TensorFlow's "same" padding depends on the input size, which stalls the ONNX export.
        padding = {"pad_type": ""} if name.startswith("tf_") else {}
        self.net = create_timm_model(
            name, pretrained, features_only=True, out_indices=(-3, -2, -1), **padding
        )
        self.channels = tuple(self.net.feature_info.channels())

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.net(images)


def load_hub_model(class_name: str, name: str) -> Any:
    """Loads `name`, a Hugging Face repository or a local directory, as a `transformers` class."""
    import transformers

    try:
        return getattr(transformers, class_name).from_pretrained(name, dtype="float32")
    except (OSError, ValueError, RuntimeError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise UsageError(f"{name}: cannot load this model: {reason}") from None


def load_dinov2(name: str, pretrained: bool) -> nn.Module:
    from transformers import AutoModel

    if pretrained:
        return load_hub_model("AutoModel", name)
    return AutoModel.from_config(load_hub_model("AutoConfig", name))


class TeacherBackbone(nn.Module):
    """DINOv2's semantic features, concatenated with a small CNN's high-resolution features."""

    def __init__(self, name: str, pretrained: bool) -> None:
        super().__init__()
        self.fine = TimmBackbone(DEFAULT_BACKBONE, pretrained)
        self.transformer = load_dinov2(name, pretrained).train()
        self.transformer.embeddings.mask_token.requires_grad = False
        self.channels = tuple(count + DINOV2_CHANNELS for count in self.fine.channels)

    def forward(self, images: Tensor) -> list[Tensor]:
        p3, p4, p5 = self.fine(images)
        row_count, column_count = p4.shape[2:]
        size = row_count * DINOV2_PATCH_SIZE, column_count * DINOV2_PATCH_SIZE
        output = self.transformer(functional.interpolate(images, size, mode="bilinear"))
        patch_tokens = output.last_hidden_state[:, 1:].to(p4.dtype)
        grid = patch_tokens.mT.unflatten(2, (row_count, column_count))
        return [
            concat_channels(p3, upsample_2x(grid)),
            concat_channels(p4, grid),
            concat_channels(p5, functional.avg_pool2d(grid, 2)),
        ]
