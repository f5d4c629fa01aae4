"""The first pass of the segmenter: it sees the whole image, and gives a box for each leaf."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leafscout.images import ImageSource, Pixels, read_pixels
from leafscout.segmentation.components import separate_interiors
from leafscout.segmentation.masks import Box
from leafscout.segmentation.segmenter import Segmenter, SegmenterOutputs
from leafscout.segmentation.settings import SETTINGS


class Detection(NamedTuple):
    boxes: list[Box]
    """One for each leaf, by decreasing area."""
    pixels: Pixels
    """The whole image, at the segmenter's input size."""
    outputs: SegmenterOutputs | None
    """Of `pixels`. None if the coarse pass was enough."""


def detect_leaves(segmenter: Segmenter, image: ImageSource) -> Detection:
    pixels = read_pixels(image, segmenter.input_size)
    if segmenter.coarse_input_size:
        interiors = segmenter.run_graph(read_pixels(pixels, segmenter.coarse_input_size)).interiors
        boxes, largest_fraction, _ = _find_leaf_boxes(interiors)
        if len(boxes) == 1 and largest_fraction >= SETTINGS.min_coarse_fraction:
            return Detection(boxes, pixels, None)
    outputs = segmenter.run_graph(pixels)
    boxes, largest_fraction, _ = _find_leaf_boxes(outputs.interiors)
    # The segmenter misses leaves that are a few pixels wide, so a dense sheet is enlarged.
    if largest_fraction < SETTINGS.max_tiling_fraction:
        tiled_boxes, _, area_ratio = _find_leaf_boxes(_predict_tiled_interiors(segmenter, image))
        is_dense = len(tiled_boxes) >= max(len(boxes), SETTINGS.min_tiled_leaf_count)
        if is_dense and area_ratio >= SETTINGS.min_tiled_area_ratio:
            boxes = tiled_boxes
    return Detection(boxes, pixels, outputs)


def _find_leaf_boxes(interiors: NDArray[np.uint8]) -> tuple[list[Box], float, float]:
    """Return the boxes, the largest interior's fraction of the grid, and median over mean area."""
    regions = separate_interiors(interiors, SETTINGS.erosion_depth_ratio)
    areas = [region.area for region in regions] or [0]
    largest_area = areas[0]
    largest_fraction = largest_area / interiors.size
    min_area = SETTINGS.fragment_area_factor * largest_fraction * largest_area
    boundary = SETTINGS.boundary_pixels / len(interiors)
    boxes = [box.add_margins(boundary, boundary) for area, box in regions if area >= min_area]
    return boxes, largest_fraction, areas[len(areas) // 2] * len(areas) / max(1, sum(areas))


def _predict_tiled_interiors(segmenter: Segmenter, image: ImageSource) -> NDArray[np.uint8]:
    """Stitch the interiors of overlapping tiles. Each seam lies in the middle of an overlap."""
    size = segmenter.input_size
    margin = int(size * SETTINGS.tile_margin)
    starts = [index * (size - 2 * margin) for index in range(SETTINGS.tiles_per_side)]
    pixels = read_pixels(image, starts[-1] + size)
    interiors = np.zeros(pixels.shape[:2], np.uint8)
    for top, left in itertools.product(starts, starts):
        window = np.s_[top : top + size, left : left + size]
        inner = np.s_[min(top, margin) :, min(left, margin) :]
        interiors[window][inner] = segmenter.run_graph(pixels[window]).interiors[inner]
    return interiors
