"""The user's latest edit holds across reruns into one output directory."""

import json
import shutil
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path

import openpyxl
import pytest

import leafscout
from leafscout.errors import DataError, OutputError
from leafscout.survey import run_survey

VERSION_1_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "v1" / "survey"


@pytest.fixture
def photos_csv(output_directory):
    return output_directory / "photos.csv"


@pytest.fixture
def save_as_workbook(read_csv):
    def write_workbook(path, **first_row_cells):
        rows = read_csv(path)
        rows[0].update(first_row_cells)
        workbook = openpyxl.Workbook()
        for cells in (rows[0].keys(), *(row.values() for row in rows)):
            workbook.active.append(list(cells))
        workbook.save(path.with_suffix(".xlsx"))

    return write_workbook


def list_corrections(survey):
    return [" ".join(row.correction) for row in survey.rows]


def test_corrections_follow_a_renamed_photo(make_row, write_results, survey_files):
    row = make_row("scab")
    page = write_results([make_row("scab", correction="healthy", sha256=row.sha256)], "page.csv")
    assert list_corrections(survey_files(write_results([row]), corrections=page)) == ["healthy"]


def test_reruns_keep_corrections_and_typed_ones_hold(
    make_row, write_results, survey_files, edit_csv, photos_csv
):
    row = make_row("scab")
    source = write_results([row])

    def rerun_survey(*labels):
        page = [write_results([replace(row, correction=labels)], "page.csv")] if labels else []
        return list_corrections(survey_files(source, corrections=page))[0]

    assert [rerun_survey("scab"), rerun_survey("healthy"), rerun_survey()] == [
        "scab",
        "healthy",
        "healthy",
    ]
    assert not list(photos_csv.parent.glob("photos-before*"))
    edit_csv(photos_csv, correction="Cedar apple rust")
    assert rerun_survey("healthy") == rerun_survey("healthy") == rerun_survey() == "rust"
    edit_csv(photos_csv, correction="")
    assert rerun_survey() == ""


@pytest.mark.parametrize("is_source", [True, False])
def test_a_correction_cleared_in_its_file_stays_cleared(
    make_row, write_results, survey_files, is_source
):
    row = make_row()
    source = write_results([row], "plain.csv")
    for correction in (("scab",), ()):
        path = write_results([replace(row, correction=correction)])
        survey = survey_files(path) if is_source else survey_files(source, corrections=path)
        assert survey.rows[0].correction == correction


def test_the_later_of_photos_csv_and_the_source_holds(
    make_row, write_results, survey_files, edit_csv, photos_csv
):
    source = write_results([make_row(correction="scab")])
    survey_files(source)
    for path, correction in [
        (photos_csv, ""),
        (source, "rust"),
        (photos_csv, "healthy"),
        (source, "scab"),
    ]:
        edit_csv(path, correction=correction)
        for _ in range(2):
            assert list_corrections(survey_files(source)) == [correction]


def test_edits_survive_a_run_without_their_block(
    make_rows, write_results, survey_files, edit_csv, photos_csv
):
    north = write_results(make_rows(40), "north.csv")
    south = write_results(make_rows(5, block="south"), "south.csv")
    survey_files([north, south])
    edit_csv(photos_csv, 40, block="orchard 7", treatment="sulphur")
    edit_csv(photos_csv, 20, correction="scab", note="by the gate")
    survey_files(south)
    block = survey_files([north, south]).blocks[0]
    assert (block.name, block.incidence["scab"].estimate) == ("orchard 7", 0.5)
    assert (block.user_columns, len(block.noted_rows)) == ({"treatment": "sulphur"}, 20)
    assert list(photos_csv.parent.glob("photos-before-*.csv"))


