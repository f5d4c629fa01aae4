"""The stages of training the segmenter: load, fit, export."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from leafscout.errors import RecipeError
from leafscout.files import Paths
from leafscout.nets.unet import ENCODER_STRIDE, UNet
from leafscout.output import OutputDirectory
from leafscout.training.loop import fit_network
from leafscout.training.recipe import Recipe, load_recipe
from leafscout.training.segmenter.data import SegmenterData, load_segmenter_data
from leafscout.training.segmenter.export import export_segmenter
from leafscout.training.segmenter.losses import MAP_COUNT
from leafscout.training.segmenter.task import SCENES_PER_EPOCH, SegmentationTask, get_coarse_size

DEFAULT_RECIPE = Path(__file__).with_name("recipe.toml")
_MODEL_FILE = "leaf.onnx"


def train_segmenter(
    data: Paths,
    out: str | os.PathLike[str],
    recipe: Recipe | None = None,
    scenes_per_epoch: int = SCENES_PER_EPOCH,
    license_terms: str = "",
) -> Path:
    """Train on the data sets `data`, and return the path of the model file in the directory `out`.

    A run with the same data and settings continues from its checkpoint.
    """
    recipe = recipe or load_recipe(DEFAULT_RECIPE)
    if recipe.input_size % ENCODER_STRIDE:
        raise RecipeError(f"input_size is {recipe.input_size}: use a multiple of {ENCODER_STRIDE}")
    with OutputDirectory(out, "segmenter", [_MODEL_FILE]) as output:
        loaded = load_segmenter_data(data, recipe.input_size, recipe.seed)

        torch.manual_seed(recipe.seed)
        network = UNet(recipe.network.backbone, recipe.network.pretrained, MAP_COUNT)
        task = SegmentationTask(loaded, recipe, scenes_per_epoch)
        run_id = _compute_run_id(loaded, recipe, scenes_per_epoch)
        history = fit_network(network, task, recipe, output.path / f"unet-{run_id}.safetensors")

        metrics = max(history, key=lambda epoch: epoch["score"])
        metadata = describe_segmenter(loaded, recipe, metrics) | {"license_terms": license_terms}
        export_segmenter(network, metadata, output.stage(_MODEL_FILE))
    return Path(out, _MODEL_FILE)


def describe_segmenter(
    data: SegmenterData, recipe: Recipe, metrics: Mapping[str, float]
) -> dict[str, Any]:
    """Return the metadata of the model file."""
    return {
        "input_size": recipe.input_size,
        "coarse_input_size": get_coarse_size(recipe.input_size),
        "measurable_labels": sorted(data.annotated_labels + data.weak_labels),
        "model_labelled": data.weak_labels,
        "sources": data.sources,
        "recipe": recipe.model_dump(mode="json", exclude_defaults=True),
        "figures": {"val": dict(metrics)},
    }


def _compute_run_id(data: SegmenterData, recipe: Recipe, scenes_per_epoch: int) -> str:
    """Changed masks or settings give another id, so that they never resume an old checkpoint."""
    weak = [
        (data.samples[index].path.name, data.samples[index].labels)
        for index in data.train.weak_indices
    ]
    # A checkpoint that never trained at the coarse size must not be exported with one.
    settings = (recipe.model_dump_json(), scenes_per_epoch, get_coarse_size(recipe.input_size))
    digest = hashlib.sha256(repr((settings, weak)).encode())
    for split in (data.train, data.val):
        digest.update(split.annotated.data)
    return digest.hexdigest()[:12]
