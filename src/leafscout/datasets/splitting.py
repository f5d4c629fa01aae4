"""Training, validation and test splits in which no leaf is in two splits."""

import hashlib
import logging
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from leafscout.datasets.cache import PixelCache
from leafscout.datasets.duplicates import SEARCH_VERSION, find_duplicate_clusters
from leafscout.datasets.groups import (
    find_connected_components,
    group_indices_by_key,
    link_equal_keys,
    unqualify_group,
)
from leafscout.datasets.image_similarity import THUMBNAIL_DTYPE, make_thumbnail
from leafscout.datasets.sample import Sample, Split
from leafscout.datasets.stratification import stratify_groups
from leafscout.errors import DataError
from leafscout.images import Pixels

log = logging.getLogger(__name__)

SPLIT_FRACTIONS: Mapping[Split, float] = {"val": 0.1, "test": 0.1}
_PRECEDENCE: tuple[Split, ...] = ("test", "val", "train")


@dataclass(frozen=True)
class Splits:
    """Indices of the samples. One that is unreadable, leaked or listed twice is in no split."""

    train: list[int]
    val: list[int]
    test: list[int]
    groups: list[str]
    """For every sample, a name for its leaf: its group, joined with those of its duplicates."""

    def label_samples(self, samples: Sequence[Sample]) -> list[Sample]:
        """Return `samples` with their assigned split and merged group."""
        indices: dict[Split, list[int]] = {"train": self.train, "val": self.val, "test": self.test}
        splits = {index: split for split in indices for index in indices[split]}
        return [
            replace(sample, split=splits.get(index), group=self.groups[index])
            for index, sample in enumerate(samples)
        ]


def make_splits(samples: Sequence[Sample], cache: PixelCache, seed: int = 0) -> Splits:
    """Keep the provided splits, remove their leaks, and assign the remaining samples."""
    indices = [index for index in range(len(samples)) if index not in cache.errors]
    if not indices:
        raise DataError("none of the images could be read")
    for index in list(cache.errors)[:10]:
        log.warning("Left out %s: %s", samples[index].path, cache.errors[index])
    if len(cache.errors) > 10:
        log.warning("Left out %d unreadable images in all", len(cache.errors))
    cluster_ids_by_index = dict(zip(indices, _find_cached_clusters(cache, indices), strict=True))
    indices.sort(key=lambda index: get_sample_sort_key(samples[index]))
    readable = [samples[index] for index in indices]
    duplicate_cluster_ids = [cluster_ids_by_index[index] for index in indices]
    group_ids = merge_groups(readable, duplicate_cluster_ids)
    splits = assign_splits(readable, group_ids, seed)
    images = [cache.pixels[index] for index in indices]
    repeats = _find_repeated_samples(readable, splits, duplicate_cluster_ids, images)

    indices_by_split: dict[Split, list[int]] = {split: [] for split in _PRECEDENCE}
    groups = [str(sample.path) for sample in samples]
    names = make_group_names(readable, group_ids)
    for position, (index, split) in enumerate(zip(indices, splits, strict=True)):
        groups[index] = names[position] or str(readable[group_ids[position]].path)
        if split and position not in repeats:
            indices_by_split[split].append(index)
    _log_splits(readable, splits, len(repeats), indices_by_split)
    if not indices_by_split["train"]:
        raise DataError(
            "no image is left to train on: all are in val or test, or duplicates of those"
        )
    if not indices_by_split["val"]:
        raise DataError(
            "no image can be held out for validation, since each class has only one leaf to "
            "train on (duplicates and images of one group count as one). Add images of other leaves"
        )
    return Splits(
        sorted(indices_by_split["train"]),
        sorted(indices_by_split["val"]),
        sorted(indices_by_split["test"]),
        groups,
    )


def _find_cached_clusters(cache: PixelCache, indices: Sequence[int]) -> list[int]:
    thumbnails = (make_thumbnail(cache.pixels[index]) for index in indices)
    return cache.cache_result(
        f"duplicate_clusters_{SEARCH_VERSION}",
        lambda: find_duplicate_clusters(np.fromiter(thumbnails, THUMBNAIL_DTYPE, len(indices))),
    )


def get_sample_sort_key(sample: Sample) -> tuple[object, ...]:
    """Return a key that depends neither on the input order nor on the data set's location."""
    return sample.path.parts[::-1], sample.labels, sample.split or "", sample.group or ""


def merge_groups(samples: Sequence[Sample], duplicate_cluster_ids: Sequence[int]) -> list[int]:
    """Return, for each sample, the lowest index connected to it by groups and duplicates."""
    return find_connected_components(
        len(samples),
        chain(link_equal_keys(duplicate_cluster_ids), link_equal_keys(s.group for s in samples)),
    )


def make_group_names(samples: Sequence[Sample], group_ids: Sequence[int]) -> list[str | None]:
    """Return, for each sample, one of the group names in its merged group, if there is any."""
    named = {group_id: s.group for s, group_id in zip(samples, group_ids, strict=True) if s.group}
    return [named.get(group_id) for group_id in group_ids]


