"""The images that the segmenter learns from, by the kind of annotation that they have."""

import logging
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from leafscout.datasets.cache import cache_pixels
from leafscout.datasets.loading import read_datasets
from leafscout.datasets.sample import Sample
from leafscout.datasets.splitting import make_splits
from leafscout.diagnosis.labels import find_healthy_labels
from leafscout.diagnosis.record import HEALTHY, LabelSet
from leafscout.errors import DataError
from leafscout.files import Paths
from leafscout.images import Pixels, map_in_order
from leafscout.segmentation.mask_files import (
    compute_min_severities,
    find_mask_file,
    read_mask_file,
    resize_mask_layers,
)
from leafscout.training.segmenter.pseudo_labels import LESION_PRIORS

logger = logging.getLogger(__name__)

_NO_LEAF_LABELS = ("canopy",)


@dataclass(frozen=True)
class SegmenterSplit:
    annotated: Pixels
    """N × size × size × 6 layers (see `scenes.LeafBank`). Images without a leaf are included."""
    weak_indices: list[int]
    """Indices of the samples that have a label but no mask."""


@dataclass(frozen=True)
class SegmenterData:
    samples: list[Sample]
    pixels: Pixels
    train: SegmenterSplit
    val: SegmenterSplit
    annotated_labels: list[str]
    """Labels whose lesions are drawn in the training masks."""
    weak_labels: list[str]
    """Labels whose lesions are learned from image labels alone."""
    sources: dict[str, int]


def load_segmenter_data(paths: Paths, size: int, seed: int) -> SegmenterData:
    """Read the data sets at `paths`, find their masks and split them."""
    samples = read_datasets(paths).samples
    cache = cache_pixels([sample.path for sample in samples], size)
    splits = make_splits(samples, cache, seed)
    samples = [_rename_healthy_label(sample) for sample in samples]
    mask_paths = [find_mask_file(sample.path) for sample in samples]

    def read_layers(index: int) -> Pixels:
        layers = np.zeros((size, size, 6), np.uint8)
        layers[..., :3] = cache.pixels[index]
        if mask_path := mask_paths[index]:
            mask = read_mask_file(mask_path)
            layers[..., 3:5] = resize_mask_layers(mask, size)
        return layers

    def load_split(name: str, indices: list[int]) -> SegmenterSplit:
        unmasked = [index for index in indices if not mask_paths[index]]
        masked = [index for index in indices if mask_paths[index]]
        if not masked:
            raise DataError(
                f"no image of the {name} split has a mask: the mask of SET/images/x.jpg is "
                "SET/masks/x.png"
            )
        empty = [index for index in unmasked if samples[index].labels == _NO_LEAF_LABELS]
        weak = [index for index in unmasked if set(samples[index].labels) <= set(LESION_PRIORS)]
        logger.info(
            "%s: %d images with a mask, %d with a label only, %d without a leaf, %d unused",
            *(name, len(masked), len(weak), len(empty), len(unmasked) - len(weak) - len(empty)),
        )
        layers = np.stack(list(map_in_order(read_layers, masked + empty)))
        is_complete = _find_complete_masks(layers, [samples[index].labels for index in masked])
        layers[: len(masked), ..., 5] = 255 * is_complete[:, None, None]
        logger.info("%s: the lesions of %d incomplete masks are unused", name, (~is_complete).sum())
        return SegmenterSplit(layers, weak)

    train, val = load_split("train", list(splits.train)), load_split("val", list(splits.val))
    masked = [samples[index] for index in splits.train if mask_paths[index]]
    weak = [samples[index] for index in train.weak_indices]
    annotated_labels = {label for sample in masked for label in sample.labels}
    weak_labels = {label for sample in weak for label in sample.labels} - annotated_labels
    return SegmenterData(
        samples,
        cache.pixels,
        train,
        val,
        sorted(annotated_labels - {HEALTHY}),
        sorted(weak_labels - {HEALTHY}),
        dict(Counter(sample.source for sample in masked + weak)),
    )


def _rename_healthy_label(sample: Sample) -> Sample:
    return replace(sample, labels=(HEALTHY,)) if find_healthy_labels(sample.labels) else sample


def _find_complete_masks(layers: Pixels, label_sets: list[LabelSet]) -> NDArray[np.bool_]:
    areas = layers[: len(label_sets), ..., 3:5].sum((1, 2))
    pairs = list(zip(label_sets, areas[:, 1] / np.maximum(areas[:, 0], 1), strict=True))
    minimums = compute_min_severities(pairs) | {(HEALTHY,): 0.0}
    return np.array([severity >= minimums.get(labels, np.inf) for labels, severity in pairs])
