"""Every threshold of a measurement. The phone app receives them through its config."""

from typing import NamedTuple


class Settings(NamedTuple):
    max_leaf_count: int = 120
    min_interior_pixels: int = 16
    """In the segmenter's grid over the whole image."""
    fragment_area_factor: float = 0.4
    """An interior is a fragment, or a leaf in the distance, if its ratio to the largest is below
    this multiple of the largest's fraction of the image. So a sheet keeps its small leaves."""
    erosion_depth_ratio: float = 0.45
    """Of an interior's greatest depth. An erosion by this depth separates merged leaves."""
    crop_erosion_depth_ratio: float = 0.7
    """The same in the second pass, where several cores mean that leaves can't be told apart."""
    min_core_ratio: float = 0.05
    """Of the largest core that the erosion leaves. A smaller core is no separate leaf."""
    min_coarse_fraction: float = 0.08
    """Of the image. If the coarse pass finds one interior this large and no other, it is final."""
    max_tiling_fraction: float = 0.012
    """Of the image. If every interior is smaller, the first pass is repeated on tiles."""
    tiles_per_side: int = 3
    tile_margin: float = 0.125
    """Of a tile's side: half of its overlap with the next."""
    min_tiled_leaf_count: int = 20
    """With fewer leaves in the tiles, the image is a tree or a scene, and no dense sheet."""
    min_tiled_area_ratio: float = 0.6
    """Median over mean area of the tiles' interiors. It is near 1 on a sheet, and low in a tree."""
    boundary_pixels: int = 3
    """The width of the boundary that the segmenter is trained to leave out of an interior."""
    crop_margin: float = 0.07
    """On each side, as a fraction of the leaf's width or height."""
    min_whole_image_fraction: float = 0.7
    """If the only leaf's crop covers this fraction of the image, the whole image is its crop."""
    min_leaf_fraction: float = 0.05
    """Of its crop. Below this, the second pass has not confirmed the leaf."""
    max_duplicate_overlap: float = 0.7
    """The IoU of two leaves' boxes above which they are one leaf."""
    min_box_agreement: float = 0.55
    """The IoU of a leaf's boxes in the two passes, below which leaves can't be told apart."""
    min_interior_dominance: float = 0.75
    """The fraction of a leaf's interior that must be one region, for the same purpose."""
    max_shared_fraction: float = 0.25
    """The fraction of a leaf's mask that another's may cover, for the same purpose."""
    overlap_grid_size: int = 32
    """The points a side at which that fraction is sampled."""
    min_neighbour_fraction: float = 0.01
    """Of a crop. From this fraction, other leaves are painted out before the diagnosis."""
    min_leaf_pixels: int = 48
    """The length of the smallest leaf that is measured, in pixels of the image."""
    min_lesion_pixels: int = 8
    """In the segmenter's grid over the crop."""


SETTINGS = Settings()
