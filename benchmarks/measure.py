"""Accuracy and speed of `measure` on the public data sets in DATA.

python benchmarks/measure.py DATA [--split val] [--parts masks threshold labels ...]
"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
from lesion_boxes import read_boxed_images
from PIL import Image, ImageDraw, ImageFilter
from scipy import ndimage

from leafscout.datasets.loading import read_datasets
from leafscout.diagnosis.model_file import BUNDLED_MODELS
from leafscout.evaluation.bootstrap import estimate_proportion
from leafscout.evaluation.formatting import format_estimate
from leafscout.evaluation.lesions import (
    LesionEvaluation,
    compare_masks,
    evaluate_lesions,
    read_true_mask,
)
from leafscout.images import map_in_order, read_image
from leafscout.segmentation import Measurer
from leafscout.segmentation.cutouts import segment
from leafscout.segmentation.mask_files import LEAF, LESION, compute_min_severities
from leafscout.segmentation.masks import Box, render_masks

PAPERS = [(245, 245, 240), (25, 25, 28), (60, 100, 180), (190, 160, 115), (240, 170, 190)]
SHEET_SIZE = (1600, 1200)


def read_samples(options, name, split=None):
    samples = read_datasets(options.data / name).samples
    return [sample for sample in samples if sample.split == (split or options.split)]


def print_proportion(name, successes, groups):
    print(f"  {name}: {format_estimate(estimate_proportion(successes, groups))}, n={len(groups)}")


def print_evaluation(title, evaluation):
    print(f"{title}: {evaluation.describe_scope()}")
    for name, value in evaluation.format_metrics():
        print(f"  {name}: {value}")


def measure_largest_leaves(measurer, samples):
    results = list(map_in_order(lambda sample: measurer.examine(sample.path), samples))
    groups = [sample.group for sample in samples]
    records = [leaves[0].record for leaves in results]
    is_single = [len(leaves) == 1 and leaves[0].mask is not None for leaves in results]
    print_proportion("exactly one leaf", is_single, groups)
    print_proportion("measured", [record.severity is not None for record in records], groups)
    whole = measurer.model.diagnose([sample.path for sample in samples])
    for name, predictions in (("from the crop", records), ("from the whole image", whole)):
        is_correct = [
            set(record.labels) == set(sample.labels)
            for record, sample in zip(predictions, samples, strict=True)
        ]
        print_proportion(f"classified correctly {name}", is_correct, groups)
    return records


def drop_suspect_masks(options, evaluation):
    """Apply the rule by which training ignores masks, with limits from the training split."""
    minimums = compute_min_severities(
        (sample.labels, (mask == LESION).sum() / (mask >= LEAF).sum())
        for sample in read_samples(options, "atldsd", "train")
        if (mask := read_true_mask(sample)).any()
    ) | {("healthy",): 0}
    limits = {str(each.path): minimums[each.labels] for each in read_samples(options, "atldsd")}
    kept = [
        each for each in evaluation.comparisons if (each.true_severity or 0) >= limits[each.path]
    ]
    return LesionEvaluation(kept, {})


def report_masks(options, measurer):
    for name in ("coffee", "atldsd"):
        evaluation = evaluate_lesions(options.data / name, options.lesion_model, options.split)
        print_evaluation(name, evaluation)
    samples = read_samples(options, "atldsd")
    print_evaluation("atldsd without suspect masks", drop_suspect_masks(options, evaluation))
    measure_largest_leaves(measurer, samples)
    for labels in sorted({sample.labels for sample in samples}):
        paths = {str(sample.path) for sample in samples if sample.labels == labels}
        comparisons = [each for each in evaluation.comparisons if each.path in paths]
        print_evaluation(f"atldsd {' '.join(labels)}", LesionEvaluation(comparisons, {}))


def report_threshold(options, _):
    """The baseline: a threshold on one colour channel within the true leaf, then an opening.

    The channel, its direction, the threshold and the opening are tuned for mean error on training
    images. It is given the true leaf, which a PlantCV user would also have to threshold.
    """

    def read_channels(sample):
        image = read_image(sample.path)
        lab = np.asarray(image.convert("LAB")) ^ np.array([0, 128, 128], np.uint8)
        channels = np.dstack([lab, np.asarray(image.convert("HSV"))])
        return np.dstack([channels, 255 - channels]), read_true_mask(sample)

    def open_channel(channel, size):
        return ndimage.grey_opening(channel, size)  # equals an opening after any threshold

    errors = np.zeros((12, 2, 256))
    for sample in read_samples(options, "atldsd", "train")[::3]:
        channels, mask = read_channels(sample)
        true_severity = compare_masks(sample, mask, mask).true_severity
        for index, size in itertools.product(
            range(12), (1, 3) if true_severity is not None else ()
        ):
            values = open_channel(channels[..., index], size)[mask > 0]
            severities = 1 - np.bincount(values, minlength=256).cumsum() / len(values)
            errors[index, size // 2] += np.abs(severities - true_severity)
    index, opening, threshold = np.unravel_index(errors.argmin(), errors.shape)
    comparisons = []
    for sample in read_samples(options, "atldsd"):
        channels, mask = read_channels(sample)
        is_lesion = open_channel(channels[..., index], 2 * opening + 1) > threshold
        comparisons.append(compare_masks(sample, mask, (mask > 0) * (1 + is_lesion)))
    channel = "inverted " * int(index >= 6) + "LabHSV"[index % 6]
    title = f"atldsd, {channel} > {threshold}, opening {2 * opening + 1}"
    evaluation = LesionEvaluation(comparisons, {})
    print_evaluation(title, evaluation)
    print_evaluation(f"{title}, without suspect masks", drop_suspect_masks(options, evaluation))


def predict_mask(measurer, path, size):
    return render_masks([leaf.mask for leaf in measurer.examine(path) if leaf.mask], size)


def report_boxes(options, measurer):
    """Rust and frog eye lesions in orchard images, against boxes that training never sees."""
    size = (640, 480)
    is_found, groups, counts = [], [], np.zeros(2)
    for image in read_boxed_images(options.data / "fgvc8-boxes", options.split):
        if not len(image.lesions):
            continue
        is_lesion = predict_mask(measurer, image.path, size) == LESION
        is_boxed = np.zeros_like(is_lesion)
        for left, top, right, bottom in (image.lesions * (size * 2)).round().astype(int):
            is_boxed[top:bottom, left:right] = True
            is_found.append(is_lesion[top:bottom, left:right].any())
            groups.append(image.group)
        counts += (is_lesion & is_boxed).sum(), is_lesion.sum()
    print(f"fgvc8-boxes: {counts[0] / counts[1]:.1%} of lesion pixels are in a box")
    print_proportion("boxes with a lesion", is_found, groups)


def report_cutouts(options, measurer):
    """Leaf outlines of laboratory images, against their cut-outs, which training never sees."""
    comparisons = []
    for sample in read_samples(options, "plantvillage")[: options.limit]:
        cutout = read_image(options.data / "plantvillage-cutouts" / "images" / sample.path.name)
        mask = ndimage.binary_fill_holes(np.asarray(cutout).max(2) > 20).astype(np.uint8)
        predicted = predict_mask(measurer, sample.path, cutout.size)
        comparisons.append(compare_masks(sample, mask, predicted))
    print(
        "plantvillage-cutouts: {}: {}".format(
            *LesionEvaluation(comparisons, {}).format_metrics()[0]
        )
    )


def report_shoots(options, measurer):
    """Orchard images side by side, as a stand-in for a photo of several leaves on a shoot."""
    pool = [each for each in read_samples(options, "fgvc8") if "powdery_mildew" not in each.labels]
    for count in (2, 3):
        is_exact, seeds = [], range(options.sheet_count)
        for seed in seeds:
            indices = np.random.default_rng(seed).choice(len(pool), count)
            pixels = np.hstack([read_image(pool[index].path) for index in indices])
            is_exact.append(measurer.count_leaves(pixels) == count)
        print_proportion(f"{count} fgvc8 images side by side, counted exactly", is_exact, seeds)


def report_labels(options, measurer):
    samples = read_samples(options, "fgvc8")
    for label in ("healthy", "scab", "powdery_mildew", "rust", "frog_eye_leaf_spot", "complex"):
        selected = [sample for sample in samples if sample.labels == (label,)][: options.limit]
        print(f"fgvc8 {label}")
        severities = [record.severity for record in measure_largest_leaves(measurer, selected)]
        groups = [sample.group for sample in selected]
        if label == "healthy":
            print_proportion("above 0.5%", [(value or 0) > 0.005 for value in severities], groups)
        else:
            print_proportion("exactly 0", [value == 0 for value in severities], groups)
        quartiles = np.percentile(
            [value for value in severities if value is not None], [25, 50, 75]
        )
        print(f"  quartiles of severity, %: {(100 * quartiles).round(2)}")


def report_trees(options, measurer):
    samples = read_samples(options, "canopy")[: options.limit]
    results = map_in_order(lambda sample: measurer.examine(sample.path), samples)
    is_refused = [leaves[0].mask is None for leaves in results]
    print("canopy")
    print_proportion("no leaf reported", is_refused, [sample.group for sample in samples])


def make_sheet(samples, paper, leaf_scale, random):
    """Paste leaves, cut out by their true masks, on lit paper. Return it and each leaf's box."""
    width, height = SHEET_SIZE
    lighting = Image.fromarray(random.integers(205, 256, (3, 3), np.uint8)).resize(SHEET_SIZE)
    sheet = Image.composite(
        Image.new("RGB", SHEET_SIZE, paper), Image.new("RGB", SHEET_SIZE), lighting
    )
    column_count = int(np.ceil(np.sqrt(len(samples) * width / height)))
    cell = np.array([width / column_count, height / np.ceil(len(samples) / column_count)])
    boxes = []
    for index, sample in enumerate(samples):
        leaf = read_image(sample.path)
        leaf.putalpha(Image.fromarray((read_true_mask(sample) > 0) * np.uint8(255)))
        leaf = leaf.rotate(random.uniform(0, 360), Image.Resampling.BICUBIC, expand=True)
        leaf = leaf.crop(leaf.getbbox())
        size = np.array(leaf.size) * (cell / leaf.size).min() * random.uniform(*leaf_scale)
        leaf = leaf.resize(size.astype(int).tolist())
        centre = (
            np.array(divmod(index, column_count)[::-1]) + random.uniform(0.45, 0.55, 2)
        ) * cell
        left, top = (centre - size / 2).astype(int).tolist()
        shadow = leaf.getchannel("A").point(lambda value: value // 3).filter(ImageFilter.BoxBlur(4))
        ImageDraw.Draw(sheet).bitmap((left + 6, top + 8), shadow, "black")
        sheet.paste(leaf, (left, top), leaf)
        boxes.append(Box.from_pixels((left, top, left + leaf.width, top + leaf.height), SHEET_SIZE))
    return sheet, boxes


def report_sheets(options, measurer):
    pool = read_samples(options, "atldsd")

    def score_sheet(seed, leaf_scale):
        random = np.random.default_rng(seed)
        samples = [pool[i] for i in random.choice(len(pool), random.integers(4, 13))]
        sheet, boxes = make_sheet(samples, PAPERS[seed % len(PAPERS)], leaf_scale, random)
        records = [leaf.record for leaf in measurer.examine(sheet) if leaf.mask]
        is_correct, errors = [], []
        for sample, box in zip(samples, boxes, strict=True):
            match = next((r for r in records if box.compute_iou(Box(*r.bbox)) > 0.5), None)
            is_correct.append(match is not None and set(match.labels) == set(sample.labels))
            mask = read_true_mask(sample)
            true_severity = compare_masks(sample, mask, mask).true_severity
            if match and None not in (match.severity, true_severity):
                errors.append(abs(match.severity - true_severity))
        is_flagged = any(record.unsure_reason == "multiple_leaves" for record in records)
        return len(records) == len(samples), is_flagged, is_correct, errors, samples

    for name, leaf_scale in (("apart", (0.6, 0.9)), ("touching", (1.0, 1.25))):
        seeds = range(options.sheet_count)
        results = map_in_order(lambda seed, scale=leaf_scale: score_sheet(seed, scale), seeds)
        is_exact, is_flagged, is_correct, errors, samples = zip(*results, strict=True)
        print(f"sheets of 4 to 12 atldsd leaves, {name}")
        print_proportion("counted exactly", is_exact, seeds)
        print_proportion("flagged as multiple_leaves", is_flagged, seeds)
        print_proportion("miscounted, not flagged", ~np.logical_or(is_exact, is_flagged), seeds)
        groups = [sample.group for sample in itertools.chain(*samples)]
        print_proportion("leaves classified correctly", [*itertools.chain(*is_correct)], groups)
        errors = np.concatenate(errors)
        print(f"  mean severity error: {100 * errors.mean():.2f} points, n={len(errors)}")


def report_speed(options, measurer):
    paths = sorted((options.data / "fgvc8-fullres" / "images").iterdir())[: options.limit]

    def decode_image(path):
        with Image.open(path) as image:
            image.draft(None, (256, 256))
            image.load()

    with tempfile.TemporaryDirectory() as directory:
        for name, count, results in (
            ("decoding alone", len(paths), map_in_order(decode_image, paths)),
            ("measure", len(paths), measurer.measure(paths)),
            ("segment", len(paths[:40]), segment(paths[:40], directory)),
        ):
            start, cpu_start = time.perf_counter(), time.process_time()
            list(results)
            seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
            print(
                f"{name}: {count / seconds:.1f} images/s, {1000 * cpu_seconds / count:.0f} ms CPU"
            )
    byte_count = sum(path.stat().st_size for path in BUNDLED_MODELS.glob("*.onnx"))
    print(f"bundled models: {byte_count / 1e6:.2f} MB")


def run_benchmark():
    reports = (
        report_masks,
        report_threshold,
        report_boxes,
        report_cutouts,
        report_labels,
        report_trees,
        report_sheets,
        report_shoots,
        report_speed,
    )
    parts = {report.__name__.removeprefix("report_"): report for report in reports}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--limit", type=int, help="images of each fgvc8 label, and for speed")
    parser.add_argument("--sheet-count", type=int, default=60)
    parser.add_argument("--model")
    parser.add_argument("--lesion-model")
    options = parser.parse_args()
    measurer = Measurer(options.model, options.lesion_model)
    for name in options.parts:
        parts[name](options, measurer)


if __name__ == "__main__":
    run_benchmark()
