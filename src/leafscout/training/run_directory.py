"""The directory of a run: starting or resuming a run in it, and loading its trained network."""

import hashlib
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import torch
from filelock import FileLock
from torch import nn

from leafscout.calibration.schema import ClassSchema
from leafscout.datasets.label_table_writer import write_label_table
from leafscout.diagnosis.model import Model
from leafscout.errors import OutputError, TrainingError
from leafscout.files import write_text
from leafscout.nets import Fusion
from leafscout.nets.classifier import Classifier
from leafscout.nets.registry import find_source_file
from leafscout.output import OutputDirectory
from leafscout.training.checkpoint import load_checkpoint
from leafscout.training.data import TrainingData
from leafscout.training.distillation import load_teacher_recipe
from leafscout.training.hardware import get_process_group
from leafscout.training.manifest import (
    MANIFEST_NAME,
    Manifest,
    hash_file,
    hash_recipe_files,
    read_manifest,
    split_recipe,
)
from leafscout.training.networks import build_classifier
from leafscout.training.recipe import Recipe, load_recipe

logger = logging.getLogger(__name__)


class RunDirectory(ExitStack):
    """A context manager that locks `path`. Under torchrun only the first process writes."""

    manifest: Manifest
    """Set by `begin_run`."""

    def __init__(self, path: Path, resume: bool, shared_directory: Path | None = None) -> None:
        super().__init__()
        self.path, self._resume, self._shared_directory = path, resume, shared_directory
        self.output = OutputDirectory(path, "run", exclusive=True)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if is_main_process := get_process_group().is_main_process:
                stack.enter_context(self.output)
            has_run = (self.path / MANIFEST_NAME).exists()
            if has_run and is_main_process and not self._resume:
                raise OutputError(
                    f"{self.path} holds a run: continue it with --resume, or choose another --out"
                )
            self._stored = read_manifest(self.path) if has_run else None
            self.push(stack.pop_all())
        return self

    def stage(self, path: Path) -> Path:
        return self.output.stage(path.name)

    def resolve_recipe(
        self, name: Recipe | str | os.PathLike[str] | None, **changes: Any
    ) -> Recipe:
        """Return the recipe with the `changes` that are not None. A resumed run's must be equal."""
        stored = self._stored.recipe if self._stored else None
        recipe = name or stored or "fast"
        recipe = recipe if isinstance(recipe, Recipe) else load_recipe(recipe)
        recipe = recipe.apply_changes(
            {key: value for key, value in changes.items() if value is not None}
        )
        if stored and stored != recipe:
            keys = ", ".join(key for key, value in recipe if getattr(stored, key) != value)
            raise self._make_resume_error(f"other settings ({keys}): resume it without them")
        return recipe

    def begin_run(self, recipe: Recipe, data: TrainingData) -> None:
        """Write the manifest and the split of a new run, or check the inputs of a resumed one."""
        manifest = self._stored or Manifest(
            data=data.fingerprint,
            recipe=recipe,
            file_hashes=hash_recipe_files(recipe),
            classes=data.classes,
            labels=data.labels,
        )
        if manifest.data != data.fingerprint:
            raise self._make_resume_error("other images or labels: give the same data")
        if manifest.file_hashes != hash_recipe_files(recipe):
            raise self._make_resume_error("another teacher file or backbone source: restore it")
        if recipe.distillation and not recipe.distillation.teacher.endswith(".onnx"):
            manifest.teacher_recipe = manifest.teacher_recipe or load_teacher_recipe(recipe)
        self._assign_checkpoints(manifest)
        self.manifest = manifest
        if get_process_group().is_main_process:
            if self._stored is None:
                write_text(self.output.stage(MANIFEST_NAME), manifest.model_dump_json(indent=2))
            samples = [
                replace(sample, path=sample.path.absolute(), split=split)
                for split in data.rows
                for sample in data.get_samples(split)
            ]
            write_label_table(self.output.stage("split.csv"), samples)
            self.output.commit()

    @contextmanager
    def lock_checkpoint(self, name: str) -> Iterator[Path]:
        """Yield the checkpoint path of network `name`, once no sibling run is fitting it."""
        path = Path(os.path.normpath(self.path / self.manifest.checkpoints[name]))
        is_shared = self._shared_directory and get_process_group().is_main_process
        with FileLock(path.with_name(f".{path.stem}.lock")) if is_shared else nullcontext():
            get_process_group().wait_for_everyone()
            yield path

    def _assign_checkpoints(self, manifest: Manifest) -> None:
        """Siblings are compared by their parsed settings, so a new recipe key renames nothing."""
        existing_paths = {}
        for path in self.path.parent.glob(f"*/{MANIFEST_NAME}") if self._shared_directory else ():
            with suppress(TrainingError, KeyError):  # a damaged sibling shares nothing
                sibling = read_manifest(path.parent)
                for name, description in sibling.describe_networks().items():
                    existing_paths[description] = path.parent / sibling.checkpoints[name]
        for name, description in manifest.describe_networks().items():
            digest = hashlib.sha256(description.encode()).hexdigest()[:16]
            new_path = (self._shared_directory or self.path / "networks") / f"{digest}.safetensors"
            relative_path = os.path.relpath(existing_paths.get(description, new_path), self.path)
            manifest.checkpoints.setdefault(name, Path(relative_path).as_posix())

    def _make_resume_error(self, cause: str) -> TrainingError:
        return TrainingError(f"the run in {self.path} began with {cause}, or choose another --out")


def combine_networks(networks: Mapping[str, Classifier], recipe: Recipe) -> nn.Module:
    """Return the only one of `networks`, or else their fusion."""
    first = next(iter(networks.values()))
    if len(networks) == 1:
        return first
    return Fusion(networks, recipe.fusion, recipe.loss.kind == "sigmoid", first.class_count).eval()


def load_network(run: str | os.PathLike[str], member: str | None = None) -> nn.Module:
    """Return the trained network of the directory `run`, on the CPU and in evaluation mode.

    It maps N × 3 × H × W images from 0 to 1 to uncalibrated logits, one for each label set in its
    attribute `classes`, followed by those of the recipe's conditions. `member` selects one member
    of a fusion.
    """
    manifest = read_manifest(run := Path(run))
    recipes = split_recipe(manifest.recipe)
    if member is not None and member not in recipes:
        raise TrainingError(f"{run} has no member {member!r}: choose {', '.join(recipes)}")
    weights = {}
    for name in [member] if member else recipes:
        source = find_source_file(recipes[name].network.backbone)
        if source and hash_file(source) not in manifest.file_hashes:
            logger.warning("%s has changed since %s was trained: outputs may differ", source, run)
        path = run / manifest.checkpoints[name]
        parts, history = load_checkpoint(path) if path.exists() else ({}, [])
        if len(history) < manifest.recipe.epochs:
            raise TrainingError(f"the run in {run} is unfinished: continue it with --resume")
        weights[name] = parts["best"]
    info = manifest if manifest.classes else Model(run / "model.onnx").info  # version 1 has none
    membership = torch.from_numpy(ClassSchema(info.classes, info.labels).build_membership())
    networks = {}
    with torch.random.fork_rng(devices=[]):  # building a network seeds the caller's generator
        for name, state in weights.items():
            settings = recipes[name].network.model_copy(update={"pretrained": False})
            networks[name] = build_classifier(settings, recipes[name], membership).eval()
            networks[name].load_state_dict(state)
    network: Any = combine_networks(networks, manifest.recipe)
    network.classes = info.classes
    return network
