"""Auditing labelled images for duplicates, leaks, conflicting labels and unreadable files."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leafscout.datasets import audit_checks
from leafscout.datasets.audit_issues import ISSUE_KINDS, AuditIssue, IssueKind
from leafscout.datasets.duplicates import find_duplicate_clusters
from leafscout.datasets.groups import group_indices_by_key
from leafscout.datasets.image_similarity import THUMBNAIL_DTYPE, make_thumbnail
from leafscout.datasets.loading import read_datasets
from leafscout.datasets.sample import Sample
from leafscout.datasets.splitting import (
    assign_splits,
    get_priority_split,
    get_sample_sort_key,
    make_group_names,
    merge_groups,
)
from leafscout.diagnosis.record import LabelSet
from leafscout.errors import DataError, ImageError
from leafscout.files import Paths
from leafscout.images import Pixels, map_in_order, read_pixels
from leafscout.progress import track_progress
from leafscout.reports.summary import Summarized, Summary

FORMAT_VERSION = 1
_DECODE_SIZE = 128  # a JPEG decoded directly at a thumbnail's size is blocky


@dataclass(frozen=True, repr=False)
class Audit(Summarized):
    layouts: dict[str, str]
    """How each data set was read."""
    labels_by_class_name: dict[str, LabelSet]
    """How each class name was understood."""
    samples: list[Sample]
    """The readable, labelled images."""
    findings: list[AuditIssue]
    cleaned: list[Sample]
    """One image of each duplicate cluster, with a split, without leaks and label conflicts."""

    @property
    def has_errors(self) -> bool:
        return any(finding.is_error for finding in self.findings)

    def count_classes(self, split: str | None = None) -> dict[str, int]:
        """Return the largest class first. A class is named by its labels, joined by spaces."""
        counts = Counter(" ".join(s.labels) for s in self.samples if split in {None, s.split})
        return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))

    def count_classes_by_split(self) -> dict[str, dict[str, int]]:
        """Count only the splits that the data sets provide."""
        return {s: counts for s in ("train", "val", "test") if (counts := self.count_classes(s))}

    def group_findings_by_kind(self) -> dict[IssueKind, list[AuditIssue]]:
        """Return the most severe kinds first."""
        return {
            k: matches
            for k in ISSUE_KINDS
            if (matches := [f for f in self.findings if f.kind == k])
        }

    def summarize(self) -> Summary:
        fields = {
            "images": f"{len(self.samples):,}",
            "classes": len(self.count_classes()),
            "faults": sum(finding.is_error for finding in self.findings),
        }
        rows = [
            {"kind": kind, "fault": ISSUE_KINDS[kind].is_error, "findings": len(issues)}
            for kind, issues in self.group_findings_by_kind().items()
        ]
        return Summary(fields, rows)

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each image of each finding, or one row for a finding without images."""
        no_samples: Sequence[Sample | None] = [None]
        return [
            {
                "finding": index,
                "kind": issue.kind,
                "fault": issue.is_error,
                "detail": issue.detail,
                "path": sample and str(sample.path),
                "labels": sample and " ".join(sample.labels),
                "split": sample and sample.split,
            }
            for index, issue in enumerate(self.findings)
            for sample in issue.samples or no_samples
        ]

    def to_dict(self) -> dict[str, Any]:
        classes = self.count_classes()
        return {
            "format_version": FORMAT_VERSION,
            "count": len(self.samples),
            "classes": classes,
            "splits": self.count_classes_by_split(),
            "imbalance": max(classes.values()) / min(classes.values()),
            "layouts": self.layouts,
            "readings": {name: list(labels) for name, labels in self.labels_by_class_name.items()},
            "findings": [
                f.to_dict() for matches in self.group_findings_by_kind().values() for f in matches
            ],
        }


def audit(paths: Paths, seed: int = 0) -> Audit:
    """Read and check data sets, changing nothing. `seed` determines the split of `cleaned`."""
    dataset = read_datasets(paths, allow_conflicts=True)
    samples, thumbnails, findings = _read_thumbnails(
        sorted(dataset.samples, key=get_sample_sort_key)
    )
    if not samples:
        first = findings[0]
        raise DataError(f"none of the images could be read. {first.paths[0]}: {first.detail}")
    duplicate_cluster_ids = find_duplicate_clusters(thumbnails)
    group_ids = merge_groups(samples, duplicate_cluster_ids)
    findings += audit_checks.check_listings(dataset)
    findings += audit_checks.check_duplicates(samples, duplicate_cluster_ids)
    findings += audit_checks.check_splits(samples, group_ids)
    findings += audit_checks.check_labels(samples, Counter(sample.labels for sample in samples))
    return Audit(
        {str(listing.directory): listing.layout for listing in dataset.listings},
        dataset.labels_by_class_name,
        samples,
        findings,
        _clean_samples(samples, duplicate_cluster_ids, group_ids, findings, seed),
    )


def _read_thumbnails(samples: list[Sample]) -> tuple[list[Sample], Pixels, list[AuditIssue]]:
    def read_thumbnail(sample: Sample) -> Pixels | AuditIssue:
        try:
            return make_thumbnail(read_pixels(sample.path, _DECODE_SIZE))
        except ImageError as error:
            kind: IssueKind = "unreadable" if os.path.lexists(sample.path) else "missing"
            return AuditIssue(kind, str(error), [sample])

    readable: list[Sample] = []
    findings = []
    thumbnails = np.empty(len(samples), THUMBNAIL_DTYPE)
    outcomes = track_progress(map_in_order(read_thumbnail, samples), "Reading images", len(samples))
    for sample, outcome in zip(samples, outcomes, strict=True):
        if isinstance(outcome, AuditIssue):
            findings.append(outcome)
        else:
            thumbnails[len(readable)] = outcome
            readable.append(sample)
    return readable, thumbnails[: len(readable)], findings


def _clean_samples(
    samples: list[Sample],
    duplicate_cluster_ids: list[int],
    group_ids: list[int],
    findings: list[AuditIssue],
    seed: int,
) -> list[Sample]:
    conflicting = {
        image
        for finding in findings
        if finding.kind in {"label_conflict", "contradiction"}
        for image in finding.samples
    }

    def select_best_duplicate(indices: list[int]) -> int:
        split = get_priority_split({samples[index].split for index in indices})
        return max(
            (index for index in indices if samples[index].split == split),
            key=lambda index: samples[index].path.stat().st_size,
        )

    retained_indices = sorted(
        select_best_duplicate(r)
        for r in group_indices_by_key(duplicate_cluster_ids)
        if samples[r[0]] not in conflicting
    )
    splits = assign_splits(
        [samples[index] for index in retained_indices],
        [group_ids[index] for index in retained_indices],
        seed,
    )
    names = make_group_names(samples, group_ids)
    return [
        replace(samples[index], split=split, group=names[index])
        for index, split in zip(retained_indices, splits, strict=True)
        if split
    ]
