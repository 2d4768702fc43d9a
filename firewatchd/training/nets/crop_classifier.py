"""The crop classifier (`verifier`): EfficientNetV2-B0 on a candidate's crop and its edge maps."""

from torch import Tensor, nn

from firewatchd.core.results import HAZARDS
from firewatchd.training.nets.backbones import create_timm_model

DEFAULT_BACKBONE = "tf_efficientnetv2_b0.in1k"
EMBEDDING_SIZE = 64
"""Small, because site adaptation stores one embedding for each sample."""

CLASSIFIER_CHANNELS = {"verifier": [2, 1, 0, 4, 5], "verifier-gray": [3, 4, 5]}
"""By model name: indices into the input channels B, G, R, gray, Sobel, and Laplacian plus Canny."""


class CropClassifierNet(nn.Module):
    """Maps (n, side, side, 6) uint8 to (n, hazards) logits and (n, EMBEDDING_SIZE) embeddings."""

    def __init__(self, model: str, backbone: str | None = None, pretrained: bool = False) -> None:
        super().__init__()
        self.channel_indices = CLASSIFIER_CHANNELS[model]
        self.backbone = create_timm_model(
            backbone or DEFAULT_BACKBONE,
            pretrained,
            in_chans=len(self.channel_indices),
            num_classes=0,
        )
        self.embed = nn.Sequential(
            nn.Dropout(0.2),
            nn.Linear(self.backbone.num_features, EMBEDDING_SIZE),
            nn.BatchNorm1d(EMBEDDING_SIZE),
        )
        self.output_layer = nn.Linear(EMBEDDING_SIZE, len(HAZARDS))

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        planes = crops.float().permute(0, 3, 1, 2)[:, self.channel_indices] / 58 - 2
        embedding = self.embed(self.backbone(planes))
        return self.output_layer(embedding).float(), embedding
