"""Finding and reading the ground-truth mask of an image."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from leafscout.diagnosis.record import LabelSet
from leafscout.errors import DataError, ImageError
from leafscout.images.reading import open_image

BACKGROUND, LEAF, LESION = range(3)
"""The values of a mask. A lesion is part of the leaf."""

_MAX_CLASS_INDEX = 31
_MIN_CHANNEL_VALUE = 64
_MIN_RELATIVE_SEVERITY = 0.15  # of the median of the masks with the same labels


def find_mask_file(image_path: Path) -> Path | None:
    """For `SET/images/x.jpg`: `SET/masks/x.png`, else `SET-masks/images/x.png`.

    The image may be at any depth. The path below `images/`, or below `SET/`, is kept.
    """
    image_path = image_path.absolute()
    for directory in image_path.parents[:-1]:
        relative_path = image_path.relative_to(directory).with_suffix(".png")
        candidates = [directory.with_name(f"{directory.name}-masks") / relative_path]
        if directory.name.lower() == "images":
            candidates.append(directory.with_name("masks") / relative_path)
        for candidate in candidates:
            if candidate.is_file():
                return candidate
    return None


def read_mask_file(path: Path) -> NDArray[np.uint8]:
    """Return an array of BACKGROUND, LEAF and LESION at the size of the file.

    A palette or greyscale file holds class indices: 0 background, 1 leaf, 2 and up lesion. An RGB
    file has a black background, a green leaf and red lesions.
    """
    try:
        with open_image(path) as image:
            is_indexed = image.mode in {"P", "L", "1", "I", "I;16"}
            values = np.asarray(image if is_indexed else image.convert("RGB"))
    except ImageError as error:
        raise DataError(f"mask {path}: {error}") from error
    if is_indexed:
        is_valid = values.max() <= _MAX_CLASS_INDEX and values.dtype != np.bool_
        mask = np.minimum(values, LESION).astype(np.uint8)
    else:
        red, green, blue = np.moveaxis(values, 2, 0)
        is_valid = blue.max() < _MIN_CHANNEL_VALUE
        is_leaf = np.maximum(red, green) >= _MIN_CHANNEL_VALUE
        mask = is_leaf.astype(np.uint8) + (is_leaf & (red > green))
    if not is_valid or (mask.any() and not (mask == LEAF).any()):
        raise DataError(
            f"mask {path} has unknown values: use the indices 0 (background), 1 (leaf) and 2 to "
            f"{_MAX_CLASS_INDEX} (lesion), or the colours black, green and red"
        )
    return mask


def is_annotation_complete(mask: NDArray[np.uint8], is_healthy: bool) -> bool:
    """Return False for a diseased leaf on which no lesion was drawn."""
    return is_healthy or bool((mask == LESION).any())


def compute_min_severities(masks: Iterable[tuple[LabelSet, float]]) -> dict[LabelSet, float]:
    """From each mask's labels and severity, return the severity below which a mask is suspect.

    A leaf outline drawn over its lesions erases them, except for a few pixels at the edge.
    """
    severities = defaultdict(list)
    for labels, severity in masks:
        if severity > 0:
            severities[labels].append(severity)
    return {
        labels: _MIN_RELATIVE_SEVERITY * float(np.median(values))
        for labels, values in severities.items()
    }


def resize_mask_layers(mask: NDArray[np.uint8], size: int) -> NDArray[np.uint8]:
    """Return `size` × `size` × 2 coverage from 0 to 255: of the leaf, and of its lesions."""
    layers = (Image.fromarray((mask >= value) * np.uint8(255)) for value in (LEAF, LESION))
    return np.dstack(
        [np.asarray(layer.resize((size, size), Image.Resampling.BOX)) for layer in layers]
    )
