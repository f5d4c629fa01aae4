"""The training loop. A `Task` supplies the losses and the validation metrics."""

import copy
import logging
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from leafscout.errors import TrainingError
from leafscout.progress import track_progress
from leafscout.training.checkpoint import History, Parts, load_checkpoint, save_checkpoint
from leafscout.training.depthwise import replace_depthwise_layers
from leafscout.training.folding import fold_batch_norms
from leafscout.training.hardware import get_device, get_process_group
from leafscout.training.recipe import Optimizer, Recipe
from leafscout.training.sampling import Sampler

logger = logging.getLogger(__name__)

_MAX_GRADIENT_NORM = 5.0
# On a GPU, writing a checkpoint can take longer than an epoch. Some epochs then go without one.
_MAX_CHECKPOINT_TIME_FRACTION = 0.05


class Task(Protocol):
    sampler: Sampler

    def compute_losses(self, network: nn.Module, items: Tensor, epoch: int) -> Tensor:
        """Return one loss for each of the sampler's `items`."""

    def validate_network(self, network: nn.Module) -> dict[str, float]:
        """Return metrics by name. The epoch with the highest `score` is kept."""


def fit_network(
    network: nn.Module,
    task: Task,
    recipe: Recipe,
    checkpoint: Path,
    on_epoch_end: Callable[[History], None] = lambda history: None,
) -> History:
    """Train, resuming from `checkpoint` if it exists, and leave the best weights in `network`.

    Under torchrun every process calls this; the first validates and writes.
    """
    group = get_process_group()
    trainer = _Trainer(network, task, recipe)
    if checkpoint.exists():
        trainer.load_state(*load_checkpoint(checkpoint))
        logger.info("%d of %d epochs are already done", len(trainer.history), recipe.epochs)
    group.wait_for_everyone()
    history, next_save_time = trainer.history, -math.inf
    for epoch in range(len(history), recipe.epochs):
        start = time.perf_counter()
        loss = trainer.train_epoch(epoch)
        if not group.is_main_process:
            continue
        metrics = {"epoch": epoch + 1, "loss": loss, **trainer.validate_network()}
        end = time.perf_counter()
        history.append(metrics | {"seconds": end - start})
        if end >= next_save_time or len(history) == recipe.epochs:
            save_checkpoint(checkpoint, trainer.get_state(), history)
            next_save_time = end + (time.perf_counter() - end) / _MAX_CHECKPOINT_TIME_FRACTION
        logger.info(_format_epoch(history[-1], recipe.epochs))
        on_epoch_end(history)
    if group.num_processes > 1:  # every process needs the best weights of a teacher
        group.wait_for_everyone()
        trainer.load_state(*load_checkpoint(checkpoint))
    network.load_state_dict(trainer.best_weights)
    network.eval()
    return trainer.history


