from datetime import datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leafscout.errors import DataError
from leafscout.results.correction_parser import CorrectionParser
from leafscout.results.corrections import match_corrections
from leafscout.results.csv_reader import read_correction_entries, read_corrections, read_results

LABELS = ("healthy", "scab", "rust", "frog_eye_leaf_spot")
TIME = datetime(2026, 6, 14, 9, 31, 5)
LATER = TIME + timedelta(minutes=5)
SCAB = ("scab",)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Apple Scab", "scab"),
        ("Frog-eye leaf spot", "frog_eye_leaf_spot"),
        ("scab and mildew", "powdery_mildew scab"),
        ("Scab + frog eye", "frog_eye_leaf_spot scab"),
        ("Yes", "rust"),
        ("✔️", "rust"),
        ("no disease", "healthy"),
        ("normal", "healthy"),
        ("not a leaf", "not_apple_leaf"),
        ("scab?", ""),
        ("-", ""),
        ("NA", ""),
        ("Fire Blight", "fire_blight"),
        ("scab fire_blight", "fire_blight scab"),
        ("scab, spider mites", "scab spider_mites"),
        ("canker and sooty blotch", "canker sooty_blotch"),
        ("hail damage", "hail_damage"),
        ("火疫病", "火疫病"),
        ("custom:dust scab", "dust scab"),
        ("custom: quince rust", "quince_rust"),
    ],
)
def test_typed_corrections(make_row, save_rows, text, expected):
    path = save_rows([make_row(labels="rust")], correction=text)
    assert read_results(path, LABELS)[0].correction == tuple(expected.split())


@pytest.mark.parametrize(
    "text",
    [
        *("scabb", "scba", "sacb", "rsut", "helthy", "frog eye leaf spto", "powdery mildw"),
        *("apple scabb", "frog", "no scab", "mild scab", "ok", "no", "wrong", "check later"),
        *("healthy scab", "healthy, canker", "s", "1"),
    ],
)
def test_misspellings_and_remarks_are_errors(make_row, save_rows, text):
    with pytest.raises(DataError, match=f"line 2.*{text}"):
        read_corrections(save_rows([make_row(labels="rust")], correction=text), LABELS)


def test_custom_labels_are_consistent_within_a_file(make_row, save_rows):
    texts = iter(["fire blight", "Fireblight", "canker", "canker scab"])
    path = save_rows([make_row() for _ in range(4)], correction=lambda _: next(texts))
    expected = [("fire_blight",), ("fire_blight",), ("canker",), ("canker", "scab")]
    assert list(read_corrections(path).values()) == expected


def test_healthy_means_the_models_own_healthy_label():
    assert CorrectionParser(["normal", "esca"]).parse_correction("Healthy", ()) == ("normal",)


@settings(derandomize=True, database=None, max_examples=40, deadline=None)
@given(st.sets(st.sampled_from(["scab", "rust", "dust", "mites", "quince_rust", "no_fruit", "b"])))
def test_any_label_set_round_trips(labels):
    parser, labels = CorrectionParser(LABELS), tuple(sorted(labels))
    assert parser.parse_correction(parser.format_correction(labels), ()) == labels


def test_yes_beside_unknown_damage_is_ambiguous(make_row, save_rows):
    rows = [make_row(status="unsure", reason="unknown_damage")]
    with pytest.raises(DataError, match="may confirm the labels or the unknown damage"):
        read_results(save_rows(rows, correction="yes"))
    [row] = read_results(save_rows(rows, correction="unknown damage"))
    assert row.correction == ("unknown_damage",)


@pytest.mark.parametrize(("path", "sha256"), [("b.jpg", "a" * 64), ("a-edited.jpg", "b" * 64)])
def test_two_corrections_of_one_leaf_are_an_error(make_row, save_rows, path, sha256):
    first = make_row("a.jpg", correction=SCAB, sha256="a" * 64)
    with pytest.raises(DataError, match=r"line 3.*line 2"):
        read_results(save_rows([first, make_row(path, correction=("rust",), sha256=sha256)]))


@pytest.mark.parametrize(("leaf_count", "expected"), [(1, {f"{'a' * 64}#0": SCAB}), (2, {})])
def test_a_photos_correction_applies_only_to_its_only_leaf(
    make_row, save_rows, leaf_count, expected
):
    entries = read_correction_entries(save_rows([make_row(sha256="a" * 64, correction=SCAB)]))
    rows = [make_row(sha256="a" * 64, leaf_index=index) for index in range(leaf_count)]
    assert match_corrections(entries, rows) == (expected, [] if expected else entries)


@pytest.mark.parametrize(
    ("name", "time", "expected_index"),
    [
        ("IMG_0001.jpeg", TIME, 0),
        ("IMG_0001.jpeg", TIME.replace(second=0), 0),  # a spreadsheet dropped the seconds
        ("img_0001.jpg", LATER, 1),
        ("IMG_0002.jpg", None, 2),
        ("image.jpg", TIME, 0),
        ("1000012345.jpg", TIME, 0),
        ("IMG_0001.jpg", None, None),  # two photos have this name
        ("image.jpg", LATER, None),  # two photos have this time
        ("IMG_0002.jpg", TIME + timedelta(days=30), None),  # another photo of the same name
        ("DSC_0009.jpg", TIME, None),  # another camera, in the same second
        ("image.jpg", None, None),
    ],
)
def test_a_converted_photo_matches_its_only_possible_original(
    make_row, save_rows, name, time, expected_index
):
    originals = [
        make_row("north/1/IMG_0001.HEIC", time=TIME),
        make_row("north/2/IMG_0001.HEIC", time=LATER),
        make_row("north/2/IMG_0002.HEIC", time=LATER),
    ]
    entries = read_correction_entries(save_rows([make_row(name, time=time, correction=SCAB)]))
    expected = (
        ({}, entries) if expected_index is None else ({originals[expected_index].key: SCAB}, [])
    )
    assert match_corrections(entries, originals) == expected


@pytest.mark.parametrize(("name", "labels"), [("a.jpg", "healthy"), ("a.png", "rust")])
def test_a_name_alone_matches_no_other_photo(make_row, save_rows, name, labels):
    entries = read_correction_entries(save_rows([make_row(name, labels, correction=SCAB)]))
    assert match_corrections(entries, [make_row("a.jpg")]) == ({}, entries)
