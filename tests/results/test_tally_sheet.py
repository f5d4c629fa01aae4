from datetime import date

import pytest

from leafscout.errors import DataError
from leafscout.survey import read_results
from leafscout.survey.copies import resolve_copies

HEADER = "block,tree,leaves inspected,leaves diseased"


@pytest.fixture
def read_sheet(tmp_path):
    def read_text(text):
        (tmp_path / "sheet.csv").write_text(text, encoding="utf-8")
        return read_results(tmp_path / "sheet.csv", ("healthy", "scab", "rust"))

    return read_text


def count_leaves(rows):
    return [(row.tree, " ".join(row.correction), row.leaf_count) for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}\nnorth,1,20,3\nnorth,2,20,0\n",
        "June\n\nBlock;Tree No.;No. of leaves;Infected leaves\nnorth;1;20,0;3\nnorth;2;20;0\n",
        "plot,tree,examined,% diseased,diseased\nnorth,1,20,15,3\nnorth,2,20,0,0\n",
        f"{HEADER}\nnorth,1,20,3\nnorth,2,20,0\nTotal,,40,3\n\nChecked in June\n",
        f"{HEADER}\nnorth,1,20,3\nnorth,2,20,0\nnorth,3,,\n",
    ],
    ids=["plain", "typed", "percentage", "footer", "uninspected tree"],
)
def test_a_sheet_becomes_tallies(read_sheet, text):
    rows = read_sheet(text)
    expected = [("1", "healthy", 17), ("1", "unspecified_disease", 3), ("2", "healthy", 20)]
    assert count_leaves(rows) == expected
    assert {(row.block, row.kind, row.sampling) for row in rows} == {("north", "tally", "total")}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{HEADER},disease\nn,1,20,3,Apple scab", {"scab": 3}),
        (f"{HEADER},disease\nn,1,20,3,fire blight", {"fire_blight": 3}),
        ("block,tree,leaves,leaves with scab,rust\nn,1,20,2,1", {"scab": 2, "rust": 1}),
        (f"{HEADER},scab\nn,1,20,3,2", {"scab": 2, "unspecified_disease": 1}),
        ("block,tree,inspected,healthy\nn,1,20,17", {"unspecified_disease": 3}),
    ],
)
def test_diseases_are_named_in_a_column_or_by_columns(read_sheet, text, expected):
    counts = {label: count for _, label, count in count_leaves(read_sheet(text))}
    assert counts == {"healthy": 17, **expected}


def test_dates_notes_and_other_columns_are_kept(read_sheet):
    [row] = read_sheet(f"{HEADER},Date,Notes,Scout\nnorth,1,20,0,14/06/2026,hail,A\n")
    assert (row.visit, row.note, row.extra_columns) == (date(2026, 6, 14), "hail", {"Scout": "A"})


@pytest.mark.parametrize("text", ["1200", "1200.0", "1,200", "1.200", "1\xa0200", "1'200"])
def test_counts_in_any_locale(read_sheet, text):
    assert count_leaves(read_sheet(f'{HEADER}\nn,1.0,"{text}",0')) == [("1", "healthy", 1200)]


def test_a_sheet_given_twice_counts_once(read_sheet):
    text = f"{HEADER}\nnorth,1,20,0\nnorth,2,20,0\n"
    rows = resolve_copies(read_sheet(text) + read_sheet(text.replace(",", ";")))
    assert sum(row.leaf_count for row in rows if not row.duplicate_of) == 40


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("north,2,20,21", "21 diseased of 20"),
        ("north,2,20,", "a count is empty"),
        ("north,2,20,-1", "whole number"),
        ("north,2,20.000,0", "whole number"),
        ("north,2,20,15%", "whole number"),
        (",2,20,0", "the block is empty"),
        (",,20,0", "the block is empty"),
        ("north,1,20,0", "line 2 is also tree '1'"),
        ("North,1,20,0", "line 2 is also tree '1'"),
        ("north,02-Jan,20,0", "is a date"),
    ],
)
def test_invalid_lines_are_errors(read_sheet, line, message):
    with pytest.raises(DataError, match=f"line 3.*{message}"):
        read_sheet(f"{HEADER}\nnorth,1,20,0\n{line}\n")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("block,tree,leaves,scab\nn,1,20,2", ("scab",)),
        ("block,tree,leaves,scab,rust\nn,1,20,2,\nn,2,20,0,", ("scab",)),
        ("block,tree,leaves,scab,rust\nn,1,20,2,\nn,2,20,0,1", ("rust", "scab")),
        (f"{HEADER},scab\nn,1,20,3,2", ()),
        ("block,tree,leaves,healthy,scab\nn,1,20,18,2", ()),
    ],
)
def test_disease_columns_alone_limit_the_assessed_labels(read_sheet, text, expected):
    assert {row.assessed_labels for row in read_sheet(text)} == {expected}


@pytest.mark.parametrize(
    ("header", "expected"), [("Fire blight", "fire_blight"), ("Leaves with sunburn", "sunburn")]
)
def test_a_column_can_count_a_custom_disease(read_sheet, header, expected):
    rows = read_sheet(f"block,tree,leaves,scab,{header},rep\nn,1,20,0,3,4")
    assert count_leaves(rows) == [("1", "healthy", 17), ("1", expected, 3)]


@pytest.mark.parametrize("header", ["Day", "Date of visit", "Assessment date", "Date inspected"])
def test_date_headers(read_sheet, header):
    [row] = read_sheet(f"{HEADER},{header}\nnorth,1,20,0,2026-06-14")
    assert row.visit == date(2026, 6, 14)


def test_a_row_for_each_disease_without_trees_is_ambiguous(read_sheet):
    with pytest.raises(DataError, match=r"line 3.*may count the same leaves"):
        read_sheet(f"{HEADER},disease\nnorth,,50,5,scab\nnorth,,50,2,rust")
