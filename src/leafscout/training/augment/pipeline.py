"""The augmentation of a classifier's batches, as a list of named steps."""

from functools import partial

import torch
from torch import Tensor

from leafscout.training.augment import compositing, damage, geometry, photometric
from leafscout.training.augment.batch import ANY_APPLE_CLASS, Batch
from leafscout.training.augment.distractors import add_text_overlay
from leafscout.training.augment.image_pool import ImagePool
from leafscout.training.augment.random_sampling import (
    apply_at,
    apply_randomly,
    sample_indices,
    sample_symmetric_uniform,
    sample_uniform,
)
from leafscout.training.augment.synthetic_backgrounds import paste_leaves
from leafscout.training.hardware import copy_to_device
from leafscout.training.recipe import Augment

_CLOSE_UP_EXTENT = (0.22, 0.65)
_SHEET_GRIDS = ((1, 2), (1, 3), (2, 2), (2, 3), (3, 3), (3, 4))


class AugmentationPipeline:
    def __init__(self, pool: ImagePool, settings: Augment) -> None:
        self._pool, self._settings = pool, settings

    def make_batch(self, items: Tensor, size: int) -> Batch:
        """Return a random view of each of `items`, whose `layers` are N × 3 × `size` × `size`."""
        settings = self._settings
        batch = self._pool.load_batch(items)
        is_varied = torch.rand(len(items)) >= settings.flip_only_probability
        batch.is_edited = ~is_varied
        if self._pool.has_masks:
            self._add_unknown_damage(batch)
            self._transplant_lesions(batch)
            self._darken_lesions(batch)
            self._recolour_leaves(batch, is_varied)
        content_extents = geometry.sample_letterbox(batch.layers, settings.letterbox_probability)
        self._warp_images(batch, is_varied, content_extents, size)
        if self._pool.has_masks:
            self._replace_backgrounds(batch, is_varied)
        batch.layers = batch.layers[:, :3].contiguous()
        varied = is_varied.nonzero()[:, 0]
        vary = partial(self._vary_appearance, content_extents[copy_to_device(varied)])
        apply_at(batch.layers, varied, vary)
        return batch

    def _add_unknown_damage(self, batch: Batch) -> None:
        is_eligible = batch.has_mask & self._pool.is_healthy[batch.items]
        indices = batch.select_for_edit(is_eligible, self._settings.unknown_damage_probability)
        batch.transform_leaves(indices, damage.add_unknown_damage)
        _mark_unknown_damage(batch, indices)

    def _transplant_lesions(self, batch: Batch) -> None:
        """Give a leaf a disease from another source, a second disease, or another plant's."""
        pool = self._pool
        is_eligible = batch.has_mask & pool.has_one_label[batch.items]
        indices = batch.select_for_edit(is_eligible, self._settings.lesion_transplant_probability)
        if not len(indices):
            return
        recipients, donors = batch.items[indices], pool.sample_donors(len(indices))
        transplant = partial(
            compositing.transplant_lesions,
            own_lesions=pool.get_lesion_positions(recipients),
            donors=pool.load_layers(donors),
            donor_lesions=pool.get_lesion_positions(donors),
        )
        batch.transform_leaves(indices, transplant)
        batch.targets[indices] = pool.merge_classes(recipients, donors)
        has_ood_lesion = pool.health_targets[donors] == 0
        batch.set_condition("unknown_damage", indices[has_ood_lesion], torch.nan)
        _mark_unknown_damage(batch, indices[has_ood_lesion & pool.is_healthy[recipients]])

    def _darken_lesions(self, batch: Batch) -> None:
        is_eligible = batch.has_mask & self._pool.is_scab[batch.items] & ~batch.is_edited
        indices = sample_indices(is_eligible, self._settings.scab_darkening_probability)
        batch.transform_leaves(indices, damage.darken_lesions)
        batch.set_condition("unknown_damage", indices, torch.nan)

    def _recolour_leaves(self, batch: Batch, is_varied: Tensor) -> None:
        probability = self._settings.leaf_recolouring_probability
        is_diseased = batch.has_mask & self._pool.is_diseased[batch.items]
        yellowed = sample_indices(is_diseased & ~batch.is_edited, probability)
        batch.transform_leaves(yellowed, damage.recolour_yellow)
        batch.set_condition("unknown_damage", yellowed, torch.nan)
        is_green = batch.has_mask & is_varied & (batch.targets != ANY_APPLE_CLASS)
        is_green[yellowed] = False
        batch.transform_leaves(sample_indices(is_green, probability), damage.recolour_green)

    def _warp_images(
        self, batch: Batch, is_varied: Tensor, content_extents: Tensor, size: int
    ) -> None:
        """Compose every geometric change into one view, so that an image is resampled once."""
        settings, layers, pool = self._settings, batch.layers, self._pool
        views = geometry.sample_view(layers, settings)
        if settings.letterbox_probability:
            letterbox = geometry.make_frame(torch.zeros_like(content_extents), 1 / content_extents)
            views = geometry.find_content_frame(layers) @ views @ letterbox
        flips = Augment(flips=settings.flips, quarter_turns=settings.quarter_turns)
        flip_views = geometry.sample_view(layers, flips)
        views = views.where(copy_to_device(is_varied)[:, None, None], flip_views)
        # Another plant's close-ups are needed too, or a close-up would imply an apple leaf.
        is_eligible = (pool.has_one_label | pool.is_ood)[batch.items]
        if len(indices := batch.select_for_edit(is_eligible, settings.close_up_probability)):
            lesions = pool.get_lesion_positions(batch.items[indices])
            extents = sample_uniform(lesions, *_CLOSE_UP_EXTENT, 1).expand(-1, 2)
            centres = lesions + extents * sample_symmetric_uniform(lesions, 0, 0.4, 2)
            frames = geometry.make_frame(centres.clamp(extents - 1, 1 - extents), extents)
            device_indices = copy_to_device(indices)
            views[device_indices] = frames @ flip_views[device_indices]
            batch.has_mask[indices] = False
            batch.health_targets[indices[batch.health_targets[indices] == 0]] = torch.nan
        batch.layers = geometry.warp_images(layers, views, size)
        if pool.has_masks:  # reflected padding shows pieces of the leaf, which the mask omits
            batch.layers[:, 3:] = geometry.warp_images(layers[:, 3:], views, size, "zeros")

    def _replace_backgrounds(self, batch: Batch, is_varied: Tensor) -> None:
        settings, pool = self._settings, self._pool
        probability = (
            settings.background_replacement_probability + settings.black_background_probability
        )
        is_replaced = batch.has_mask & is_varied & (torch.rand(len(is_varied)) < probability)
        is_apple = batch.has_mask & ~pool.is_ood[batch.items]
        sheets = batch.select_for_edit(is_apple, settings.sheet_probability)
        small_leaves = batch.select_for_edit(is_apple, settings.small_leaf_probability)
        fruit = batch.select_for_edit(pool.is_ood[batch.items], settings.no_leaf_probability)
        shoots = batch.select_for_edit(is_replaced, settings.multi_leaf_probability)
        is_replaced[torch.cat([sheets, small_leaves, fruit])] = True
        apply_at(batch.layers, sheets, self._compose_sheets)
        apply_at(batch.layers, small_leaves, compositing.shrink_leaf)
        apply_at(batch.layers, fruit, torch.zeros_like)
        apply_at(batch.layers, shoots, compositing.compose_shoot)
        batch.targets[torch.cat([sheets, small_leaves])] = ANY_APPLE_CLASS
        batch.health_targets[fruit] = torch.nan
        batch.set_condition("multiple_leaves", sheets, 1)
        batch.set_condition("multiple_leaves", shoots, torch.nan)
        batch.set_condition("leaf_too_small", small_leaves, 1)
        batch.set_condition("unknown_damage", fruit, torch.nan)

        def paste_on_backgrounds(leaves: Tensor, masks: Tensor) -> Tensor:
            backgrounds = pool.sample_backgrounds(leaves, batch.items[is_replaced])
            return paste_leaves(leaves, masks, compositing.vary_backgrounds(backgrounds, settings))

        batch.transform_leaves(is_replaced.nonzero()[:, 0], paste_on_backgrounds)
        batch.transform_leaves(fruit, lambda images, _: compositing.add_large_fruit(images))

    def _compose_sheets(self, cutouts: Tensor) -> Tensor:
        row_count, column_count = _SHEET_GRIDS[int(torch.randint(len(_SHEET_GRIDS), ()))]
        items = self._pool.sample_sheet_leaves(len(cutouts) * row_count * column_count)
        leaves = self._pool.load_layers(items)
        return compositing.compose_sheet(leaves, row_count, column_count, cutouts.shape[-1])

    def _vary_appearance(self, content_extents: Tensor, images: Tensor) -> Tensor:
        settings = self._settings
        apply_randomly(images, settings.text_overlay_probability, add_text_overlay)
        apply_randomly(images, settings.tone_randomization_probability, photometric.randomize_tone)
        images = photometric.vary_detail(photometric.vary_colour(images, settings), settings)
        if settings.letterbox_probability:
            return geometry.paint_letterbox(images, content_extents)
        return images


def _mark_unknown_damage(batch: Batch, indices: Tensor) -> None:
    batch.targets[indices] = ANY_APPLE_CLASS
    batch.health_targets[indices] = 0
    batch.set_condition("unknown_damage", indices, 1)
