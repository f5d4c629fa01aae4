"""Grouped, stratified cross-validation folds."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from leafscout.datasets.duplicates import find_duplicate_clusters
from leafscout.datasets.groups import (
    find_connected_components,
    group_indices_by_key,
    link_equal_keys,
)
from leafscout.datasets.image_similarity import THUMBNAIL_DTYPE, make_thumbnail
from leafscout.datasets.sample import Sample
from leafscout.datasets.splitting import (
    assign_splits,
    compute_shuffle_key,
    get_sample_sort_key,
    make_group_names,
)
from leafscout.diagnosis.record import LabelSet
from leafscout.errors import DataError
from leafscout.images import Pixels


def find_group_ids(
    samples: Sequence[Sample], pixels: Iterable[Pixels], by_tree: bool = True
) -> list[int]:
    """Return an id for each sample, shared by the images of one leaf and by near-duplicates.

    `pixels` yields one RGB array for each sample. With `by_tree`, a tree's leaves share an id too.
    """
    thumbnails = np.fromiter(map(make_thumbnail, pixels), THUMBNAIL_DTYPE, len(samples))
    pairs = chain(
        link_equal_keys(find_duplicate_clusters(thumbnails)),
        link_equal_keys(sample.group for sample in samples),
        link_equal_keys(sample.tree for sample in samples if by_tree),
    )
    return find_connected_components(len(samples), pairs)


def assign_folds(
    samples: Sequence[Sample], group_ids: Sequence[Hashable], fold_count: int = 5, seed: int = 0
) -> list[int]:
    """Return a fold index for each sample. No fold is empty, and no group is divided.

    With fewer than `fold_count` groups, each group is a fold. The result does not depend on the
    order of `samples`, and `Sample.split` is ignored.
    """
    if fold_count < 2:
        raise DataError(f"fold_count is {fold_count}, but cross-validation needs at least 2 folds")
    groups = group_indices_by_key(group_ids)
    class_totals = Counter(sample.labels for sample in samples)

    def get_sort_key(indices: list[int]) -> tuple[object, ...]:
        # Large groups go first, so that the small ones can even out the folds.
        first = min((samples[index] for index in indices), key=get_sample_sort_key)
        return -len(indices), compute_shuffle_key(first, seed), get_sample_sort_key(first)

    class_counts: dict[int, Counter[LabelSet]] = defaultdict(Counter)
    folds = [0] * len(samples)
    for indices in sorted(groups, key=get_sort_key):
        counts = Counter(samples[index].labels for index in indices)
        # The overlap is the increase in the fold's sum of squared class fractions.
        _, _, fold = min(
            (
                sum(
                    count * class_counts[fold][labels] / class_totals[labels] ** 2
                    for labels, count in sorted(counts.items())
                ),
                class_counts[fold].total(),
                fold,
            )
            for fold in range(fold_count)
        )
        class_counts[fold].update(counts)
        for index in indices:
            folds[index] = fold
    return folds


def make_cross_validation_splits(
    samples: Sequence[Sample],
    pixels: Iterable[Pixels],
    fold_count: int = 5,
    by_source: bool = False,
    seed: int = 0,
) -> dict[str, list[Sample]]:
    """Return, by fold name, `samples` with that fold as `test` and the rest as `train` and `val`.

    With `by_source`, each source is a fold. `Sample.split` is ignored, and `Sample.group` becomes
    the merged group. An image that shares its group with a test image is omitted from that fold.
    """
    group_ids = find_group_ids(samples, pixels)
    if by_source:
        fold_names = [sample.source for sample in samples]
    else:
        fold_names = [str(fold + 1) for fold in assign_folds(samples, group_ids, fold_count, seed)]
    if len(set(fold_names)) < 2:
        unit = "source" if by_source else "leaf or tree"
        raise DataError(f"cross-validation needs at least 2 folds, but the data has one {unit}")
    groups = [
        name or str(samples[group_id].path)
        for name, group_id in zip(make_group_names(samples, group_ids), group_ids, strict=True)
    ]
    folds = {}
    for test_fold in sorted(set(fold_names)):
        provided = [
            replace(sample, group=group, split="test" if name == test_fold else "train")
            for sample, group, name in zip(samples, groups, fold_names, strict=True)
        ]
        splits = assign_splits(provided, group_ids, seed)
        folds[test_fold] = [
            replace(sample, split=split)
            for sample, split in zip(provided, splits, strict=True)
            if split
        ]
    return folds
