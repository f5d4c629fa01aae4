"""Diagnosing each leaf of an image, and deciding whether its severity can be reported."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from leafscout.diagnosis.model import Model, iterate_images, load
from leafscout.diagnosis.record import Record, UnsureReason
from leafscout.errors import ImageError
from leafscout.images import ImageFile, ImageSource, map_in_order
from leafscout.segmentation.detection import detect_leaves
from leafscout.segmentation.instances import LeafInstance, segment_leaves
from leafscout.segmentation.masks import LeafMask
from leafscout.segmentation.record import LeafRecord
from leafscout.segmentation.segmenter import Segmenter
from leafscout.segmentation.settings import SETTINGS

_SEVERITY_DECIMALS = 5
_UNMEASURABLE_REASONS = ("leaf_too_small", "multiple_leaves", "unknown_damage")
# With any other reason, a healthy leaf without lesions may have damage that both networks miss.
_ZERO_SEVERITY_REASONS = (None, "low_confidence")


class MeasuredLeaf(NamedTuple):
    record: LeafRecord
    mask: LeafMask | None = None


class Measurer:
    """A classifier and a segmenter, by default the bundled ones. It is thread-safe."""

    def __init__(
        self,
        model: Model | str | os.PathLike[str] | None = None,
        lesion_model: str | os.PathLike[str] | None = None,
    ) -> None:
        self.model = model if isinstance(model, Model) else load(model)
        self.segmenter = Segmenter(lesion_model)

    def measure(self, images: ImageSource | Iterable[ImageSource]) -> Iterator[LeafRecord]:
        """Yield one record a leaf, using all cores. `images` is as for `Model.diagnose`."""

        def examine_image(image: ImageSource | ImageError) -> list[MeasuredLeaf]:
            if isinstance(image, ImageError):
                return [MeasuredLeaf(LeafRecord(None, "error", error=str(image)))]
            return self.examine(image)

        results = map_in_order(examine_image, iterate_images(images))
        return (leaf.record for leaves in results for leaf in leaves)

    def examine(self, image: ImageSource, name: str | None = None) -> list[MeasuredLeaf]:
        """Measure one image on the calling thread. The result is never empty."""
        if not isinstance(image, ImageFile | Image.Image | np.ndarray):
            image = ImageFile(image)
        if name is None and isinstance(image, ImageFile):
            name = image.name
        try:
            detection = detect_leaves(self.segmenter, image)
            if len(detection.boxes) > SETTINGS.max_leaf_count:
                return self._diagnose_whole_image(image, name, "multiple_leaves")
            leaves = segment_leaves(self.segmenter, image, detection, self.model.info.input_size)
        except ImageError as error:
            return [MeasuredLeaf(LeafRecord(name, "error", error=str(error)))]
        if not leaves:
            return self._diagnose_whole_image(image, name, "leaf_too_small")
        records = [self.model.examine(leaf.crop, name).record for leaf in leaves]
        if all(record.status == "not_apple_leaf" for record in records):
            return [MeasuredLeaf(LeafRecord(**vars(records[0])))]
        measured = [
            MeasuredLeaf(self._build_record(record, leaf, index), leaf.mask)
            for index, (record, leaf) in enumerate(zip(records, leaves, strict=True))
        ]
        # Parts of another subject, such as an animal, can each be an `unsure` leaf.
        if len(measured) > 1 and all(leaf.record.status != "ok" for leaf in measured):
            whole = self.model.examine(image, name).record
            if whole.status == "not_apple_leaf":
                return [MeasuredLeaf(LeafRecord(**vars(whole)))]
        return measured

    def count_leaves(self, image: ImageSource) -> int:
        """Return the number of leaves by the first pass alone: 0 for an unreadable image."""
        try:
            return len(detect_leaves(self.segmenter, image).boxes)
        except ImageError:
            return 0

    def _diagnose_whole_image(
        self, image: ImageSource, name: str | None, reason: UnsureReason
    ) -> list[MeasuredLeaf]:
        record = _mark_unsure(self.model.examine(image, name).record, reason)
        return [MeasuredLeaf(LeafRecord(**vars(record)))]

    def _build_record(self, record: Record, leaf: LeafInstance, index: int) -> LeafRecord:
        if leaf.is_too_small or leaf.is_ambiguous:
            record = _mark_unsure(
                record, "leaf_too_small" if leaf.is_too_small else "multiple_leaves"
            )
        located = LeafRecord(**vars(record), leaf_index=index, bbox=leaf.bbox.to_list())
        if not self._is_measurable(record, leaf.lesion_count):
            return located
        severity = round(leaf.mask.severity, _SEVERITY_DECIMALS)
        return replace(located, severity=severity, lesion_count=leaf.lesion_count)

    def _is_measurable(self, record: Record, lesion_count: int) -> bool:
        if record.status == "not_apple_leaf" or record.unsure_reason in _UNMEASURABLE_REASONS:
            return False
        diseases = set(record.labels) - set(self.model.info.healthy_labels)
        if lesion_count == 0:
            return not diseases and record.unsure_reason in _ZERO_SEVERITY_REASONS
        return diseases <= set(self.segmenter.measurable_labels)


def measure(
    images: ImageSource | Iterable[ImageSource],
    model: Model | str | os.PathLike[str] | None = None,
    lesion_model: str | os.PathLike[str] | None = None,
) -> Iterator[LeafRecord]:
    """Yield a record for each leaf of each image: its diagnosis, box, severity and lesion count."""
    return Measurer(model, lesion_model).measure(images)


def get_browser_config(model: Model) -> dict[str, Any]:
    """Return what web/phone/measurement.js needs to apply the same rules as `Measurer`."""
    segmenter = Segmenter()
    return {
        "inputSize": segmenter.input_size,
        "coarseInputSize": segmenter.coarse_input_size,
        "measurableLabels": segmenter.measurable_labels,
        "healthyLabels": list(model.info.healthy_labels),
        "unmeasurableReasons": list(_UNMEASURABLE_REASONS),
        "zeroSeverityReasons": list(_ZERO_SEVERITY_REASONS),
        "settings": SETTINGS._asdict(),
    }


def _mark_unsure(record: Record, reason: UnsureReason) -> Record:
    """A record of `not_apple_leaf` or `error` stays as it is."""
    if record.status not in {"ok", "unsure"}:
        return record
    return replace(record, status="unsure", unsure_reason=reason)
