import json
import re
from collections import defaultdict
from datetime import date
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats

from leafscout.errors import DataError
from leafscout.survey import run_survey, summarise

DAYS = (date(2026, 6, 1), date(2026, 6, 11), date(2026, 7, 1))
TREATMENTS = ("control", "copper", "oil", "sulphur")
# Scabbed leaves of 20, by treatment, replicate and visit.
SCAB_COUNTS = np.random.default_rng(0).integers(4, 16, (4, 4, 3))


@pytest.fixture
def trial_path(make_tally, write_results):
    """The last replicate is walked a day after the others."""
    rows = [
        make_tally(
            label,
            leaf_count,
            block=f"{treatment}{replicate}".zfill(3),
            tree="1",
            visit=DAYS[visit].replace(day=DAYS[visit].day + (replicate == 3)),
        )
        for (treatment, replicate, visit), count in np.ndenumerate(SCAB_COUNTS)
        for label, leaf_count in (("scab", int(count)), ("healthy", 20 - int(count)))
    ]
    return write_results(rows)


@pytest.fixture
def metadata_path(tmp_path):
    """A spreadsheet has dropped the leading zeros of the block names."""
    lines = [
        f"{10 * index + rep},{TREATMENTS[index]},{rep}"
        for index, rep in product(range(4), repeat=2)
    ]
    path = tmp_path / "plots.csv"
    path.write_text("\n".join(["Block,treatment,rep", *lines]))
    return path


def test_group_means_and_audpc_equal_scipys(
    trial_path, metadata_path, survey_files, output_directory, read_csv
):
    survey_files(trial_path, metadata=metadata_path, group_by="Treatment")
    rows = {
        (row["treatment"], row["measure"], row["visit"]): [
            float(row[name]) for name in ("mean", "low", "high", "block_count")
        ]
        for row in read_csv(output_directory / "groups.csv")
        if row["disease"] == "scab"
    }
    assert len(rows) == 4 * (3 + 1)
    for treatment, incidences in zip(TREATMENTS, SCAB_COUNTS / 20, strict=True):
        for key, sample in [
            (("audpc", ""), integrate.trapezoid(incidences, [0, 10, 30])),
            (("incidence", "2026-06-11"), incidences[:, 1]),
        ]:
            low, high = stats.ttest_1samp(sample, 0).confidence_interval()
            assert rows[treatment, *key] == pytest.approx([sample.mean(), max(0, low), high, 4])
    assert len(read_csv(output_directory / "audpc.csv")) == 16 * 4


def test_audpc_of_a_worked_example_and_of_a_block_that_lacks_a_visit(model, make_tally):
    rows = [
        make_tally(label, leaf_count, block=block, visit=day, extra_columns={"genotype": "Vf"})
        for block, days in (("a", DAYS), ("b", DAYS[:2]))
        for day, count in zip(days, (1, 3, 6), strict=False)
        for label, leaf_count in (("scab", count), ("healthy", 10 - count))
    ]
    survey = summarise(rows, model, group_by=["genotype"])
    (area,) = [
        row
        for row in survey.trial.to_rows()
        if (row["disease"], row["measure"]) == ("scab", "audpc")
    ]
    assert (area["mean"], area["block_count"], area["low"]) == (
        pytest.approx(10 * 0.2 + 20 * 0.45),
        1,
        None,
    )
    assert "no AUDPC for 'b'" in survey.warnings[-1]


def test_treatments_within_a_block_are_separate_replicates(model, make_rows):
    rows = [
        row
        for block in "ab"
        for treatment, label in (("control", "scab"), ("copper", "healthy"))
        for row in make_rows(5, label, block=block, extra_columns={"treatment": treatment})
    ]
    means = summarise(rows, model, group_by=["treatment"]).trial.to_rows()
    assert [
        (row["treatment"], row["mean"], row["block_count"])
        for row in means
        if row["disease"] == "scab"
    ] == [("control", 1, 2), ("copper", 0, 2)]


def test_leaves_csv_adds_up_to_incidence_csv(
    trial_path, metadata_path, survey_files, output_directory, read_csv
):
    survey = survey_files(trial_path, metadata=metadata_path, threshold=0.1)
    indicators = defaultdict(list)
    for row in read_csv(output_directory / "leaves.csv"):
        indicators[row["block"], row["visit"], row["treatment"]].append(int(row["scab"]))
    incidence_rows = read_csv(output_directory / "incidence.csv")
    assert {key: np.mean(values) for key, values in indicators.items()} == {
        (row["block"], row["visit"], row["treatment"]): float(row["estimate"])
        for row in incidence_rows
        if row["disease"] == "scab"
    }
    assert len(indicators) == 48
    assert list(survey.to_rows()[0]) == list(incidence_rows[0])
    assert len(survey.to_leaf_rows()) == 48 * 20
    assert read_csv(output_directory / "photos.csv")[0]["treatment"] == "control"
    block = json.loads((output_directory / "survey.json").read_text())["blocks"][0]
    assert block["columns"] == {"treatment": "control", "rep": "0"}


