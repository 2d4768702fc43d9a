"""The blocks of FSDNet: dense blocks and spatial pyramid pooling."""

from torch import Tensor, nn
from torch.nn import functional

from firewatchd.training.nets.layers import (
    LevelChannels,
    StagedBackbone,
    apply_per_level,
    build_conv_block,
    build_lateral_convs,
    concat_channels,
    upsample_2x,
)


class DenseBlock(nn.Module):
    """Each layer takes all earlier outputs as its input. A 1x1 transition layer follows."""

    def __init__(self, in_channels: int, out_channels: int, depth: int, growth: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Sequential(
                build_conv_block(in_channels + n * growth, 2 * growth),
                build_conv_block(2 * growth, growth, 3),
            )
            for n in range(depth)
        )
        self.transition = build_conv_block(in_channels + depth * growth, out_channels)

    def forward(self, features: Tensor) -> Tensor:
        for layer in self.layers:
            features = concat_channels(features, layer(features))
        return self.transition(features)


class PyramidPooling(nn.Module):
    """Concatenates the input with its 5x5, 9x9 and 13x13 max pooling, as repeated 5x5 pooling."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fuse = build_conv_block(4 * channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        pooled = [features]
        for _ in range(3):
            pooled.append(functional.max_pool2d(pooled[-1], 5, 1, 2))
        return self.fuse(concat_channels(*pooled))


class FsdNeck(nn.Module):
    """Pyramid pooling, then a top-down path with a dense block at each scale."""

    channels = (64, 96, 128)

    def __init__(self, in_channels: LevelChannels) -> None:
        super().__init__()
        c3, c4, c5 = self.channels
        self.laterals = build_lateral_convs(in_channels, (c3 // 2, c4 // 2, c5))
        self.dense5 = nn.Sequential(PyramidPooling(c5), DenseBlock(c5, c5, 4, 32))
        self.narrow5, self.dense4 = build_conv_block(c5, c4 // 2), DenseBlock(c4, c4, 3, 32)
        self.narrow4, self.dense3 = build_conv_block(c4, c3 // 2), DenseBlock(c3, c3, 3, 16)

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        p3, p4, p5 = apply_per_level(self.laterals, levels)
        p5 = self.dense5(p5)
        p4 = self.dense4(concat_channels(p4, upsample_2x(self.narrow5(p5))))
        return [self.dense3(concat_channels(p3, upsample_2x(self.narrow4(p4)))), p4, p5]


def build_paper_backbone() -> StagedBackbone:
    """Returns the paper's backbone: three dense blocks, with pooling between them."""
    stem = [build_conv_block(3, 32, 3, 2), build_conv_block(32, 64, 3, 2), nn.MaxPool2d(2)]
    return StagedBackbone(
        (128, 256, 512),
        [*stem, DenseBlock(64, 128, 6, 32)],
        [nn.MaxPool2d(2), DenseBlock(128, 256, 12, 32)],
        [nn.MaxPool2d(2), DenseBlock(256, 512, 24, 32)],
    )
