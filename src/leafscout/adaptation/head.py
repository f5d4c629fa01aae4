"""Fitting the adapted head: three logistic regressions on the embedding.

The first separates the user's images from the model's leaf references, and only images on the
user's side reach the other two. The second separates leaves from `not_apple_leaf`. The third
corrects the network's distribution over the leaf classes, and replays the references to keep them.
The constants were chosen on validation splits, as in `benchmarks/adaptation.py --split val`.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from leafscout.calibration.decision import DecisionRule
from leafscout.calibration.exemplars import Exemplars, normalize_rows
from leafscout.calibration.schema import (
    CONDITIONS,
    AdaptedHead,
    BoolArray,
    ClassSchema,
    FloatArray,
    IntArray,
    NetworkOutputs,
)

MIN_CLASS_LEAF_COUNT = 5
"""A class with fewer leaves is learnt, but changes no threshold."""

# Centring exactly on the support would leave only noise in the features of a single class.
_CENTER_OFFSET = 0.2
_PRIOR_WEIGHT = 0.35
_PRIOR_FLOOR = 0.01  # bounds the cost of overruling the network, and is a new class's prior
_WEIGHT_DECAY = 0.025
_REFERENCE_WEIGHT = 0.1
_MAX_ABSENT_CLASS_BIAS = 2.5
_OTHER_CROP_PENALTY = 4.0
_BINARY_WEIGHT_DECAY = 0.0015
# An adapted model mostly sees its user's images, so a doubtful image goes to the head as a leaf.
# Another crop needs less of both margins, and an image that is wrongly given to it loses more.
_DOMAIN_PRIOR_LOG_ODDS = 4.0
_OOD_PRIOR_LOG_ODDS = -3.0
_CONDITION_QUANTILE = 0.9
_MAX_INLIER_Z_SCORE = 1.25
_MIN_SIMILARITY_DEVIATION = 0.005
_MIN_PROTOTYPE_IMAGE_COUNT = 4
_INTERCEPT_FEATURE = 0.3
_MAX_ITERATIONS = 60


def fit_head(
    rule: DecisionRule, references: Exemplars, support: Exemplars, schema: ClassSchema
) -> AdaptedHead:
    """Return an uncalibrated head. `support` indexes `schema`, and `references` index `rule`'s."""
    leaf_class_count = schema.leaf_class_count
    class_indices = np.array([schema.classes.index(c) for c in rule.network_schema.classes])
    outputs = NetworkOutputs.concatenate_rows([support.outputs, references.outputs])
    targets = np.concatenate([support.targets, class_indices[references.targets]])
    is_support, is_leaf = np.arange(len(targets)) < len(support.targets), targets < leaf_class_count
    support_mean, reference_mean = (
        part.outputs.embedding.mean(0) for part in (support, references)
    )
    center = support_mean + _CENTER_OFFSET * (reference_mean - support_mean)
    features = normalize_rows(outputs.embedding - center)

    # The `not_apple_leaf` references would pull unfamiliar leaves out of the user's domain.
    rows = is_support | is_leaf
    domain_weight, domain_bias = _fit_binary_regression(features[rows], is_support[rows])
    ood_weight, ood_bias = _fit_binary_regression(features, ~is_leaf)

    network = rule.apply_to_outputs(outputs)
    new_class_count = leaf_class_count - rule.schema.leaf_class_count
    prior = np.pad(network.leaf_probabilities, [(0, 0), (0, new_class_count)])
    # The fraction of the images that have a new class and that the network takes for another plant.
    is_new = ~np.isin(targets, class_indices)
    other_crop_score = float(np.mean((is_new * expit(network.ood_log_odds))[is_support]))
    counts = np.bincount(support.targets, minlength=len(schema.classes))
    sample_weights = np.full(len(targets), _REFERENCE_WEIGHT)
    # The square root keeps a class with few images from being outweighed, without inflating it.
    sample_weights[is_support] = np.sqrt(counts[counts > 0].mean() / counts[support.targets])
    absent_bias = _compute_absent_class_bias(rule, counts[:leaf_class_count], other_crop_score)
    offsets = _PRIOR_WEIGHT * np.log(prior + _PRIOR_FLOOR)
    offsets[~is_support] += np.minimum(absent_bias, 0)  # the references must overcome a penalty
    whiten_rows = _fit_whitening(features, is_support)
    weight, bias = _fit_softmax_regression(
        whiten_rows(features[is_leaf]),
        targets[is_leaf],
        sample_weights[is_leaf],
        offsets[is_leaf],
        # Each label has one weight vector, so a combination is corrected through its labels.
        membership=schema.build_membership()[:leaf_class_count],
        weight_decay=_WEIGHT_DECAY,
    )
    prototypes, similarity_thresholds = _fit_prototypes(support, len(schema.classes))
    return AdaptedHead(
        schema=schema,
        center=center,
        domain_weight=domain_weight,
        domain_bias=domain_bias + _DOMAIN_PRIOR_LOG_ODDS * (1 - other_crop_score / 2),
        ood_weight=ood_weight,
        ood_bias=ood_bias + _OOD_PRIOR_LOG_ODDS * (1 - other_crop_score / 2),
        weight=whiten_rows(weight.T).T,
        bias=bias + absent_bias,
        prior_weight=np.array(_PRIOR_WEIGHT),
        prior_floor=np.array(_PRIOR_FLOOR),
        temperature=np.array(1.0),
        confidence_thresholds=np.zeros(len(schema.classes)),
        prior_thresholds=np.zeros(len(schema.classes)),
        condition_thresholds=_fit_condition_thresholds(rule, support, schema),
        prototypes=prototypes,
        similarity_thresholds=similarity_thresholds,
    )


