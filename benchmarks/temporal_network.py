"""Compares the temporal verifier's trees with a small convolutional network, and with one cue.

All three get the generated flame tracks of a `train --model temporal` run. One fold is held out.
"""

import argparse
import pickle
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import nn

from benchmarks.markdown import print_table
from firewatchd.pipeline.registration import register_crops
from firewatchd.training.temporal.examples import create_generated_examples
from firewatchd.training.temporal.fitting import fit_classifier, get_feature_matrix
from firewatchd.vision.flicker import measure_flicker

BATCH_SIZE, EPOCH_COUNT, TRAINING_FRAME_COUNT = 32, 14, 6


def create_block(input_channels, output_channels):
    convolution = nn.Conv2d(input_channels, output_channels, 3, stride=2, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(output_channels), nn.ReLU())


class TemporalNetwork(nn.Module):
    """Embeds each stabilized crop with its differences, and pools the embeddings over time."""

    def __init__(self):
        super().__init__()
        self.backbone = nn.Sequential(
            create_block(4, 16), create_block(16, 24), create_block(24, 40)
        )
        self.head = nn.Sequential(nn.Linear(120, 48), nn.ReLU(), nn.Linear(48, 1))

    def forward(self, crops):
        """Maps (batch, time, 2, 32, 32) green and red planes to (batch,) logits."""
        crops, axes = crops.float(), (1, 2, 3, 4)
        crops = (crops - crops.mean(axes, keepdim=True)) / (crops.std(axes, keepdim=True) + 8)
        green, red = crops.unbind(2)
        differences = green.diff(dim=1), (green - green.mean(1, keepdim=True))[:, 1:]
        planes = torch.stack([green[:, 1:], red[:, 1:], *((3 * d).tanh() for d in differences)], 2)
        if self.training:
            planes = planes[:, torch.randperm(planes.shape[1])[:TRAINING_FRAME_COUNT]]
        embeddings = self.backbone(planes.flatten(0, 1)).mean((2, 3)).unflatten(0, (len(crops), -1))
        pooled = torch.cat([embeddings.mean(1), embeddings.std(1), embeddings.amin(1)], 1)
        return self.head(pooled)[:, 0]


def stack_crops(tracks):
    crops = [register_crops(track.sequence.crops, track.sequence.windows)[0] for track in tracks]
    return torch.tensor(np.array(crops)[:, :, 8:40, 8:40, 1:]).permute(0, 1, 4, 2, 3)


def train_network(tracks):
    crops, labels = stack_crops(tracks), torch.tensor([float(t.is_positive) for t in tracks])
    network, step_count = TemporalNetwork(), EPOCH_COUNT * len(tracks) // BATCH_SIZE
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=step_count)
    for step in range(step_count):
        indices = torch.randint(len(tracks), (BATCH_SIZE,))
        batch = torch.rot90(crops[indices], step % 4, (3, 4))
        logits = network(batch.flip(4) if step % 8 > 3 else batch)
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(logits, labels[indices]).backward()
        optimizer.step()
        scheduler.step()
    return network.eval()


def is_scored_flame(track):
    """The trees get no track whose frames are all repeats."""
    return track.hazard == "flame" and bool(
        create_generated_examples(track, 0, np.random.default_rng(0))
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_directory", type=Path)
    parser.add_argument("--fold", type=int, default=0)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    training, validation = [], []
    for path in sorted(arguments.run_directory.glob("*/generated/tracks-*.pickle")):
        tracks = [track for track in pickle.loads(path.read_bytes()) if is_scored_flame(track)]
        (validation if path.name.startswith(f"tracks-{arguments.fold}-") else training).extend(
            tracks
        )

    def describe_tracks(tracks):
        return [create_generated_examples(t, 0, np.random.default_rng(0))[-1] for t in tracks]

    trees = fit_classifier(describe_tracks(training), seed=0)
    scores = {
        "trees": trees.decision_function(get_feature_matrix(describe_tracks(validation))),
        "network": train_network(training)(stack_crops(validation)).detach().numpy(),
        "flicker cue": [measure_flicker(track.sequence.crops[-10:]) for track in validation],
    }
    labels = [track.is_positive for track in validation]
    rows = [(name, f"{roc_auc_score(labels, values):.3f}") for name, values in scores.items()]
    print_table(("Model", "AUC"), *rows)


if __name__ == "__main__":
    main()
