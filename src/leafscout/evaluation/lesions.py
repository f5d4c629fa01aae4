"""Evaluating a segmenter against ground-truth masks: IoU, and agreement in severity."""

import json
import logging
import os
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from leafscout.datasets.sample import Sample
from leafscout.diagnosis.labels import find_healthy_labels
from leafscout.errors import DataError, ImageError
from leafscout.evaluation.bootstrap import Bootstrap, Estimate, estimate_from_resamples
from leafscout.evaluation.formatting import format_count
from leafscout.evaluation.metric_functions import Floats, divide_or_nan
from leafscout.evaluation.selection import select_samples
from leafscout.files import Paths, to_path_list, write_text
from leafscout.images import ImageFile, map_in_order
from leafscout.output import OutputDirectory
from leafscout.reports import encode_chart_uri, write_page
from leafscout.reports.summary import Summarized, Summary
from leafscout.segmentation.detection import detect_leaves
from leafscout.segmentation.instances import segment_leaves
from leafscout.segmentation.mask_files import (
    LEAF,
    LESION,
    find_mask_file,
    is_annotation_complete,
    read_mask_file,
)
from leafscout.segmentation.masks import render_masks
from leafscout.segmentation.segmenter import Segmenter
from leafscout.tables.writer import write_csv

logger = logging.getLogger(__name__)

_FILE_NAMES = _JSON_FILE, _CSV_FILE, _REPORT_FILE = ("lesions.json", "lesions.csv", "lesions.html")
_MAX_MASK_SIZE = 1024
_NAME_AND_SCALE_BY_METRIC = {
    "leaf_iou": ("Leaf IoU", 1),
    "lesion_iou": ("Lesion IoU", 1),
    "concordance": ("Lin's concordance of severity", 1),
    "mean_absolute_error": ("Mean absolute error, percentage points", 100),
    "bias": ("Bias (measured minus true), percentage points", 100),
}


class MaskComparison(NamedTuple):
    """One image. Areas are fractions of it, and lesion fields are None without lesion truth."""

    path: str
    group: str
    leaf_intersection: float
    leaf_union: float
    lesion_intersection: float | None
    lesion_union: float | None
    true_severity: float | None
    measured_severity: float | None
    """None where no leaf was found."""


@dataclass(frozen=True, repr=False)
class LesionEvaluation(Summarized):
    comparisons: list[MaskComparison]
    errors: dict[str, str]
    """Why each image that was left out is, by path."""

    @cached_property
    def severity_pairs(self) -> Floats:
        """N × 2 of true and measured severity. A row is NaN where either is unknown."""
        pairs = np.array([(c.true_severity, c.measured_severity) for c in self.comparisons], float)
        return np.where(np.isnan(pairs).any(1, keepdims=True), np.nan, pairs)

    @cached_property
    def metrics(self) -> dict[str, Estimate]:
        """IoU pools the areas of all images. Intervals resample groups."""
        groups = [comparison.group for comparison in self.comparisons]
        weights = Bootstrap(np.arange(len(groups)), groups).counts
        areas = weights @ np.nan_to_num(np.array([c[2:6] for c in self.comparisons], float))
        pair_counts = weights @ ~np.isnan(self.severity_pairs[:, 0])
        true, measured = np.nan_to_num(self.severity_pairs).T

        def compute_mean(values: Floats) -> Floats:
            return divide_or_nan(weights @ values, pair_counts)

        # Lin's concordance is 2 cov / (var + var + bias²), and that denominator is MSE + 2 cov.
        covariance = compute_mean(true * measured) - compute_mean(true) * compute_mean(measured)
        squared_error = compute_mean((measured - true) ** 2)
        resamples = {
            "leaf_iou": divide_or_nan(areas[:, 0], areas[:, 1]),
            "lesion_iou": divide_or_nan(areas[:, 2], areas[:, 3]),
            "concordance": divide_or_nan(2 * covariance, squared_error + 2 * covariance),
            "mean_absolute_error": compute_mean(np.abs(measured - true)),
            "bias": compute_mean(measured - true),
        }
        return {name: estimate_from_resamples(values) for name, values in resamples.items()}

    def describe_scope(self) -> str:
        incomplete_count = sum(c.true_severity is None for c in self.comparisons)
        missed_count = sum(c.measured_severity is None for c in self.comparisons)
        return (
            f"{format_count(len(self.comparisons))} with a mask. Left out of the lesion metrics, "
            f"as their masks show no lesion of their disease: {incomplete_count:,}. "
            f"Left out of the severity metrics, as no leaf was found: {missed_count:,}."
        )

    def format_metrics(self) -> list[tuple[str, str]]:
        rows = []
        for key, (name, scale) in _NAME_AND_SCALE_BY_METRIC.items():
            value, interval = self.metrics[key]
            bounds = " to ".join(f"{scale * bound:.3f}" for bound in interval or ())
            text = "–" if value is None else f"{scale * value:.3f}"
            rows.append((name, f"{text} ({bounds})" if bounds else text))
        return rows

    def summarize(self) -> Summary:
        return Summary({"images": len(self.comparisons), **dict(self.format_metrics())})

    def to_rows(self) -> list[dict[str, Any]]:
        return [comparison._asdict() for comparison in self.comparisons]

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": 1,
            "count": len(self.comparisons),
            "severity_count": int((~np.isnan(self.severity_pairs[:, 0])).sum()),
            **{name: estimate.value for name, estimate in self.metrics.items()},
            "intervals": {name: estimate.interval for name, estimate in self.metrics.items()},
            "errors": self.errors,
        }


