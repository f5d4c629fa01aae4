"""Means over replicate blocks, and the area under the disease progress curve (AUDPC)."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from statistics import fmean, stdev
from typing import Any, Literal, NamedTuple, TypeAlias

from leafscout.errors import DataError
from leafscout.survey.blocks import Block
from leafscout.survey.intervals import compute_t_critical_value
from leafscout.survey.observations import Leaf
from leafscout.survey.severity import estimate_severity
from leafscout.survey.tidy_tables import TidyTable
from leafscout.survey.trees import group_by_tree
from leafscout.survey.visits import MAX_VISIT_GAP_DAYS, count_leaves

Measure: TypeAlias = Literal["incidence", "severity", "audpc", "severity_audpc"]
Group: TypeAlias = tuple[str, ...]
"""A value for each column of `group_by`."""
_AREA_MEASURES: dict[Measure, Measure] = {"incidence": "audpc", "severity": "severity_audpc"}


class BlockValue(NamedTuple):
    group: Group
    block: str
    disease: str
    measure: Measure
    visit: date | None
    """The first day of the round of visits. None for an area, and for undated leaves."""
    value: float


class GroupMean(NamedTuple):
    group: Group
    disease: str
    measure: Measure
    visit: date | None
    block_count: int
    mean: float
    low: float | None
    """Student's t interval. None unless the blocks' values differ."""
    high: float | None


@dataclass(frozen=True, repr=False)
class Trial:
    columns: list[str]
    means: list[GroupMean]
    areas: list[BlockValue]
    incomplete_blocks: list[str]
    """Blocks without an area, because they lack the first or the last round of visits."""

    def to_rows(self) -> list[dict[str, Any]]:
        """Return the rows of groups.csv."""
        return self.build_mean_table().to_dicts()

    def build_mean_table(self) -> TidyTable:
        rows = [(*mean[1:], *mean.group) for mean in self.means]
        return TidyTable.from_rows(GroupMean._fields[1:], self.columns, rows)

    def build_area_table(self) -> TidyTable:
        rows = [(a.block, a.disease, a.measure, a.value, *a.group) for a in self.areas]
        return TidyTable.from_rows(("block", "disease", "measure", "value"), self.columns, rows)

    def __repr__(self) -> str:
        group_count = len({mean.group for mean in self.means})
        return f"<Trial by {', '.join(self.columns)}: {group_count} groups>"


def summarize_groups(blocks: Sequence[Block], columns: list[str], diseases: list[str]) -> Trial:
    """Each block is one replicate of every group that its leaves are in, whatever its size."""
    rounds = _assign_rounds(blocks)
    round_days = sorted(set(rounds.values()))
    values, areas = [], []
    incomplete_blocks: dict[str, None] = {}
    for block in blocks:
        curves = defaultdict[tuple[Group, str, Measure], dict[date, float]](dict)
        for visit in block.visits:
            round_day = rounds[block.name, visit.day] if visit.day else None
            for group, leaves in _split_by_group(visit.leaves, columns).items():
                for disease, measure, value in _measure_leaves(leaves, diseases):
                    values.append(BlockValue(group, block.name, disease, measure, round_day, value))
                    if visit.day:
                        curves[group, disease, measure][visit.day] = value
        if len(round_days) < 2:
            continue
        for (group, disease, measure), curve in curves.items():
            if {round_days[0], round_days[-1]} <= {rounds[block.name, day] for day in curve}:
                area = compute_audpc(curve)
                areas.append(
                    BlockValue(group, block.name, disease, _AREA_MEASURES[measure], None, area)
                )
            elif measure == "incidence":
                incomplete_blocks[block.name] = None
    return Trial(columns, _compute_means([*values, *areas]), areas, list(incomplete_blocks))


def compute_audpc(curve: dict[date, float]) -> float:
    """Return the area by the trapezoidal rule, in fraction x days."""
    return sum(
        (end - start).days * (curve[start] + curve[end]) / 2
        for start, end in pairwise(sorted(curve))
    )


def _assign_rounds(blocks: Sequence[Block]) -> dict[tuple[str, date], date]:
    """Map each visit to the first day of its round: walking all blocks may take several days."""
    names_by_day = defaultdict(set)
    for block in blocks:
        for visit in block.visits:
            if visit.day:
                names_by_day[visit.day].add(block.name)
    rounds: dict[tuple[str, date], date] = {}
    first_day = previous_day = date.min
    visited: set[str] = set()
    for day, names in sorted(names_by_day.items()):
        if (day - previous_day).days > MAX_VISIT_GAP_DAYS or visited & names:
            first_day, visited = day, set()
        visited |= names
        previous_day = day
        rounds |= {(name, day): first_day for name in names}
    return rounds


def _split_by_group(leaves: Sequence[Leaf], columns: list[str]) -> dict[Group, list[Leaf]]:
    leaves_by_group = defaultdict(list)
    for leaf in leaves:
        row = leaf.row
        group = tuple(row.extra_columns.get(column, "") for column in columns)
        if "" in group:
            raise DataError(
                f"--group-by column {columns[group.index('')]!r} is empty for "
                f"{row.record.path or 'a tally'} in block {row.block!r}: fill it in"
            )
        leaves_by_group[group].append(leaf)
    return leaves_by_group


def _measure_leaves(
    group_leaves: list[Leaf], diseases: list[str]
) -> Iterator[tuple[str, Measure, float]]:
    has_severity = any(leaf.severity is not None for leaf in group_leaves)
    for disease in diseases:
        if not (leaves := [leaf for leaf in group_leaves if leaf.is_counted_for(disease)]):
            continue
        positive_count = count_leaves(
            leaf for leaf in leaves if leaf.observation.has_disease(disease)
        )
        yield disease, "incidence", positive_count / count_leaves(leaves)
        if has_severity and (severity := estimate_severity(leaves, group_by_tree(leaves), disease)):
            yield disease, "severity", severity.mean


def _compute_means(values: Sequence[BlockValue]) -> list[GroupMean]:
    samples = defaultdict(list)
    for each in values:
        samples[each.group, each.disease, each.measure, each.visit].append(each.value)
    means = []
    for (group, disease, measure, visit), sample in samples.items():
        mean, count = fmean(sample), len(sample)
        low = high = None
        if max(sample) - min(sample) > 1e-12:
            half_width = compute_t_critical_value(count - 1) * stdev(sample) / count**0.5
            low, high = max(0.0, mean - half_width), mean + half_width
            high = min(1.0, high) if measure in _AREA_MEASURES else high
        means.append(GroupMean(group, disease, measure, visit, count, mean, low, high))
    return sorted(means, key=lambda mean: (*mean[:3], mean.visit or date.min))
