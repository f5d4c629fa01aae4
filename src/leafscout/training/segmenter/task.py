"""The segmenter's `Task` for the training loop: its batches, losses and validation."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from leafscout.diagnosis.record import HEALTHY
from leafscout.nets.unet import ENCODER_STRIDE
from leafscout.training.augment import photometric
from leafscout.training.hardware import get_device, use_mixed_precision
from leafscout.training.recipe import Recipe
from leafscout.training.sampling import Sampler, compute_balancing_weights
from leafscout.training.segmenter.data import SegmenterData
from leafscout.training.segmenter.losses import (
    LESIONS,
    MAP_COUNT,
    SUBJECT,
    Targets,
    build_targets,
    compute_scene_losses,
)
from leafscout.training.segmenter.patch_classifier import PatchClassifier
from leafscout.training.segmenter.pseudo_labels import DIFFUSE_LABEL, get_priors, make_pseudo_labels
from leafscout.training.segmenter.scenes import (
    LeafBank,
    Scenes,
    generate_crops,
    generate_sheets,
    generate_shoots,
    generate_views,
    warp_layers,
)

SCENES_PER_EPOCH = 6400
_PSEUDO_LABEL_START = 0.15  # of the epochs
_PSEUDO_LABELS_PER_SCENE = 0.3
_PATCH_STEPS_PER_SCENE = 0.2
_MAX_PATCH_IMAGES = 1500  # of each class
_LARGE_SEVERITY = 0.15
_COARSE_PROBABILITY = 0.2
_MAX_WEAK_VALIDATION_COUNT = 384
_INFERENCE_BATCH_SIZE = 64
_MAX_HEALTHY_SEVERITY = 0.005


class SegmentationTask:
    """Scenes are generated, so the sampler's items only set their number."""

    def __init__(self, data: SegmenterData, recipe: Recipe, scenes_per_epoch: int) -> None:
        self._patch_classifier: PatchClassifier | None = None
        self._patch_step_count = round(scenes_per_epoch * _PATCH_STEPS_PER_SCENE)
        self.sampler = Sampler(torch.ones(scenes_per_epoch, dtype=torch.float64))
        self._data, self._recipe = data, recipe
        self._pseudo_label_count = round(scenes_per_epoch * _PSEUDO_LABELS_PER_SCENE)
        layers = torch.from_numpy(data.train.annotated).to(get_device())
        # Images without a leaf are easy, and large lesions are rare but cause most of the error.
        leaf_areas, lesion_areas = layers[..., 3:5].sum((1, 2)).unbind(1)
        severities = lesion_areas / leaf_areas.clamp(min=1)
        weights = torch.where(
            leaf_areas > 0, 1 + 2 * (severities / _LARGE_SEVERITY).clamp(max=1), 0.2
        )
        self._annotated = self._bank = LeafBank(layers, weights / weights.sum())
        self._bank_epoch = -1

    def compute_losses(self, network: nn.Module, items: Tensor, epoch: int) -> Tensor:
        images, targets = self._generate_batch(network, len(items), epoch)
        return compute_scene_losses(_predict_logits(network, images), targets)

    @torch.no_grad()
    def _generate_batch(self, network: nn.Module, count: int, epoch: int) -> tuple[Tensor, Targets]:
        size = self._recipe.get_train_size(epoch)
        if epoch != self._bank_epoch and epoch >= _PSEUDO_LABEL_START * self._recipe.epochs:
            self._bank, self._bank_epoch = self._add_pseudo_labels(network, size), epoch
        composite_count, shoot_count = max(1, count // 5), count // 16
        view_count = count - 2 * composite_count - shoot_count
        counts = {
            generate_crops: composite_count,
            generate_views: view_count,
            generate_sheets: composite_count,
            generate_shoots: shoot_count,
        }
        parts = [generate(self._bank, n, size) for generate, n in counts.items() if n]
        scenes = Scenes(*map(torch.cat, zip(*parts, strict=True)))
        settings = self._recipe.augment
        images = photometric.vary_detail(photometric.vary_colour(scenes.images, settings), settings)
        is_one_leaf = torch.arange(count, device=images.device) < composite_count + view_count
        if get_coarse_size(size) and torch.rand(()) < _COARSE_PROBABILITY:
            images = functional.avg_pool2d(images, 2)
        return images, build_targets(scenes, is_one_leaf)

    @torch.no_grad()
    def validate_network(self, network: nn.Module) -> dict[str, float]:
        """IoU on crops of the annotated leaves, and agreement with the labels of the others."""
        layers = torch.from_numpy(self._data.val.annotated).to(get_device())
        bank = LeafBank(layers, torch.ones(len(layers)))
        counts = torch.zeros(2, 2, device=layers.device)
        for indices in bank.has_leaf.nonzero()[:, 0].split(_INFERENCE_BATCH_SIZE):
            matrices = torch.diag_embed(bank.radii[indices] * 1.25)
            crops = warp_layers(
                bank.get_layers(indices),
                matrices,
                bank.centres[indices],
                layers.shape[1],
                "bicubic",
            )
            predicted = _predict_logits(network, crops[:, :3])[:, [SUBJECT, LESIONS]] > 0
            predicted[:, 1] &= predicted[:, 0] & (crops[:, 5] > 0.5)
            true = crops[:, 3:5] > 0.5
            counts += torch.stack([predicted & true, predicted | true]).sum((1, 3, 4))
        leaf_iou, lesion_iou = (counts[0] / counts[1].clamp(min=1)).tolist()
        metrics = {"val_leaf_iou": leaf_iou, "val_lesion_iou": lesion_iou}
        if self._data.val.weak_indices:
            metrics["val_label_agreement"] = self._compute_label_agreement(network)
        return metrics | {"score": sum(metrics.values())}

    def _compute_label_agreement(self, network: nn.Module) -> float:
        """The fraction of images with a lesion if diseased, and with almost none if healthy."""
        indices = self._data.val.weak_indices
        indices = indices[:: -(-len(indices) // _MAX_WEAK_VALIDATION_COUNT)]
        severities: list[float] = []
        for _, images in self._iterate_batches(indices):
            leaves, lesions = (_predict_logits(network, images)[:, [SUBJECT, LESIONS]] > 0).unbind(
                1
            )
            severities += ((leaves & lesions).sum((1, 2)) / (leaves.sum((1, 2)) + 1)).tolist()
        agreements = [
            severity <= _MAX_HEALTHY_SEVERITY
            if self._data.samples[index].labels == (HEALTHY,)
            else severity > 0
            for index, severity in zip(indices, severities, strict=True)
        ]
        return sum(agreements) / len(agreements)

    @torch.no_grad()
    def _add_pseudo_labels(self, network: nn.Module, size: int) -> LeafBank:
        """Label a new sample of the images without a mask. It gets half of the bank's weight."""
        samples, candidates = self._data.samples, self._data.train.weak_indices
        if not candidates:
            return self._annotated
        balance = compute_balancing_weights([samples[index].labels for index in candidates], 0.3)
        draws = balance.multinomial(min(self._pseudo_label_count, len(candidates))).tolist()
        training_modes = {module: module.training for module in network.modules()}
        network.eval()
        self._patch_classifier = self._patch_classifier or self._fit_patch_classifier(network)
        layers, weights = [self._annotated.layers], []
        for indices, images in self._iterate_batches(sorted(candidates[draw] for draw in draws)):
            inputs = functional.interpolate(images, size, mode="bilinear", antialias=True)
            rotated = _predict_logits(network, inputs.flip(2, 3)).flip(2, 3)
            logits = torch.cat([_predict_logits(network, inputs), rotated], 1)
            logits = functional.interpolate(logits, images.shape[2:], mode="bilinear")
            logits = logits.unflatten(1, (2, MAP_COUNT))
            batch_layers, batch_weights = make_pseudo_labels(
                images,
                logits[:, :, SUBJECT].sigmoid(),
                logits[:, :, LESIONS].mean(1, keepdim=True),
                self._patch_classifier(images) if self._patch_classifier else None,
                get_priors([samples[index].labels for index in indices]).to(images.device),
            )
            layers.append((batch_layers * 255).round().byte().permute(0, 2, 3, 1))
            weights.append(batch_weights)
        for module, is_training in training_modes.items():
            module.training = is_training
        weak_weights = functional.normalize(torch.cat(weights), 1, 0)
        return LeafBank(torch.cat(layers), torch.cat([self._annotated.weights, weak_weights]))

    def _fit_patch_classifier(self, network: nn.Module) -> PatchClassifier | None:
        """Return None unless the images without a mask include healthy and diffuse examples."""
        samples, candidates = self._data.samples, self._data.train.weak_indices
        shuffled = [candidates[draw] for draw in torch.randperm(len(candidates)).tolist()]
        diseased, healthy = (
            [index for index in shuffled if samples[index].labels == (label,)][:_MAX_PATCH_IMAGES]
            for label in (DIFFUSE_LABEL, HEALTHY)
        )
        if not (diseased and healthy):
            return None
        layers = []
        for _, images in self._iterate_batches(diseased + healthy):
            leaves = _predict_logits(network, images)[:, SUBJECT, None] > 0
            layers.append((torch.cat([images, leaves], 1) * 255).round().byte())
        is_diseased = torch.arange(len(diseased + healthy), device=get_device()) < len(diseased)
        classifier = PatchClassifier(self._recipe.network.pretrained).to(get_device())
        classifier.fit_head(torch.cat(layers), is_diseased, self._patch_step_count)
        return classifier

    def _iterate_batches(self, indices: Sequence[int]) -> Iterator[tuple[list[int], Tensor]]:
        for start in range(0, len(indices), _INFERENCE_BATCH_SIZE):
            batch = list(indices[start : start + _INFERENCE_BATCH_SIZE])
            pixels = torch.from_numpy(self._data.pixels[batch]).to(get_device())
            yield batch, pixels.permute(0, 3, 1, 2) / 255


def get_coarse_size(input_size: int) -> int | None:
    """Return half of `input_size`, if that is a multiple of the encoder's stride."""
    return None if input_size % (2 * ENCODER_STRIDE) else input_size // 2


def _predict_logits(network: nn.Module, images: Tensor) -> Tensor:
    with use_mixed_precision():
        return network(images.contiguous(memory_format=torch.channels_last))
