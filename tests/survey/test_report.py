import re
from dataclasses import replace
from datetime import date

import pytest

from leafscout.survey import render_results_report


@pytest.fixture
def render_report(model, write_results):
    return lambda rows, threshold=None, **options: render_results_report(
        write_results(rows), model=model, threshold=threshold, **options
    )


def extract_text(html):
    return " ".join(
        re.sub(r"<style>.*</style>|<script>.*</script>|<[^>]*>", " ", html, flags=re.S).split()
    )


@pytest.fixture
def make_block(make_tally):
    def make_tallies(name, **counts):
        counts["healthy"] = 10 - sum(counts.values())
        return [
            make_tally(label, count, block=name, tree=str(tree), visit=date(2026, 6, 22))
            for tree in range(12)
            for label, count in counts.items()
        ]

    return make_tallies


def test_the_blocks_that_need_action_come_first_and_the_method_last(render_report, make_block):
    rows = [
        *make_block("a"),
        *make_block("b", scab=3),
        *make_block("c", scab=6),
        *make_block("d", scab=1),
    ]
    text = extract_text(render_report(rows, 0.1))
    assert re.search(
        r"2 blocks need action c .* 60.0% .* b .* 30.0% .* "
        r"Keep sampling: d Below the threshold: a Blocks, at",
        text,
    )
    assert text.index("Each block") < text.index("Method")


def test_a_verdict_stands_beside_its_own_diseases_incidence(render_report, make_block):
    html = render_report(make_block("north", rust=4), {"scab": 0.1})
    assert "Scab 0.0% 0.0% to" in extract_text(html.split('id="ranking"')[1].split("</table>")[0])


def test_provisional_is_said_only_of_provisional_verdicts(render_report, make_block, make_rows):
    rows = make_block("north", scab=6) + make_rows(3, "healthy", "unsure")
    assert "provisional" not in extract_text(render_report(rows, {"scab": 0.1}))
    text = extract_text(
        render_report(make_rows(200) + make_rows(10, "", "not_apple_leaf"), {"scab": 0.1})
    )
    assert "below 10% provisional" in text
    assert "10 photos to confirm" in text


def test_notes_and_the_reason_for_an_empty_block_are_shown(render_report, make_row, make_tally):
    row = make_row(note="torn by hail")
    note = replace(make_tally("", 0, tree="7"), kind="note", note="canker on the trunk")
    text = extract_text(render_report([row, replace(row, block="copies"), note, make_row()]))
    for expected in (
        "torn by hail",
        "Tree 7: canker on the trunk",
        "no leaf counted: 1 duplicated",
    ):
        assert expected in text


def test_a_posted_csv_opens_no_file(render_report, make_row, monkeypatch):
    monkeypatch.setattr("leafscout.survey.thumbnails.ImageFile", None)
    assert "private.jpg" in render_report([make_row("scab", path="private.jpg")])


def test_200_blocks_are_one_table(render_report, make_tally):
    rows = [make_tally("healthy", 10, block=f"g{index}") for index in range(200)]
    html = render_report(rows, 0.1)
    assert (html.count("<table"), html.count("<details"), html.count(" open>")) == (1, 200, 0)
