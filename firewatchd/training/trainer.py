"""The training loop: resumable, with mixed precision, and data-parallel under torchrun."""

import itertools
import math
import os
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import torch
from timm.utils import ModelEmaV3
from torch import Tensor, distributed, nn
from torch.utils.data import DataLoader

from firewatchd.core.errors import UserError
from firewatchd.training.checkpoint import Checkpoint, TrainerState
from firewatchd.training.hardware import create_autocast, move_to_device, select_device
from firewatchd.training.weights import BEST_WEIGHTS_NAME, ModelConfig, save_weights

WARMUP_FRACTION = 0.03
VALIDATION_COUNT = 8
CHECKPOINT_INTERVAL_SECONDS, LOG_INTERVAL_SECONDS = 300, 20
LEARNING_RATE_FACTORS = {"backbone.transformer.": 0.025, "backbone.": 0.5}
"""Pretrained parameters learn more slowly. The first key that occurs in a name applies."""


@dataclass(frozen=True)
class TrainerConfig:
    output_directory: Path
    epochs: float
    minutes: float | None
    """The duration of the run. If it is set, `epochs` is ignored."""
    batch_size: int
    learning_rate: float
    worker_count: int
    freeze_fraction: float = 0.0
    """The initial fraction of the run in which the backbone is frozen."""
    use_compile: bool = False
    seed: int = 0


class Task(nn.Module):
    """The model-specific part of training. `forward` takes a batch and returns its loss."""

    net: nn.Module
    model_config: ModelConfig
    dataset: Any
    """Indexed by an arbitrary random seed."""
    epoch_size: int

    def validate(self, net: nn.Module) -> ModelConfig:
        """Returns `model_config` with the thresholds and validation scores of `net`."""
        raise NotImplementedError


def iterate_batches(
    dataset: Any, seeds: Iterable[int], config: TrainerConfig
) -> Iterator[list[Tensor]]:
    cv2.setNumThreads(0)
    loader = DataLoader(
        dataset,
        config.batch_size,
        sampler=seeds,
        num_workers=config.worker_count,
        pin_memory=torch.cuda.is_available(),
        # Forked workers share the image cache.
        multiprocessing_context="fork" if config.worker_count else None,
    )
    return iter(loader)


