"""The images of a run: decoded, split, and indexed by class."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Self

import torch
from torch import Tensor

from leafscout.calibration.schema import ClassSchema
from leafscout.datasets.cache import cache_pixels
from leafscout.datasets.loading import read_datasets
from leafscout.datasets.sample import Sample, Split
from leafscout.datasets.splitting import make_splits
from leafscout.diagnosis.labels import find_healthy_labels
from leafscout.diagnosis.record import COMPLEX, NOT_APPLE_LEAF, LabelSet
from leafscout.errors import DataError
from leafscout.images import Pixels
from leafscout.training.recipe import Recipe

UNSEEN_CLASS = -1
"""The target of a held-out image whose class has no training image."""


@dataclass(frozen=True)
class TrainingData:
    samples: list[Sample]
    pixels: Pixels
    """A row for each sample."""
    rows: dict[Split, list[int]]
    unreadable: int
    distant_rows: Sequence[int] = ()
    """Training images taken from too far away to have a class. They are in no split."""
    has_label_pairs: bool = False
    """Whether every pair of diseases is a class, also a pair without a training image."""
    provided_healthy_labels: Sequence[str] = ()

    def apply_recipe(self, recipe: Recipe) -> Self:
        """Return the data with the recipe's distant images, label pairs and healthy labels."""
        is_distant = [not set(s.labels).isdisjoint(recipe.distant_labels) for s in self.samples]
        return replace(
            self,
            rows={
                split: [row for row in rows if not is_distant[row]]
                for split, rows in self.rows.items()
            },
            distant_rows=[row for row in self.rows["train"] if is_distant[row]],
            has_label_pairs=recipe.augment.lesion_transplant_probability > 0,
            provided_healthy_labels=recipe.export.healthy_labels,
        )

    @cached_property
    def classes(self) -> tuple[LabelSet, ...]:
        """In name order, but `not_apple_leaf` comes last."""
        classes = {sample.labels for sample in self.get_samples("train")}
        if self.has_label_pairs:
            diseases = set(self.labels) - {*self.healthy_labels, COMPLEX}
            classes.update(combinations(sorted(diseases), 2))
        return tuple(sorted(classes, key=lambda labels: (NOT_APPLE_LEAF in labels, labels)))

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The most frequent first, which is the order in which a diagnosis names them."""
        counts = Counter(label for sample in self.get_samples("train") for label in sample.labels)
        return tuple(sorted(set(counts) - {NOT_APPLE_LEAF}, key=lambda name: (-counts[name], name)))

    @cached_property
    def healthy_labels(self) -> tuple[str, ...]:
        return tuple(self.provided_healthy_labels or find_healthy_labels(self.labels))

    def is_healthy_class(self, labels: LabelSet) -> bool:
        return set(labels).issubset(self.healthy_labels)

    @property
    def report_split(self) -> Split:
        return "test" if self.rows["test"] else "val"

    def get_samples(self, split: Split) -> list[Sample]:
        return [self.samples[row] for row in self.rows[split]]

    def get_pixels(self, split: Split) -> list[Pixels]:
        return [self.pixels[row] for row in self.rows[split]]

    def get_targets(self, split: Split) -> Tensor:
        index = {labels: number for number, labels in enumerate(self.classes)}
        return torch.tensor(
            [index.get(sample.labels, UNSEEN_CLASS) for sample in self.get_samples(split)]
        )

    def count_classes(self) -> Tensor:
        return self.get_targets("train").bincount(minlength=len(self.classes))

    def build_membership(self) -> Tensor:
        return torch.from_numpy(ClassSchema(self.classes, self.labels).build_membership())

    def is_apple_class(self) -> Tensor:
        return self.build_membership().any(1)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with what is trained and validated on, but not with the file paths."""
        digest = hashlib.sha256()
        for split in ("train", "val"):
            for row in self.rows[split]:
                digest.update(ascii((split, self.samples[row].labels)).encode())
                digest.update(self.pixels[row, ::32].tobytes())
        for row in self.distant_rows:
            digest.update(self.pixels[row, ::32].tobytes())
        return digest.hexdigest()[:16]


def load_training_data(
    paths: Sequence[str | os.PathLike[str]], size: int, seed: int
) -> TrainingData:
    samples = read_datasets(paths).samples
    cache = cache_pixels([sample.path for sample in samples], size)
    splits = make_splits(samples, cache, seed)
    data = TrainingData(
        splits.label_samples(samples),
        cache.pixels,
        {"train": splits.train, "val": splits.val, "test": splits.test},
        len(cache.errors),
    )
    if len(data.classes) < 2:
        only = " ".join(data.classes[0])
        raise DataError(f"training needs at least two classes, and all images are {only!r}")
    return data
