"""`Measurer` with the bundled segmenter, and a classifier whose prediction the test sets."""

import io
from dataclasses import replace

import numpy as np
import pytest
from leaf_sheets import LESION_SEVERITY, WHITE, draw_sheet, make_grid
from PIL import ExifTags, Image

from leafscout.diagnosis.model import Examination, Model
from leafscout.diagnosis.record import Record
from leafscout.errors import ModelFileError
from leafscout.images import ImageFile, read_pixels
from leafscout.segmentation import (
    Measurer,
    Segmenter,
    detection,
    instances,
    is_segmenter_file,
    measuring,
)
from leafscout.segmentation.mask_files import LEAF, LESION

LEAF_FIELDS = ("leaf_index", "bbox", "severity", "lesion_count")


class FixedModel(Model):
    record = Record(None, "ok", ["rust"])

    def examine(self, photo, name=None):
        self.crops.append(read_pixels(photo, 256))
        return Examination(replace(self.record, path=name))


@pytest.fixture
def measurer(stub_model_path):
    model = FixedModel(stub_model_path)
    model.crops = []
    return Measurer(model)


def get_centre(record, size=(1200, 900)):
    left, top, width, height = record.bbox
    return (left + width / 2) * size[0], (top + height / 2) * size[1]


def has_no_measurement(record):
    return all(getattr(record, field) is None for field in LEAF_FIELDS)


@pytest.mark.parametrize("paper", [WHITE, (20, 20, 25), (60, 100, 190), (190, 160, 115)])
def test_each_leaf_is_measured_largest_first_on_any_paper(measurer, paper):
    leaves = [(850, 620, 240, 1), (280, 250, 200, 3), (880, 190, 150, 2), (260, 690, 110, 1)]
    records = list(measurer.measure(draw_sheet(leaves, paper=paper)))
    assert [record.leaf_index for record in records] == [0, 1, 2, 3]
    for record, (x, y, radius, lesion_count) in zip(records, leaves, strict=True):
        assert get_centre(record) == pytest.approx((x, y), abs=8)
        assert record.bbox[2] * 1200 == pytest.approx(2 * radius, rel=0.05)
        assert record.lesion_count == lesion_count
        assert record.severity == pytest.approx(lesion_count * LESION_SEVERITY, rel=0.3)


def test_touching_leaves_are_separated(measurer):
    assert len(measurer.examine(draw_sheet(make_grid(4, 3, fill=1.03)))) == 12


def test_a_sheet_keeps_a_leaf_that_is_much_smaller_than_the_others(measurer):
    sheet = draw_sheet([(280, 250, 220, 0), (850, 620, 220, 0), (900, 180, 60, 0)])
    assert len(measurer.examine(sheet)) == 3


def test_a_leaf_that_fills_the_image_is_classified_from_the_whole_image(measurer):
    image = draw_sheet([(300, 200, 280, 2)], (600, 400))
    ((record, mask),) = measurer.examine(image)
    assert (record.lesion_count, mask.box) == (2, (0, 0, 1, 1))
    size = measurer.model.info.input_size
    assert (measurer.model.crops[0] == read_pixels(read_pixels(image, size), 256)).all()


def test_a_neighbours_lesions_reach_neither_the_severity_nor_the_classifier(measurer):
    measurer.model.record = Record(None, "ok", ["healthy"])
    sheet = draw_sheet([(500, 370, 330, 0), (520, 700, 200, 3)])
    healthy, diseased = measurer.examine(sheet)
    assert (healthy.record.severity, diseased.record.lesion_count) == (0, 3)
    red, green, blue = np.moveaxis(measurer.model.crops[0].astype(int), 2, 0)
    assert ((red > green + 40) & (red > blue + 100)).sum() == 0


@pytest.mark.parametrize(
    ("labels", "unsure_reason", "lesion_count", "is_measured"),
    [
        (["healthy"], None, 0, True),
        (["healthy"], "low_confidence", 0, True),
        (["healthy"], "out_of_distribution", 0, False),
        (["healthy"], "unknown_damage", 2, False),
        (["scab"], None, 0, False),
        (["rust"], "low_confidence", 2, True),
        (["rust", "fire_blight"], None, 2, False),
    ],
)
def test_severity_is_null_where_it_could_be_false(
    measurer, labels, unsure_reason, lesion_count, is_measured
):
    status = "unsure" if unsure_reason else "ok"
    measurer.model.record = Record(None, status, labels, unsure_reason=unsure_reason)
    (record,) = measurer.measure(draw_sheet([(300, 200, 220, lesion_count)], (600, 400)))
    assert record.leaf_index == 0
    assert record.lesion_count == (lesion_count if is_measured else None)
    assert (record.severity is not None) == is_measured


def test_one_box_around_two_leaves_is_flagged(measurer, monkeypatch):
    sheet = draw_sheet([(360, 450, 240, 1), (840, 450, 240, 1)])
    first_pass = measuring.detect_leaves(measurer.segmenter, sheet)
    merged = first_pass._replace(boxes=[instances.Box(0.1, 0.3, 0.8, 0.4)])
    monkeypatch.setattr(measuring, "detect_leaves", lambda *_: merged)
    (record,) = measurer.measure(sheet)
    assert (record.status, record.unsure_reason) == ("unsure", "multiple_leaves")
    assert record.severity is None


