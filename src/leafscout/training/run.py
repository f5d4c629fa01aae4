"""A training run as a sequence of stages. `train` lists them in order."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from leafscout.diagnosis.model import Model
from leafscout.errors import TrainingError
from leafscout.evaluation import Evaluation, write_report
from leafscout.files import Paths, to_path_list
from leafscout.nets.classifier import Classifier
from leafscout.reports.summary import Summarized, Summary
from leafscout.training.checkpoint import History
from leafscout.training.classification import ClassificationTask, compute_metrics, predict_logits
from leafscout.training.data import TrainingData, load_training_data
from leafscout.training.export import calibrate_model, export_networks, trace_networks
from leafscout.training.hardware import get_device, get_process_group, has_bfloat16, use_device
from leafscout.training.loop import fit_network
from leafscout.training.manifest import TEACHER_PREFIX, split_recipe
from leafscout.training.metrics_log import MetricsLog, list_epoch_rows
from leafscout.training.networks import build_classifier
from leafscout.training.recipe import Recipe
from leafscout.training.run_directory import RunDirectory, combine_networks, load_network

logger = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Run(Summarized):
    model_path: Path
    report_path: Path
    evaluation: Evaluation
    """Of the model file, on `split`."""
    split: str
    """`test`, or `val` for data without a test split."""
    history: dict[str, History]
    """By network name."""
    members: dict[str, dict[str, float]]
    """The accuracy and macro F1 of each member of a fusion, on `split`."""
    unreadable: int

    def summarize(self) -> Summary:
        metrics = self.evaluation.to_dict()
        fields = {f"{self.split} {key}": f"{metrics[key]:.1%}" for key in ("accuracy", "macro_f1")}
        return Summary({"model": self.model_path, **fields}, self.to_rows()[::-1])

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each epoch of each network."""
        return list_epoch_rows(self.history)


def train(
    data: Paths,
    out: str | os.PathLike[str],
    recipe: Recipe | str | os.PathLike[str] | None = None,
    *,
    epochs: int | None = None,
    seed: int | None = None,
    resume: bool = False,
    device: str | None = None,
    healthy_labels: Sequence[str] = (),
    trackers: Sequence[str] = (),
    shared_directory: Path | None = None,
) -> Run | None:
    """Train a model into the directory `out`. Under torchrun, all but the first process get None.

    `recipe` defaults to that of the resumed run, or else to `fast`. Sibling runs that are given
    one `shared_directory` keep their checkpoints in it, and fit a common network only once.
    """
    export = {"healthy_labels": healthy_labels} if healthy_labels else None
    with use_device(device), RunDirectory(Path(out), resume, shared_directory) as directory:
        is_main_process = get_process_group().is_main_process
        recipe = directory.resolve_recipe(recipe, epochs=epochs, seed=seed, export=export)
        log = MetricsLog(directory, trackers)

        # 1. Load and split the images, and build the networks.
        with get_process_group().local_main_process_first():
            training_data = load_training_data(to_path_list(data), recipe.input_size, recipe.seed)
            training_data = training_data.apply_recipe(recipe)
            networks = build_networks(recipe, training_data)
        if is_main_process:  # a network that can't be exported fails now, and not after training
            trace_networks(list(networks.values()), training_data, recipe)
        directory.begin_run(recipe, training_data)

        # 2. Fit the teacher, if there is one, and then each network.
        with log:
            teacher = fit_teacher(training_data, directory, log)
            history = fit_networks(networks, training_data, recipe, directory, log, teacher)
        if not is_main_process:
            return None
        member_metrics = evaluate_members(networks, training_data)

        # 3. Export the networks as one graph, and calibrate it on the validation split.
        logger.info("Exporting, calibrating and evaluating")
        graph = export_networks(list(networks.values()), training_data, recipe)
        model_path, report_path = directory.path / "model.onnx", directory.path / "report.html"
        evaluation = calibrate_model(graph, training_data, recipe, directory.stage(model_path))

        # 4. Report. Leaving the directory commits the model and the report together.
        write_report(evaluation, directory.stage(report_path), history, member_metrics or None)
    evaluation = replace(evaluation, model=Model(model_path))
    split, unreadable = training_data.report_split, training_data.unreadable
    return Run(model_path, report_path, evaluation, split, history, member_metrics, unreadable)


def build_networks(recipe: Recipe, data: TrainingData) -> dict[str, Classifier]:
    return {
        name: build_classifier(member.network, member, data.build_membership())
        for name, member in split_recipe(recipe).items()
    }


def fit_teacher(
    data: TrainingData, directory: RunDirectory, log: MetricsLog
) -> nn.Module | Model | None:
    """Fit the teacher's recipe on the student's split, or load the teacher's model file."""
    manifest = directory.manifest
    if (recipe := manifest.teacher_recipe) is None:
        if (distillation := manifest.recipe.distillation) is None:
            return None
        logger.warning(
            "The metrics hold only if %s never saw held-out images", distillation.teacher
        )
        return Model(distillation.teacher)
    with get_process_group().local_main_process_first():
        networks = build_networks(recipe, data)
    fit_networks(networks, data, recipe, directory, log, prefix=TEACHER_PREFIX)
    return combine_networks(networks, recipe)


def fit_networks(
    networks: dict[str, Classifier],
    data: TrainingData,
    recipe: Recipe,
    directory: RunDirectory,
    log: MetricsLog,
    teacher: nn.Module | Model | None = None,
    prefix: str = "",
) -> dict[str, History]:
    """Fit each of `networks` in place. One with a finished checkpoint only loads its weights."""
    history, precision = {}, "bfloat16" if has_bfloat16() else "float32"
    for name, member in split_recipe(recipe).items():
        key, backbone = prefix + name, member.network.backbone
        logger.info("Training %s (%s) on %s in %s", key, backbone, get_device(), precision)
        if teacher and recipe.distillation and recipe.distillation.inherit_weights:
            _inherit_weights(networks[name], teacher)
        with get_process_group().local_main_process_first():
            task = ClassificationTask(data, member, teacher)
        with directory.lock_checkpoint(key) as checkpoint:
            on_epoch_end = partial(log.record_epoch, key)
            history[name] = fit_network(networks[name], task, member, checkpoint, on_epoch_end)
        log.write_history(key, history[name])
    return history


def evaluate_members(
    networks: dict[str, Classifier], data: TrainingData
) -> dict[str, dict[str, float]]:
    """Return the metrics of each member of a fusion, and nothing for a single network."""
    split = data.report_split
    return {
        name: compute_metrics(predict_logits(network, data, split), data.get_targets(split))
        for name, network in networks.items()
        if len(networks) > 1
    }


def _inherit_weights(student: Classifier, teacher: nn.Module | Model) -> None:
    source = load_network(teacher.path.parent) if isinstance(teacher, Model) else teacher
    try:
        student.load_state_dict(source.state_dict())
    except RuntimeError as error:
        raise TrainingError("inherit_weights needs the teacher's network and classes") from error
