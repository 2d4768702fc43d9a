"""The semantic verifier: SigLIP 2's frozen image encoder, embedded prompts and a linear head."""

from collections.abc import Mapping, Sequence
from itertools import chain

import torch
from torch import Tensor, nn
from torch.nn import functional

from firewatchd.training.nets.backbones import Normalize, load_hub_model
from firewatchd.training.nets.prompts import PROMPT_TEMPLATE

SIGLIP_ENCODER = "google/siglip2-base-patch16-224"
EMBEDDING_SIZE = 768
SIMILARITY_SCALE = 100.0
"""Multiplies a cosine similarity to give a logit."""
PROMPT_TOKEN_COUNT = 64
"""The text encoder was trained on prompts that are padded to this length."""


class SiglipEncoder(nn.Module):
    """Maps (n, 224, 224, 3) uint8 BGR crops to (n, EMBEDDING_SIZE) unit vectors."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.normalize = Normalize(mean=(0.5,) * 3, std=(0.5,) * 3)
        self.transformer = load_hub_model("SiglipModel", name).vision_model
        self.requires_grad_(False).eval()

    def forward(self, crops: Tensor) -> Tensor:
        return functional.normalize(self.transformer(self.normalize(crops)).pooler_output, dim=1)


class PromptHead(nn.Module):
    """Maps (n, EMBEDDING_SIZE) embeddings to (n, hazards) logits. Only this part is stored.

    The zero-shot score is the log-odds of a hazard's prompts against the other prompts. The flame
    prompts count for smoke too, since most smoke is seen above a fire. Only flame has a trained
    correction: one for smoke scores worse than the prompts on scenes that it did not see.
    """

    def __init__(self, prompts: Mapping[str, Sequence[str]]) -> None:
        super().__init__()
        self._texts = list(chain.from_iterable(prompts.values()))
        self._flame_count = len(prompts["flame"])
        self._fire_count = self._flame_count + len(prompts["smoke"])
        self.register_buffer("prompt_embeddings", torch.zeros(len(self._texts), EMBEDDING_SIZE))
        self.correction = nn.Linear(EMBEDDING_SIZE, 1)
        nn.init.zeros_(self.correction.weight)
        nn.init.zeros_(self.correction.bias)

    @torch.no_grad()
    def embed_prompts(self, encoder_name: str) -> None:
        texts = [PROMPT_TEMPLATE.format(text).lower() for text in self._texts]
        tokens = load_hub_model("AutoTokenizer", encoder_name)(
            texts, padding="max_length", max_length=PROMPT_TOKEN_COUNT, return_tensors="pt"
        )
        output = load_hub_model("SiglipModel", encoder_name).text_model(tokens["input_ids"])
        self.prompt_embeddings.copy_(functional.normalize(output.pooler_output, dim=1))

    def compute_similarities(self, embeddings: Tensor) -> Tensor:
        """Returns (n, prompt_count) logits, in the order of `prompts`."""
        return SIMILARITY_SCALE * functional.linear(embeddings, self.prompt_embeddings)

    def forward(self, embeddings: Tensor) -> Tensor:
        similarities = self.compute_similarities(embeddings)
        flame = similarities[:, : self._flame_count].logsumexp(1, keepdim=True)
        fire = similarities[:, : self._fire_count].logsumexp(1, keepdim=True)
        other = similarities[:, self._fire_count :].logsumexp(1, keepdim=True)
        return torch.cat([flame + self.correction(embeddings), fire], 1) - other
