"""The second pass of the segmenter: it sees the crop of one leaf, and gives its mask.

A small leaf is thus segmented as finely as a large one. web/phone/measurement.js follows the same
steps.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from PIL import Image

from leafscout.images import ImageFile, ImageSource, Pixels, read_image, read_pixels
from leafscout.images.reading import open_image
from leafscout.segmentation.components import find_box, label_components, separate_interiors
from leafscout.segmentation.detection import Detection
from leafscout.segmentation.mask_files import LEAF, LESION
from leafscout.segmentation.masks import Box, LeafMask
from leafscout.segmentation.segmenter import Segmenter, SegmenterOutputs
from leafscout.segmentation.settings import SETTINGS

_MAX_IMAGE_SIZE = 4096  # bounds the memory of the image that is cropped
_MIN_CROP_SCALE = 0.8  # of the input size; slight enlargement can save a second decode
_WHOLE_IMAGE = Box(0.0, 0.0, 1.0, 1.0)


class LeafInstance(NamedTuple):
    bbox: Box
    mask: LeafMask
    lesion_count: int
    crop: Pixels
    """What the classifier should see of this leaf, at its input size."""
    is_ambiguous: bool
    """Whether the mask may span several leaves or part of one, or omit a leaf that touches it."""
    is_too_small: bool


class _Crop(NamedTuple):
    box: Box
    image: ImageSource
    outputs: SegmenterOutputs


def segment_leaves(
    segmenter: Segmenter, image: ImageSource, detection: Detection, crop_size: int
) -> list[LeafInstance]:
    """Return the leaves of `detection` by decreasing area, each once, with crops of `crop_size`."""
    if not detection.boxes:
        return []
    with open_image(image) as opened:
        full_size = image.size if isinstance(image, ImageFile) else opened.size
    margin = SETTINGS.crop_margin
    crop_boxes = [
        box.add_margins(margin * box.width, margin * box.height) for box in detection.boxes
    ]
    has_neighbours = len(crop_boxes) > 1
    crops: Iterable[_Crop]
    if has_neighbours or crop_boxes[0].area < SETTINGS.min_whole_image_fraction:
        rendering = _read_for_crops(
            image, full_size, crop_boxes, max(segmenter.input_size, crop_size)
        )
        width, height = (length * max(full_size) / max(rendering.size) for length in rendering.size)
        crops = (_segment_crop(segmenter, rendering, box, crop_size) for box in crop_boxes)
    else:
        width = height = max(full_size)  # the leaf spans most of both sides
        source = detection.pixels if crop_size == segmenter.input_size else image
        outputs = detection.outputs or segmenter.run_graph(detection.pixels)
        crops = [_Crop(_WHOLE_IMAGE, source, outputs)]

    leaves: list[LeafInstance] = []
    for box, crop in zip(detection.boxes, crops, strict=True):
        if any(other.mask.contains_centre(box) for other in leaves):
            continue  # a fragment of that leaf
        if has_neighbours and crop.outputs.neighbour_fraction >= SETTINGS.min_neighbour_fraction:
            crop = crop._replace(image=crop.outputs.isolated)
        leaf = _build_instance(crop, box, crop_size, (width, height))
        if leaf and all(
            leaf.bbox.compute_iou(other.bbox) <= SETTINGS.max_duplicate_overlap for other in leaves
        ):
            leaves.append(leaf)
    leaves.sort(key=lambda leaf: -leaf.mask.leaf_area)
    return [
        leaf._replace(is_ambiguous=True) if _is_covered(leaf, leaves) else leaf for leaf in leaves
    ]


def _is_covered(leaf: LeafInstance, leaves: list[LeafInstance]) -> bool:
    """Where the first pass splits a leaf, the second gives its parts overlapping masks."""
    return any(
        leaf.mask.compute_shared_fraction(other.mask) > SETTINGS.max_shared_fraction
        for other in leaves
        if other is not leaf and leaf.bbox.compute_iou(other.bbox) > 0
    )


def _read_for_crops(
    image: ImageSource, full_size: tuple[int, int], boxes: list[Box], size: int
) -> Image.Image:
    """Return the smallest rendering in which each of `boxes` has about `size` × `size` pixels."""
    # The geometric mean of a crop's sides does not depend on the image's EXIF orientation.
    crop_length = (min(box.area for box in boxes) * full_size[0] * full_size[1]) ** 0.5
    # These are the scales at which a JPEG decodes without resampling.
    scale = next((scale for scale in (8, 4, 2) if crop_length / scale >= _MIN_CROP_SCALE * size), 1)
    while max(full_size) / scale > _MAX_IMAGE_SIZE:
        scale *= 2
    return read_image(image, max(full_size) // scale)


def _segment_crop(segmenter: Segmenter, rendering: Image.Image, box: Box, crop_size: int) -> _Crop:
    edges = box.to_pixels(rendering.size)
    crop = rendering.crop(edges)
    pixels = read_pixels(crop, segmenter.input_size)
    source = pixels if crop_size == segmenter.input_size else crop  # saves a second resize
    return _Crop(Box.from_pixels(edges, rendering.size), source, segmenter.run_graph(pixels))


def _build_instance(
    crop: _Crop, detected_box: Box, crop_size: int, image_size: tuple[float, float]
) -> LeafInstance | None:
    """Return None if `crop` does not confirm the leaf in `detected_box`."""
    components, areas = label_components(crop.outputs.mask)
    if areas.max() < SETTINGS.min_leaf_fraction * components.size:
        return None
    is_leaf = components == areas.argmax()
    bbox = crop.box.locate_inner_box(find_box(is_leaf, len(is_leaf)))

    lesions, lesion_areas = label_components(is_leaf & (crop.outputs.mask == LESION))
    is_counted = lesion_areas >= SETTINGS.min_lesion_pixels
    values = np.where(is_counted.take(lesions), np.uint8(LESION), is_leaf * np.uint8(LEAF))

    interiors = crop.outputs.interiors[::2, ::2] * is_leaf[::2, ::2]  # a quarter of the cost
    interior_areas = [
        area for area, _ in separate_interiors(interiors, SETTINGS.crop_erosion_depth_ratio)
    ]
    length = max(bbox.width * image_size[0], bbox.height * image_size[1])
    return LeafInstance(
        bbox,
        LeafMask(crop.box, values),
        int(is_counted.sum()),
        read_pixels(crop.image, crop_size),
        is_ambiguous=bbox.compute_iou(detected_box) < SETTINGS.min_box_agreement
        or max(interior_areas, default=0) < SETTINGS.min_interior_dominance * sum(interior_areas),
        is_too_small=length < SETTINGS.min_leaf_pixels,
    )
