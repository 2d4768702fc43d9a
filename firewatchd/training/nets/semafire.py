"""The blocks of SemaFire-YOLO: Haar downsampling, A2C2f_ConvMod and DyT-C3K2."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from firewatchd.training.nets.layers import (
    LevelChannels,
    StagedBackbone,
    apply_per_level,
    build_conv_block,
    build_depthwise_conv,
    build_feed_forward,
    build_lateral_convs,
    concat_channels,
    upsample_2x,
)


class HaarDownsample(nn.Module):
    """Four Haar bands a channel, mixed by a 1x1 convolution.

    Both steps are linear, so they run as one 2x2 convolution of stride 2.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        filters = torch.tensor([[1.0, 1.0], [1.0, -1.0]])
        bands = torch.einsum("ay,bx->abyx", filters, filters).reshape(4, 4) / 2
        self.register_buffer("bands", bands, persistent=False)
        self.mix = nn.Parameter(
            torch.randn(out_channels, in_channels, 4) / (4 * in_channels) ** 0.5
        )
        self.norm = nn.BatchNorm2d(out_channels)

    def forward(self, features: Tensor) -> Tensor:
        kernel_size = (self.mix @ self.bands).unflatten(2, (2, 2))
        return self.norm(functional.conv2d(features, kernel_size, stride=2)).relu()


class ConvMod(nn.Module):
    """Convolutional modulation: a 7x7 depthwise convolution gates the values, like attention."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weights = nn.Sequential(
            build_conv_block(channels, channels), build_depthwise_conv(channels, 7)
        )
        self.values = nn.Conv2d(channels, channels, 1)
        self.mlp = build_feed_forward(channels)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.mlp(self.weights(features) * self.values(features))


class A2C2fConvMod(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, depth: int = 2) -> None:
        super().__init__()
        hidden_channels = out_channels // 2
        self.input_projection = build_conv_block(in_channels, hidden_channels)
        self.blocks = nn.ModuleList(ConvMod(hidden_channels) for _ in range(depth))
        self.output_projection = build_conv_block((depth + 1) * hidden_channels, out_channels)

    def forward(self, features: Tensor) -> Tensor:
        branches = [self.input_projection(features)]
        for block in self.blocks:
            branches.append(block(branches[-1]))
        return self.output_projection(concat_channels(*branches))


class DyT(nn.Module):
    """Dynamic tanh: a normalization that keeps no statistics."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.tensor(0.5))
        self.gamma = nn.Parameter(torch.ones(channels))
        self.beta = nn.Parameter(torch.zeros(channels))

    def forward(self, features: Tensor) -> Tensor:
        activated = torch.tanh(self.alpha * features)
        return (self.gamma[:, None, None] * activated + self.beta[:, None, None]).to(features.dtype)


class DyTC3K2(nn.Module):
    """A cross-stage block whose bottleneck has DyT in place of its second BatchNorm."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        hidden_channels = out_channels // 2
        self.bypass, self.input_projection = (
            build_conv_block(in_channels, hidden_channels),
            build_conv_block(in_channels, hidden_channels),
        )
        self.bottleneck = nn.Sequential(
            build_conv_block(hidden_channels, hidden_channels, 3),
            nn.Conv2d(hidden_channels, hidden_channels, 3, padding=1),
            DyT(hidden_channels),
            nn.ReLU(),
        )
        self.output_projection = build_conv_block(2 * hidden_channels, out_channels)

    def forward(self, features: Tensor) -> Tensor:
        projected = self.input_projection(features)
        return self.output_projection(
            concat_channels(self.bypass(features), projected + self.bottleneck(projected))
        )


class SemaFireNeck(nn.Module):
    """Top-down through ConvMod, then bottom-up through Haar downsampling."""

    channels = (64, 96, 128)

    def __init__(self, in_channels: LevelChannels) -> None:
        super().__init__()
        c3, c4, c5 = self.channels
        self.laterals = build_lateral_convs(in_channels, (c3 // 2, c4, c5))
        self.context = A2C2fConvMod(c5, c5)
        self.down4, self.narrow4 = A2C2fConvMod(c4 + c5, c4), build_conv_block(c4, c3 // 2)
        self.down3 = DyTC3K2(c3, c3)
        self.haar3, self.up4 = HaarDownsample(c3, c3), DyTC3K2(c3 + c4, c4)
        self.haar4, self.up5 = HaarDownsample(c4, c4), DyTC3K2(c4 + c5, c5)

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        p3, p4, p5 = apply_per_level(self.laterals, levels)
        p5 = self.context(p5)
        p4 = self.down4(concat_channels(p4, upsample_2x(p5)))
        p3 = self.down3(concat_channels(p3, upsample_2x(self.narrow4(p4))))
        p4 = self.up4(concat_channels(p4, self.haar3(p3)))
        return [p3, p4, self.up5(concat_channels(p5, self.haar4(p4)))]


def build_paper_backbone() -> StagedBackbone:
    """Returns the paper's backbone: two DyT-C3K2 stages, then two of A2C2f_ConvMod."""
    stem = [build_conv_block(3, 16, 3, 2), build_conv_block(16, 32, 3, 2), DyTC3K2(32, 64)]
    return StagedBackbone(
        (128, 128, 256),
        [*stem, build_conv_block(64, 64, 3, 2), DyTC3K2(64, 128)],
        [build_conv_block(128, 128, 3, 2), A2C2fConvMod(128, 128, depth=4)],
        [build_conv_block(128, 256, 3, 2), A2C2fConvMod(256, 256, depth=4)],
    )
