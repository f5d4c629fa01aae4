"""Model-labelled masks for images that have only a label, such as scab and mildew.

The network outlines the leaf. Its pixels are then ranked by the network's lesion logit plus a
colour cue. The top of the ranking is lesion, the bottom is not, and the middle stays unknown
(after EM-Adapt, Papandreou et al. 2015). A healthy leaf is a negative as a whole.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from leafscout.diagnosis.record import COMPLEX, HEALTHY, LabelSet
from leafscout.training.augment.random_sampling import sample_bernoulli
from leafscout.training.segmenter.painting import paint_lesions
from leafscout.training.segmenter.scenes import dilate_maps

DIFFUSE_LABEL = "scab"
_CONFIDENT_LOGIT = 2
_COLOUR_CUE_WEIGHT = 0.7
_PAINTED_FRACTION = 0.25
_MIN_LEAF_FRACTION = 0.03
_EDGE_WIDTH = 4  # pixels


class LesionPrior(NamedTuple):
    """Assumed bounds of a diseased leaf's severity, and weights of log red, green and blue."""

    min_severity: float
    max_severity: float
    red: float
    green: float
    blue: float
    is_diffuse: bool = False
    """Whether the patch classifier locates the lesions."""


LESION_PRIORS = {
    HEALTHY: LesionPrior(0, 0, 0, 0, 0),
    "frog_eye_leaf_spot": LesionPrior(0.004, 0.08, 1, -1, 0),
    "rust": LesionPrior(0.006, 0.15, 1, -1, 0),
    COMPLEX: LesionPrior(0.015, 0.35, 1, -1, 0),
    DIFFUSE_LABEL: LesionPrior(0.02, 0.6, 1, -1.15, -0.15, is_diffuse=True),
    "mosaic": LesionPrior(0.05, 0.6, 1, 0.5, -0.5),
    "powdery_mildew": LesionPrior(0.2, 0.9, 0.3, -0.8, 0.8),
}


def get_priors(label_sets: Sequence[LabelSet]) -> Tensor:
    """N × 6: for each label set, the prior of its most extensive disease."""
    return torch.tensor([max(LESION_PRIORS[label] for label in labels) for labels in label_sets])


def make_pseudo_labels(
    images: Tensor,
    leaf_probabilities: Tensor,
    lesion_logits: Tensor,
    patch_scores: Tensor | None,
    priors: Tensor,
) -> tuple[Tensor, Tensor]:
    """Return N × 6 × size × size layers (see `scenes.LeafBank`), and a weight for each image.

    `leaf_probabilities` has a channel for each of several views. The weight falls as they disagree.
    """
    probability = leaf_probabilities.mean(1, keepdim=True)
    leaves = (probability > 0.5).float()
    agreement = leaf_probabilities.amin(1).sum((1, 2)) / (
        leaf_probabilities.amax(1).sum((1, 2)) + 1
    )
    weights = agreement**6 * (leaves.mean((1, 2, 3)) > _MIN_LEAF_FRACTION)

    # The edge is left out, because background that the outline includes would rank first.
    inner = 1 - dilate_maps(1 - leaves, _EDGE_WIDTH)
    smoothed = functional.avg_pool2d(images, 3, 1, 1)
    cue = ((smoothed + 0.05).log() * priors[:, 2:5, None, None]).sum(1, keepdim=True)
    # An opening removes veins, which have the colour of a lesion but are thin.
    cue = _compute_z_scores(dilate_maps(-dilate_maps(-cue, 2), 2), inner)
    scores = _compute_z_scores(lesion_logits, inner) + _COLOUR_CUE_WEIGHT * cue
    scores = scores.where(inner > 0, -torch.inf)
    ranks = (priors[:, :2] * inner.sum((2, 3))).long()
    cutoffs = scores.flatten(1).sort(descending=True).values.gather(1, ranks)[..., None, None]
    lesions = (scores > cutoffs[:, :1]).float()
    is_healthy = priors[:, 1, None, None, None] == 0
    known = (lesions + (scores <= cutoffs[:, 1:]) * inner + is_healthy).clamp(max=1)
    if patch_scores is not None:
        is_diffuse = priors[:, 5, None, None, None] > 0
        # The scores are coarse, so colour sets the edge. Other diseases' spots stay unknown.
        patch_scores = patch_scores + _COLOUR_CUE_WEIGHT * (cue.clamp(max=1.5) - 0.5)
        is_lesion = (patch_scores > 1) & (cue > 0) & (inner > 0)
        is_healthy_tissue = ((patch_scores < 0.3) | (cue < -0.3)) & (
            lesion_logits < _CONFIDENT_LOGIT
        )
        lesions = torch.where(is_diffuse, is_lesion, lesions)
        known = torch.where(is_diffuse, is_lesion | is_healthy_tissue, known)

    is_painted = is_healthy & sample_bernoulli(images, _PAINTED_FRACTION, 1, 1, 1)
    painted_images, painted_lesions = paint_lesions(images, leaves)
    images = torch.where(is_painted, painted_images, images)
    lesions = torch.where(is_painted, painted_lesions, lesions)
    return torch.cat([images, leaves, lesions, known], 1), weights


def _compute_z_scores(values: Tensor, region: Tensor) -> Tensor:
    """Return the z-scores of `values`, by each image's mean and deviation within `region`."""
    area = region.sum((2, 3), keepdim=True) + 1
    centred = values - (values * region).sum((2, 3), keepdim=True) / area
    return centred * ((centred**2 * region).sum((2, 3), keepdim=True) / area + 1e-6).rsqrt()
