"""Distillation of a teacher's class probabilities and features into a student."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from leafscout.diagnosis.model import Model
from leafscout.errors import TrainingError
from leafscout.images import map_in_order
from leafscout.progress import track_progress
from leafscout.training.data import TrainingData
from leafscout.training.recipe import Recipe, load_recipe

_ARCHITECTURE_KEYS = {"backbone", "options", "shared_label_logits"}
_RIDGE_PENALTY = 0.01


def load_teacher_recipe(student: Recipe) -> Recipe:
    """Load the recipe that `student.distillation` names, set to the student's images and seed."""
    assert student.distillation is not None
    shared = student.model_dump(include={"seed", "input_size", "distant_labels"})
    teacher = load_recipe(student.distillation.teacher).apply_changes(
        {"distillation": None, **shared}
    )
    if student.distillation.inherit_weights and not student.members:
        architecture = student.network.model_dump(include=_ARCHITECTURE_KEYS)
        return teacher.model_copy(
            update={"network": teacher.network.model_copy(update=architecture)}
        )
    return teacher


def predict_soft_targets(teacher: Model, data: TrainingData) -> Tensor:
    """Return a model file's logits for each unaugmented training image, in `data.classes` order."""
    if missing := [" ".join(c) for c in data.classes if c not in teacher.info.classes]:
        raise TrainingError(f"the teacher {teacher.path} lacks the classes {', '.join(missing)}")
    columns = [teacher.info.classes.index(labels) for labels in data.classes]
    is_same_size = teacher.info.input_size == data.pixels.shape[1]

    def predict_row(row: int) -> Tensor:
        result = teacher.examine(data.pixels[row] if is_same_size else data.samples[row].path)
        if result.probabilities is None:
            raise TrainingError(f"{data.samples[row].path}: {result.record.error}")
        return torch.from_numpy(result.probabilities[columns])

    rows = [*data.rows["train"], *data.distant_rows]
    results = track_progress(map_in_order(predict_row, rows), "Running the teacher", len(rows))
    return torch.stack(list(results)).clamp(min=1e-12).log()


def forward_with_features(network: nn.Module, images: Tensor) -> tuple[Tensor, Tensor]:
    """Return the logits and the backbone's feature map. A hook reaches it inside DDP too."""
    features: list[Tensor] = []
    backbone = next(m for name, m in network.named_modules() if name.endswith("backbone"))
    with backbone.register_forward_hook(lambda _, __, output: features.append(output)):
        return network(images), features[0]


def compute_logit_losses(
    logits: Tensor, teacher_logits: Tensor, temperature: float, has_gate: bool
) -> Tensor:
    """Return the softened KL divergence (Hinton et al. 2015) for each image.

    With `has_gate`, the apple classes are matched on other plants' leaves as well, where the
    teacher's closest disease tells the student what matters in an unfamiliar image.
    """

    def compute_log_probabilities(values: Tensor) -> Tensor:
        if not has_gate:
            return (values / temperature).log_softmax(1)
        gate = torch.stack([values[:, :-1].logsumexp(1), values[:, -1]], 1)
        return torch.cat(
            [(part / temperature).log_softmax(1) for part in (values[:, :-1], gate)], 1
        )

    student, teacher = map(compute_log_probabilities, (logits, teacher_logits))
    divergences = functional.kl_div(student, teacher, reduction="none", log_target=True)
    return divergences.sum(1) * temperature**2  # keeps the gradient's scale


def compute_feature_losses(features: Tensor, teacher_features: Tensor) -> Tensor:
    """Return the fraction of the teacher's feature variance that the student fails to predict.

    The linear map between the two is fitted to each batch by ridge regression, so the student
    needs no extra parameters.
    """
    pooled = functional.adaptive_avg_pool2d(teacher_features.float(), features.shape[-1])
    inputs, targets = (x.float().permute(0, 2, 3, 1).flatten(0, 2) for x in (features, pooled))
    inputs, targets = inputs - inputs.mean(0), targets - targets.mean(0)
    targets = targets / targets.square().mean().sqrt()
    with torch.no_grad():
        covariance = inputs.T @ inputs
        covariance.diagonal().add_(_RIDGE_PENALTY * covariance.diagonal().mean() + 1e-6)
        projection = torch.linalg.solve_ex(covariance, inputs.T @ targets).result
    return (inputs @ projection - targets).square().view(len(features), -1).mean(1)