def test_a_leaf_that_the_first_pass_splits_is_flagged(measurer, monkeypatch):
    sheet = draw_sheet([(600, 450, 400, 1)])
    first_pass = measuring.detect_leaves(measurer.segmenter, sheet)
    parts = [instances.Box(0.15, 0.2, 0.33, 0.6), instances.Box(0.3, 0.2, 0.55, 0.6)]
    monkeypatch.setattr(measuring, "detect_leaves", lambda *_: first_pass._replace(boxes=parts))
    # Each crop is all leaf, so the two passes agree and only the overlap of the masks shows.
    outputs = measurer.segmenter.run_inference(sheet)
    filled = outputs._replace(mask=np.ones_like(outputs.mask), interiors=np.ones_like(outputs.mask))
    monkeypatch.setattr(measurer.segmenter, "run_graph", lambda _: filled)
    assert [record.unsure_reason for record in measurer.measure(sheet)] == ["multiple_leaves"] * 2


def test_a_leaf_of_few_pixels_is_located_but_not_measured(measurer):
    (record,) = measurer.measure(draw_sheet([(300, 200, 150, 1)], (600, 400)).reduce(8))
    assert (record.unsure_reason, record.leaf_index, record.severity) == ("leaf_too_small", 0, None)


@pytest.mark.parametrize("size", [(640, 480), (1, 1), (3000, 2)])
def test_an_image_without_a_leaf_gives_one_record_that_is_never_ok(measurer, size):
    (record,) = measurer.measure(Image.new("RGB", size, WHITE))
    assert record.status == "unsure"
    assert has_no_measurement(record)


def test_other_plants_and_unreadable_files_give_one_record(measurer):
    measurer.model.record = Record(None, "not_apple_leaf")
    records = list(measurer.measure([draw_sheet(make_grid(2, 2)), b"text", np.zeros(3)]))
    assert [record.status for record in records] == ["not_apple_leaf", "error", "error"]
    assert all(map(has_no_measurement, records))


@pytest.mark.parametrize(
    ("crop_status", "are_crops_ambiguous", "expected"),
    [
        ("unsure", False, ["not_apple_leaf"]),
        ("ok", True, ["not_apple_leaf"]),
        ("ok", False, ["ok"] * 4),
    ],
)
def test_a_rejected_image_is_split_only_if_a_leaf_is_ok(
    measurer, monkeypatch, crop_status, are_crops_ambiguous, expected
):
    sheet = draw_sheet(make_grid(2, 2))

    def examine_image(image, name):
        return Examination(Record(name, "not_apple_leaf" if image is sheet else crop_status))

    monkeypatch.setattr(measurer.model, "examine", examine_image)
    monkeypatch.setattr(instances, "_is_covered", lambda *_: are_crops_ambiguous)
    assert [leaf.record.status for leaf in measurer.examine(sheet)] == expected


@pytest.mark.parametrize(("clump_height", "expected_count"), [(0, 30), (120, 0)])
def test_tiles_with_clumps_among_small_leaves_show_a_tree_and_no_sheet(
    measurer, monkeypatch, clump_height, expected_count
):
    interiors = np.zeros((640, 640), np.uint8)
    for left in range(0, 600, 20):
        interiors[:15, left : left + 15] = 1
    interiors[100 : 100 + clump_height, :120] = 1
    monkeypatch.setattr(detection, "_predict_tiled_interiors", lambda *_: interiors)
    assert measurer.count_leaves(Image.new("RGB", (640, 480), WHITE)) == expected_count


def test_a_rotated_48_megapixel_jpeg_is_measured_upright_at_reduced_scale(measurer):
    leaves = [(300, 250, 110, 2), (900, 650, 70, 1)]
    exif, content = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    sideways = draw_sheet(leaves).transpose(Image.Transpose.ROTATE_90)
    sideways.resize((6000, 8000), Image.Resampling.NEAREST).save(content, "JPEG", exif=exif)
    file = ImageFile(content.getvalue())
    records = [leaf.record for leaf in measurer.examine(file)]
    assert [record.lesion_count for record in records] == [2, 1]
    assert get_centre(records[1]) == pytest.approx((900, 650), abs=8)
    assert file.decoded_side <= 4096


def test_the_encoded_mask_gives_the_reported_severity(measurer):
    ((record, mask),) = measurer.examine(draw_sheet([(300, 200, 220, 3)], (600, 400)))
    encoded = mask.to_dict()
    values = np.repeat(encoded["runs"][::2], encoded["runs"][1::2])
    assert len(values) == encoded["size"] ** 2
    severity = (values == LESION).sum() / (values >= LEAF).sum()
    assert record.severity == pytest.approx(severity, abs=1e-5)


def test_a_real_orchard_leaf_is_told_from_its_surroundings(measurer, sample_data):
    paths = sorted((sample_data / "fgvc8" / "images").iterdir())[:20]
    masks = np.stack([measurer.segmenter.predict_leaf_probabilities(path) > 0.5 for path in paths])
    assert masks[:, 128, 128].mean() >= 0.9
    assert masks[:, 4, 4].mean() <= 0.1


def test_a_classifier_is_refused_as_a_lesion_model(stub_model_path):
    assert is_segmenter_file(Segmenter().path)
    assert not is_segmenter_file(stub_model_path)
    with pytest.raises(ModelFileError, match="holds a classifier"):
        Measurer(stub_model_path, stub_model_path)
