"""Result rows from a survey's sources: results tables, tally sheets and directories of images."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from leafscout.diagnosis.model import Model
from leafscout.errors import DataError
from leafscout.images import ImageFile
from leafscout.progress import track_progress
from leafscout.results.building import build_rows, examine_file, make_row
from leafscout.results.csv_reader import read_results
from leafscout.results.directory_layout import DirectoryLayout
from leafscout.results.locations import make_name_key
from leafscout.results.rows import ResultRow
from leafscout.survey.edit_state import REVIEW_COLUMN
from leafscout.survey.thumbnails import ThumbnailCache
from leafscout.survey.user_columns import drop_user_columns
from leafscout.tables.cell_parsing import DateOrder
from leafscout.tables.reader import TABLE_SUFFIXES

if TYPE_CHECKING:
    from leafscout.segmentation import Measurer

_POSSIBLE_SHEET_REASONS = {
    "multiple_leaves",
    "leaf_too_small",
    "out_of_distribution",
    "not_apple_leaf",
}


def read_source_table(path: Path, model: Model, date_order: DateOrder | None) -> list[ResultRow]:
    if not path.exists():
        raise DataError(f"{path}: no such file or directory")
    if path.suffix.lower() not in TABLE_SUFFIXES | {".txt"}:
        raise DataError(f"{path} is neither a directory of photos nor a results CSV")
    rows = read_results(path, model.info.labels, date_order)
    for row in rows:
        if row.model == model.id and not set(row.record.labels) <= set(model.info.labels):
            raise DataError(
                f"{path}: column 'labels' is {' '.join(row.record.labels)!r} for "
                f"{row.record.path}, but model {model.id} has only the labels "
                f"{', '.join(model.info.labels)}. Restore the value, and enter manual labels in "
                "column 'correction'"
            )
    return drop_user_columns(rows, [REVIEW_COLUMN])


def diagnose_images(
    layout: DirectoryLayout, model: Model, thumbnails: ThumbnailCache, *, measure: bool
) -> list[ResultRow]:
    """Return a row for each leaf. Without `measure`, only images of several leaves are split."""
    # Counting leaves takes twice as long as diagnosis. A classifier that was trained on sheets
    # flags them itself, so its other images skip the count. Any other may answer `ok` to a sheet.
    detects_sheets = bool(model.info.recipe.get("augment", {}).get("sheet_probability"))

    @cache
    def load_measurer() -> "Measurer":
        from leafscout.segmentation import Measurer

        return Measurer(model)

    def measure_file(file: ImageFile) -> list[ResultRow]:
        return [make_row(file, leaf.record, model.id) for leaf in load_measurer().examine(file)]

    def diagnose_file(file: ImageFile) -> list[ResultRow]:
        if measure:
            return measure_file(file)
        row = examine_file(model, file).row
        reason = row.record.unsure_reason or row.record.status
        may_be_sheet = not detects_sheets or reason in _POSSIBLE_SHEET_REASONS
        if not may_be_sheet or load_measurer().count_leaves(file) < 2:
            return [row]
        leaf_rows = measure_file(file)
        return leaf_rows if len(leaf_rows) > 1 else [row]

    def make_rows(file: ImageFile) -> list[ResultRow]:
        rows = diagnose_file(file)
        thumbnails.add_rows(file, rows)
        return rows

    return list(track_progress(build_rows(layout, make_rows), "Diagnosing photos"))


def validate_sheet_totals(tables: Mapping[Path, Sequence[ResultRow]]) -> None:
    """Two versions of a typed sheet would count a tree's leaves twice."""
    first_sheets: dict[object, tuple[Path, set[str]]] = {}
    for path, rows in tables.items():
        keys = {row.key for row in rows}
        for row in rows:
            if row.sampling == "total" and row.tree:
                location = make_name_key(row.block), make_name_key(row.tree), row.visit
                first_path, first_keys = first_sheets.setdefault(location, (path, keys))
                if row.key not in first_keys:
                    raise DataError(
                        f"{first_path} and {path} both give the totals of tree {row.tree!r} in "
                        f"block {row.block!r}. Give one of them, or add a date to each"
                    )


def validate_has_leaves(rows: Sequence[ResultRow], sources: Iterable[object]) -> None:
    if not any(row.leaf_count and (row.record.status != "error" or row.correction) for row in rows):
        errors = [f": {row.record.path}: {row.record.error}" for row in rows if row.record.error]
        raise DataError(
            f"there is no readable photo and no tally in {', '.join(map(str, sources))}"
            + "".join(errors[:1])
        )
