"""Synthetic discolouration and damage of a leaf. Each function takes images and leaf masks.

Damage is a random region combined with a random appearance, so that a network learns "not an
intact green leaf" and not a list of disorders.
"""

import torch
from torch import Tensor
from torch.nn import functional

from leafscout.training.augment.photometric import reduce_resolution
from leafscout.training.augment.random_sampling import (
    sample_bernoulli,
    sample_rotated_axes,
    sample_smooth_noise,
    sample_uniform,
)
from leafscout.training.augment.synthetic_backgrounds import sample_surfaces

_SCALAR = (1, 1, 1)
"""The shape of one value for each image."""


def compute_leaf_mean(values: Tensor, masks: Tensor) -> Tensor:
    return (values * masks).sum((2, 3), keepdim=True) / (masks.sum((2, 3), keepdim=True) + 1e-3)


def recolour_green(images: Tensor, masks: Tensor) -> Tensor:
    """Give the leaf another healthy green, so that an edited leaf as such is no sign of damage."""
    colours = _sample_colours(images, hue=(84, 145), saturation=(0.25, 0.9), value=(0.25, 0.75))
    return images.lerp(_tint_leaf(images, masks, colours), masks * _compute_greenness(images))


def recolour_yellow(images: Tensor, masks: Tensor) -> Tensor:
    """Turn green tissue yellow, as advanced disease does. Lesions keep their colour."""
    colours = _sample_colours(images, hue=(38, 72), saturation=(0.5, 0.95), value=(0.5, 0.9))
    extent = sample_uniform(images, 0.4, 1.8, *_SCALAR) + 1.5 * sample_smooth_noise(images, 6)
    opacity = masks * _compute_greenness(images) * extent.clamp(0, 1)
    return images.lerp(_tint_leaf(images, masks, colours), opacity)


def darken_lesions(images: Tensor, masks: Tensor) -> Tensor:
    """Turn faint olive lesions into the dark blotches of late scab, which public sets lack."""
    interior = (reduce_resolution(masks, 24) * 4 - 2.8).clamp(0, 1) * masks
    # A lesion is redder than the rest of its leaf, whatever the light.
    logarithms = (images[:, :2] + 0.04).log()
    redness = logarithms[:, :1] - logarithms[:, 1:]
    trend = reduce_resolution(redness * interior, 8) / (reduce_resolution(interior, 8) + 0.01)
    redness = redness - 0.7 * trend
    redness = redness.lerp(reduce_resolution(redness, 32), sample_uniform(images, 0.4, 1, *_SCALAR))
    spots = sample_smooth_noise(images, 22) * sample_uniform(images, 0, 4, *_SCALAR)
    field = _standardize_field(redness, interior) + spots
    field = field + 0.6 * sample_smooth_noise(images, 90)
    region = _threshold_field(field, interior, (0.2, 1.4), (0, 1.3)) * interior
    colours = _sample_colours(images, hue=(-10, 55), saturation=(0.1, 0.7), value=(0.1, 0.5))
    tissue = _tint_leaf(images.mean(1, keepdim=True), masks, colours)
    return images.lerp(tissue, region * sample_uniform(images, 0.6, 1, *_SCALAR))


def add_unknown_damage(images: Tensor, masks: Tensor) -> Tensor:
    """Discolour, kill or remove a part of each leaf, or discolour all of it."""
    region = _sample_region(images, masks) * masks
    is_whole = sample_bernoulli(images, 0.27, *_SCALAR)
    # The whole tree may have turned, and not only the leaf in front.
    foliage = masks.maximum(_compute_greenness(images) * sample_bernoulli(images, 0.3, *_SCALAR))
    colours = torch.where(
        sample_bernoulli(images, 0.75, *_SCALAR),
        _sample_colours(images, hue=(15, 60), saturation=(0.35, 0.95), value=(0.25, 0.95)),
        _sample_colours(images, hue=(-70, 20), saturation=(0.3, 0.85), value=(0.2, 0.75)),
    )
    greys = _sample_colours(images, hue=(0, 60), saturation=(0, 0.3), value=(-0.2, 1.2))
    colours = greys.clamp(0.05, 0.95).where(
        sample_bernoulli(images, 0.2, *_SCALAR) & ~is_whole, colours
    )
    grey = images.mean(1, keepdim=True)
    tissue = _tint_leaf(images.where(sample_bernoulli(images, 0.4, *_SCALAR), grey), masks, colours)
    texture = sample_smooth_noise(images, 24) + sample_smooth_noise(images, 90)
    tissue *= 1 + texture * sample_uniform(images, -0.15, 0.25, *_SCALAR).clamp(min=0)
    # A hole shows the surroundings, which are usually foliage or the sheet under the leaf.
    surroundings = torch.where(
        sample_bernoulli(images, 0.5, *_SCALAR),
        sample_surfaces(images),
        compute_leaf_mean(images, 1 - masks) * sample_uniform(images, 0.3, 1, *_SCALAR),
    )
    has_holes = sample_bernoulli(images, 0.15, *_SCALAR) & ~is_whole
    tissue = tissue.lerp(surroundings, has_holes * (4 * region - 2.5).clamp(0, 1))
    opacity = sample_uniform(images, 0.6, 1.4, *_SCALAR).clamp(max=1).maximum(has_holes.float())
    return images.lerp(tissue.clamp_(0, 1), foliage.where(is_whole, region) * opacity)


