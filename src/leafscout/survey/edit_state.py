"""The stored history from which a rerun tells manual edits in photos.csv from what it wrote."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from pydantic import BaseModel, Field

from leafscout.diagnosis.record import LabelSet
from leafscout.errors import OutputError
from leafscout.results.rows import ResultRow
from leafscout.survey.summary import FORMAT_VERSION

STATE_FILE_NAME = ".edits.json"
USER_FIELD_PREFIX = "user:"
REVIEW_COLUMN = "to_confirm"
"""The column of photos.csv that marks the rows to review. It is output only."""
SOURCE_ORIGIN = "<source>"
_UNKNOWN_ORIGIN = "<unknown>"

Cells: TypeAlias = dict[str, str]
"""A row's editable, non-empty cells by field."""
Snapshot: TypeAlias = dict[str, Cells]
"""By `ResultRow.key`."""


class Edit(BaseModel):
    value: str
    previous_value: str
    """What photos.csv held before the edit."""
    source_value: str | None = None
    """What the source held when the edit was first applied."""


class ImportedCorrection(BaseModel):
    labels: LabelSet
    origin: str
    """The absolute path of a `corrections` file, or `SOURCE_ORIGIN` for a source table."""


class EditState(BaseModel):
    survey_version: int = FORMAT_VERSION
    written: Snapshot = {}
    """photos.csv as the last run wrote it."""
    workbook: Snapshot | None = None
    """photos.xlsx as the last run read it."""
    edits: dict[str, dict[str, Edit]] = {}
    """By key and field, also for photos that were absent from the last run."""
    imported: dict[str, ImportedCorrection] = {}
    metadata_columns: list[str] = []
    """Joined from `metadata`, which owns them: a spreadsheet may reformat their cells."""
    added_keys: set[str] = Field(default_factory=set, exclude=True)
    """The tallies and notes that were added to photos.csv since the last run. Not stored."""

    def list_labels(self) -> list[str]:
        manual_labels = (
            edits["correction"].value for edits in self.edits.values() if "correction" in edits
        )
        imported = (label for each in self.imported.values() for label in each.labels)
        return [*" ".join(manual_labels).split(), *imported]

    def list_user_columns(self) -> list[str]:
        fields = dict.fromkeys(field for edits in self.edits.values() for field in edits)
        return [
            field.removeprefix(USER_FIELD_PREFIX)
            for field in fields
            if field.startswith(USER_FIELD_PREFIX)
        ]


def take_snapshot(rows: Iterable[ResultRow]) -> Snapshot:
    """Of rows with one key, the counted one is taken."""
    snapshot: Snapshot = {}
    for row in rows:
        if not row.duplicate_of or row.key not in snapshot:
            snapshot[row.key] = get_cells(row)
    return snapshot


def get_cells(row: ResultRow) -> Cells:
    cells = {
        "correction": " ".join(sorted(row.correction)),
        "block": row.block,
        "tree": row.tree,
        "visit": row.visit.isoformat() if row.visit else "",
        "note": row.note,
        "sampling": row.sampling,
        "leaf_count": str(row.leaf_count),
        **{USER_FIELD_PREFIX + column: value for column, value in row.extra_columns.items()},
    }
    cells.pop(USER_FIELD_PREFIX + REVIEW_COLUMN, None)
    return {field: value for field, value in cells.items() if value}


def read_state(directory: Path) -> EditState | None:
    """Return None for a directory of version 1, or one whose state file is missing or damaged."""
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        version = json.loads((directory / "survey.json").read_bytes())["survey_version"]
        if version > FORMAT_VERSION:
            raise OutputError(
                f"{directory} has survey_version {version}, and this release reads up to "
                f"{FORMAT_VERSION}: upgrade Leafscout"
            )
    with suppress(FileNotFoundError, ValueError):
        return EditState.model_validate(json.loads((directory / STATE_FILE_NAME).read_bytes()))
    return None


def migrate_state(directory: Path, current: Snapshot) -> EditState:
    """Reconstruct the state of a version 1 directory, whose photos.csv now holds `current`.

    Its survey.json lists the block names and the imported corrections. Every other correction,
    block name, note and added column is a manual edit.
    """
    imported, block_names = {}, None
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        document = json.loads((directory / "survey.json").read_bytes())
        block_names = {block["name"].casefold() for block in document["blocks"]}
        imported = {
            key: ImportedCorrection(labels=tuple(sorted(labels)), origin=_UNKNOWN_ORIGIN)
            for key, labels in document["photos_csv"]["imported"].items()
        }
    written = {}
    for key, cells in current.items():
        unedited_fields = {"tree", "visit", "sampling", "leaf_count"}
        if block_names is None or cells.get("block", "").casefold() in block_names:
            unedited_fields.add("block")
        written[key] = {field: cells[field] for field in unedited_fields & cells.keys()}
        if key in imported:
            written[key]["correction"] = " ".join(imported[key].labels)
    return EditState(written=written, imported=imported)
