"""The survey report: one HTML file that leads with the blocks that need action."""

import base64
import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from leafscout.diagnosis.diseases import describe_labels
from leafscout.reports import render_page
from leafscout.results.rows import ResultRow
from leafscout.survey import formatting
from leafscout.survey.blocks import Block, is_rejected, is_unreadable
from leafscout.survey.charts import Chart, Point, choose_axis_maximum
from leafscout.survey.groups import GroupMean, Measure, Trial
from leafscout.survey.observations import ANY_DISEASE
from leafscout.survey.summary import Survey
from leafscout.survey.thumbnails import ThumbnailCache
from leafscout.survey.visits import get_day

# These keep the report of a very large survey small enough to open and to send.
_MAX_THUMBNAILS = 600
_MAX_LISTED_ROWS = 300


class GroupTable(NamedTuple):
    """The means of one disease and measure. Each row is by visit, then "area" for the AUDPC."""

    disease: str
    measure: Measure
    rows: dict[str, dict[object, GroupMean]]
    visits: list[object]
    chart: Chart | None


def render_report(
    survey: Survey, image_directories: Sequence[Path], thumbnails: ThumbnailCache
) -> str:
    """Uncached thumbnails are looked for at each row's path beneath each of `image_directories`."""
    blocks = survey.ranked_blocks
    review_rows = [_sort_for_review(block) for block in blocks]
    script = files(__package__).joinpath("templates", "sortable.js").read_text("utf-8")
    return render_page(
        "leafscout.survey",
        "survey.html",
        survey=survey,
        blocks=blocks,
        counts=survey.counts,
        days=sorted({day for row in survey.rows if (day := get_day(row))}),
        detected_diseases=list(
            dict.fromkeys(d for b in blocks for d in _list_detected_diseases(b))
        ),
        user_columns=list(dict.fromkeys(name for block in blocks for name in block.user_columns)),
        group_tables=_build_group_tables(survey.trial) if survey.trial else [],
        review_rows=review_rows,
        unreadable_rows=list(filter(is_unreadable, survey.rows)),
        duplicate_rows=[row for row in survey.rows if row.duplicate_of],
        thumbnails=thumbnails.get_uris(_select_thumbnail_rows(review_rows), image_directories),
        max_listed_rows=_MAX_LISTED_ROWS,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        css_name="".join(f"\\{ord(character):06x}" for character in survey.name),
        any_disease=ANY_DISEASE,
        list_detected_diseases=_list_detected_diseases,
        build_trend_chart=_build_trend_chart,
        choose_axis_maximum=choose_axis_maximum,
        describe_labels=describe_labels,
        formatting=formatting,
    )


def _sort_for_review(block: Block) -> list[ResultRow]:
    """Rejected images come first, then rare finds, which are the likeliest false alarms."""
    label_counts = Counter(tuple(row.record.labels) for row in block.rows_to_confirm)
    return sorted(
        block.rows_to_confirm,
        key=lambda row: (
            not is_rejected(row),
            row.record.status == "unsure",
            label_counts[tuple(row.record.labels)],
            row.record.labels,
        ),
    )


def _select_thumbnail_rows(review_rows: Sequence[Sequence[ResultRow]]) -> list[ResultRow]:
    """Blocks get equal shares, the most urgent first."""
    gallery_count = sum(map(bool, review_rows)) or 1
    limit = min(_MAX_LISTED_ROWS, max(1, _MAX_THUMBNAILS // gallery_count))
    return [row for block_rows in review_rows for row in block_rows[:limit]][:_MAX_THUMBNAILS]


def _list_detected_diseases(block: Block) -> list[str]:
    """Return `ANY_DISEASE`, then the diseases of any visit, the most frequent first."""
    counts: Counter[str] = Counter()
    for visit in block.visits:
        counts.update({disease: each.found for disease, each in visit.incidence.items()})
    del counts[ANY_DISEASE]
    return [ANY_DISEASE, *(disease for disease, count in counts.most_common() if count)]


def _build_trend_chart(block: Block, disease: str) -> Chart | None:
    points = [
        Point(visit.day, each.estimate, each.low, each.high)
        for visit in block.visits
        if visit.day and (each := visit.incidence.get(disease))
    ]
    latest = block.incidence.get(disease)
    return Chart.from_series({block.name: points}, latest.threshold if latest else None)


def _build_group_tables(trial: Trial) -> list[GroupTable]:
    means_by_table = defaultdict[tuple[str, Measure], list[GroupMean]](list)
    for mean in trial.means:
        measure: Measure = "severity" if "severity" in mean.measure else "incidence"
        means_by_table[mean.disease, measure].append(mean)
    tables = []
    for (disease, measure), means in means_by_table.items():
        if disease != ANY_DISEASE and not any(mean.mean for mean in means):
            continue
        rows = defaultdict[str, dict[object, GroupMean]](dict)
        series = defaultdict(list)
        for mean in means:
            name = " / ".join(mean.group)
            rows[name][mean.visit if mean.measure == measure else "area"] = mean
            if mean.visit:
                series[name].append(Point(mean.visit, mean.mean, mean.low, mean.high))
        visits = sorted({visit for row in rows.values() for visit in row}, key=str)
        last_means = {name: row[max(row, key=str)].mean for name, row in rows.items()}
        ranked = {name: rows[name] for name in sorted(rows, key=lambda name: -last_means[name])}
        tables.append(GroupTable(disease, measure, ranked, visits, Chart.from_series(series)))
    return sorted(tables, key=lambda table: table.disease != ANY_DISEASE)