def _sample_region(images: Tensor, masks: Tensor) -> Tensor:
    """Return one of several patterns, thresholded so that it covers a random part of the leaf."""
    grey = images.mean(1, keepdim=True)
    coarse, medium, fine = (sample_smooth_noise(images, count) for count in (5, 14, 40))
    depth = reduce_resolution(functional.avg_pool2d(masks, 5, 1, 2), 10)
    patterns = {
        "margin": -depth + 0.06 * medium,
        "one-sided margin": -depth + 0.3 * coarse,
        "sector": sample_rotated_axes(images)[0] + 0.12 * coarse + 0.05 * medium,
        "blotches": coarse + 0.5 * medium + 0.1 * fine,
        "spots": medium + 0.3 * fine,
        "stipple": sample_smooth_noise(images, 110) + 0.5 * fine + 0.4 * coarse,
        "interveinal": reduce_resolution(grey, 20) - reduce_resolution(grey, 80),
        "trails": -(coarse + 0.4 * medium).abs(),
    }
    choice = torch.randint(len(patterns), (len(images),), device=images.device)
    field = torch.stack(list(patterns.values()))[
        choice, torch.arange(len(images), device=choice.device)
    ]
    return _threshold_field(field, masks, (-0.3, 1.6), (0.5, 3))  # about 4% to 60% of the leaf


def _threshold_field(
    field: Tensor, masks: Tensor, threshold: tuple[float, float], log_slope: tuple[float, float]
) -> Tensor:
    """Return a soft region. Both ranges are in standard deviations of `field` within `masks`."""
    excess = _standardize_field(field, masks) - sample_uniform(field, *threshold, *_SCALAR)
    return (excess * sample_uniform(field, *log_slope, *_SCALAR).exp() + 0.7).clamp(0, 1)


def _standardize_field(field: Tensor, masks: Tensor) -> Tensor:
    field = field - compute_leaf_mean(field, masks)
    return field / (compute_leaf_mean(field**2, masks).sqrt() + 1e-6)


def _tint_leaf(images: Tensor, masks: Tensor, colours: Tensor) -> Tensor:
    """Give the leaf the mean colour `colours`, and keep its veins and shading."""
    relative = (images + 0.05) / (compute_leaf_mean(images, masks) + 0.05)
    return (colours * relative ** sample_uniform(images, 0.7, 1.3, *_SCALAR)).clamp(0, 1)


def _compute_greenness(images: Tensor) -> Tensor:
    red, green, blue = images.split(1, 1)
    return ((green - red.maximum(blue * 0.9)) / (green + 0.05) * 8 + 0.2).clamp(0, 1)


def _sample_colours(
    images: Tensor,
    hue: tuple[float, float],
    saturation: tuple[float, float],
    value: tuple[float, float],
) -> Tensor:
    """Return N × 3 × 1 × 1 RGB colours, uniform in the given HSV ranges. `hue` is in degrees."""
    offsets = torch.arange(5, 0, -2, device=images.device).view(3, 1, 1)
    sector = (offsets + sample_uniform(images, *hue, *_SCALAR) / 60) % 6
    chroma = sample_uniform(images, *saturation, *_SCALAR) * sector.minimum(4 - sector).clamp(0, 1)
    return sample_uniform(images, *value, *_SCALAR) * (1 - chroma)
