"""The training images that a sampler's items refer to, with what augmentation knows about each."""

import numpy as np
import torch
from torch import Tensor

from leafscout.diagnosis.record import COMPLEX, NOT_APPLE_LEAF
from leafscout.images import Pixels
from leafscout.training.augment import geometry
from leafscout.training.augment.batch import ANY_APPLE_CLASS, Batch
from leafscout.training.augment.model_labels import find_leaf_masks, find_lesion_positions
from leafscout.training.augment.photometric import reduce_resolution
from leafscout.training.augment.random_sampling import apply_at, apply_randomly
from leafscout.training.augment.synthetic_backgrounds import sample_surfaces
from leafscout.training.data import TrainingData
from leafscout.training.hardware import copy_to_device, get_device
from leafscout.training.recipe import Augment, Recipe
from leafscout.training.sampling import compute_balancing_weights

_BACKGROUND_VIEW = Augment(crop_area=(0.3, 1), shift=1, flips=True, quarter_turns=True)
_SURFACE_PROBABILITY = 0.45
_MAX_GPU_MEMORY_FRACTION = 0.25
_HEALTH_TARGETS = {"healthy": 1.0, "damaged": 0.0, None: torch.nan}


class PixelStore:
    """Rows of N × H × W × C pixels. They are held on the GPU if there is one with room."""

    def __init__(self, pixels: Pixels) -> None:
        self._pixels = pixels
        self._on_device: Tensor | None = None
        is_cuda = get_device().type == "cuda"
        if is_cuda and pixels.nbytes < _MAX_GPU_MEMORY_FRACTION * torch.cuda.mem_get_info()[0]:
            self._on_device = torch.tensor(pixels, device=get_device())

    def load_images(self, rows: Tensor) -> Tensor:
        """Return N × C × H × W values in [0, 1] on the device."""
        if self._on_device is None:
            pixels = copy_to_device(torch.from_numpy(self._pixels[rows.numpy()]))
        else:
            pixels = self._on_device[copy_to_device(rows)]
        return pixels.permute(0, 3, 1, 2).contiguous().float().div_(255)


class ImagePool:
    """Items are the training split, followed by the distant images. Attributes are by item."""

    def __init__(self, data: TrainingData, recipe: Recipe) -> None:
        settings = recipe.augment
        rows = [*data.rows["train"], *data.distant_rows]
        self.samples = [data.samples[row] for row in rows]
        self.store = PixelStore(data.pixels)
        self._rows, self._data = torch.tensor(rows), data
        self._condition_names = recipe.condition_names
        self._blur_probability = settings.background_blur_probability
        distant_targets = torch.full((len(data.distant_rows),), ANY_APPLE_CLASS)
        self.targets = torch.cat([data.get_targets("train"), distant_targets])

        labels = [sample.labels for sample in self.samples]
        self._is_distant = self.targets == ANY_APPLE_CLASS
        self.is_healthy = torch.tensor([data.is_healthy_class(names) for names in labels])
        self.is_ood = torch.tensor([names == (NOT_APPLE_LEAF,) for names in labels])
        is_apple = ~(self.is_ood | self._is_distant)
        self.is_diseased = is_apple & ~self.is_healthy
        self.is_scab = torch.tensor([names == ("scab",) for names in labels])
        # A part of a leaf with several diseases may show only one of them.
        self.has_one_label = is_apple & torch.tensor(
            [len(names) == 1 and COMPLEX not in names for names in labels]
        )
        conditions = torch.tensor([_HEALTH_TARGETS[s.leaf_condition] for s in self.samples])
        self.health_targets = conditions.where(self.is_ood, torch.nan)

        self.has_masks = settings.needs_masks
        self._has_mask = torch.zeros(len(rows), dtype=torch.bool)
        if self.has_masks:
            masks = find_leaf_masks(data, rows)
            self._masks = PixelStore(masks[..., np.newaxis])
            self._has_mask = torch.from_numpy(masks[:, ::4, ::4].any((1, 2))) & ~self._is_distant
        if settings.close_up_probability or settings.lesion_transplant_probability:
            self._lesion_positions = torch.tensor(find_lesion_positions(data, rows))
        # Only images without an apple disease may be the background of another leaf.
        self._background_weights = torch.stack(
            [group / group.sum().clamp(min=1) for group in (self.is_healthy, self.is_ood)]
        ).sum(0)
        self._sheet_weights = (is_apple & self._has_mask) * (1.0 + 3 * self.is_healthy)
        # Healthy donors show that a seam as such is no lesion.
        is_donor = self._has_mask & (self.has_one_label | ~self.health_targets.isnan())
        keys = [(s.labels, s.source, s.leaf_condition) for s in self.samples]
        self._donor_weights = (
            is_donor * compute_balancing_weights(keys, 0.5) * (1.0 + self.is_healthy)
        )

    def load_layers(self, items: Tensor) -> Tensor:
        images = self.store.load_images(self._rows[items])
        return torch.cat([images, self._masks.load_images(items)], 1) if self.has_masks else images

    def load_batch(self, items: Tensor) -> Batch:
        is_distant, health_targets = self._is_distant[items], self.health_targets[items]
        # Where another plant or a whole tree leaves a condition open, its target is NaN.
        is_apple = ~(is_distant | self.is_ood[items])
        zeros = torch.zeros(len(items))
        conditions = {
            "unknown_damage": zeros.where(is_apple | (health_targets == 1), torch.nan),
            "multiple_leaves": zeros.where(is_apple, torch.nan),
            "leaf_too_small": is_distant.float(),
        }
        return Batch(
            layers=self.load_layers(items),
            items=items,
            targets=self.targets[items],
            health_targets=health_targets,
            condition_targets={name: conditions[name] for name in self._condition_names},
            has_mask=self._has_mask[items],
            is_edited=zeros.bool(),
        )

    def get_lesion_positions(self, items: Tensor) -> Tensor:
        return copy_to_device(self._lesion_positions[items])

    def sample_donors(self, count: int) -> Tensor:
        return self._donor_weights.multinomial(count, replacement=True)

    def sample_sheet_leaves(self, count: int) -> Tensor:
        return self._sheet_weights.multinomial(count, replacement=True)

    def merge_classes(self, recipients: Tensor, donors: Tensor) -> Tensor:
        """Return the class of each of `recipients` once it also has its donor's disease."""
        targets = []
        for pair in torch.stack([recipients, donors], 1).tolist():
            labels = {label for item in pair for label in self.samples[item].labels}
            diseases = tuple(sorted(labels - {*self._data.healthy_labels, NOT_APPLE_LEAF}))
            targets.append(self._data.classes.index(diseases or self.samples[pair[0]].labels))
        return torch.tensor(targets)

    def sample_backgrounds(self, leaves: Tensor, items: Tensor) -> Tensor:
        if not self._background_weights.any():
            return sample_surfaces(leaves)
        selected = self._background_weights.multinomial(len(leaves), replacement=True)
        images = self.store.load_images(self._rows[selected])
        view = geometry.find_content_frame(images) @ geometry.sample_view(images, _BACKGROUND_VIEW)
        images = geometry.warp_images(images, view, leaves.shape[-1])
        # A sharp apple leaf behind another plant's leaf would make it an apple image.
        is_blurred = self.is_healthy[selected] & self.is_ood[items]
        is_blurred |= torch.rand(len(items)) < self._blur_probability
        resolution = int(torch.randint(12, 40, ()))
        apply_at(images, is_blurred.nonzero()[:, 0], lambda x: reduce_resolution(x, resolution))
        apply_randomly(images, _SURFACE_PROBABILITY, sample_surfaces)
        return images
