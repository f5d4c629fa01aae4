"""Studies: validated TOML files whose rows are variations of a recipe. See `docs/studies.md`."""

import os
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from leafscout.errors import RecipeError
from leafscout.training.recipe import SHIPPED_RECIPES, Recipe, Section, load_recipe
from leafscout.training.toml_files import read_settings, validate_settings

SMOKE = "smoke"
"""A budget that every study has. It shows that the study runs, and its metrics mean nothing."""

_SMOKE_CHANGES: dict[str, Any] = {
    "epochs": 1,
    "batch_size": 32,
    "input_size": 32,
    "train_sizes": [],
    "distillation": None,
}

BudgetName = Annotated[str, Field(pattern=r"^[\w-]+$")]
Percent = Annotated[float, Field(ge=0, le=100)]
Seeds = Annotated[tuple[int, ...], Field(min_length=1)]


class Variation(Section):
    recipe: str | None = None
    reset: tuple[str, ...] = ()
    changes: dict[str, Any] = Field(default_factory=dict)

    def apply_changes(self, recipe: Recipe) -> Recipe:
        if unknown := set(self.reset) - set(Recipe.model_fields):
            raise RecipeError(f"reset: a recipe has no {', '.join(sorted(unknown))}")
        if "seed" in self.changes:
            raise RecipeError("changes.seed would have no effect: list the study's `seeds`")
        inherited_settings = recipe.model_dump(exclude=set(self.reset))
        varied = Recipe.model_validate(inherited_settings).apply_changes(self.changes)
        if varied.members and "network" in self.changes:
            raise RecipeError("changes.network would have no effect: the recipe has members")
        return varied


class Budget(Variation):
    seeds: Seeds | None = None
    pretrained: bool | None = None
    export: bool = True


class Published(Section):
    accuracy: Percent | None = None
    macro_f1: Percent | None = None


class Row(Variation):
    name: Annotated[str, Field(min_length=1)]
    members: tuple[str, ...] = ()
    paper: Published = Published()


class Study(Variation):
    format_version: Literal[1] = 1
    title: str = ""
    note: str = ""
    seeds: Seeds = (0,)
    budgets: dict[BudgetName, Budget] = Field(default={"default": Budget()}, min_length=1)
    rows: Annotated[tuple[Row, ...], Field(min_length=1)]
    _path: Path = PrivateAttr(Path("study.toml"))

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        name, count = Counter(row.name for row in self.rows).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{count} rows are named {name!r}")
        if SMOKE in self.budgets:
            raise ValueError(f"the budget {SMOKE!r} is built in: choose another name")
        return self

    @property
    def name(self) -> str:
        return self._path.stem

    @property
    def default_budget(self) -> str:
        return next(iter(self.budgets))

    def select_rows(self, names: Collection[str]) -> Self:
        """Return this study with only the rows in `names`, or with all if there are none."""
        all_names = [row.name for row in self.rows]
        if unknown := set(names) - set(all_names):
            raise RecipeError(f"{self.name} has no row {min(unknown)!r}: choose from {all_names}")
        rows = tuple(row for row in self.rows if row.name in (names or all_names))
        return self.model_copy(update={"rows": rows})

    def get_seeds(self, budget: str) -> tuple[int, ...]:
        seeds = self.get_budget(budget).seeds or self.seeds
        return seeds[:1] if budget == SMOKE else seeds

    def build_recipe(self, row: Row, budget: str) -> Recipe:
        """The study's changes come first, then the budget's, then the row's."""
        selected = self.get_budget(budget)
        try:
            recipe = self._load_recipe(row.recipe or selected.recipe or self.recipe or "fast")
            for variation in (self, selected, row):
                recipe = variation.apply_changes(recipe)
            recipe = _select_members(recipe, row.members)
        except RecipeError as error:
            raise RecipeError(f"{self.name}, row {row.name!r}: {error}") from error
        if budget == SMOKE:
            return set_pretrained(recipe.apply_changes(_SMOKE_CHANGES), False)
        return (
            recipe if selected.pretrained is None else set_pretrained(recipe, selected.pretrained)
        )

    def get_budget(self, name: str) -> Budget:
        budgets = {**self.budgets, SMOKE: self.budgets[self.default_budget]}
        if name not in budgets:
            raise RecipeError(f"{self.name} has no budget {name!r}: choose {', '.join(budgets)}")
        return budgets[name]

    def _load_recipe(self, recipe: str) -> Recipe:
        return load_recipe(recipe if _is_shipped_recipe(recipe) else self._path.parent / recipe)


def list_shipped_studies() -> dict[str, Path]:
    return {file.stem: file for file in sorted(Path(__file__).with_name("shipped").glob("*.toml"))}


def load_study(name_or_file: str | os.PathLike[str]) -> Study:
    """Load a shipped study by name, or a TOML file. A shipped recipe gives a study of one row."""
    shipped = list_shipped_studies()
    path = shipped.get(os.fspath(name_or_file), Path(name_or_file))
    if path.is_file():
        study = validate_settings(Study, read_settings(path, max_version=1), str(path))
    elif _is_shipped_recipe(str(path)):
        study = Study(rows=(Row(name=path.name, recipe=path.name),))
    else:
        raise RecipeError(f"no study {path}: give a TOML file or one of {', '.join(shipped)}")
    study._path = path
    return study


def set_pretrained(recipe: Recipe, pretrained: bool) -> Recipe:
    change = {"pretrained": pretrained}
    members = dict.fromkeys(recipe.members, change)
    return recipe.apply_changes({"members": members} if members else {"network": change})


def _is_shipped_recipe(name: str) -> bool:
    return name in (file.stem for file in SHIPPED_RECIPES.glob("*.toml"))


def _select_members(recipe: Recipe, names: tuple[str, ...]) -> Recipe:
    if unknown := set(names) - set(recipe.members):
        raise RecipeError(f"the recipe has no member {', '.join(sorted(unknown))}")
    members = {name: recipe.members[name] for name in names or recipe.members}
    return recipe.model_copy(update={"members": members})
