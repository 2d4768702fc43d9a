"""The training loop, on a linear regression that takes milliseconds per step."""

import multiprocessing
import os
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from firewatchd.core.errors import UsageError, UserError
from firewatchd.training.trainer import Task, Trainer, TrainerConfig
from firewatchd.training.weights import ModelConfig
from tests.support.ports import find_free_port

TRUE_WEIGHTS = np.array([1, -2, 0.5], np.float32)


class RegressionDataset:
    def __getitem__(self, seed):
        inputs = np.random.default_rng(seed).normal(size=3).astype(np.float32)
        return inputs, inputs @ TRUE_WEIGHTS


class RegressionTask(Task):
    def __init__(self, interrupt_at_step=None, loss_scale=1.0):
        super().__init__()
        self.net = nn.Linear(3, 1, bias=False)
        nn.init.zeros_(self.net.weight)
        self.model_config = ModelConfig("regression", None, 0)
        self.dataset, self.epoch_size = RegressionDataset(), 640
        self.step_count, self.interrupt_at_step, self.loss_scale = 0, interrupt_at_step, loss_scale

    def forward(self, inputs, targets):
        self.step_count += 1
        if self.step_count == self.interrupt_at_step:
            raise KeyboardInterrupt
        with torch.autocast(inputs.device.type, enabled=False):
            return self.loss_scale * nn.functional.mse_loss(self.net(inputs)[:, 0], targets)

    def validate(self, net):
        return replace(self.model_config, scores={"score": 0.0})


def train_regression(output_directory, batch_size=8, learning_rate=0.2, **task_options):
    task = RegressionTask(**task_options)
    Trainer(task, TrainerConfig(output_directory, 1, None, batch_size, learning_rate, 0)).run()
    return task


def get_weights(task):
    return task.net.weight.detach().cpu().numpy()[0]


def train_rank(output_directory, rank, port):
    os.environ.update(
        RANK=str(rank), WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port)
    )
    task = train_regression(output_directory, batch_size=4, learning_rate=0.01)
    np.save(output_directory / f"rank{rank}.npy", get_weights(task))


def test_training_converges(tmp_path):
    """The tolerance allows for the bias of weight decay."""
    assert np.allclose(get_weights(train_regression(tmp_path)), TRUE_WEIGHTS, atol=0.2)


def test_resumed_run_equals_uninterrupted_run(tmp_path):
    expected = train_regression(tmp_path / "uninterrupted", learning_rate=0.01)
    with pytest.raises(KeyboardInterrupt):
        train_regression(tmp_path / "resumed", learning_rate=0.01, interrupt_at_step=45)
    resumed = train_regression(tmp_path / "resumed", learning_rate=0.01)
    assert (expected.step_count, resumed.step_count) == (80, 40)
    assert np.allclose(get_weights(resumed), get_weights(expected), atol=1e-6)


@pytest.mark.parametrize("content", [b"", b"not a checkpoint"])
def test_damaged_checkpoint_is_reported(tmp_path, content):
    (tmp_path / "last.pt").write_bytes(content)
    with pytest.raises(UsageError, match=r"last\.pt: this checkpoint is damaged"):
        train_regression(tmp_path)


def test_diverged_run_writes_no_weights(tmp_path):
    with pytest.raises(UserError, match="diverged"):
        train_regression(tmp_path, loss_scale=float("nan"))
    assert not (tmp_path / "best.safetensors").exists()


def test_two_processes_equal_one_process_with_twice_the_batch_size(tmp_path):
    """The ranks see different samples, so this holds only if their gradients are averaged."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    port = find_free_port()
    ranks = [context.Process(target=train_rank, args=(tmp_path, rank, port)) for rank in (0, 1)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join(300)
        process.kill()
    expected = get_weights(train_regression(tmp_path / "single", learning_rate=0.01))
    for rank in (0, 1):
        assert np.allclose(np.load(tmp_path / f"rank{rank}.npy"), expected, atol=1e-5)
