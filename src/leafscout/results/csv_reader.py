"""Reading a results CSV, also after a spreadsheet, R or pandas has saved it."""

import logging
import os
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any, get_args

from leafscout.diagnosis.labels import canonicalize_label
from leafscout.diagnosis.record import Record, Status, UnsureReason
from leafscout.errors import DataError
from leafscout.images import CaptureMetadata
from leafscout.results.cells import TimeParser, parse_count
from leafscout.results.corrections import CorrectionEntry, Corrections
from leafscout.results.duplicates import group_copies
from leafscout.results.label_columns import LabelColumns, get_cell_text
from leafscout.results.migration import migrate_table
from leafscout.results.name_repair import read_location_names
from leafscout.results.rows import COLUMNS, ResultRow, RowKind, Sampling, assign_entry_ids
from leafscout.results.tally_sheet import is_tally_sheet, parse_tally_sheet
from leafscout.tables.cell_parsing import DateOrder, parse_number
from leafscout.tables.reader import Row, Table, read_table
from leafscout.tables.writer import unescape_text_cell

logger = logging.getLogger(__name__)

_CORRECTION_COLUMNS = ("sha256", "correction")
_RESULT_COLUMNS = (*_CORRECTION_COLUMNS, "path", "block", "tree", "status", "labels", "model")
_SHA256 = re.compile(r"[0-9a-f]{64}")


def read_results(
    path: str | os.PathLike[str], labels: Collection[str] = (), date_order: DateOrder | None = None
) -> list[ResultRow]:
    """Return the rows of a results file or a tally sheet. `labels` are those of the model."""
    table = read_table(path, COLUMNS)
    if is_tally_sheet(table):
        return assign_entry_ids(parse_tally_sheet(table, labels, date_order))
    return assign_entry_ids(_ResultsTable(table, _RESULT_COLUMNS, labels, date_order).parse_rows())


def read_corrections(path: str | os.PathLike[str], labels: Collection[str] = ()) -> Corrections:
    """Return only the corrections, by `ResultRow.key`. Errors in other columns are ignored."""
    return {entry.key: entry.labels for entry in read_correction_entries(path, labels, "dmy")}


def read_correction_entries(
    path: str | os.PathLike[str], labels: Collection[str] = (), date_order: DateOrder | None = None
) -> list[CorrectionEntry]:
    """Return the corrections with the names and times by which `match_corrections` finds rows."""
    table = _ResultsTable(read_table(path, COLUMNS), _CORRECTION_COLUMNS, labels, date_order)
    return table.parse_correction_entries()


