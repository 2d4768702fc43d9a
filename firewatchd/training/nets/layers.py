"""Layers that all detectors share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

LevelChannels = tuple[int, int, int]
"""Channels at strides 8, 16 and 32."""


def build_conv_block(
    in_channels: int, out_channels: int, kernel_size: int = 1, stride: int = 1, groups: int = 1
) -> nn.Module:
    """Convolution, BatchNorm and ReLU, which ONNX Runtime fuses into one kernel, unlike SiLU."""
    return nn.Sequential(
        nn.Conv2d(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            kernel_size // 2,
            groups=groups,
            bias=False,
        ),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


def build_separable_conv(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1
) -> nn.Module:
    return nn.Sequential(
        build_conv_block(in_channels, in_channels, kernel_size, stride, in_channels),
        build_conv_block(in_channels, out_channels),
    )


def build_depthwise_conv(channels: int, kernel_size: int) -> nn.Module:
    return nn.Conv2d(channels, channels, kernel_size, padding=kernel_size // 2, groups=channels)


def build_feed_forward(channels: int) -> nn.Module:
    return nn.Sequential(
        build_conv_block(channels, 2 * channels), nn.Conv2d(2 * channels, channels, 1)
    )


def upsample_2x(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="nearest")


def concat_channels(*features: Tensor) -> Tensor:
    return torch.cat(features, 1)


def build_lateral_convs(in_channels: LevelChannels, out_channels: LevelChannels) -> nn.ModuleList:
    return nn.ModuleList(
        build_conv_block(*pair) for pair in zip(in_channels, out_channels, strict=True)
    )


def apply_per_level(layers: nn.ModuleList, levels: list[Tensor]) -> list[Tensor]:
    return [layer(level) for layer, level in zip(layers, levels, strict=True)]


class PlainNeck(nn.Module):
    """A top-down feature pyramid: the baseline for the papers' necks."""

    def __init__(self, in_channels: LevelChannels, channels: int = 64) -> None:
        super().__init__()
        self.channels = (channels, channels, channels)
        self.laterals = build_lateral_convs(in_channels, self.channels)
        self.smooth = nn.ModuleList(build_conv_block(channels, channels, 3) for _ in in_channels)

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        p3, p4, p5 = apply_per_level(self.laterals, levels)
        p4 = p4 + upsample_2x(p5)
        return apply_per_level(self.smooth, [p3 + upsample_2x(p4), p4, p5])


class StagedBackbone(nn.Module):
    """A backbone of three stages, which end at strides 8, 16 and 32."""

    def __init__(self, channels: LevelChannels, *stages: list[nn.Module]) -> None:
        super().__init__()
        self.channels = channels
        self.stages = nn.ModuleList(nn.Sequential(*stage) for stage in stages)

    def forward(self, features: Tensor) -> list[Tensor]:
        return [features := stage(features) for stage in self.stages]