def _fit_whitening(
    features: FloatArray, is_support: BoolArray
) -> Callable[[FloatArray], FloatArray]:
    """Return a symmetric linear map that whitens `features`, with shrinkage to the identity.

    Otherwise, weight decay confines the head to the few directions of greatest variance.
    """
    centred = features - features.mean(0)
    # Both Gram matrices have the same spectrum, and one is much cheaper to decompose.
    is_wide = len(centred) < centred.shape[1]
    variances, vectors = np.linalg.eigh(centred @ centred.T if is_wide else centred.T @ centred)
    directions = normalize_rows(vectors.T @ centred) if is_wide else vectors.T
    reductions = 1 - 1 / np.sqrt(1 + np.maximum(variances, 0) / variances.mean())

    def whiten_rows(rows: FloatArray) -> FloatArray:
        return np.asarray(rows - (rows @ directions.T * reductions) @ directions)

    scale = 1 / (np.linalg.norm(whiten_rows(features[is_support]), axis=1).mean() + 1e-9)
    return lambda rows: whiten_rows(rows) * scale


def _fit_prototypes(support: Exemplars, class_count: int) -> tuple[FloatArray, FloatArray]:
    """Return each class's prototype and threshold. One with few images takes those of `support`.

    A linear head gives any image some class, so without this bound it would also vouch for other
    plants and for kinds of damage that no labelled image shows.
    """
    prototypes, thresholds = [], []
    for target in range(class_count):
        embedding = support.outputs.embedding[support.targets == target]
        if len(embedding) < _MIN_PROTOTYPE_IMAGE_COUNT:
            embedding = support.outputs.embedding
        total = embedding.sum(0, keepdims=True)
        leave_one_out_similarity = (embedding * normalize_rows(total - embedding)).sum(1)
        deviation = max(leave_one_out_similarity.std(), _MIN_SIMILARITY_DEVIATION)
        prototypes.append(normalize_rows(total)[0])
        thresholds.append(leave_one_out_similarity.mean() - _MAX_INLIER_Z_SCORE * deviation)
    return np.array(prototypes), np.array(thresholds)


