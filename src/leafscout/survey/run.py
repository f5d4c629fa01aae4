"""A survey from its sources to its output directory."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from leafscout.diagnosis.labels import Vocabulary
from leafscout.diagnosis.model import Model, load
from leafscout.diagnosis.record import HEALTHY
from leafscout.errors import DataError
from leafscout.files import Paths, to_path_list
from leafscout.output import OutputDirectory
from leafscout.results.csv_reader import read_correction_entries
from leafscout.results.directory_layout import DirectoryLayout
from leafscout.results.locations import unify_location_names
from leafscout.results.rows import ResultRow
from leafscout.survey.blocks import is_unreadable
from leafscout.survey.copies import resolve_copies
from leafscout.survey.edit_detection import PHOTOS_CSV, PHOTOS_WORKBOOK, collect_edits
from leafscout.survey.edit_merging import (
    apply_edits,
    extend_block_renames,
    import_corrections,
    transfer_entries,
)
from leafscout.survey.edit_state import EditState
from leafscout.survey.metadata import BlockMetadata
from leafscout.survey.output_files import FILE_NAMES, TRIAL_FILE_NAMES, stage_survey_files
from leafscout.survey.report import render_report
from leafscout.survey.sources import (
    diagnose_images,
    read_source_table,
    validate_has_leaves,
    validate_sheet_totals,
)
from leafscout.survey.summary import Survey, build_model_profile, list_diseases, summarise
from leafscout.survey.thresholds import resolve_thresholds
from leafscout.survey.thumbnails import ThumbnailCache
from leafscout.survey.user_columns import drop_user_columns, find_user_column, list_user_columns
from leafscout.tables.cell_parsing import DateOrder

logger = logging.getLogger(__name__)


def run_survey(
    sources: Paths,
    out: str | os.PathLike[str],
    *,
    model: Model | None = None,
    threshold: float | Mapping[str, float] | None = None,
    corrections: Paths = (),
    date_order: DateOrder | None = None,
    metadata: str | os.PathLike[str] | None = None,
    group_by: str | Sequence[str] = (),
    healthy_labels: str | Sequence[str] = (),
    measure: bool = False,
    name: str | None = None,
) -> Survey:
    """Survey directories of photos, results CSVs and tally sheets, and write the files into `out`.

    Args:
        threshold: A fraction of the leaves, or fractions by disease with "*" for the rest.
        corrections: Results files whose corrections override the sources'. The last file wins.
        metadata: A table with a `block` column, whose other columns are joined to the rows.
        group_by: Added columns, such as "treatment", over whose blocks to take means.
        healthy_labels: Labels that mean healthy, besides those that the model file names.
        measure: Measure the severity of every photo, and not only of those with several leaves.
        name: The orchard's name in the report. By default it is taken from `sources`.
    """
    model = model or load()
    profile = build_model_profile(model, _resolve_healthy_labels(healthy_labels, model))
    group_by = [group_by] if isinstance(group_by, str) else list(group_by)
    paths = list(map(Path, to_path_list(sources)))
    directories = [path for path in paths if path.is_dir()]
    own_tables = {Path(out, file_name).resolve() for file_name in (PHOTOS_CSV, PHOTOS_WORKBOOK)}
    file_names = (*FILE_NAMES, *(TRIAL_FILE_NAMES if group_by else ()))

    with OutputDirectory(out, "survey", file_names) as output:
        # Diagnosis takes long, so everything else is read and validated before it.
        tables = {
            path: read_source_table(path, model, date_order)
            for path in paths
            if path not in directories
        }
        validate_sheet_totals(tables)
        rows = [row for table in tables.values() for row in table]
        labels = list(dict.fromkeys([*model.info.labels, *_list_used_labels(rows)]))
        correction_files = {
            path: read_correction_entries(path, labels, date_order)
            for path in map(Path, to_path_list(corrections))
            if not (path.exists() and path.resolve() in own_tables)
        }
        block_metadata = BlockMetadata(Path(metadata)) if metadata else None
        state = collect_edits(output, labels, date_order)
        entries = [entry for file_entries in correction_files.values() for entry in file_entries]
        used_labels = [*labels, *(label for entry in entries for label in entry.labels)]
        diseases = list_diseases(profile, [*used_labels, *state.list_labels()])
        thresholds = resolve_thresholds(threshold, diseases)
        _validate_group_columns(group_by, rows, block_metadata, state)
        block_names = block_metadata.block_names if block_metadata else ()
        layout = DirectoryLayout(directories, date_order, block_names)

        image_rows, thumbnails = [], ThumbnailCache(profile.healthy_labels)
        if directories:
            image_rows = diagnose_images(layout, model, thumbnails, measure=measure)
            state = collect_edits(output, labels, date_order)  # the user may have typed meanwhile
        source_tables = {path: tables[path] for path in tables if path.resolve() not in own_tables}
        source_rows = [*(row for table in source_tables.values() for row in table), *image_rows]
        own_rows = [row for path in tables if path not in source_tables for row in tables[path]]
        stale_columns = state.metadata_columns if block_metadata else []
        rows = [*drop_user_columns(own_rows, stale_columns), *source_rows]
        state.metadata_columns = block_metadata.columns if block_metadata else []
        _validate_added_rows(state, rows, output.path / PHOTOS_CSV)
        transfer_entries(state, rows)
        extend_block_renames(state, source_rows)
        import_corrections(state, rows, source_tables, correction_files)
        rows = resolve_copies(unify_location_names(apply_edits(state, rows, source_rows)))
        validate_has_leaves(rows, paths)
        empty_blocks = layout.find_empty_blocks()
        if block_metadata:
            rows = block_metadata.join_rows(rows, empty_blocks)

        survey = summarise(
            rows,
            model,
            thresholds,
            healthy_labels=profile.healthy_labels,
            group_by=group_by,
            empty_blocks=empty_blocks,
            name=_infer_name(paths) if name is None else name,
        )
        for row in filter(is_unreadable, survey.rows):
            logger.warning("Not counted: %s: %s", row.record.path, row.record.error)
        for warning in survey.warnings:
            logger.warning("%s", warning)
        _back_up_absent_corrections(output, state, survey)
        image_directories = [Path(), *(path.parent for path in tables)]
        stage_survey_files(output, survey, state, image_directories, thumbnails)
    return survey


def render_results_report(
    path: str | os.PathLike[str],
    *,
    model: Model | None = None,
    threshold: float | Mapping[str, float] | None = None,
    name: str = "",
) -> str:
    """Return the HTML report of the results CSV at `path`.

    Nothing is written, and no path that the CSV names is opened, so the CSV may be untrusted.
    """
    model = model or load()
    rows = resolve_copies(unify_location_names(read_source_table(Path(path), model, None)))
    validate_has_leaves(rows, ["the results"])
    diseases = list_diseases(build_model_profile(model, ()), _list_used_labels(rows))
    survey = summarise(rows, model, resolve_thresholds(threshold, diseases), name=name)
    return render_report(survey, image_directories=(), thumbnails=ThumbnailCache())


def _resolve_healthy_labels(names: str | Sequence[str], model: Model) -> list[str]:
    vocabulary = Vocabulary(known_labels=model.info.labels)
    labels: list[str] = []
    for name in [names] if isinstance(names, str) else names:
        parsed = vocabulary.parse_labels(name)
        if not parsed or not set(parsed) <= {*model.info.labels, HEALTHY}:
            raise DataError(
                f"--healthy-label {name!r} is none of the model's labels: "
                f"{', '.join(model.info.labels)}"
            )
        labels += parsed
    return labels


def _list_used_labels(rows: Iterable[ResultRow]) -> list[str]:
    return sorted({label for row in rows for label in (*row.record.labels, *row.correction)})


def _validate_group_columns(
    group_by: Sequence[str],
    rows: Sequence[ResultRow],
    metadata: BlockMetadata | None,
    state: EditState,
) -> None:
    headers = [*list_user_columns(rows), *state.list_user_columns()]
    headers += metadata.columns if metadata else []
    for name in group_by:
        find_user_column(name, list(dict.fromkeys(headers)))


def _validate_added_rows(state: EditState, rows: Sequence[ResultRow], path: Path) -> None:
    if added_keys := state.added_keys - {row.key for row in rows}:
        raise DataError(
            f"{path} has {len(added_keys)} added tallies or notes that are in no source, and a "
            "rerun would drop them. Move them to a file of their own, and give that as a source"
        )


def _infer_name(paths: Sequence[Path]) -> str:
    first = paths[0].resolve()
    return first.name if len(paths) == 1 and first.is_dir() else first.parent.name


def _back_up_absent_corrections(output: OutputDirectory, state: EditState, survey: Survey) -> None:
    keys = {row.key for row in survey.rows}
    absent_count = sum(
        key not in keys
        for key in state.written
        if key in state.imported or "correction" in state.edits.get(key, ())
    )
    if absent_count and (output.path / PHOTOS_CSV).exists():
        logger.warning(
            "%d of the corrections in %s are for rows that are not in this survey. They apply "
            "again when those photos return, and the file is backed up as %s.",
            *(absent_count, PHOTOS_CSV, output.back_up(PHOTOS_CSV).name),
        )
