"""Connected components of a square grid. web/phone/components.js does the same."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from leafscout.segmentation.masks import Box
from leafscout.segmentation.settings import SETTINGS


class Region(NamedTuple):
    area: int
    """In pixels of the grid."""
    box: Box


def label_components(mask: NDArray[np.generic]) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """Return the 4-connected components of the non-zero pixels, and their areas by label.

    Label 0 is the background, and its area is given as 0.
    """
    components, _ = ndimage.label(mask)
    return components, np.bincount(components[components > 0], minlength=1)


def find_box(mask: NDArray[np.bool_], size: int, left: int = 0, top: int = 0) -> Box:
    """Return the box of `mask`, a window at (`left`, `top`) in a grid of `size` × `size`."""
    columns, rows = left + np.flatnonzero(mask.any(0)), top + np.flatnonzero(mask.any(1))
    edges = int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1
    return Box.from_pixels(edges, (size, size))


def separate_interiors(interiors: NDArray[np.generic], depth_ratio: float) -> list[Region]:
    """Return a region for each leaf in a map of `interiors`, by decreasing area.

    A component is split if an erosion by `depth_ratio` of its greatest depth divides it.
    """
    components, areas = label_components(interiors)
    regions = [
        Region(int(part.sum()), find_box(part, len(interiors), columns.start, rows.start))
        for label, (rows, columns) in enumerate(ndimage.find_objects(components), 1)
        if areas[label] >= SETTINGS.min_interior_pixels
        for part in _split_component(components[rows, columns] == label, depth_ratio)
    ]
    return sorted(regions, key=lambda region: -region.area)


def _split_component(component: NDArray[np.bool_], depth_ratio: float) -> list[NDArray[np.bool_]]:
    """Split two leaves whose boundary the segmenter missed: an erosion leaves a core of each."""
    # Holes are filled, because an erosion from a hole would split one leaf.
    is_filled = ndimage.label(~np.pad(component, 1))[0] != 1
    depths = ndimage.distance_transform_cdt(is_filled, "taxicab")[1:-1, 1:-1]
    cores, areas = label_components(depths > depth_ratio * depths.max())
    is_core = areas >= SETTINGS.min_core_ratio * areas.max()
    if is_core.sum() == 1:
        return [component]
    nearest = cores[tuple(ndimage.distance_transform_cdt(~is_core[cores], "taxicab", False, True))]
    parts = (component & (nearest == label) for label in np.flatnonzero(is_core))
    return [part for part in parts if part.any()]
