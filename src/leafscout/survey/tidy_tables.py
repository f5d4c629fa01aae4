"""leaves.csv and incidence.csv: one observation a row, for R and pandas."""

import re
from collections.abc import Iterable, Sequence
from datetime import date
from itertools import chain, repeat, starmap
from typing import Any, NamedTuple

from leafscout.survey.blocks import Block
from leafscout.survey.observations import Leaf
from leafscout.survey.user_columns import list_user_columns, summarize_user_columns

_LEAF_HEADERS = (
    "block", "tree", "visit", "path", "leaf_index", "labels", "label_source", "severity",
    "lesion_count", "note",
)  # fmt: skip
_INCIDENCE_FIELDS = (
    "leaves", "found", "confirmed", "flagged", "open", "estimate", "low", "high", "threshold",
    "verdict",
)  # fmt: skip
_SEVERITY_HEADERS = ("mean_severity", "severity_low", "severity_high", "measured_leaves")
_NEGATIVE_NUMBER = re.compile(r"-([1-9]\d{0,14}|\d{1,9}\.\d+)")
_LABEL_SOURCES = {"manual": "manual", "model": "model", "guess": "unsure"}


class TidyTable(NamedTuple):
    headers: list[str]
    rows: list[list[Any]]

    @classmethod
    def from_rows(
        cls, headers: Sequence[str], user_headers: Sequence[str], rows: Iterable[Sequence[Any]]
    ) -> "TidyTable":
        """The cells of `user_headers` come last. A header that is taken gets a `user_` prefix."""
        unique_headers: list[str] = []
        for header in (*headers, *user_headers):
            unique_header = header
            while unique_header in unique_headers:
                unique_header = f"user_{unique_header}"
            unique_headers.append(unique_header)
        return cls(unique_headers, [list(map(_convert_cell, row)) for row in rows])

    def to_dicts(self) -> list[dict[str, Any]]:
        return [dict(zip(self.headers, row, strict=True)) for row in self.rows]


def build_leaf_table(blocks: Sequence[Block], diseases: Sequence[str]) -> TidyTable:
    """A tally gives a row for each of its leaves, so that a column's mean is the incidence."""
    user_headers = list_user_columns(row for block in blocks for row in block.rows)

    def build_row(block: Block, day: date | None, leaf: Leaf) -> list[Any]:
        row, observation = leaf
        return [
            *(block.name, row.tree, day, row.record.path, row.leaf_index, " ".join(leaf.labels)),
            "tally" if row.kind == "tally" else _LABEL_SOURCES[observation.label_source],
            *(leaf.severity, row.lesion_count, row.note),
            *(
                int(observation.has_disease(disease)) if leaf.is_counted_for(disease) else None
                for disease in diseases
            ),
            *map(row.extra_columns.get, user_headers),
        ]

    leaves = [(b, visit.day, leaf) for b in blocks for visit in b.visits for leaf in visit.leaves]
    headers, rows = TidyTable.from_rows(
        (*_LEAF_HEADERS, *diseases), user_headers, starmap(build_row, leaves)
    )
    counts = (leaf.row.leaf_count for *_, leaf in leaves)
    return TidyTable(headers, list(chain.from_iterable(map(repeat, rows, counts))))


def build_incidence_table(blocks: Sequence[Block]) -> TidyTable:
    user_headers = list_user_columns(row for block in blocks for row in block.rows)
    rows = []
    for block in blocks:
        for visit in block.visits:
            user_cells = summarize_user_columns([leaf.row for leaf in visit.leaves])
            for disease, incidence in visit.incidence.items():
                severity = vars(incidence.severity).values() if incidence.severity else [None] * 4
                rows.append(
                    [
                        *(block.name, visit.day, disease, visit.tree_count),
                        *(getattr(incidence, name) for name in _INCIDENCE_FIELDS),
                        *(int(incidence.provisional), *severity),
                        *map(user_cells.get, user_headers),
                    ]
                )
    headers = ("block", "visit", "disease", "trees", *_INCIDENCE_FIELDS, "provisional")
    return TidyTable.from_rows((*headers, *_SEVERITY_HEADERS), user_headers, rows)


def _convert_cell(cell: object) -> object:
    if isinstance(cell, date):
        return cell.isoformat()
    # As text, a negative number would get the apostrophe that guards against formulas.
    if isinstance(cell, str) and _NEGATIVE_NUMBER.fullmatch(cell):
        return float(cell) if "." in cell else int(cell)
    return None if cell == "" else cell
