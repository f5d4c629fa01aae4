from pathlib import Path

import numpy as np
import pytest
import torch

from leafscout.datasets.sample import Sample
from leafscout.training.augment import image_pool
from leafscout.training.augment.batch import ANY_APPLE_CLASS
from leafscout.training.augment.pipeline import AugmentationPipeline
from leafscout.training.classification import ClassificationTask
from leafscout.training.data import TrainingData
from leafscout.training.distillation import compute_feature_losses
from leafscout.training.networks import build_classifier
from leafscout.training.recipe import Recipe, load_recipe

SIZE = 64
LEAF = np.s_[..., 12:52, 12:52]
LESION = np.s_[16:24, 40:48]
LESION_POSITION = (0.375, -0.375)
LESION_COLOURS = {"rust": (255, 120, 0), "scab": (0, 0, 0)}
LABELS = ("healthy", "rust", "scab", "not_apple_leaf", "canopy")


@pytest.fixture(autouse=True)
def _use_known_annotations(monkeypatch):
    torch.manual_seed(0)
    mask = np.zeros((SIZE, SIZE), np.uint8)
    mask[LEAF] = 255
    monkeypatch.setattr(image_pool, "find_leaf_masks", lambda _, rows: np.stack([mask] * len(rows)))
    monkeypatch.setattr(
        image_pool,
        "find_lesion_positions",
        lambda _, rows: np.float32([LESION_POSITION] * len(rows)),
    )


def make_data(recipe, pixels=None):
    """One image for each of `LABELS`: a green square on grey, with a lesion if it is diseased."""
    if pixels is None:
        pixels = np.full((len(LABELS), SIZE, SIZE, 3), 128, np.uint8)
        pixels[:, 12:52, 12:52] = (50, 150, 50)
        for label, colour in LESION_COLOURS.items():
            pixels[LABELS.index(label)][LESION] = colour
    samples = [Sample(Path(label), (label,), source=label) for label in LABELS]
    rows = {"train": list(range(len(LABELS))), "val": [0, 1], "test": []}
    return TrainingData(samples, pixels, rows, 0).apply_recipe(recipe)


def make_batch(label, count=32, pixels=None, **settings):
    """Return a batch of views of one image, that image, and the classes."""
    recipe = Recipe(augment=settings, distant_labels=("canopy",))
    data = make_data(recipe, pixels)
    pool = image_pool.ImagePool(data, recipe)
    items = torch.full((count,), LABELS.index(label))
    batch = AugmentationPipeline(pool, recipe.augment).make_batch(items, SIZE)
    return batch, pool.load_layers(items)[:, :3], data.classes


@pytest.mark.parametrize(("name", "provided_labels"), [("normal", []), ("sprayed", ["sprayed"])])
def test_a_healthy_class_under_another_name_is_not_a_disease(name, provided_labels):
    recipe = Recipe(
        augment={"lesion_transplant_probability": 1}, export={"healthy_labels": provided_labels}
    )
    samples = [Sample(Path(label), (label,)) for label in (name, "rust", "scab")]
    pixels = np.zeros((3, SIZE, SIZE, 3), np.uint8)
    data = TrainingData(samples, pixels, {"train": [0, 1, 2]}, 0).apply_recipe(recipe)
    assert set(data.classes) == {(name,), ("rust",), ("scab",), ("rust", "scab")}
    pool = image_pool.ImagePool(data, recipe)
    assert pool.is_diseased.tolist() == [False, True, True]
    targets = pool.merge_classes(torch.tensor([0, 0]), torch.tensor([0, 1]))
    assert [data.classes[target] for target in targets] == [(name,), ("rust",)]


def make_noise():
    return np.random.default_rng(0).integers(256, size=(len(LABELS), SIZE, SIZE, 3), dtype=np.uint8)


def test_the_default_settings_change_nothing():
    batch, images, _ = make_batch("rust", pixels=make_noise())
    torch.testing.assert_close(batch.layers, images, atol=1e-4, rtol=0)


def test_flips_and_turns_reach_all_eight_orientations_without_loss():
    batch, images, _ = make_batch("rust", 100, make_noise(), flips=True, quarter_turns=True)
    assert len(batch.layers[:, :, 0, 0].mul(255).round().unique(dim=0)) == 4
    assert len(batch.layers[:, :, 0, 1].mul(255).round().unique(dim=0)) == 8
    torch.testing.assert_close(batch.layers.sum((2, 3)), images.sum((2, 3)))


def test_the_letterbox_of_the_source_image_is_removed():
    pixels = np.full((len(LABELS), SIZE, SIZE, 3), 128, np.uint8)
    pixels[:, :, :10] = pixels[:, :, -6:] = 0
    batch, *_ = make_batch("rust", pixels=pixels, letterbox_probability=1e-9)
    assert batch.layers[..., 1:-1].min() > 0.45