def _compute_absent_class_bias(
    rule: DecisionRule, counts: IntArray, other_crop_score: float
) -> FloatArray:
    """Return a bias for the known classes of which `counts` has no image, and 0 for the others.

    The fit is biased against those classes, the more so with more images, and this offsets that.
    It does so less for a class that is probably absent from the domain too: one that was rare in
    training, one that the user left out while giving many others, or any in another crop.
    """
    log_frequencies = rule.compute_log_frequencies()
    known_counts = counts[: len(log_frequencies)]
    bias = np.maximum(0, _MAX_ABSENT_CLASS_BIAS + log_frequencies - log_frequencies.max())
    known_class_count = int(np.count_nonzero(known_counts))
    bias *= min(1, counts[counts > 0].mean() / 10) * 2 / max(2, known_class_count)
    bias = np.where(known_counts > 0, 0, bias - _OTHER_CROP_PENALTY * other_crop_score)
    return np.pad(bias, (0, len(counts) - len(bias)))


def _fit_condition_thresholds(
    rule: DecisionRule, support: Exemplars, schema: ClassSchema
) -> FloatArray:
    """Stop the network's conditions from flagging what is usual for a class in these images."""
    thresholds = np.zeros((len(schema.classes), len(CONDITIONS)))
    network_labels = set().union(*rule.network_schema.classes, schema.healthy_labels)
    for target, labels in enumerate(schema.classes):
        probabilities = support.outputs.condition_probabilities[support.targets == target]
        if len(probabilities) >= MIN_CLASS_LEAF_COUNT:
            thresholds[target] = np.quantile(probabilities, _CONDITION_QUANTILE, 0, method="lower")
        if not network_labels.issuperset(labels):  # a new disease is unknown to the network
            thresholds[target, CONDITIONS.index("unknown_damage")] = 1
    return thresholds


def _fit_binary_regression(
    features: FloatArray, is_positive: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """Return the weight (features × 1) and bias of the log odds of `is_positive`."""
    weight, bias = _fit_softmax_regression(
        features,
        targets=is_positive.astype(int),
        sample_weights=np.ones(len(features)),
        offsets=np.zeros((len(features), 2)),
        membership=np.array([[0.0], [1.0]]),
        weight_decay=_BINARY_WEIGHT_DECAY,
    )
    return weight[:, 1:], bias[1:]


def _fit_softmax_regression(
    features: FloatArray,
    targets: IntArray,
    sample_weights: FloatArray,
    offsets: FloatArray,
    membership: FloatArray,
    weight_decay: float,
) -> tuple[FloatArray, FloatArray]:
    """Return the weight and bias, by class, that best correct the logits `offsets`.

    `membership` is classes × parts: a class's weight is the sum of its parts' weights.
    """
    inputs = np.column_stack([features, np.full(len(features), _INTERCEPT_FEATURE)])
    inputs = inputs.astype(np.float32)
    weighted_targets = np.eye(len(membership))[targets] * sample_weights[:, None]

    def compute_loss(parameters: FloatArray) -> tuple[float, FloatArray]:
        weight = parameters.reshape(inputs.shape[1], -1).astype(np.float32)
        log_probabilities = log_softmax(offsets + inputs @ weight @ membership.T, axis=1)
        errors = np.exp(log_probabilities) * sample_weights[:, None] - weighted_targets
        gradient = inputs.T @ (errors @ membership).astype(np.float32)
        penalty = weight_decay / 2 * np.square(parameters).sum()
        loss = penalty - np.sum(weighted_targets * log_probabilities)
        return float(loss), gradient.ravel() + weight_decay * parameters

    start = np.zeros(inputs.shape[1] * membership.shape[1])
    options = {"maxiter": _MAX_ITERATIONS, "maxcor": 5, "ftol": 1e-5}
    solution = minimize(compute_loss, start, jac=True, method="L-BFGS-B", options=options).x
    weight = solution.reshape(inputs.shape[1], -1) @ membership.T
    return weight[:-1], weight[-1] * _INTERCEPT_FEATURE