class Trainer:
    """Trains `task`, and writes `last.pt` and the best weights to the output directory."""

    def __init__(self, task: Task, config: TrainerConfig) -> None:
        self._task, self._config, self._device = task, config, select_device()
        self._rank = int(os.environ.get("RANK", 0))
        self._world_size = int(os.environ.get("WORLD_SIZE", 1))
        move_to_device(task, self._device).train()
        self._ema = ModelEmaV3(task.net, decay=0.999, use_warmup=True, warmup_power=0.85)
        self._optimizer = torch.optim.AdamW(_group_parameters(task), fused=True)
        config.output_directory.mkdir(parents=True, exist_ok=True)
        checkpoint_path = config.output_directory / "last.pt"
        self._checkpoint = Checkpoint(checkpoint_path, (task, self._ema), self._optimizer)
        self._state: TrainerState = self._checkpoint.load()
        if self._state.steps:
            self._log("resumed" if self._state.progress < 1 else "this run is already complete")

    def run(self) -> None:
        state, config = self._state, self._config
        compute_loss = self._task
        if self._world_size > 1:
            distributed.init_process_group()
            compute_loss = nn.parallel.DistributedDataParallel(self._task)
        if config.use_compile:
            compute_loss = torch.compile(compute_loss)

        seeds = itertools.count((config.seed << 40) + state.samples + self._rank, self._world_size)
        batches = iterate_batches(self._task.dataset, seeds, config)
        saved_at = logged_at = step_started_at = time.monotonic()
        first_step = state.steps
        while state.progress < 1:
            loss = self._run_step(compute_loss, next(batches))
            previous_progress, now = state.progress, time.monotonic()
            if config.minutes is None:
                state.progress = state.samples / (config.epochs * self._task.epoch_size)
            elif state.steps > first_step + 1:  # The first step compiles and tunes kernels.
                increment = (now - step_started_at) / (60 * config.minutes)
                state.progress = _broadcast_progress(previous_progress + increment, self._device)
            step_started_at = now
            if self._rank:
                continue
            previous_period = int(previous_progress * VALIDATION_COUNT)
            is_validation_due = int(state.progress * VALIDATION_COUNT) > previous_period
            if is_validation_due or now - logged_at > LOG_INTERVAL_SECONDS:
                logged_at = now
                if not loss.isfinite():
                    raise UserError("training diverged: start again with a lower --rate")
                self._log(f"loss {loss.item():.3f}")
            if is_validation_due:
                self._validate_and_save_best()
            if is_validation_due or now - saved_at > CHECKPOINT_INTERVAL_SECONDS:
                self._checkpoint.save(state)
                saved_at = step_started_at = time.monotonic()  # Not counted as training time.
        if self._world_size > 1:
            distributed.destroy_process_group()

    def _run_step(self, compute_loss: nn.Module, batch: list[Tensor]) -> Tensor:
        self._update_learning_rates()
        with create_autocast(self._device):
            loss = compute_loss(*(part.to(self._device, non_blocking=True) for part in batch))
        self._optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self._task.parameters(), 10)
        self._optimizer.step()
        self._state.steps += 1
        self._state.samples += self._config.batch_size * self._world_size
        self._ema.update(self._task.net, self._state.steps)
        return loss

    def _update_learning_rates(self) -> None:
        """Linear warm-up, then cosine decay to 1%."""
        progress = self._state.progress
        warmup = min(0.02 + progress / WARMUP_FRACTION, 1)
        decay = 0.01 + 0.99 * math.cos(progress * math.pi / 2) ** 2
        learning_rate = self._config.learning_rate * warmup * decay
        for group in self._optimizer.param_groups:
            is_frozen = group["factor"] < 1 and progress < self._config.freeze_fraction
            group["lr"] = 0.0 if is_frozen else learning_rate * group["factor"]

    def _validate_and_save_best(self) -> None:
        state, model_config = self._state, self._task.validate(self._ema.module)
        self._log("  ".join(f"{name} {score:.1f}" for name, score in model_config.scores.items()))
        # A small validation set is noisy, so later checkpoints get a bonus of up to one point.
        checkpoint_score = next(iter(model_config.scores.values())) + state.progress
        if checkpoint_score >= state.best:
            state.best = checkpoint_score
            sample_count = model_config.sample_count + state.samples
            save_weights(
                self._config.output_directory / BEST_WEIGHTS_NAME,
                self._ema.module,
                replace(model_config, sample_count=sample_count),
            )

    def _log(self, message: str) -> None:
        progress, samples = min(self._state.progress, 1), self._state.samples
        print(f"{progress:4.0%}  {samples:>9,} samples  {message}", file=sys.stderr)


def _group_parameters(task: Task) -> list[dict[str, Any]]:
    """Groups trainable parameters by learning-rate factor, and by whether weight decay applies."""
    groups: dict[tuple[float, bool], list[Tensor]] = {}
    for name, parameter in task.named_parameters():
        if parameter.requires_grad:
            factors = [factor for key, factor in LEARNING_RATE_FACTORS.items() if key in name]
            group_key = factors[0] if factors else 1.0, parameter.dim() > 1
            groups.setdefault(group_key, []).append(parameter)
    return [
        {"params": parameters, "factor": factor, "weight_decay": 0.05 * has_decay}
        for (factor, has_decay), parameters in groups.items()
    ]


def _broadcast_progress(progress: float, device: torch.device) -> float:
    """Returns the progress of rank 0, so that all processes stop at the same step."""
    if not distributed.is_initialized():
        return progress
    tensor = torch.tensor(progress, dtype=torch.float64, device=device)
    distributed.broadcast(tensor, 0)
    return tensor.item()
