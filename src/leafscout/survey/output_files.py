"""Writing a survey's files."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from leafscout.files import write_text
from leafscout.output import OutputDirectory
from leafscout.results.csv_writer import format_results_csv
from leafscout.results.rows import ResultRow
from leafscout.survey.edit_detection import PHOTOS_CSV
from leafscout.survey.edit_state import REVIEW_COLUMN, STATE_FILE_NAME, EditState, take_snapshot
from leafscout.survey.geojson import to_geojson
from leafscout.survey.report import render_report
from leafscout.survey.summary import Survey
from leafscout.survey.thumbnails import ThumbnailCache
from leafscout.survey.tidy_tables import build_incidence_table, build_leaf_table
from leafscout.tables.writer import write_csv

REPORT, SUMMARY, MAP = "report.html", "survey.json", "photos.geojson"
LEAVES, INCIDENCE, GROUPS, AREAS = "leaves.csv", "incidence.csv", "groups.csv", "audpc.csv"
FILE_NAMES = (REPORT, SUMMARY, PHOTOS_CSV, MAP, LEAVES, INCIDENCE)
TRIAL_FILE_NAMES = (GROUPS, AREAS)


def stage_survey_files(
    output: OutputDirectory,
    survey: Survey,
    state: EditState,
    image_directories: Sequence[Path],
    thumbnails: ThumbnailCache,
) -> None:
    for name in (MAP, *TRIAL_FILE_NAMES):
        output.remove(name)
    tables = {
        LEAVES: build_leaf_table(survey.blocks, survey.diseases),
        INCIDENCE: build_incidence_table(survey.blocks),
    }
    if survey.trial:
        tables[GROUPS] = survey.trial.build_mean_table()
        if survey.trial.areas:
            tables[AREAS] = survey.trial.build_area_table()
    for name, table in tables.items():
        write_csv(output.stage(name), [table.headers, *table.rows])
    write_text(output.stage(REPORT), render_report(survey, image_directories, thumbnails))
    write_text(output.stage(SUMMARY), json.dumps(survey.to_dict(), indent=1) + "\n")
    if points := to_geojson(survey):
        write_text(output.stage(MAP), json.dumps(points) + "\n")
    output.stage(PHOTOS_CSV).write_bytes(format_results_csv(_mark_rows_to_confirm(survey)))
    state = state.model_copy(update={"written": take_snapshot(survey.rows)})
    write_text(output.stage(STATE_FILE_NAME), json.dumps(state.model_dump()))


def _mark_rows_to_confirm(survey: Survey) -> list[ResultRow]:
    keys = {row.key for block in survey.blocks for row in block.rows_to_confirm}
    return [
        replace(
            row,
            extra_columns={
                REVIEW_COLUMN: "yes" if row.key in keys and not row.duplicate_of else "",
                **row.extra_columns,
            },
        )
        for row in survey.rows
    ]
