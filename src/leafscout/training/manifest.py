"""`run.json`: the inputs of a run, and the checkpoint path of each of its networks."""

import hashlib
import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from leafscout.diagnosis.record import LabelSet
from leafscout.errors import RecipeError, TrainingError
from leafscout.nets.registry import find_source_file
from leafscout.training.recipe import Recipe
from leafscout.training.run_migration import migrate_manifest

MANIFEST_NAME = "run.json"
TEACHER_PREFIX = "teacher/"


class Manifest(BaseModel):
    format_version: Literal[2] = 2
    data: str
    """The fingerprint of the training and validation images."""
    recipe: Recipe
    teacher_recipe: Recipe | None = None
    file_hashes: list[str] = []
    """See `hash_recipe_files`."""
    classes: tuple[LabelSet, ...] = ()
    labels: tuple[str, ...] = ()
    checkpoints: dict[str, str] = {}
    """By network name, relative to the run directory."""

    def describe_networks(self) -> dict[str, str]:
        """Return, by network name, everything that determines its weights."""
        teacher = _describe_recipe(self.teacher_recipe) if self.teacher_recipe else {}
        has_label_pairs = self.recipe.augment.lesion_transplant_probability > 0
        inputs = [self.data, self.file_hashes, has_label_pairs]
        descriptions = {TEACHER_PREFIX + name: [own, inputs] for name, own in teacher.items()}
        for name, own in _describe_recipe(self.recipe).items():
            descriptions[name] = [own, inputs, teacher]
        return {name: json.dumps(value, sort_keys=True) for name, value in descriptions.items()}


def read_manifest(run: Path) -> Manifest:
    path = run / MANIFEST_NAME
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > 2:
            raise TrainingError(f"{run} was made by a newer Leafscout: upgrade")
        if stored["format_version"] == 2:
            return Manifest.model_validate(stored)
        manifest = Manifest.model_validate(migrate_manifest(stored, run))
        return manifest.model_copy(update={"file_hashes": hash_recipe_files(manifest.recipe)})
    except FileNotFoundError as error:
        raise TrainingError(f"{run} is not a run: it has no {MANIFEST_NAME}") from error
    except (ValueError, KeyError, TypeError, RecipeError) as error:
        raise TrainingError(f"{path} is damaged, so the run can't be opened") from error


def split_recipe(recipe: Recipe) -> dict[str, Recipe]:
    """Return, by network name, the recipe that trains that network alone."""
    return {
        name: recipe.model_copy(
            update={
                "network": network,
                "members": {},
                "seed": recipe.seed + network.seed_offset,
            }
        )
        for name, network in recipe.networks.items()
    }


def hash_recipe_files(recipe: Recipe) -> list[str]:
    """Return the SHA-256 of a teacher's model file and of the source of a user's backbones."""
    paths = [find_source_file(network.backbone) for network in recipe.networks.values()]
    if recipe.distillation and recipe.distillation.teacher.endswith(".onnx"):
        paths.append(Path(recipe.distillation.teacher))
    return [hash_file(path) for path in paths if path and path.is_file()]


def hash_file(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _describe_recipe(recipe: Recipe) -> dict[str, Any]:
    return {
        name: member.model_dump(mode="json", exclude={"fusion", "export"})
        for name, member in split_recipe(recipe).items()
    }
