"""Training the segmenter on a few drawn leaves."""

import numpy as np
import pytest
import torch
from leaf_sheets import draw_sheet
from PIL import Image

from leafscout.errors import DataError
from leafscout.segmentation import Segmenter
from leafscout.segmentation.mask_files import LESION
from leafscout.training.recipe import load_recipe
from leafscout.training.segmenter import train_segmenter
from leafscout.training.segmenter.data import load_segmenter_data
from leafscout.training.segmenter.patch_classifier import PatchClassifier
from leafscout.training.segmenter.pseudo_labels import get_priors, make_pseudo_labels
from leafscout.training.segmenter.run import DEFAULT_RECIPE

NETWORK = {"backbone": "mobilenetv3_small_050", "pretrained": False}


def write_dataset(directory, with_masks, healthy_label="healthy"):
    (directory / "images").mkdir(parents=True)
    (directory / "masks").mkdir()
    rows = ["image,labels,split"]
    for index, label in enumerate(["canker", healthy_label, "scab", "canker"] * 3):
        leaf = (30 + 5 * index, 100 - 6 * index, 30 + 2 * index, 3 * (label != healthy_label))
        image = draw_sheet([leaf], (128, 128), (255 - 9 * index, 240, 235))
        image.save(directory / "images" / f"{index}.png")
        red, green, blue = np.moveaxis(np.asarray(image), 2, 0)
        if with_masks and label != "scab":
            mask = (blue < 150) * np.uint8(1) + ((blue < 150) & (red > green))
            Image.fromarray(mask).save(directory / "masks" / f"{index}.png")
        rows.append(f"images/{index}.png,{label},{'train' if index < 8 else 'val'}")
    (directory / "labels.csv").write_text("\n".join(rows))
    return directory


@pytest.fixture
def recipe():
    changes = {"epochs": 2, "batch_size": 4, "input_size": 64, "network": NETWORK}
    return load_recipe(DEFAULT_RECIPE).apply_changes(changes)


def test_own_masks_give_a_model_file_and_a_rerun_resumes(tmp_path, recipe):
    data = write_dataset(tmp_path / "data", with_masks=True)
    segmenter = Segmenter(train_segmenter(data, tmp_path / "run", recipe, scenes_per_epoch=16))
    assert segmenter.measurable_labels == ["canker", "scab"]
    assert segmenter.metadata["model_labelled"] == ["scab"]
    assert segmenter.run_inference(data / "images" / "0.png").mask.shape == (64, 64)
    assert segmenter.coarse_input_size == 32
    assert segmenter.run_graph(np.zeros((32, 32, 3), np.uint8)).interiors.shape == (32, 32)
    # The metadata holds the epoch's duration, so an equal id shows that no epoch ran again.
    assert Segmenter(train_segmenter(data, tmp_path / "run", recipe, 16)).id == segmenter.id


def test_a_mask_with_only_a_few_pixels_of_its_lesions_trains_the_outline_alone(tmp_path):
    directory = write_dataset(tmp_path / "data", with_masks=True, healthy_label="pear_healthy")
    mask = np.asarray(Image.open(directory / "masks" / "0.png")).clip(max=1)
    mask[100, 30] = LESION
    Image.fromarray(mask).save(directory / "masks" / "0.png")
    data = load_segmenter_data(directory, 64, seed=0)
    assert data.train.annotated[..., 5].all((1, 2)).tolist() == [False] + [True] * 5
    assert data.annotated_labels == ["canker"]


def test_the_patch_classifier_scores_spots_above_veins_that_healthy_leaves_share():
    torch.manual_seed(0)
    layers = torch.randint(100, 110, (16, 4, 64, 64), dtype=torch.uint8)
    layers[:, 3] = 255
    layers[:, :3, 46:50] = 200
    is_diseased = torch.arange(16) < 8
    layers[is_diseased, 1, 8:24, 8:24] = 20
    classifier = PatchClassifier(pretrained=False)
    classifier.encoder.train()  # untrained weights need the statistics of the batch
    classifier.fit_head(layers, is_diseased, step_count=60)
    scores = classifier.train()(layers[:, :3] / 255)[is_diseased]
    assert scores[..., 8:24, 8:24].amax((2, 3)).min() > scores[..., 46:50, :].mean() + 1


def test_data_without_masks_is_refused(tmp_path, recipe):
    with pytest.raises(DataError, match="has a mask"):
        train_segmenter(write_dataset(tmp_path / "data", False), tmp_path / "run", recipe)


def test_pseudo_labels_mark_the_discoloured_patch_and_leave_the_doubtful_pixels_unknown():
    torch.manual_seed(0)
    images = torch.tensor([0.25, 0.45, 0.2]).view(1, 3, 1, 1) + torch.rand(1, 3, 64, 64) / 50
    images[..., 20:36, 20:36] += torch.tensor([0.1, -0.15, 0]).view(3, 1, 1)
    leaf = torch.zeros(1, 2, 64, 64)
    leaf[..., 4:60, 4:60] = 1
    layers, _ = make_pseudo_labels(
        images, leaf, torch.zeros(1, 1, 64, 64), None, get_priors([("scab",)])
    )
    lesions, known = layers[0, 4:]
    assert lesions.sum() == lesions[20:36, 20:36].sum() > 0
    assert torch.equal(known[20:36, 20:36], lesions[20:36, 20:36])
    assert (known - lesions).sum() > 900
