"""The segmenter's output maps, and their losses against a scene."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from leafscout.segmentation.settings import SETTINGS
from leafscout.training.segmenter.scenes import Scenes, dilate_maps

MAP_COUNT = 4
SUBJECT, LESIONS, INTERIORS, FOLIAGE = range(MAP_COUNT)
"""The network's output maps: the one leaf that the image is of, the lesions of any leaf, every
leaf without its boundary (so that touching leaves are separate), and every leaf."""

_LESION_WEIGHT = 6
_DICE_SMOOTHING = 60  # pixels


class Targets(NamedTuple):
    """Each field is N × MAP_COUNT × size × size."""

    maps: Tensor
    weights: Tensor


def build_targets(scenes: Scenes, is_one_leaf: Tensor) -> Targets:
    """A sheet has no subject, and its lesions are too small to see, so it trains neither map."""
    instances, width = scenes.instances, SETTINGS.boundary_pixels
    foliage = (instances > 0).float()
    highest = dilate_maps(instances, width)
    is_boundary = highest != -dilate_maps(-instances, width)
    # As in the U-Net paper, the pixels between two leaves weigh most: one error there merges them.
    lowest_leaf = -dilate_maps(-instances.where(instances > 0, torch.inf), width)
    is_contact = highest > lowest_leaf
    one_leaf = is_one_leaf.view(-1, 1, 1, 1).float()
    edge_weights = 1 + 2 * is_boundary.float()
    maps = torch.cat([scenes.subject, scenes.lesions, foliage * ~is_boundary, foliage], 1)
    weights = [
        edge_weights * one_leaf,
        _LESION_WEIGHT * scenes.lesions_known * (highest > 0) * one_leaf,
        1 + 2 * foliage + 12 * is_contact,
        edge_weights / 2,
    ]
    return Targets(maps, torch.cat(weights, 1))


def compute_scene_losses(logits: Tensor, targets: Targets) -> Tensor:
    """Return one loss for each scene. `logits` may have a lower resolution than `targets`."""
    if logits.shape != targets.maps.shape:
        logits = functional.interpolate(logits, targets.maps.shape[2:], mode="bilinear")
    losses = functional.binary_cross_entropy_with_logits(logits, *targets, reduction="none")

    # Dice losses keep the few lesion pixels from being outvoted: per image, and over the batch.
    # With squares in the denominator, a soft target is its own optimum (Milletari et al. 2016).
    predicted, true = logits[:, LESIONS].sigmoid(), targets.maps[:, LESIONS]
    weights = targets.weights[:, LESIONS] / _LESION_WEIGHT
    errors = ((predicted - true) ** 2 * weights).sum((1, 2))
    totals = ((predicted**2 + true**2) * weights).sum((1, 2))
    dice = errors / (totals + _DICE_SMOOTHING) + errors.sum() / (totals.sum() + _DICE_SMOOTHING)
    return losses.mean((2, 3)).sum(1) + dice / 2