def evaluate_lesions(
    data: Paths,
    model: str | os.PathLike[str] | None = None,
    split: str | None = None,
    out: str | os.PathLike[str] | None = None,
) -> LesionEvaluation:
    """Evaluate the segmenter file `model`, by default the bundled one, on images with masks.

    No classifier takes part, so a leaf on which no lesion is found counts with severity 0.
    Directory `out` gets `lesions.html`, `lesions.json` and `lesions.csv`.
    """
    segmenter = Segmenter(model)

    def compare_sample(sample: Sample) -> MaskComparison | str:
        try:
            true_mask, image = read_true_mask(sample), ImageFile(sample.path)
            detection = detect_leaves(segmenter, image)
            leaves = segment_leaves(segmenter, image, detection, segmenter.input_size)
        except (DataError, ImageError) as error:
            return str(error)
        height, width = true_mask.shape
        predicted_mask = render_masks([leaf.mask for leaf in leaves], (width, height))
        return compare_masks(sample, true_mask, predicted_mask)

    with nullcontext() if out is None else OutputDirectory(out, "lesions", _FILE_NAMES) as output:
        datasets = select_samples(to_path_list(data), (), split)
        samples = [sample for samples in datasets.values() for sample in samples]
        results = list(zip(samples, map_in_order(compare_sample, samples), strict=True))
        errors = {str(sample.path): result for sample, result in results if isinstance(result, str)}
        comparisons = [result for _, result in results if not isinstance(result, str)]
        if not comparisons:
            raise DataError("no image can be evaluated: {}: {}".format(*next(iter(errors.items()))))
        for path, message in errors.items():
            logger.warning("Left out %s: %s", path, message)
        evaluation = LesionEvaluation(comparisons, errors)
        if output:
            _stage_outputs(evaluation, output)
    return evaluation


def read_true_mask(sample: Sample) -> NDArray[np.uint8]:
    """Return the mask of `sample`, reduced if it is very large."""
    path = find_mask_file(sample.path)
    if path is None:
        raise DataError("it has no mask: the mask of SET/images/x.jpg is SET/masks/x.png")
    mask = Image.fromarray(read_mask_file(path))
    mask.thumbnail((_MAX_MASK_SIZE, _MAX_MASK_SIZE), Image.Resampling.NEAREST, reducing_gap=None)
    return np.asarray(mask)


def compare_masks(
    sample: Sample, true_mask: NDArray[np.uint8], predicted_mask: NDArray[np.uint8]
) -> MaskComparison:
    """Compare two arrays of BACKGROUND, LEAF and LESION that have one shape."""
    lower, upper = np.minimum(true_mask, predicted_mask), np.maximum(true_mask, predicted_mask)
    is_complete = is_annotation_complete(true_mask, bool(find_healthy_labels(sample.labels)))
    return MaskComparison(
        str(sample.path),
        sample.group or str(sample.path),
        float((lower >= LEAF).mean()),
        float((upper >= LEAF).mean()),
        float((lower == LESION).mean()) if is_complete else None,
        float((upper == LESION).mean()) if is_complete else None,
        _compute_severity(true_mask) if is_complete else None,
        _compute_severity(predicted_mask),
    )


def _compute_severity(mask: NDArray[np.uint8]) -> float | None:
    return float((mask == LESION).sum() / (mask >= LEAF).sum()) if mask.any() else None


def _stage_outputs(evaluation: LesionEvaluation, output: OutputDirectory) -> None:
    write_text(output.stage(_JSON_FILE), json.dumps(evaluation.to_dict(), indent=2) + "\n")
    write_csv(output.stage(_CSV_FILE), [MaskComparison._fields, *evaluation.comparisons])
    chart = _plot_severities(evaluation.severity_pairs)
    write_page(
        output.stage(_REPORT_FILE), __package__, "lesions.html", evaluation=evaluation, chart=chart
    )


def _plot_severities(pairs: Floats) -> str:
    """Return a data URI. The axes have a square-root scale, because most severities are small."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5, 5), layout="constrained")
    axes, limit = figure.subplots(), 105 * np.nan_to_num(pairs).max(initial=0.01)
    axes.plot([0, limit], [0, limit], "--", color="#8a968e", linewidth=1)
    axes.scatter(
        100 * pairs[:, 0], 100 * pairs[:, 1], s=14, color="#21633a", alpha=0.5, clip_on=False
    )
    functions = (lambda value: np.sqrt(np.maximum(value, 0)), np.square)
    ticks = [tick for tick in (0, 1, 2, 5, 10, 20, 50, 100) if tick <= limit]
    axes.set_xscale("function", functions=functions)
    axes.set_yscale("function", functions=functions)
    axes.set(xticks=ticks, yticks=ticks, xlim=(0, limit), ylim=(0, limit))
    axes.set(xlabel="true severity (%)", ylabel="measured severity (%)")
    return encode_chart_uri(figure)