class _Trainer:
    def __init__(self, network: nn.Module, task: Task, recipe: Recipe) -> None:
        replace_depthwise_layers(network)
        self.network = network.to(get_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.task = task
        self.recipe = recipe
        self.weights = list(network.parameters())
        self.frozen_weights = [weight for weight in self.weights if not weight.requires_grad]
        self._freeze_layers(epoch=0)
        self.optimizer = _build_optimizer(network, recipe.optimizer)
        self.ema = copy.deepcopy(network) if recipe.optimizer.ema_window_fraction else None
        # Listed once, since walking the modules in every step is slow beside a GPU.
        self._ema_tensors = _list_float_tensors(self.ema) if self.ema else []
        self._network_tensors = _list_float_tensors(network)
        self.best_weights: dict[str, Tensor] = {}
        self.history: History = []

    def _freeze_layers(self, epoch: int) -> None:
        epochs, settings = self.recipe.epochs, self.recipe.optimizer
        for weight in self.frozen_weights:
            weight.requires_grad_(epoch / epochs < settings.unfrozen_epoch_fraction)
        are_statistics_frozen = (epochs - epoch) / epochs <= settings.frozen_batch_norm_fraction
        for layer in self.network.train().modules():
            if isinstance(layer, nn.BatchNorm2d):
                is_frozen = layer.affine and not layer.weight.requires_grad
                layer.train(not (are_statistics_frozen or is_frozen))

    def train_epoch(self, epoch: int) -> float:
        self._freeze_layers(epoch)
        with fold_batch_norms(self.network):
            return self._run_steps(epoch)

    def _run_steps(self, epoch: int) -> float:
        """Return the mean loss. It is read from the device once, after the last step."""
        recipe, sampler, group = self.recipe, self.task.sampler, get_process_group()
        # DDP expects a gradient for every weight that was trainable when it was constructed.
        model = DistributedDataParallel(self.network) if group.num_processes > 1 else self.network
        # Seeding each epoch makes a resumed run equal to an uninterrupted one.
        torch.manual_seed(_derive_seed(recipe.seed, epoch))
        batches = sampler.draw_batches(recipe.batch_size, group.num_processes)
        torch.manual_seed(_derive_seed(recipe.seed, epoch, group.process_index + 1))
        total_loss = torch.zeros((), device=get_device())
        title = f"Epoch {epoch + 1}/{recipe.epochs}"
        for step, batch in enumerate(
            track_progress(batches, title) if group.is_main_process else batches
        ):
            items = batch.tensor_split(group.num_processes)[group.process_index]
            loss = sampler.reduce_losses(items, self.task.compute_losses(model, items, epoch))
            loss.backward()
            progress = (epoch + (step + 0.5) / len(batches)) / recipe.epochs
            self._update_weights(progress, len(batches) * recipe.epochs)
            total_loss += loss.detach()
        if not total_loss.isfinite():
            raise TrainingError("the loss is not finite: lower optimizer.learning_rate")
        sampler.end_epoch()
        return total_loss.item() / len(batches)

    @torch.no_grad()
    def _update_weights(self, progress: float, step_count: int) -> None:
        settings = self.recipe.optimizer
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak_rate"] * _compute_rate_scale(settings, progress)
        nn.utils.clip_grad_norm_(self.weights, _MAX_GRADIENT_NORM)
        self.optimizer.step()
        self.optimizer.zero_grad()
        if self.ema:
            # The window starts short, so that the initial weights decay quickly.
            window = min(settings.ema_window_fraction, progress / 4) * step_count
            torch._foreach_lerp_(self._ema_tensors, self._network_tensors, 1 / max(window, 1))

    def validate_network(self) -> dict[str, float]:
        candidate = (self.ema or self.network).eval()
        with fold_batch_norms(candidate):
            metrics = self.task.validate_network(candidate)
        if all(metrics["score"] >= previous["score"] for previous in self.history):
            self.best_weights = copy.deepcopy(candidate.state_dict())
        return metrics

    def get_state(self) -> Parts:
        if len(self.history) == self.recipe.epochs:
            return {"best": self.best_weights}
        moments = self.optimizer.state_dict()["state"]
        return {
            "best": self.best_weights,
            "network": self.network.state_dict(),
            "ema": self.ema.state_dict() if self.ema else {},
            "sampler": {"losses": self.task.sampler.losses},
            **{f"optimizer.{index}": state for index, state in moments.items()},
        }

    def load_state(self, parts: Parts, history: History) -> None:
        self.best_weights, self.history = parts["best"], history
        if len(history) == self.recipe.epochs:
            return
        self.network.load_state_dict(parts["network"])
        if self.ema:
            self.ema.load_state_dict(parts["ema"])
        self.task.sampler.losses = parts["sampler"]["losses"]
        # The fused optimiser needs each moment in the memory format of its weight.
        weights = [weight for group in self.optimizer.param_groups for weight in group["params"]]
        moments = {
            index: {
                name: value if name == "step" else torch.empty_like(weight).copy_(value)
                for name, value in parts[f"optimizer.{index}"].items()
            }
            for index, weight in enumerate(weights)
        }
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})


def _list_float_tensors(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]


def _build_optimizer(network: nn.Module, settings: Optimizer) -> torch.optim.AdamW:
    """The learning rate rises with depth, in four levels. Biases and norms have no weight decay."""
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    level_count = 4
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for index, weight in enumerate(weights):
        depth = index * level_count // len(weights) / (level_count - 1)
        rate = settings.learning_rate * settings.first_layer_lr_scale ** (1 - depth)
        decay = settings.weight_decay if weight.ndim > 1 else 0.0
        groups.setdefault((rate, decay), []).append(weight)
    return torch.optim.AdamW(
        [
            {"params": members, "peak_rate": rate, "weight_decay": decay}
            for (rate, decay), members in groups.items()
        ],
        fused=True,
    )


def _compute_rate_scale(settings: Optimizer, progress: float) -> float:
    if progress < settings.warmup:
        return progress / settings.warmup
    decayed = (progress - settings.warmup) / (1 - settings.warmup)
    scales = {"cosine": (1 + math.cos(math.pi * decayed)) / 2, "linear": 1 - decayed, "constant": 1}
    return scales[settings.schedule]


def _derive_seed(*parts: int) -> int:
    return int(np.random.SeedSequence(parts).generate_state(1)[0])


def _format_epoch(metrics: dict[str, float], epoch_count: int) -> str:
    values = ", ".join(
        f"{name.replace('_', ' ')} {value:.4f}"
        for name, value in metrics.items()
        if name not in {"epoch", "seconds", "score"}
    )
    return f"Epoch {metrics['epoch']}/{epoch_count}: {values} ({metrics['seconds']:.0f} s)"