@pytest.mark.parametrize(("leaf_count", "expected"), [(1, ["scab"]), (2, ["", ""])])
def test_edits_follow_a_photo_that_is_measured_later(
    make_row, write_results, survey_files, edit_csv, photos_csv, leaf_count, expected
):
    row = make_row()
    survey_files(write_results([row]))
    edit_csv(photos_csv, block="east", correction="scab")
    survey = survey_files(write_results([replace(row, leaf_index=i) for i in range(leaf_count)]))
    assert (list_corrections(survey), [b.name for b in survey.blocks]) == (expected, ["east"])
    survey = survey_files(write_results([row]))
    assert (list_corrections(survey), [b.name for b in survey.blocks]) == (["scab"], ["east"])


def test_a_correction_applies_to_one_leaf(make_row, write_results, survey_files):
    rows = [make_row(path="sheet.jpg", sha256="a" * 64, leaf_index=index) for index in range(2)]
    corrections = write_results([rows[0], replace(rows[1], correction=("scab",))], "phone.csv")
    survey = survey_files(write_results(rows), corrections=corrections)
    assert list_corrections(survey) == ["", "scab"]


def test_the_correction_of_an_edited_copy_moves_to_the_original(
    make_row, write_results, survey_files
):
    rows = [
        make_row(path="a-edited.jpg", correction="scab", tree="1"),
        make_row(path="a.jpg", tree="1"),
    ]
    survey = survey_files(write_results(rows))
    corrections = {row.record.path: row.correction for row in survey.rows}
    assert corrections == {"a.jpg": ("scab",), "a-edited.jpg": ()}


def test_edits_hold_after_photos_csv_was_the_source(
    make_row, write_results, survey_files, edit_csv, photos_csv
):
    source = write_results([make_row()])
    survey_files(source)
    edit_csv(photos_csv, block="east", correction="rust", visit="2026-06-14")
    for path in (photos_csv, source, photos_csv):
        (row,) = survey_files(path).rows
        assert (row.block, row.correction, row.visit) == ("east", ("rust",), date(2026, 6, 14))
        assert not row.extra_columns


def test_dates_that_a_spreadsheet_made_ambiguous_are_no_edit(
    make_row, write_results, survey_files, edit_csv, photos_csv
):
    source = write_results([make_row(time=datetime(2026, 6, 1, 9, 30), visit=date(2026, 6, 1))])
    survey_files(source)
    edit_csv(photos_csv, correction="scab", time="6/1/2026 9:30", visit="6/1/2026")
    (row,) = survey_files(source).rows
    assert (row.correction, row.visit) == (("scab",), date(2026, 6, 1))


def test_sources_that_disagree_are_an_error(make_row, write_results, survey_files):
    row = make_row()
    paths = [
        write_results([replace(row, correction=(label,))], f"{label}.csv")
        for label in ("scab", "healthy")
    ]
    with pytest.raises(DataError, match=r"scab\.csv.*healthy\.csv"):
        survey_files(paths)


def test_a_workbook_beside_photos_csv_is_read(
    make_row, write_results, survey_files, edit_csv, photos_csv, save_as_workbook
):
    source = write_results([make_row()])
    survey_files(source)
    save_as_workbook(photos_csv, correction="scab")
    assert list_corrections(survey_files(source)) == ["scab"]
    edit_csv(photos_csv, correction="rust")
    assert (
        list_corrections(survey_files(source)) == list_corrections(survey_files(source)) == ["rust"]
    )
    save_as_workbook(photos_csv, correction="healthy")
    edit_csv(photos_csv, correction="complex")
    with pytest.raises(DataError, match=r"photos\.csv and .*photos\.xlsx"):
        survey_files(source)


@pytest.mark.parametrize("is_named", [True, False])
def test_a_workbook_replaces_a_photos_csv_in_another_encoding(
    make_row, write_results, survey_files, edit_csv, photos_csv, save_as_workbook, is_named
):
    source = write_results([make_row(block="Süd")])
    survey_files(source)
    save_as_workbook(photos_csv, correction="scab")
    edit_csv(photos_csv, correction="scab", encoding="cp1252")
    corrections = [photos_csv.with_suffix(".xlsx")] if is_named else []
    assert list_corrections(survey_files(source, corrections=corrections)) == ["scab"]
    (backup,) = photos_csv.parent.glob("photos-before-*.csv")
    assert "Süd" in backup.read_text("cp1252")


