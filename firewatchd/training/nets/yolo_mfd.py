"""The blocks of YOLO-MFD: SAPM, FAWM and SOFEM, in operators that every provider runs."""

import math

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
    build_separable_conv,
    concat_channels,
    upsample_2x,
)


class DeformableConv(nn.Module):
    """A 3x3 convolution with learned sampling offsets. GridSample replaces ONNX's DeformConv."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.offsets = nn.Conv2d(in_channels, 18, 3, padding=1)
        nn.init.zeros_(self.offsets.weight)
        self.offsets.bias.data = torch.tensor(
            [float(step) for y in (-1, 0, 1) for x in (-1, 0, 1) for step in (x, y)]
        )
        self.mix = build_conv_block(9 * in_channels, out_channels)

    def forward(self, features: Tensor) -> Tensor:
        batch_size, _, height, width = features.shape
        offsets = self.offsets(features).float().reshape(batch_size, 9, 2, height, width)
        x = (offsets[:, :, 0] + torch.arange(width, device=features.device) + 0.5) / width
        y = (
            offsets[:, :, 1] + torch.arange(height, device=features.device)[:, None] + 0.5
        ) / height
        grid = torch.stack([x, y], -1).reshape(batch_size, 9 * height, width, 2) * 2 - 1
        taps = functional.grid_sample(features.float(), grid, align_corners=False)
        return self.mix(taps.reshape(batch_size, -1, height, width))


def compute_dft(real: Tensor, imaginary: Tensor, sign: int) -> tuple[Tensor, Tensor]:
    """The orthonormal 2-D transform (sign -1) or its inverse (+1), as matrix products."""
    for _ in range(2):
        steps = torch.arange(real.shape[-1], device=real.device).float()
        length = steps[-1] + 1
        angles = steps[:, None] * steps * (sign * 2 * math.pi) / length
        cos, sin = angles.cos() / length.sqrt(), angles.sin() / length.sqrt()
        real, imaginary = (real @ cos - imaginary @ sin).mT, (real @ sin + imaginary @ cos).mT
    return real, imaginary


class FrequencyBranch(nn.Module):
    """1x1 convolutions on amplitude and on phase.

    The phase is stored as its cosine and sine: an angle wraps at pi, where runtimes differ.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.amplitude = nn.Sequential(nn.Conv2d(channels, channels, 1), nn.ReLU())
        self.phase = nn.Conv2d(2 * channels, 2 * channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        real, imaginary = compute_dft(features, torch.zeros_like(features), -1)
        amplitude = (real**2 + imaginary**2 + 1e-3).sqrt()
        cos, sin = self.phase(concat_channels(real / amplitude, imaginary / amplitude)).chunk(2, 1)
        amplitude = self.amplitude(amplitude) / (cos**2 + sin**2 + 1e-2).sqrt()
        return compute_dft(amplitude * cos, amplitude * sin, 1)[0]


class SAPM(nn.Module):
    """Scale-adaptive perception: a deformable and a frequency branch, gated by channel."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden_channels = channels // 2
        self.input_projection = build_conv_block(channels, hidden_channels)
        self.spatial, self.frequency = (
            DeformableConv(hidden_channels, hidden_channels),
            FrequencyBranch(hidden_channels),
        )
        self.fuse = build_conv_block(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        projected = self.input_projection(features)
        fused = self.fuse(concat_channels(self.frequency(projected), self.spatial(projected)))
        return features + fused * fused.mean((2, 3), keepdim=True).sigmoid()


class FAWM(nn.Module):
    """Feature-adaptive weighting: the sigmoid of summed 1x1, 3x3 and 5x5 convolutions."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(channels)
        self.scales = nn.ModuleList(
            [
                nn.Conv2d(channels, channels, 1),
                build_depthwise_conv(channels, 3),
                build_depthwise_conv(channels, 5),
            ]
        )
        self.mlp, self.skip = build_feed_forward(channels), nn.Conv2d(channels, channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        scale1, scale3, scale5 = apply_per_level(self.scales, [self.norm(features)] * 3)
        return self.skip(features) + self.mlp(features * (scale1 + scale3 + scale5).sigmoid())


class GroupFusion(nn.Module):
    """SOFEM's two sub-scales: a 1x1 convolution, plus a 1x1 and a 5x5."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.near = build_conv_block(in_channels, out_channels)
        self.far = nn.Sequential(
            build_conv_block(in_channels, out_channels),
            build_separable_conv(out_channels, out_channels, 5),
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.near(features) + self.far(features)


class YoloMfdNeck(nn.Module):
    """SAPM and FAWM on the deep levels, then SOFEM's pyramid of group fusions."""

    channels = (64, 96, 128)

    def __init__(self, in_channels: LevelChannels) -> None:
        super().__init__()
        c3, c4, c5 = self.channels
        self.laterals = build_lateral_convs(in_channels, self.channels)
        self.perceive = nn.ModuleList([nn.Identity(), FAWM(c4), nn.Sequential(SAPM(c5), FAWM(c5))])
        self.down4, self.down3 = GroupFusion(c4 + c5, c4), GroupFusion(c3 + c4, c3)
        self.halve3, self.up4 = build_separable_conv(c3, c3, stride=2), GroupFusion(c3 + c4, c4)
        self.halve4, self.up5 = build_separable_conv(c4, c4, stride=2), GroupFusion(c4 + c5, c5)

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        p3, p4, p5 = apply_per_level(self.perceive, apply_per_level(self.laterals, levels))
        p4 = self.down4(concat_channels(p4, upsample_2x(p5)))
        p3 = self.down3(concat_channels(p3, upsample_2x(p4)))
        p4 = self.up4(concat_channels(p4, self.halve3(p3)))
        return [p3, p4, self.up5(concat_channels(p5, self.halve4(p4)))]


class CrossStage(nn.Module):
    """Half of the channels pass through residual convolutions, and rejoin the rest."""

    def __init__(self, channels: int, depth: int) -> None:
        super().__init__()
        hidden_channels = channels // 2
        self.blocks = nn.ModuleList(
            nn.Sequential(
                build_conv_block(hidden_channels, hidden_channels),
                build_conv_block(hidden_channels, hidden_channels, 3),
            )
            for _ in range(depth)
        )
        self.output_projection = build_conv_block(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        shortcut, transformed = features.chunk(2, 1)
        for block in self.blocks:
            transformed = transformed + block(transformed)
        return self.output_projection(concat_channels(shortcut, transformed))


def build_paper_backbone() -> StagedBackbone:
    """Returns the paper's backbone: cross-stage residual stages, with SAPM and FAWM after each."""

    def build_stage(channels: int) -> list[nn.Module]:
        return [
            build_conv_block(channels // 2, channels, 3, 2),
            CrossStage(channels, 3),
            SAPM(channels),
            FAWM(channels),
        ]

    stem = [build_conv_block(3, 32, 3, 2), build_conv_block(32, 64, 3, 2), CrossStage(64, 1)]
    return StagedBackbone(
        (128, 256, 512), stem + build_stage(128), build_stage(256), build_stage(512)
    )