class _ResultsTable:
    def __init__(
        self,
        table: Table,
        required_columns: Collection[str],
        labels: Collection[str],
        date_order: DateOrder | None,
    ) -> None:
        self._table = table = migrate_table(table, date_order)
        if missing := [column for column in required_columns if column not in table.headers]:
            raise DataError(
                f"{table.path} is not a results CSV: it has no column {', '.join(missing)}. Use "
                "results from the page, the phone app or `leafscout diagnose --format csv`, or a "
                "sheet with the columns block, tree, leaves inspected and leaves diseased"
            )
        self._label_columns = LabelColumns(table, labels)
        self._time_parser = TimeParser(table, ["time", "visit"], date_order)
        known_columns = {*COLUMNS, *self._label_columns.score_columns.values()}
        self._extra_headers = {
            column: unescape_text_cell(header)
            for column, header in table.headers.items()
            if column not in known_columns
        }
        self._invalid_numbers: list[str] = []

    def parse_correction_entries(self) -> list[CorrectionEntry]:
        rows = self._table.rows
        photos = {(get_cell_text(row, "time"), get_cell_text(row, "sha256")) for row in rows}
        image_counts = Counter(time for time, _ in photos)
        entries: dict[str, tuple[CorrectionEntry, int]] = {}
        for row in rows:
            if not (labels := self._label_columns.parse_correction(row)):
                continue
            entry = CorrectionEntry(
                labels,
                self._parse_sha256(row),
                get_cell_text(row, "path"),
                parse_count(self._table, row, "leaf_index"),
                entry_id=get_cell_text(row, "entry_id"),
                predicted_labels=self._label_columns.parse_prediction(row),
                has_unique_time=image_counts[get_cell_text(row, "time")] == 1,
            )
            try:
                entry = replace(entry, time=self._time_parser.parse_time(row, "time"))
            except DataError:  # the time can't rule a photo out, so only the hash may match
                entry = replace(entry, path="") if entry.sha256 else entry
            if not entry.key:  # a tally that was typed without an `entry_id`
                continue
            first_entry, first_line = entries.setdefault(entry.key, (entry, row.line))
            if first_entry.labels != labels:
                raise self._table.make_row_error(
                    row, f"line {first_line} is the same photo, with another correction. Clear one"
                )
        return [entry for entry, _ in entries.values()]

    def parse_rows(self) -> list[ResultRow]:
        rows = [self._parse_row(row) for row in self._table.rows]
        self._check_entry_ids(rows)
        corrections = {entry.key: entry.labels for entry in self.parse_correction_entries()}
        if self._invalid_numbers:
            logger.warning(
                "%s: left out %d numbers that are malformed or out of range, such as %s",
                self._table.path,
                len(self._invalid_numbers),
                self._invalid_numbers[0],
            )
        self._check_edited_copies(rows)
        # A correction that was typed beside a duplicate holds for the same file's other rows.
        return [
            replace(row, correction=corrections[row.key]) if row.key in corrections else row
            for row in rows
        ]

    def _check_entry_ids(self, rows: list[ResultRow]) -> None:
        """A row that was copied as the template for another would count as its duplicate."""
        first_rows: dict[str, tuple[ResultRow, int]] = {}
        for row, table_row in zip(rows, self._table.rows, strict=True):
            if row.entry_id and not row.duplicate_of:
                first_row, first_line = first_rows.setdefault(row.entry_id, (row, table_row.line))
                if first_row.entry_content != row.entry_content:
                    raise self._table.make_row_error(
                        table_row,
                        f"line {first_line} has the same entry_id, with other values. "
                        "If this is a new row, clear its entry_id",
                    )

    def _check_edited_copies(self, rows: list[ResultRow]) -> None:
        for group in group_copies(rows):
            corrected = [index for index in group if rows[index].correction]
            for first, second in pairwise(corrected):
                is_same_leaf = rows[first].leaf_index == rows[second].leaf_index
                if is_same_leaf and rows[first].correction != rows[second].correction:
                    raise self._table.make_row_error(
                        self._table.rows[second],
                        f"line {self._table.rows[first].line} is a copy of this photo, with "
                        "another correction. Clear one",
                    )

    def _parse_row(self, row: Row) -> ResultRow:
        kind: RowKind = self._parse_choice(row, "kind", RowKind) or "photo"
        correction = self._label_columns.parse_correction(row)
        leaf_count = parse_count(self._table, row, "leaf_count")
        if kind == "tally" and (leaf_count is None or not correction):
            raise self._table.make_row_error(
                row, "a tally needs its 'leaf_count', and its labels in 'correction'"
            )
        if kind == "photo" and leaf_count not in {None, 1}:
            raise self._table.make_row_error(
                row, f"'leaf_count' is {leaf_count}, but only a row whose kind is tally can have it"
            )
        block, tree = read_location_names(self._table, row)
        visit = self._time_parser.parse_time(row, "visit")
        return ResultRow(
            self._parse_record(row) if kind == "photo" else Record("", "ok"),
            self._parse_sha256(row),
            get_cell_text(row, "model").lower(),
            block,
            tree,
            self._parse_capture(row),
            get_cell_text(row, "duplicate_of"),
            correction,
            visit=visit.date() if visit else None,
            kind=kind,
            leaf_count=leaf_count or 0 if kind == "tally" else int(kind == "photo"),
            sampling=self._parse_choice(row, "sampling", Sampling) or "random",
            leaf_index=parse_count(self._table, row, "leaf_index"),
            bbox=self._parse_bbox(row),
            severity=self._parse_severity(row),
            lesion_count=parse_count(self._table, row, "lesion_count"),
            note=get_cell_text(row, "note"),
            entry_id=get_cell_text(row, "entry_id"),
            assessed_labels=tuple(get_cell_text(row, "assessed_labels").split()),
            extra_columns={
                header: get_cell_text(row, column) for column, header in self._extra_headers.items()
            },
        )

    def _parse_record(self, row: Row) -> Record:
        status = self._parse_choice(row, "status", Status)
        labels = self._label_columns.parse_prediction(row)
        reason = self._parse_choice(row, "unsure_reason", UnsureReason)
        if not status:
            raise self._table.make_row_error(row, "the status is empty")
        # A measured photo that has no leaves to diagnose is unsure, for a reason.
        if not labels and (status == "ok" or (status == "unsure" and not reason)):
            raise self._table.make_row_error(
                row, f"the status is {status}, but the labels are missing"
            )
        scores = {
            label: self._parse_optional_number(row, column, 0, 1)
            for label, column in self._label_columns.score_columns.items()
        }
        return Record(
            path=get_cell_text(row, "path"),
            status=status,
            labels=list(labels),
            confidence=self._parse_optional_number(row, "confidence", 0, 1),
            scores={label: score for label, score in scores.items() if score is not None},
            error=get_cell_text(row, "error") or None,
            unsure_reason=reason,
        )

    def _parse_choice(self, row: Row, column: str, literal_type: object) -> Any:
        """Return one of the values of `literal_type`, or None for an empty cell."""
        text, choices = get_cell_text(row, column), get_args(literal_type)
        if (choice := canonicalize_label(text)) and choice not in choices:
            raise self._table.make_row_error(
                row,
                f"the {column} {text!r} is none of {', '.join(choices)}. Restore the value, "
                "and enter manual labels in the column 'correction'",
            )
        return choice or None

    def _parse_sha256(self, row: Row) -> str:
        sha256 = get_cell_text(row, "sha256").lower()
        if sha256 and not _SHA256.fullmatch(sha256):
            raise self._table.make_row_error(
                row, f"the sha256 {sha256!r} is cut short or was changed"
            )
        return sha256

    def _parse_capture(self, row: Row) -> CaptureMetadata:
        time = self._time_parser.parse_time(row, "time")
        latitude = self._parse_optional_number(row, "latitude", -90, 90)
        longitude = self._parse_optional_number(row, "longitude", -180, 180)
        if latitude is None or longitude is None:
            return CaptureMetadata(time)
        return CaptureMetadata(time, latitude, longitude)

    def _parse_bbox(self, row: Row) -> tuple[float, ...] | None:
        if not (text := get_cell_text(row, "bbox")):
            return None
        with suppress(ValueError):
            left, top, width, height = (parse_number(part, 0, 1) for part in text.split())
            return left, top, width, height
        self._invalid_numbers.append(f"the bbox {text!r} on line {row.line}")
        return None

    def _parse_severity(self, row: Row) -> float | None:
        text = get_cell_text(row, "severity")
        try:
            return parse_number(text, 0, 1) if text else None
        except ValueError as error:
            raise self._table.make_row_error(
                row, f"the severity {text!r} is not a fraction from 0 to 1"
            ) from error

    def _parse_optional_number(
        self, row: Row, column: str, minimum: float, maximum: float
    ) -> float | None:
        """For a number that no estimate depends on, so that a malformed one is only a warning."""
        if text := get_cell_text(row, column):
            try:
                return parse_number(text, minimum, maximum)
            except ValueError:
                self._invalid_numbers.append(f"the {column} {text!r} on line {row.line}")
        return None