@pytest.mark.parametrize(
    "settings",
    [
        {"black_background_probability": 1},
        {"background_replacement_probability": 1, "distractor_probability": 1},
    ],
)
def test_a_new_background_leaves_the_leaf_unchanged(settings):
    batch, images, _ = make_batch("rust", **settings)
    torch.testing.assert_close(batch.layers[LEAF], images[LEAF], atol=1e-4, rtol=0)
    assert (batch.layers - images).abs().mean() > 0.05


def test_a_shoot_shows_only_copies_of_its_own_leaf():
    settings = {"black_background_probability": 1, "multi_leaf_probability": 1}
    batch, images, _ = make_batch("healthy", **settings)
    assert batch.layers[:, 0].max() < 0.51  # no rust, and at most the grey at the leaf's edge
    assert not torch.allclose(batch.layers[LEAF], images[LEAF], atol=0.1)


def test_a_close_up_enlarges_the_lesion():
    batch, images, _ = make_batch("rust", close_up_probability=1, flips=True, quarter_turns=True)
    assert ((batch.layers[:, 0] > 0.7).sum((1, 2)) > 2 * (images[:, 0] > 0.7).sum((1, 2))).all()


def test_a_transplant_adds_the_disease_that_it_shows():
    batch, images, classes = make_batch("scab", 64, lesion_transplant_probability=1)
    labels = [classes[target] for target in batch.targets]
    assert set(labels) == {("scab",), ("rust", "scab")}
    has_orange = (batch.layers[:, 0] - batch.layers[:, 2]).amax((1, 2)) > 0.3
    assert has_orange.tolist() == ["rust" in names for names in labels]
    assert batch.layers[:, 1][(..., *LESION)].mean() < 0.1  # its own lesion stays
    torch.testing.assert_close(batch.layers[..., :11], images[..., :11], atol=1e-4, rtol=0)


def test_unknown_damage_is_visible_and_never_labelled_healthy():
    batch, images, _ = make_batch("healthy", unknown_damage_probability=1)
    assert ((batch.layers - images).abs().amax((1, 2, 3)) > 0.1).all()
    assert (batch.targets == ANY_APPLE_CLASS).all()
    assert (batch.health_targets == 0).all()
    assert (batch.condition_targets["unknown_damage"] == 1).all()


@pytest.mark.parametrize(
    ("label", "settings", "condition"),
    [
        ("healthy", {"sheet_probability": 1}, "multiple_leaves"),
        ("healthy", {"small_leaf_probability": 1}, "leaf_too_small"),
        ("canopy", {}, "leaf_too_small"),
    ],
)
def test_an_image_that_cannot_be_diagnosed_has_a_condition_and_no_class(label, settings, condition):
    batch, _, classes = make_batch(label, **settings)
    assert (batch.targets == ANY_APPLE_CLASS).all()
    assert (batch.condition_targets[condition] == 1).all()
    assert ("canopy",) not in classes


@pytest.mark.parametrize("name", ["accurate", "robust", "apple"])
def test_the_shipped_recipes_keep_pixels_in_range(name):
    recipe = load_recipe(name)
    pixels = make_noise()
    pixels[0] = 0
    pool = image_pool.ImagePool(make_data(recipe, pixels), recipe)
    images = AugmentationPipeline(pool, recipe.augment).make_batch(torch.arange(200) % 5, 36).layers
    assert images.shape == (200, 3, 36, 36)
    assert -1e-6 <= images.min() <= images.max() <= 1 + 1e-6


def test_every_output_of_the_bundled_recipe_gets_a_gradient():
    network_settings = {"backbone": "test_efficientnet", "pretrained": False}
    recipe = load_recipe("apple").apply_changes({"input_size": SIZE, "network": network_settings})
    data = make_data(recipe)
    student, teacher = (
        build_classifier(recipe.network, recipe, data.build_membership()) for _ in "st"
    )
    losses = ClassificationTask(data, recipe, teacher).compute_losses(
        student, torch.arange(40) % 5, 0
    )
    losses.mean().backward()
    assert losses.isfinite().all()
    assert (student.head.weight.grad.abs().sum(1) > 0).all()
    assert teacher.head.weight.grad is None


def test_the_feature_loss_ignores_a_linear_change_of_basis():
    features = torch.randn(16, 8, 4, 4)
    mixed = torch.einsum("nchw,dc->ndhw", features, torch.randn(12, 8)) + 3
    assert compute_feature_losses(features, mixed).mean() < 0.01
    assert compute_feature_losses(features, torch.randn_like(mixed)).mean() > 0.9


@pytest.mark.parametrize("label", ["scab", "rust", "healthy"])
def test_darkening_changes_only_the_leaf_of_a_scab_image_and_keeps_its_class(label):
    batch, images, classes = make_batch(label, scab_darkening_probability=1)
    is_changed = (batch.layers - images).abs().amax((1, 2, 3)) > 0.05
    assert is_changed.float().mean() > 0.8 if label == "scab" else not is_changed.any()
    assert {classes[target] for target in batch.targets} == {(label,)}
    torch.testing.assert_close(batch.layers[..., :11], images[..., :11], atol=1e-4, rtol=0)
