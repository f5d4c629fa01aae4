"""A whole adaptation: load, cross-validate, write the model file, report."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from leafscout.adaptation.base_model import BaseModel
from leafscout.adaptation.cross_validation import (
    CrossValidation,
    cross_validate,
)
from leafscout.adaptation.loading import LoadedExamples, load_examples
from leafscout.adaptation.report import build_result
from leafscout.adaptation.result import (
    Adaptation,
)
from leafscout.adaptation.selection import rank_images
from leafscout.calibration.decision import Decisions
from leafscout.calibration.model_writer import count_outcomes, write_classifier
from leafscout.calibration.schema import NetworkOutputs
from leafscout.datasets.loading import Dataset, read_datasets
from leafscout.datasets.sample import Sample
from leafscout.diagnosis.labels import Vocabulary
from leafscout.diagnosis.model import Model
from leafscout.diagnosis.record import LabelSet
from leafscout.errors import DataError, ImageError
from leafscout.evaluation.metric_functions import compute_macro_f1
from leafscout.files import Paths, to_path_list
from leafscout.images import ImageSource, find_images
from leafscout.output import open_output_file
from leafscout.progress import track_progress


class LabelledImage(NamedTuple):
    image: ImageSource
    labels: LabelSet
    name: str
    group: str | None = None
    """The leaf or tree, whose images are held out together."""
    is_correction: bool = False
    """True if `labels` replace the model's prediction, and False if they confirm it."""


def adapt(
    data: Paths,
    out: str | os.PathLike[str],
    model: Model | str | os.PathLike[str] | None = None,
    unlabelled: Paths = (),
) -> Adaptation:
    """Adapt `model`, by default the bundled one, to the labelled images in `data`.

    The result's `label_next` ranks the images in `unlabelled`, and those in `data` with no label.
    """
    base = BaseModel(model if isinstance(model, Model) else Model(model))
    dataset = read_datasets(data, base.model.info.labels)
    sources = [sample.path for sample in dataset.samples]
    paths = _list_unlabelled_paths(dataset, unlabelled)
    tables = [path for part in dataset.listings for path in (*part.tables, *part.split_files)]
    with open_output_file(out, [base.model.path, *tables, *sources, *paths]) as staged_path:
        get_result = _adapt_samples(base, dataset.samples, sources, paths, staged_path)
    return get_result(Model(out))


def adapt_images(
    images: Iterable[LabelledImage], output_path: str | os.PathLike[str], model: Model
) -> Adaptation:
    """Adapt `model` to images whose predictions a user has confirmed or corrected."""
    base, images = BaseModel(model), list(images)
    names = [label for image in images for label in image.labels]
    vocabulary = Vocabulary(names, model.info.labels)
    samples = [
        Sample(
            Path(image.name),
            vocabulary.parse_labels(";".join(image.labels)),
            review="corrected" if image.is_correction else "confirmed",
            tree=image.group,
        )
        for image in images
    ]
    if not samples or not all(sample.labels for sample in samples):
        raise DataError("adaptation needs at least one image, and a label for every image")
    with open_output_file(Path(output_path), input_paths=[model.path]) as staged_path:
        sources = [image.image for image in images]
        get_result = _adapt_samples(base, samples, sources, [], staged_path)
    return get_result(Model(output_path))


def _adapt_samples(
    base: BaseModel,
    samples: Sequence[Sample],
    sources: Sequence[ImageSource],
    unlabelled_paths: Sequence[Path],
    staged_path: Path,
) -> Callable[[Model], Adaptation]:
    """Write the model file. Return a function from the published model to the result."""
    # For matrices this small, BLAS threads cost several times the time that they save.
    with threadpool_limits(1):
        loaded = load_examples(base, samples, sources)
        validation = cross_validate(
            base.rule,
            base.references,
            loaded.examples,
            loaded.schema,
            loaded.is_training,
            loaded.is_test,
        )
    label_next, errors = _rank_unlabelled_images(base, loaded, validation, unlabelled_paths)
    _write_model(base, loaded, validation, staged_path)
    loaded = replace(loaded, errors=loaded.errors | errors)
    return partial(build_result, base, loaded, validation, label_next)


def _list_unlabelled_paths(dataset: Dataset, unlabelled: Paths) -> list[Path]:
    paths: list[Path] = []
    for path in to_path_list(unlabelled):
        if not (image_paths := list(find_images(path))):
            raise DataError(f"there are no unlabelled images in {path}")
        paths += map(Path, image_paths)
    for listing in dataset.listings:
        # An unreviewed row whose file is gone is no error: it would only have been a suggestion.
        paths += listing.unlabelled_paths + [
            entry.path
            for entry in listing.entries
            if entry.class_name not in dataset.labels_by_class_name and entry.path.is_file()
        ]
    return list(dict.fromkeys(paths))


def _rank_unlabelled_images(
    base: BaseModel, loaded: LoadedExamples, validation: CrossValidation, paths: Sequence[Path]
) -> tuple[list[tuple[str, float]], dict[str, str]]:
    """Return the ranking, without copies of labelled images, and the errors by path."""
    labelled_keys = set(loaded.examples.image_keys.tolist())
    candidates, errors = {}, {}
    images = track_progress(base.embed_images(paths), "Ranking", len(paths))
    for image, path in zip(images, paths, strict=True):
        if isinstance(image, ImageError):
            errors[str(path)] = str(image)
        elif image.image_key not in labelled_keys:
            candidates[str(path)] = image.outputs
    if not candidates:
        return [], errors
    names, outputs = list(candidates), NetworkOutputs.concatenate_rows(candidates.values())
    ranking = rank_images(validation.rule, outputs, loaded.examples.outputs.embedding)
    return [(names[row], round(priority, 4)) for row, priority in ranking], errors


def _write_model(
    base: BaseModel, loaded: LoadedExamples, validation: CrossValidation, path: Path
) -> None:
    examples, schema, info = loaded.examples, loaded.schema, base.model.info
    # The base model's metrics describe other images, and reviewed images are a biased sample. With
    # no outcomes, a survey assumes nothing about the error rates.
    is_fair = validation.is_scored & ~examples.is_reviewed
    figures, outcomes = {}, None
    if is_fair.any():
        fair = examples.select_rows(is_fair)
        decisions = Decisions._make(values[is_fair] for values in validation.decisions)
        targets = fair.to_exemplars(schema.classes).targets
        outcomes = count_outcomes(fair.labels, decisions, schema)
        figures["cross_validation"] = {
            "count": len(fair),
            "accuracy": float(np.mean(decisions.choice == targets)),
            "macro_f1": compute_macro_f1(targets, decisions.choice),
        }
    training = examples.select_rows(loaded.is_training)
    info = replace(
        info,
        sources=info.sources | {"adaptation": len(training)},
        figures=figures,
        outcomes=outcomes or (),
    )
    arrays = base.references.encode_arrays("reference/") | training.encode_arrays(schema.classes)
    write_classifier(base.network, validation.rule, info, arrays, path)
