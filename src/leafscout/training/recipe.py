"""Recipes: validated TOML files that say how to train. `docs/recipes.md` lists every key."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from leafscout.errors import RecipeError
from leafscout.training.recipe_migration import FORMAT_VERSION, migrate_recipe_settings
from leafscout.training.toml_files import read_settings, validate_settings

SHIPPED_RECIPES = Path(__file__).parent / "recipes"

Fraction = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
ImageSize = Annotated[int, Field(ge=32, le=1024)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Network(Section):
    backbone: str = "mobilenetv3_large_100.ra_in1k"
    options: dict[str, bool | int | float | str] = {}
    pretrained: bool = True
    frozen_stride: Annotated[int, Field(ge=0)] = 0
    frozen_modules: tuple[str, ...] = ()
    max_pool_weight: Fraction = 0
    shared_label_logits: bool = False
    separate_ood_head: bool = False
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0
    seed_offset: Annotated[int, Field(ge=0, lt=2**32)] = 0


class Optimizer(Section):
    learning_rate: Positive = 1e-3
    first_layer_lr_scale: Annotated[float, Field(gt=0, le=1)] = 1
    weight_decay: Fraction = 0.01
    schedule: Literal["cosine", "linear", "constant"] = "cosine"
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.05
    ema_window_fraction: Fraction = 0
    frozen_batch_norm_fraction: Fraction = 0
    unfrozen_epoch_fraction: Fraction = 0


class Loss(Section):
    kind: Literal["softmax", "sigmoid"] = "softmax"
    gamma: Annotated[float, Field(ge=0)] = 0
    weighting: Literal["none", "inverse", "effective"] = "none"
    beta: Fraction = 0.5
    smoothing: Annotated[float, Field(ge=0, lt=1)] = 0
    leaf_condition_weight: Annotated[float, Field(ge=0)] = 0


class Sampling(Section):
    balance_classes: Fraction = 0
    min_source_fraction: Fraction = 0
    easy_example_drop_rate: Annotated[float, Field(ge=0, lt=1)] = 0


class Augment(Section):
    """The defaults leave an image unchanged."""

    flip_only_probability: Fraction = 0
    crop_area: tuple[Positive, Positive] = (1, 1)
    aspect: Annotated[float, Field(ge=1)] = 1
    shift: Fraction = 0
    rotation: Annotated[float, Field(ge=0, le=180)] = 0
    shear: Annotated[float, Field(ge=0, le=45)] = 0
    flips: bool = False
    quarter_turns: bool = False
    brightness: Fraction = 0
    contrast: Fraction = 0
    saturation: Fraction = 0
    hue: Annotated[float, Field(ge=0, le=0.5)] = 0
    white_balance: Fraction = 0
    shade: Fraction = 0
    sharpness: Fraction = 0
    noise: Fraction = 0
    blur_probability: Fraction = 0
    jpeg_probability: Fraction = 0
    letterbox_probability: Fraction = 0
    background_replacement_probability: Fraction = 0
    black_background_probability: Fraction = 0
    tone_randomization_probability: Fraction = 0
    text_overlay_probability: Fraction = 0
    background_blur_probability: Fraction = 0.3
    white_background_probability: Fraction = 0
    distractor_probability: Fraction = 0
    multi_leaf_probability: Fraction = 0
    close_up_probability: Fraction = 0
    lesion_transplant_probability: Fraction = 0
    leaf_recolouring_probability: Fraction = 0
    scab_darkening_probability: Fraction = 0
    unknown_damage_probability: Fraction = 0
    sheet_probability: Fraction = 0
    small_leaf_probability: Fraction = 0
    no_leaf_probability: Fraction = 0

    @property
    def needs_masks(self) -> bool:
        return any(
            (
                self.background_replacement_probability,
                self.black_background_probability,
                self.lesion_transplant_probability,
                self.leaf_recolouring_probability,
                self.scab_darkening_probability,
                self.unknown_damage_probability,
                self.sheet_probability,
                self.small_leaf_probability,
                self.no_leaf_probability,
            )
        )


class Distillation(Section):
    teacher: str
    weight: Fraction = 0.5
    temperature: Positive = 1
    inherit_weights: bool = False
    feature_weight: Annotated[float, Field(ge=0)] = 0


class Export(Section):
    weights: Literal["int8", "float32"] = "int8"
    correct_priors: bool = False
    ood_logit_weight: Annotated[float, Field(gt=0, le=1)] = 1
    ok_accuracy: Annotated[float, Field(gt=0.5, lt=1)] = 0.97
    unknown_damage_threshold: Fraction = 0.5
    healthy_damage_threshold: Fraction = 0.25
    multiple_leaves_threshold: Fraction = 0.5
    leaf_too_small_threshold: Fraction = 0.5
    ood_unsure_threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    ood_reject_threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    healthy_labels: tuple[str, ...] = ()
    license_terms: str = ""


class Recipe(Section):
    format_version: Literal[2] = 2
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    epochs: Annotated[int, Field(ge=1)] = 10
    batch_size: Annotated[int, Field(ge=2)] = 32
    input_size: ImageSize = 256
    train_sizes: tuple[ImageSize, ...] = ()
    distant_labels: tuple[str, ...] = ()
    network: Network = Network()
    members: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], Network] = {}
    fusion: Literal["vote", "mean"] = "vote"
    optimizer: Optimizer = Optimizer()
    loss: Loss = Loss()
    sampling: Sampling = Sampling()
    augment: Augment = Augment()
    distillation: Distillation | None = None
    export: Export = Export()

    @model_validator(mode="before")
    @classmethod
    def _migrate_settings(cls, settings: Any) -> Any:
        return migrate_recipe_settings(settings) if isinstance(settings, Mapping) else settings

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.augment.crop_area[0] > self.augment.crop_area[1]:
            raise ValueError("augment.crop_area must be [smallest, largest]")
        if self.loss.kind == "sigmoid" and self.loss.smoothing:
            raise ValueError("loss.smoothing needs loss.kind = 'softmax'")
        return self

    @property
    def networks(self) -> dict[str, Network]:
        """The networks to train: the members of a fusion, or else `network`."""
        return self.members or {"network": self.network}

    @property
    def condition_names(self) -> tuple[str, ...]:
        """The `unsure_reason` values for which this recipe produces training examples."""
        is_trained = {
            "unknown_damage": self.augment.unknown_damage_probability,
            "multiple_leaves": self.augment.sheet_probability,
            "leaf_too_small": self.augment.small_leaf_probability or self.distant_labels,
        }
        return tuple(name for name, value in is_trained.items() if value)

    def get_train_size(self, epoch: int) -> int:
        """`train_sizes` divide the epochs evenly. The last epoch always has the last size."""
        sizes = self.train_sizes or (self.input_size,)
        return sizes[-(-(epoch + 1) * len(sizes) // self.epochs) - 1]

    def apply_changes(self, changes: Mapping[str, Any]) -> "Recipe":
        """Return a validated copy. Nested mappings change only the keys that they hold."""
        settings = _merge_settings(self.model_dump(), migrate_recipe_settings(changes))
        return validate_settings(Recipe, settings, "the recipe")


def load_recipe(name_or_file: str | os.PathLike[str]) -> Recipe:
    """Load a shipped recipe by name, or a TOML file."""
    return validate_settings(
        Recipe, _read_recipe_settings(os.fspath(name_or_file), Path(), ()), os.fspath(name_or_file)
    )


def _read_recipe_settings(
    name: str, base_directory: Path, chain: tuple[Path, ...]
) -> dict[str, Any]:
    shipped = {file.stem: file for file in sorted(SHIPPED_RECIPES.glob("*.toml"))}
    path = shipped.get(name, base_directory / name).resolve()
    if not path.is_file():
        raise RecipeError(f"no recipe {name}: give a TOML file or one of {', '.join(shipped)}")
    if path in chain:
        raise RecipeError(f"{path} extends itself")
    settings = migrate_recipe_settings(read_settings(path, FORMAT_VERSION))
    match settings:
        case {"distillation": {"teacher": str(teacher)}} if teacher not in shipped:
            settings["distillation"]["teacher"] = str(path.parent / teacher)
    if "extends" not in settings:
        return settings
    return _merge_settings(
        _read_recipe_settings(str(settings.pop("extends")), path.parent, (*chain, path)), settings
    )


def _merge_settings(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = _merge_settings(base[key], value) if both_tables else value
    return merged
