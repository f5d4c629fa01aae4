"""Matching manual corrections to rows."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePath
from typing import TypeAlias

from leafscout.diagnosis.record import LabelSet
from leafscout.errors import DataError
from leafscout.results.duplicates import split_path
from leafscout.results.rows import ResultRow, make_row_key

Corrections: TypeAlias = dict[str, LabelSet]
"""By `ResultRow.key`."""

# The names that the photo pickers of iOS and Android give to a file that they convert.
_GENERATED_STEM = re.compile(r"(image|photo|tempimage\w+|\d{6,}|[0-9a-f-]{32,})( ?\(\d+\))?")


@dataclass(frozen=True)
class CorrectionEntry:
    """A correction, with all that identifies its photo."""

    labels: LabelSet
    sha256: str
    path: str = ""
    leaf_index: int | None = None
    time: datetime | None = None
    entry_id: str = ""
    predicted_labels: LabelSet = ()
    has_unique_time: bool = True
    """False if another photo in the entry's file, corrected or not, has the same time."""

    @property
    def key(self) -> str:
        return make_row_key(self.sha256 or self.entry_id, self.path, self.leaf_index)


def match_corrections(
    entries: Sequence[CorrectionEntry], rows: Sequence[ResultRow]
) -> tuple[Corrections, list[CorrectionEntry]]:
    """Return the corrections by the key of their row in `rows`, and the entries that match none.

    A phone's picker may convert a photo or strip its GPS tags, which changes its hash. An entry
    with an unknown hash therefore matches the only photo with the same capture time and stem.
    """
    keys_by_content: defaultdict[str, set[str]] = defaultdict(set)
    for row in rows:
        keys_by_content[make_row_key(row.sha256 or row.entry_id, row.record.path)].add(row.key)
    converted = _match_converted_images(
        [entry for entry in entries if entry.sha256 and entry.sha256 not in keys_by_content], rows
    )
    corrections: Corrections = {}
    unmatched = []
    for entry in entries:
        content_id = converted.get(entry.sha256, entry.sha256) or entry.entry_id
        keys = keys_by_content.get(make_row_key(content_id, entry.path), set())
        key = make_row_key(content_id, entry.path, entry.leaf_index)
        if key not in keys and entry.leaf_index is None and keys == {f"{key}#0"}:
            key = f"{key}#0"  # a whole photo's correction, and the photo has one leaf
        if key not in keys:
            unmatched.append(entry)
        elif corrections.setdefault(key, entry.labels) != entry.labels:
            raise DataError(
                f"{entry.path} is corrected to {' '.join(entry.labels)!r}, and a copy of it to "
                f"{' '.join(corrections[key])!r}. Clear one"
            )
    return corrections, unmatched


def _match_converted_images(
    entries: Sequence[CorrectionEntry], rows: Sequence[ResultRow]
) -> dict[str, str]:
    """Map the hash of an entry to the hash of its original in `rows`, where only one fits."""
    rows_by_stem, rows_by_time = defaultdict(list), defaultdict(list)
    for row in rows if entries else ():
        if row.sha256 and not row.duplicate_of:
            rows_by_stem[split_path(row.record.path)[1].casefold()].append(row)
            rows_by_time[row.capture.time].append(row)
    matches = {}
    for entry in entries:
        stem, time = split_path(entry.path)[1].casefold(), entry.time
        is_generated = bool(_GENERATED_STEM.fullmatch(stem))
        candidates = [row for row in rows_by_stem[stem] if _is_same_time(time, row.capture.time)]
        if not candidates and is_generated and time and entry.has_unique_time:
            candidates = rows_by_time[time]
        if not is_generated and not time and len(rows_by_stem[stem]) == 1:
            candidates = [row for row in rows_by_stem[stem] if _is_stripped_copy(entry, row)]
        if len({row.sha256 for row in candidates}) == 1:
            matches[entry.sha256] = candidates[0].sha256
    match_counts = Counter(matches.values())
    return {copy: original for copy, original in matches.items() if match_counts[original] == 1}


def _is_stripped_copy(entry: CorrectionEntry, row: ResultRow) -> bool:
    """Without a time, a shared stem needs a sign of conversion and the same prediction."""
    suffixes = {PurePath(path or "").suffix.lower() for path in (entry.path, row.record.path)}
    is_converted = len(suffixes) > 1 or row.capture.time is not None
    return is_converted and set(entry.predicted_labels) == set(row.record.labels)


def _is_same_time(entry_time: datetime | None, image_time: datetime | None) -> bool:
    """A spreadsheet may have dropped the seconds of `entry_time`."""
    return image_time is not None and entry_time in {image_time, image_time.replace(second=0)}
