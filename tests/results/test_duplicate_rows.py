from datetime import datetime

import pytest

from leafscout.results.duplicates import group_copies
from leafscout.results.rows import make_tally_row
from leafscout.survey.copies import resolve_copies

TIME, LATER = datetime(2026, 6, 14, 9, 31), datetime(2026, 6, 14, 9, 32)


@pytest.mark.parametrize(
    ("name", "time", "is_copy"),
    [
        ("n/IMG_0412-edited.jpg", None, True),
        ("n/IMG_0412-Edit-2.tif", TIME, True),
        ("n/IMG_0412 - Copy (2).jpg", None, True),
        ("n/IMG_0412_cropped_edited.png", None, True),
        ("n/IMG_E0412.JPG", TIME, True),
        ("n/IMG_0412.jpg", TIME, True),
        ("n/IMG_0412 (1).jpg", TIME, True),
        ("n/IMG_0412~2.jpg", TIME, True),
        ("n/IMG_0412-edited.jpg", LATER, False),
        ("s/IMG_0412-edited.jpg", None, False),
        ("n/IMG_0413-edited.jpg", None, False),
        ("n/IMG_0412.jpg", None, False),
        ("n/IMG_0412 (1).jpg", None, False),
        ("n/IMG_0412_1.jpg", TIME, False),  # the next shot of a burst
    ],
)
def test_edited_copies_are_duplicates_of_their_original(make_row, name, time, is_copy):
    rows = resolve_copies([make_row(name, time=time), make_row("n/IMG_0412.HEIC", time=TIME)])
    assert [row.duplicate_of for row in rows] == ["n/IMG_0412.HEIC" if is_copy else "", ""]


def test_two_edits_without_their_original_are_one_leaf(make_row):
    assert group_copies([make_row("a-edited-2.jpg"), make_row("a-edited.jpg")]) == [[1, 0]]


def test_the_counted_copy_is_the_same_after_sorting(make_row):
    rows = resolve_copies([make_row(name, sha256="a" * 64) for name in ("b.jpg", "a.jpg")])
    assert [row.duplicate_of for row in rows] == ["", "b.jpg"]
    assert resolve_copies(rows[::-1]) == rows[::-1]


def test_each_measured_leaf_counts_once(make_row):
    rows = [make_row("a.jpg", sha256="a" * 64, leaf_index=index) for index in (None, 0, 1, 0, 1)]
    assert group_copies(rows) == [[1, 3, 0], [2, 4]]


def test_tallies_are_identified_by_their_entry_id():
    rows = [make_tally_row(("healthy",), 10, entry_id=id_) for id_ in ("e-1", "e-2", "e-1", "", "")]
    assert group_copies(rows) == [[0, 2]]