def assign_splits(
    samples: Sequence[Sample], group_ids: Sequence[int], seed: int
) -> list[Split | None]:
    """Return a split for each sample, or None if it leaks into a split of higher precedence."""
    splits: list[Split | None] = [None] * len(samples)
    for indices in group_indices_by_key(group_ids):
        split = get_priority_split({samples[index].split for index in indices})
        for index in indices:
            if samples[index].split in {split, None}:
                splits[index] = split

    # Groups of one name in two data sets may be one leaf, and keeping them together costs nothing.
    units = group_indices_by_key(
        find_connected_components(
            len(samples),
            chain(link_equal_keys(group_ids), link_equal_keys(_list_unqualified_groups(samples))),
        )
    )
    units.sort(key=lambda indices: compute_shuffle_key(samples[indices[0]], seed))

    def assign_stratified_splits(
        unassigned: list[list[int]], fractions: Mapping[Split, float]
    ) -> None:
        unassigned = [indices for indices in unassigned if indices]
        moving = set(chain.from_iterable(unassigned))
        trained = {
            s.labels for r, s in enumerate(samples) if splits[r] == "train" and r not in moving
        }
        counts = [Counter(samples[index].labels for index in indices) for indices in unassigned]
        for indices, split in zip(
            unassigned, stratify_groups(counts, fractions, trained), strict=True
        ):
            for index in indices:
                splits[index] = split

    has_val = "val" in splits
    unassigned = []
    for indices in units:
        unassigned_indices = [
            index for index in indices if not splits[index] and not samples[index].split
        ]
        if split := get_priority_split({splits[index] for index in indices}):
            for index in unassigned_indices:
                splits[index] = split
        else:
            unassigned.append(unassigned_indices)
    provided_train = [[index for index in indices if splits[index] == "train"] for indices in units]
    assign_stratified_splits(unassigned, SPLIT_FRACTIONS)
    if not has_val:
        assign_stratified_splits(provided_train, {"val": SPLIT_FRACTIONS["val"]})
    return splits


def find_group_name_collisions(samples: Sequence[Sample]) -> list[list[int]]:
    """Return the groups of one name that two data sets put in different splits."""
    return [
        indices
        for indices in group_indices_by_key(_list_unqualified_groups(samples))
        if len({samples[index].group for index in indices}) > 1
        and len({samples[index].split for index in indices} - {None}) > 1
    ]


def get_priority_split(splits: Collection[Split | None]) -> Split | None:
    """Return the split that keeps a leaf which is in several: test, then val, then train."""
    return next((split for split in _PRECEDENCE if split in splits), None)


def _list_unqualified_groups(samples: Sequence[Sample]) -> Iterator[str | None]:
    return (sample.group and unqualify_group(sample.group) for sample in samples)


def compute_shuffle_key(sample: Sample, seed: int) -> bytes:
    """Return a sort key that does not change when other samples are added."""
    return hashlib.sha256(ascii((seed, sample.path.name, sample.labels)).encode()).digest()


def _find_repeated_samples(
    samples: Sequence[Sample],
    splits: Sequence[Split | None],
    duplicate_cluster_ids: Sequence[int],
    images: Sequence[Pixels],
) -> set[int]:
    """Return duplicates with the file name of an earlier one, or its pixels and another source."""
    repeats = set()
    classes = (
        split and (c, s.labels)
        for s, split, c in zip(samples, splits, duplicate_cluster_ids, strict=True)
    )
    for indices in group_indices_by_key(classes):
        names: set[str] = set()
        sources: dict[bytes, str] = {}
        for index in indices if len(indices) > 1 else ():
            name, source = samples[index].path.name, samples[index].source
            thumbnail = make_thumbnail(images[index]).tobytes()
            if sources.setdefault(thumbnail, source) != source or name in names:
                repeats.add(index)
            names.add(name)
    return repeats


def _log_splits(
    samples: Sequence[Sample],
    splits: Sequence[Split | None],
    repeats: int,
    indices_by_split: Mapping[Split, list[int]],
) -> None:
    outcomes = list(zip(samples, splits, strict=True))
    for provided_split, use in (("train", "training"), ("val", "validation")):
        if leaked := [s.path for s, split in outcomes if s.split == provided_split and not split]:
            log.warning(
                "The given split leaks. Left out of %s %d images that are duplicates of held-out "
                "images or share their group, such as %s. `leafscout audit` lists them",
                *(use, len(leaked), leaked[0]),
            )
    if group_name_collisions := find_group_name_collisions(samples):
        log.warning(
            "Took %d groups, such as %r, to be unrelated to those of the same name in another "
            "data set and split. If they are the same leaves, give both sets the same `source`",
            *(len(group_name_collisions), samples[group_name_collisions[0][0]].group),
        )
    if repeats:
        log.info("Counted once %d images that are listed twice", repeats)
    if unsplit := sum(sample.split is None for sample in samples):
        log.info("Split %d images by class, keeping duplicates and groups together", unsplit)
    if moved_count := sum(s.split == "train" and split == "val" for s, split in outcomes):
        log.info("Held out %d training images for validation", moved_count)
    trained = {sample.labels for sample, split in outcomes if split == "train"}
    if untrained := sorted({sample.labels for sample in samples} - trained):
        log.warning("No image to train on for: %s", ", ".join(map(" ".join, untrained)))
    log.info(
        "Images: %s", ", ".join(f"{len(indices_by_split[s]):,} {s}" for s in reversed(_PRECEDENCE))
    )
