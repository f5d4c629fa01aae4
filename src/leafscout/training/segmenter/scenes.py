"""Training scenes, generated in batches on the device from images of single leaves.

There are four kinds: a view of a real image, the crop of one leaf among pasted neighbours, a sheet
of pasted leaves, and a shoot of real images. Coordinates run from -1 to 1, as in `grid_sample`.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from leafscout.training.augment.random_sampling import (
    sample_bernoulli,
    sample_symmetric_uniform,
    sample_uniform,
)
from leafscout.training.augment.synthetic_backgrounds import paste_leaves, sample_surfaces
from leafscout.training.segmenter.painting import paint_hands, paint_paper_marks

_MAX_COLUMN_COUNT = 4  # of a sheet, and its row count too
_NEIGHBOUR_COUNT = 4


class Scenes(NamedTuple):
    """Each field is N × channels × size × size."""

    images: Tensor
    instances: Tensor
    """0 on the background, and a different positive number on each leaf."""
    subject: Tensor
    """Coverage by the one leaf that the image is of."""
    lesions: Tensor
    lesions_known: Tensor


class LeafBank:
    """Images of at most one leaf, as N × size × size × 6 uint8 layers.

    The layers are red, green, blue, leaf, lesion, and where the lesion layer is known.
    """

    def __init__(self, layers: Tensor, weights: Tensor) -> None:
        self.layers, self.weights = layers, weights
        # Sheets reduce their leaves, which would alias at full size.
        self.half_size_layers = layers[:, ::2, ::2] // 2 + layers[:, 1::2, 1::2] // 2
        is_leaf = layers[..., 3] > 127
        occupied = torch.stack([is_leaf.any(1), is_leaf.any(2)], 1)
        steps = torch.linspace(-1, 1, layers.shape[1], device=layers.device)
        self.has_leaf = occupied[:, 0].any(1)
        low, high = steps.where(occupied, 1).amin(2), steps.where(occupied, -1).amax(2)
        self.centres = (low + high) / 2
        self.radii = ((high - low).abs() / 2).clamp(min=0.02)

    def sample_indices(self, count: int, require_leaf: bool) -> Tensor:
        cumulative = (self.weights * self.has_leaf if require_leaf else self.weights).cumsum(0)
        draws = torch.rand(count, device=cumulative.device) * cumulative[-1]
        return torch.searchsorted(cumulative, draws, right=True).clamp(max=len(cumulative) - 1)

    def get_layers(self, indices: Tensor) -> Tensor:
        return self.layers.index_select(0, indices).float().div_(255).permute(0, 3, 1, 2)


def generate_views(bank: LeafBank, count: int, size: int) -> Scenes:
    """Real images: whole, cropped to the leaf as at inference, or close up."""
    indices = bank.sample_indices(count, require_leaf=False)
    centres, radii = bank.centres[indices], bank.radii[indices]
    margins = sample_uniform(indices, 1.05, 1.55, 2, 2) * torch.where(
        sample_bernoulli(indices, 0.06, 1, 1), 0.5, 1
    )
    low, high = centres - radii * margins[:, 0], centres + radii * margins[:, 1]
    is_whole = sample_bernoulli(indices, 0.35, 1)
    low = torch.where(is_whole, sample_symmetric_uniform(indices, -1, 0.15, 2), low).clamp(min=-1)
    high = torch.where(is_whole, sample_symmetric_uniform(indices, 1, 0.15, 2), high).clamp(max=1)
    quarter_turns = sample_uniform(indices, 0, 4).floor() + sample_uniform(
        indices, 0, 1
    ) * sample_bernoulli(indices, 0.3)
    matrices = (high - low)[:, :, None] / 2 * _sample_orientations(quarter_turns * math.pi / 2)
    layers = warp_layers(bank.get_layers(indices), matrices, (low + high) / 2, size, "bicubic")
    leaf, lesions, lesions_known = layers[:, 3:].split(1, 1)
    return Scenes(layers[:, :3], (leaf > 0.5).float(), leaf, lesions, lesions_known)


def generate_crops(bank: LeafBank, count: int, size: int) -> Scenes:
    """One leaf that fills the frame, with neighbours that touch or overlap it."""
    like = bank.weights.new_empty(count)
    radius = sample_uniform(like, 0.62, 0.92, 1, 1)
    neighbour_radii = radius * sample_uniform(like, 0.7, 1.3, _NEIGHBOUR_COUNT, 1)
    quadrants = torch.arange(_NEIGHBOUR_COUNT, device=like.device)
    angles = (quadrants + sample_uniform(like, 0, 0.8, _NEIGHBOUR_COUNT)) * math.pi / 2
    distances = (radius + neighbour_radii) * sample_uniform(like, 0.75, 1.15, _NEIGHBOUR_COUNT, 1)
    neighbour_centres = torch.stack([angles.cos(), angles.sin()], 2) * distances
    is_present = sample_bernoulli(like, 0.5, 1 + _NEIGHBOUR_COUNT) & sample_bernoulli(like, 0.8, 1)
    is_present[:, 0] = True
    return _compose_leaves(
        bank,
        torch.cat([sample_symmetric_uniform(like, 0, 0.08, 1, 2), neighbour_centres], 1),
        torch.cat([radius, neighbour_radii], 1).expand(-1, -1, 2),
        is_present,
        size,
        is_sheet=False,
    )


def generate_sheets(bank: LeafBank, count: int, size: int) -> Scenes:
    """Up to 16 leaves on a jittered grid. Some sheets are empty, and some are seen from afar."""
    like = bank.weights.new_empty(count)
    slot_count = _MAX_COLUMN_COUNT**2
    slots = torch.arange(slot_count, device=like.device)
    cells = torch.stack([slots % _MAX_COLUMN_COUNT, slots // _MAX_COLUMN_COUNT], 1)
    shape = (
        sample_uniform(like, 1.7, _MAX_COLUMN_COUNT + 1.5, 1, 2)
        .floor()
        .clamp(max=_MAX_COLUMN_COUNT)
    )
    centres = (2 * cells + 1 + sample_symmetric_uniform(like, 0, 0.25, slot_count, 2)) / shape - 1
    radii = torch.lerp(
        1 / shape, 1 / shape.amax(2, keepdim=True), sample_uniform(like, 0.4, 1, 1, 1)
    )
    radii = (
        radii
        * sample_uniform(like, 0.65, 1.3, 1, 1)
        * sample_uniform(like, 0.8, 1.15, slot_count, 1)
    )
    zoom = sample_uniform(like, 0.3, 2.2, 1, 1).clamp(max=0.97)
    centres = centres * zoom + sample_symmetric_uniform(like, 0, 1, 1, 2) * (1 - zoom)
    is_present = (
        (cells < shape).all(2)
        & sample_bernoulli(like, 0.9, slot_count)
        & sample_bernoulli(like, 0.93, 1)
    )
    return _compose_leaves(bank, centres, radii * zoom, is_present, size, is_sheet=True)


def generate_shoots(bank: LeafBank, count: int, size: int) -> Scenes:
    """Two or three real images side by side, so that each leaf keeps its own background."""
    like, slot_count = bank.weights.new_empty(count), 3
    column_counts = torch.where(sample_bernoulli(like, 0.6, 1), 2, 3)
    slots = torch.arange(slot_count, device=like.device)
    x = (2 * slots + 1) / column_counts - 1
    widths = sample_uniform(like, 1, 1.4, slot_count) / column_counts
    heights = sample_uniform(like, 1, 1.3, slot_count)
    centres = torch.stack([x, (heights - 1) * sample_uniform(like, -1, 1, slot_count)], 2)
    orientations = _sample_orientations(sample_uniform(x.flatten(), 0, 4).floor() * math.pi / 2)
    matrices = orientations / torch.stack([widths, heights], 2).view(-1, 1, 2)
    offsets = -(matrices * centres.view(-1, 1, 2)).sum(2)
    sources = bank.get_layers(bank.sample_indices(count * slot_count, require_leaf=True))
    sources[:, 4] = 1  # after the warp, the extent of the image
    layers = warp_layers(sources[:, :5], matrices, offsets, size, "bilinear")
    layers = layers.unflatten(0, (count, slot_count))
    extents = layers[:, :, 4] * (slots < column_counts)[..., None, None]
    is_leaf = layers[:, :, 3] * extents > 0.5
    distances = (torch.linspace(-1, 1, size, device=like.device) - x[..., None, None]).abs()
    depths = sample_uniform(like, 10, 20, slot_count, 1, 1)
    shares = (is_leaf * depths * 20 - distances * 25 + (extents - 1) * 100).softmax(1)
    images = (layers[:, :, :3] * shares[:, :, None]).sum(1)
    instances = (shares.argmax(1, keepdim=True) + 1.0) * is_leaf.any(1, keepdim=True)
    is_transposed = sample_bernoulli(like, 0.5, 1, 1, 1)
    images, instances = (torch.where(is_transposed, t.mT, t) for t in (images, instances))
    return Scenes(images, instances, *[torch.zeros_like(instances)] * 3)


def warp_layers(layers: Tensor, matrices: Tensor, offsets: Tensor, size: int, mode: str) -> Tensor:
    """Sample `layers` at `matrices` @ (x, y) + `offsets`. Points outside are 0."""
    grids = _make_grids(matrices, offsets, size)
    return functional.grid_sample(layers, grids, mode, align_corners=False).clamp_(0, 1)


def dilate_maps(maps: Tensor, radius: int) -> Tensor:
    """Return the maximum within `radius` pixels. On a CPU this is much faster than max pooling."""
    maps = functional.pad(maps, (radius,) * 4, "replicate")
    for _ in range(2 * radius):
        maps = maps[..., 1:].maximum(maps[..., :-1])
        maps = maps[..., 1:, :].maximum(maps[..., :-1, :])
    return maps


def _make_grids(matrices: Tensor, offsets: Tensor, size: int) -> Tensor:
    steps = (torch.arange(size, device=offsets.device) * 2 + 1) / size - 1
    x_terms = matrices[:, :, 0, None] * steps + offsets[:, :, None]
    y_terms = matrices[:, :, 1, None] * steps
    return (x_terms[:, :, None] + y_terms[..., None]).permute(0, 2, 3, 1)


def _compose_leaves(
    bank: LeafBank, centres: Tensor, radii: Tensor, is_present: Tensor, size: int, is_sheet: bool
) -> Scenes:
    """Paste a leaf at each of the N × slots `centres`, in random depth. Slot 0 is the subject."""
    count, slot_count = is_present.shape
    indices = bank.sample_indices(count * slot_count, require_leaf=True)
    source_radii = bank.radii[indices]
    if is_sheet:
        # A crop stretches its leaf to fill the frame, but on a sheet most leaves keep their shape.
        longest = source_radii.amax(1, keepdim=True)
        source_radii = torch.lerp(source_radii, longest, sample_uniform(indices, 0, 1, 1))
    orientations = _sample_orientations(sample_uniform(indices, 0, 2 * math.pi))
    matrices = source_radii[:, :, None] * orientations / radii.flatten(0, 1)[:, None]
    offsets = bank.centres[indices] - (matrices * centres.flatten(0, 1)[:, None]).sum(2)
    grids = _make_grids(matrices, offsets, size)
    sources = (bank.half_size_layers if is_sheet else bank.layers).index_select(0, indices)

    coverage = functional.grid_sample(
        sources[:, None, :, :, 3].float() / 255, grids, align_corners=False
    )
    coverage = coverage.view(count, slot_count, size, size) * is_present[..., None, None]
    depths = sample_uniform(coverage, 0.01, 1, slot_count, 1, 1)
    top_slots = torch.where(coverage > 0.5, 1 + depths, coverage).max(1, keepdim=True).indices
    # Each pixel is read from its top leaf only, in an atlas that stacks the scene's sources.
    top_grids = grids.unflatten(0, (count, slot_count)).take_along_dim(top_slots[..., None], 1)[
        :, 0
    ]
    top_grids[..., 1] = (top_grids[..., 1] + 1 + 2 * top_slots[:, 0]) / slot_count - 1
    atlas = sources.float().unflatten(0, (count, slot_count)).flatten(1, 2).permute(0, 3, 1, 2)
    top = functional.grid_sample(atlas, top_grids, align_corners=False) / 255
    top[:, :3] *= sample_uniform(top, 0.75, 1.15, slot_count, 1, 1).take_along_dim(top_slots, 1)
    alpha = coverage.amax(1, keepdim=True)
    images = paste_leaves(top[:, :3].clamp(0, 1), alpha, _generate_backgrounds(bank, top[:, :3]))
    images, is_visible = paint_hands(images, alpha)
    alpha = alpha * is_visible
    return Scenes(
        images,
        (top_slots + 1.0) * (alpha > 0.5),
        alpha * (top_slots == 0),
        top[:, 4:5] * alpha,
        top[:, 5:6],
    )


def _generate_backgrounds(bank: LeafBank, like: Tensor) -> Tensor:
    """Paper or cloth, or the enlarged corner of a real image, in which nothing is in focus."""
    scales = sample_uniform(like, 0.12, 0.35, 1)
    corners = torch.where(sample_bernoulli(like, 0.5, 2), 1, -1) * (1 - scales)
    matrices = scales[:, :, None] * torch.eye(2, device=like.device)
    sources = bank.get_layers(bank.sample_indices(len(like), require_leaf=False))
    scenery = warp_layers(sources[:, :4], matrices, corners, like.shape[-1], "bicubic")
    is_scenery = sample_bernoulli(like, 0.35, 1, 1, 1) & (
        scenery[:, 3:].mean((2, 3), keepdim=True) < 0.1
    )
    return torch.where(is_scenery, scenery[:, :3], paint_paper_marks(sample_surfaces(like)))


def _sample_orientations(angles: Tensor) -> Tensor:
    """N × 2 × 2 rotations by `angles`, of which half are also reflections."""
    cosine, sine, sign = (
        angles.cos(),
        angles.sin(),
        torch.where(sample_bernoulli(angles, 0.5), 1, -1),
    )
    return torch.stack([cosine * sign, -sine, sine * sign, cosine], 1).view(-1, 2, 2)