def test_metadata_owns_its_columns_in_photos_csv(
    trial_path, metadata_path, survey_files, output_directory, edit_csv
):
    survey_files(trial_path, metadata=metadata_path)
    for source in (trial_path, output_directory / "photos.csv"):
        edit_csv(output_directory / "photos.csv", rep="0,00")
        assert survey_files(source, metadata=metadata_path).rows[0].extra_columns["rep"] == "0"


def test_a_leaf_row_has_its_final_labels_and_keeps_a_clashing_user_column(model, make_row):
    rows = [
        make_row("scab", correction="rust", severity=0.2, extra_columns={"scab": "-3"}),
        make_row("scab", "unsure"),
    ]
    leaves = summarise(rows, model).to_leaf_rows()
    names = "labels", "label_source", "scab", "rust", "severity", "user_scab"
    assert [[leaf[name] for name in names] for leaf in leaves] == [
        ["rust", "manual", 0, 1, 0.2, -3],
        ["scab", "unsure", 1, 0, None, None],
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\n33,sulphur,3", "", "no row for block '033'"),
        ("33,sulphur", "34,sulphur", "line 17: '34' matches none"),
        ("33,sulphur", "32,sulphur", "line 17: line 16 is also block"),
        ("33,sulphur", "33,", "'treatment' is empty .* block '033'"),
        ("Block", "name", "needs a column 'block'"),
        ("treatment", "spray", "--group-by 'treatment' is none"),
    ],
)
def test_metadata_that_does_not_match_is_an_error(
    trial_path, metadata_path, survey_files, output_directory, old, new, message
):
    metadata_path.write_text(metadata_path.read_text().replace(old, new))
    with pytest.raises(DataError, match=message):
        survey_files(trial_path, metadata=metadata_path, group_by="treatment")
    assert not output_directory.exists()


def test_a_notebook_shows_a_short_summary(model, make_row):
    survey = summarise([make_row(block=f"<b{index}>") for index in range(200)], model)
    assert len(repr(survey) + repr(survey.blocks[0]) + repr(survey.blocks[0].visits)) < 200
    assert "&lt;b0&gt;" in survey._repr_html_()
    assert len(survey._repr_html_()) < 5000


def test_group_values_that_differ_only_in_case_are_ambiguous(model, make_row):
    def summarise_groups(**groups):
        rows = [make_row(block=name, extra_columns={"g": value}) for name, value in groups.items()]
        return summarise(rows, model, group_by=["g"])

    with pytest.raises(DataError, match="both 'Control' and 'control'"):
        summarise_groups(a="Control", b="control")
    assert {mean.group for mean in summarise_groups(Vf1="Vf", vf2="vf").trial.means} == {
        ("Vf",),
        ("vf",),
    }


def test_a_sheet_gives_no_result_for_a_disease_that_it_has_no_column_for(
    survey_files, write_results, make_rows, tmp_path, output_directory
):
    lines = [f"{block},s{tree},50,0,a" for block in ("east", "north") for tree in range(30)]
    (tmp_path / "sheet.csv").write_text("\n".join(["block,tree,leaves,scab,group", *lines]))
    photos = write_results(make_rows(10, correction="rust") + make_rows(10, correction="healthy"))
    for sources in ([tmp_path / "sheet.csv", photos], output_directory / "photos.csv"):
        survey = survey_files(sources, threshold=0.05, group_by="group")
        east, north = survey.blocks
        assert {name: each.verdict for name, each in east.incidence.items()} == {
            "any_disease": None,
            "scab": "below",
        }
        assert (east.verdict, east.incidence["any_disease"].high) == ("below", 1)
        assert (north.incidence["rust"].estimate, north.incidence["scab"].leaves) == (0.5, 1520)
        assert [mean.mean for mean in survey.trial.means if mean.disease == "rust"] == [0.5]
        assert [survey.to_leaf_rows()[0][name] for name in ("scab", "rust")] == [0, None]


def test_the_manuals_pandas_examples_run(
    trial_path, metadata_path, model, tmp_path, monkeypatch, capsys
):
    manual = (Path(__file__).parents[2] / "docs" / "trials.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    run_survey(trial_path, "trial", model=model, metadata=metadata_path, group_by="treatment")
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", manual, re.S)[1], namespace)
    assert set(TREATMENTS) <= set(capsys.readouterr().out.split())
    summary = eval(re.search(r"`(pd\.read_json.*?)`", manual)[1], namespace)
    assert len(summary["blocks"]) == 16
