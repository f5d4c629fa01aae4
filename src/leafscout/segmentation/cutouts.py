"""Saving the mask and the cut-out of the largest leaf in each image."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from leafscout.diagnosis.image_writer import make_image_name, open_image_directory
from leafscout.errors import ImageError
from leafscout.files import Paths, to_path_list
from leafscout.images import find_images, map_in_order
from leafscout.images.reading import read_full_image
from leafscout.segmentation.detection import detect_leaves
from leafscout.segmentation.instances import segment_leaves
from leafscout.segmentation.mask_files import LEAF
from leafscout.segmentation.png_writer import encode_png
from leafscout.segmentation.segmenter import Segmenter

_MIN_DETAIL_SCALE = 2  # the image is segmented at no less than this multiple of the input size


@dataclass(frozen=True)
class SegmentResult:
    """The two files made from an image, or why there are none."""

    photo: str
    mask: Path | None = None
    cutout: Path | None = None
    error: str | None = None


def segment(paths: Paths, out: str | os.PathLike[str]) -> Iterator[SegmentResult]:
    """Save into `out` a mask and a transparent cut-out of each image, upright and at its size.

    Files are saved as the result is iterated. Both are empty for an image without a leaf.
    """
    segmenter = Segmenter()

    def segment_file(path: str) -> SegmentResult:
        try:
            mask, cutout = _encode_leaf(segmenter, read_full_image(path))
        except ImageError as error:
            return SegmentResult(path, error=str(error))
        return SegmentResult(
            path,
            output.commit_file(make_image_name(path, "mask.png"), mask),
            output.commit_file(make_image_name(path, "cutout.png"), cutout),
        )

    with open_image_directory(out) as output:
        images = (image for path in to_path_list(paths) for image in find_images(path))
        yield from map_in_order(segment_file, images)


def _encode_leaf(segmenter: Segmenter, image: Image.Image) -> tuple[bytes, bytes]:
    """Return the PNG files of the mask and the cut-out."""
    small = image.reduce(max(1, min(image.size) // (_MIN_DETAIL_SCALE * segmenter.input_size)))
    detection = detect_leaves(segmenter, small)
    detection = detection._replace(boxes=detection.boxes[:1])
    edges, layer = (0, 0, 1, 1), Image.new("L", (1, 1))
    for leaf in segment_leaves(segmenter, small, detection, segmenter.input_size):
        edges, layer = leaf.mask.box.to_pixels(image.size), leaf.mask.render_layer(LEAF, image.size)
    mask, (left, top, right, _) = np.asarray(layer), edges

    def get_mask_rows(start: int, stop: int) -> NDArray[np.uint8]:
        return mask[start - top : stop - top]

    def render_cutout_rows(start: int, stop: int) -> NDArray[np.uint8]:
        # RGBX pixels have a fourth byte of 255, so a multiplication also gives the alpha channel.
        content = image.crop((left, start, right, stop)).tobytes("raw", "RGBX")
        is_leaf = get_mask_rows(start, stop).ravel() > 0
        return (np.frombuffer(content, np.uint32) * is_leaf).view(np.uint8)

    return (
        encode_png(image.size, 1, edges, get_mask_rows),
        encode_png(image.size, 4, edges, render_cutout_rows),
    )
