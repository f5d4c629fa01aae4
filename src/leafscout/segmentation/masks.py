"""The mask of one leaf, and the boxes that position it in an image."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from leafscout.segmentation.mask_files import LEAF, LESION
from leafscout.segmentation.settings import SETTINGS

_DECIMALS = 4
_MAX_INTERPOLATION_SCALE = 4
_BINARIZE = [0] * 128 + [255] * 128


class Box(NamedTuple):
    """Fractions of the width and height of the upright image."""

    left: float
    top: float
    width: float
    height: float

    @property
    def area(self) -> float:
        return self.width * self.height

    def add_margins(self, x: float, y: float) -> "Box":
        """Return the box with `x` and `y` added on each side, clipped to the image."""
        left, top = max(0.0, self.left - x), max(0.0, self.top - y)
        right, bottom = min(1.0, self.left + self.width + x), min(1.0, self.top + self.height + y)
        return Box(left, top, right - left, bottom - top)

    def locate_inner_box(self, inner: "Box") -> "Box":
        """Convert `inner` from fractions of this box to fractions of the image."""
        left, top = self.left + inner.left * self.width, self.top + inner.top * self.height
        return Box(left, top, inner.width * self.width, inner.height * self.height)

    def compute_iou(self, other: "Box") -> float:
        width = min(self.left + self.width, other.left + other.width) - max(self.left, other.left)
        height = min(self.top + self.height, other.top + other.height) - max(self.top, other.top)
        overlap = max(0.0, width) * max(0.0, height)
        return overlap / (self.area + other.area - overlap)

    def to_pixels(self, size: tuple[int, int]) -> tuple[int, int, int, int]:
        """Return left, top, right and bottom in an image of `size`: at least one pixel."""
        width, height = size
        left = min(int(self.left * width + 0.5), width - 1)
        top = min(int(self.top * height + 0.5), height - 1)
        right = max(int((self.left + self.width) * width + 0.5), left + 1)
        bottom = max(int((self.top + self.height) * height + 0.5), top + 1)
        return left, top, right, bottom

    def to_list(self) -> list[float]:
        return [round(value, _DECIMALS) for value in self]

    @classmethod
    def from_pixels(cls, edges: tuple[int, int, int, int], size: tuple[int, int]) -> "Box":
        (left, top, right, bottom), (width, height) = edges, size
        return cls(left / width, top / height, (right - left) / width, (bottom - top) / height)


@dataclass(frozen=True, eq=False)
class LeafMask:
    box: Box
    values: NDArray[np.uint8]
    """A square grid of BACKGROUND, LEAF and LESION, stretched over `box`."""

    @property
    def leaf_area(self) -> float:
        """As a fraction of the image."""
        return float((self.values >= LEAF).mean()) * self.box.area

    @property
    def severity(self) -> float:
        return int((self.values == LESION).sum()) / int((self.values >= LEAF).sum())

    def contains_centre(self, box: Box) -> bool:
        """Whether the centre of `box` lies on this leaf."""
        centre = np.array([[box.left + box.width / 2], [box.top + box.height / 2]])
        return bool(self._sample_grid(*centre).item())

    def compute_shared_fraction(self, other: "LeafMask") -> float:
        """Return the fraction of this leaf that lies on `other` too."""
        steps = (np.arange(SETTINGS.overlap_grid_size) + 0.5) / SETTINGS.overlap_grid_size
        x, y = self.box.left + steps * self.box.width, self.box.top + steps * self.box.height
        is_leaf = self._sample_grid(x, y)
        return int((is_leaf & other._sample_grid(x, y)).sum()) / max(1, int(is_leaf.sum()))

    def _sample_grid(self, x: NDArray[np.floating], y: NDArray[np.floating]) -> NDArray[np.bool_]:
        """Return whether each point of the grid `y` × `x`, in image fractions, is on the leaf."""
        size = len(self.values)
        columns = np.floor(size * (x - self.box.left) / self.box.width).astype(int)
        rows = np.floor(size * (y - self.box.top) / self.box.height).astype(int)
        is_inside = ((rows >= 0) & (rows < size))[:, None] & (columns >= 0) & (columns < size)
        return is_inside & (self.values[np.ix_(rows % size, columns % size)] >= LEAF)

    def render_layer(self, min_value: int, image_size: tuple[int, int]) -> Image.Image:
        """Return the part of an image of `image_size` in `box`: white from `min_value` up."""
        left, top, right, bottom = self.box.to_pixels(image_size)
        layer = Image.fromarray((self.values >= min_value) * np.uint8(255))
        size = (right - left, bottom - top)
        # Interpolation is slow, and beyond this scale it is finer than the mask is accurate.
        width, height = (min(length, _MAX_INTERPOLATION_SCALE * layer.width) for length in size)
        layer = layer.resize((width, height), Image.Resampling.BILINEAR).point(_BINARIZE)
        return layer.resize(size, Image.Resampling.NEAREST)

    def to_dict(self) -> dict[str, Any]:
        """Return the mask with run-length encoding: `runs` alternates a value and its length."""
        values = self.values.ravel()
        starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
        runs = np.column_stack([values[starts], np.diff(starts, append=len(values))])
        return {"box": self.box.to_list(), "size": len(self.values), "runs": runs.ravel().tolist()}


def render_masks(masks: list[LeafMask], image_size: tuple[int, int]) -> NDArray[np.uint8]:
    """Return BACKGROUND, LEAF or LESION for each pixel of an image of `image_size`."""
    canvas = Image.new("L", image_size)
    for value in (LEAF, LESION):
        for mask in masks:
            canvas.paste(
                value, mask.box.to_pixels(image_size), mask.render_layer(value, image_size)
            )
    return np.asarray(canvas)
