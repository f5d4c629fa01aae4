"""Images composed of cut-out leaves. A cut-out is N × 4 × H × W: RGB and the leaf mask."""

import torch
from torch import Tensor
from torch.nn import functional

from leafscout.training.augment import distractors, geometry
from leafscout.training.augment.damage import compute_leaf_mean
from leafscout.training.augment.photometric import reduce_resolution
from leafscout.training.augment.random_sampling import (
    apply_randomly,
    sample_bernoulli,
    sample_smooth_noise,
    sample_uniform,
)
from leafscout.training.augment.synthetic_backgrounds import paste_leaves
from leafscout.training.recipe import Augment

_SHOOT_VIEW = Augment(crop_area=(1.3, 4), shift=1, rotation=180, flips=True)
_SHEET_VIEW = Augment(crop_area=(0.6, 1.5), aspect=1.4, shift=0.5, rotation=180, flips=True)
_DISTANT_VIEW = Augment(crop_area=(14, 50), shift=0.8, rotation=180, flips=True)
_ORIENTATION = Augment(rotation=180, flips=True)
_SHOOT_LEAF_COUNT = 3
_MAX_FRUIT_COUNT = 3
_POSITION_GRID_SIZE = 16


def vary_backgrounds(backgrounds: Tensor, settings: Augment) -> Tensor:
    """Blacken, whiten or add distractors to `backgrounds`, in place."""
    black = settings.black_background_probability
    black /= max(black + settings.background_replacement_probability, 1e-9)
    apply_randomly(backgrounds, black, torch.zeros_like)
    apply_randomly(backgrounds, settings.white_background_probability, torch.ones_like)
    apply_randomly(backgrounds, settings.distractor_probability, distractors.add_twig)
    for _ in range(_MAX_FRUIT_COUNT):
        apply_randomly(backgrounds, settings.distractor_probability / 2, distractors.add_fruit)
    return backgrounds


def compose_shoot(cutouts: Tensor) -> Tensor:
    """Overlap smaller copies of each leaf: only then is the label of the whole shoot known."""
    shoot = torch.zeros_like(cutouts)
    for _ in range(_SHOOT_LEAF_COUNT):
        copies = _place_cutouts(cutouts, _SHOOT_VIEW, cutouts.shape[-1])
        leaves, masks = copies.split(3, 1)
        backgrounds = shoot[:, :3].where(shoot[:, 3:] > 0, leaves)
        shoot = torch.cat(
            [paste_leaves(leaves, masks, backgrounds), shoot[:, 3:].maximum(masks)], 1
        )
    return shoot


def compose_sheet(cutouts: Tensor, row_count: int, column_count: int, size: int) -> Tensor:
    """Lay out consecutive groups of `row_count` × `column_count` cut-outs on one sheet each."""
    cells = _place_cutouts(cutouts, _SHEET_VIEW, size // 2)
    grid = cells.view(-1, row_count, column_count, *cells.shape[1:]).permute(0, 3, 1, 4, 2, 5)
    sheets = grid.flatten(4).flatten(2, 3)
    sheets = functional.interpolate(sheets, size, mode="bilinear", antialias=True)
    view = Augment(crop_area=(0.95, 1.4), shift=1, rotation=10, quarter_turns=True)
    return _place_cutouts(sheets, view, size)


def shrink_leaf(cutouts: Tensor) -> Tensor:
    size = cutouts.shape[-1]
    return _place_cutouts(reduce_resolution(cutouts, size // 4), _DISTANT_VIEW, size)


def transplant_lesions(
    images: Tensor, masks: Tensor, own_lesions: Tensor, donors: Tensor, donor_lesions: Tensor
) -> Tensor:
    """Blend the tissue around each of `donor_lesions` into a leaf, away from `own_lesions`.

    `donors` are cut-outs, and lesions are N × (x, y) positions in [-1, 1].
    """
    size = images.shape[-1]
    destinations = _sample_leaf_positions(masks, own_lesions)
    scale = sample_uniform(images, 0.7, 1.25, 1).expand(-1, 2)
    view = (
        geometry.make_frame(donor_lesions, scale)
        @ geometry.sample_view(images, _ORIENTATION)
        @ geometry.make_frame(-destinations, torch.ones_like(scale))
    )
    patches, patch_masks = geometry.warp_images(donors, view, size, "zeros").split(3, 1)
    distance = _compute_distances(destinations, size) * (1 + 0.3 * sample_smooth_noise(images, 8))
    radius = 0.25 + 0.75 * sample_uniform(images, 0, 1, 1, 1, 1) ** 2
    # A large patch ends halfway to the leaf's own lesion, which must stay visible.
    radius = radius.minimum(1.5 * _compute_distances(own_lesions, size))
    opacity = (3 - 3 * distance / (radius + 1e-3)).clamp(0, 1) * patch_masks * masks
    # The colours are matched only in part, since some diseases discolour the whole leaf.
    gain = (compute_leaf_mean(images, masks) + 0.03) / (
        compute_leaf_mean(*donors.split(3, 1)) + 0.03
    )
    return images.lerp((patches * gain**0.75).clamp(0, 1), opacity)


def add_large_fruit(backgrounds: Tensor) -> Tensor:
    """Fruit with no leaf, some of it spotted, since spots alone must not lead to a diagnosis."""
    images = distractors.add_fruit(distractors.add_fruit(backgrounds), min_radius=0.5)
    spots = sample_smooth_noise(images, 18) + 0.3 * sample_smooth_noise(images, 60)
    spots = ((spots - 0.65) * 8).clamp(0, 1) * sample_bernoulli(images, 0.5, 1, 1, 1)
    return images * (1 - 0.75 * spots)


def _place_cutouts(cutouts: Tensor, settings: Augment, size: int) -> Tensor:
    return geometry.warp_images(cutouts, geometry.sample_view(cutouts, settings), size, "zeros")


def _sample_leaf_positions(masks: Tensor, avoided: Tensor) -> Tensor:
    size = _POSITION_GRID_SIZE
    interior = functional.avg_pool2d(functional.interpolate(masks, size, mode="bilinear"), 3, 1, 1)
    weights = interior**6 * _compute_distances(avoided, size).clamp(max=0.6) ** 4
    # The Gumbel-max trick, which unlike `multinomial` never waits for a GPU.
    cells = (weights / torch.empty_like(weights).exponential_()).flatten(1).argmax(1)
    return (torch.stack([cells % size, cells // size], 1) * 2 + 1) / size - 1


def _compute_distances(positions: Tensor, size: int) -> Tensor:
    steps = torch.linspace(-1, 1, size, device=positions.device)
    x, y = positions[:, :, None, None].split(1, 1)
    return (steps - x).hypot(steps[:, None] - y)