def test_a_workbook_that_cannot_be_read_is_not_ignored(
    make_row, write_results, survey_files, photos_csv
):
    source = write_results([make_row()])
    survey_files(source)
    photos_csv.with_suffix(".ods").write_bytes(b"PK")
    with pytest.raises(DataError, match=r"photos\.ods"):
        survey_files(source)


def test_a_misspelt_correction_stops_the_rerun_and_a_new_label_does_not(
    make_row, write_results, survey_files, edit_csv, photos_csv
):
    source = write_results([make_row()])
    survey_files(source)
    edit_csv(photos_csv, correction="scabb")
    with pytest.raises(DataError, match="scabb"):
        survey_files(source)
    assert "scabb" in photos_csv.read_text("utf-8")
    edit_csv(photos_csv, correction="fire blight")
    incidence = (
        survey_files(source, threshold={"Fire blight": 0.01}).blocks[0].incidence["fire_blight"]
    )
    assert (incidence.confirmed, incidence.threshold) == (1, 0.01)


def test_a_version_1_directory_opens_whole(output_directory, photos_csv, edit_csv, stub_model_path):
    """Version 1 stored one typed correction, and one from a `--corrections` file."""
    shutil.copytree(VERSION_1_DIRECTORY, output_directory)
    edit_csv(photos_csv, correction="healthy", block="east", scout="A")
    for _ in range(2):
        survey = run_survey(
            output_directory / "source.csv", output_directory, model=leafscout.load(stub_model_path)
        )
        assert list_corrections(survey) == ["healthy", "", "", "", "scab", "rust"]
        assert [(block.name, block.user_columns) for block in survey.blocks] == [
            ("east", {"scout": "A"}),
            ("north", {}),
        ]


def test_a_directory_of_a_newer_version_is_refused(
    make_row, write_results, survey_files, output_directory
):
    source = write_results([make_row()])
    survey_files(source)
    (output_directory / "survey.json").write_text(json.dumps({"survey_version": 3}))
    with pytest.raises(OutputError, match="upgrade"):
        survey_files(source)


def test_a_renamed_block_keeps_its_name_for_new_photos(
    survey_files, write_results, make_rows, edit_csv, photos_csv
):
    rows = make_rows(3)
    survey_files(write_results(rows))
    edit_csv(photos_csv, 3, block="Gala")
    for _ in range(2):
        rows += make_rows(1)
        assert [block.name for block in survey_files(write_results(rows)).blocks] == ["Gala"]


def test_moving_some_photos_renames_no_block(
    survey_files, write_results, make_rows, edit_csv, photos_csv
):
    rows = make_rows(3)
    survey_files(write_results(rows))
    edit_csv(photos_csv, 2, block="Gala")
    survey = survey_files(write_results(rows + make_rows(1)))
    assert [row.block for row in survey.rows] == ["Gala", "Gala", "north", "north"]


def test_tallies_added_to_photos_csv_are_never_dropped(
    survey_files, write_results, make_tally, photos_csv
):
    source = write_results([make_tally("healthy", 11, tree="1", entry_id="e-first")])
    survey_files(source)
    header, line = photos_csv.read_text("utf-8").splitlines()
    copies = [line.replace(",11,", f",{count},") for count in (20, 30)]
    photos_csv.write_text("\n".join([header, line, *copies]), "utf-8")
    with pytest.raises(DataError, match="clear its entry_id"):
        survey_files(source)
    copies = [copy.replace("e-first", "") for copy in copies]
    photos_csv.write_text("\n".join([header, line, *copies]), "utf-8")
    with pytest.raises(DataError, match="2 added tallies"):
        survey_files(source)
    for _ in range(2):
        assert survey_files([source, photos_csv]).counts["leaves"] == 61
