import json
import re
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image
from PIL.ExifTags import Base
from stub_model import COLOURS

import leafscout
from leafscout.segmentation.record import LeafRecord
from leafscout.survey import run_survey


def write_image(path, prediction="healthy"):
    exif = Image.Exif()
    exif[Base.ImageDescription] = str(path)  # makes each file's content unique
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (48, 48), COLOURS[prediction]).save(path, exif=exif)


@pytest.fixture
def orchard(tmp_path):
    root = tmp_path / "orchard"
    for tree in range(10):
        for index, prediction in enumerate(["scab", "scab", "healthy", "unsure"]):
            write_image(root / "[red]north" / str(tree) / f"{index}.jpg", prediction)
    write_image(root / "south" / "1" / "sky.jpg", "not_apple_leaf")
    shutil.copy(root / "[red]north" / "0" / "0.jpg", root / "south" / "1" / "copy.jpg")
    return root


@pytest.fixture
def run_survey_command(run_command, stub_model_path, output_directory, monkeypatch):
    # The stub model doesn't flag sheets, so each flat image would be segmented, which is slow.
    monkeypatch.setattr("leafscout.segmentation.Measurer.count_leaves", lambda *_: 1)
    return lambda *arguments: run_command(
        "survey", *arguments, "--model", stub_model_path, "--out", output_directory
    )


@pytest.fixture
def read_blocks(output_directory):
    return lambda: {
        block["name"]: block
        for block in json.loads((output_directory / "survey.json").read_text())["blocks"]
    }


def test_a_directory_is_surveyed_past_an_unreadable_file(
    run_survey_command, orchard, output_directory
):
    (orchard / "south" / "1" / "bad.jpg").write_text("no image")
    (orchard / "west" / "1").mkdir(parents=True)
    result = run_survey_command(orchard, "--threshold", "5%")
    assert result.status == 1
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert lines[3].startswith("[red]north Scab 75.0%")
    assert lines[3].endswith("above 5%*")
    assert "* provisional" in lines
    assert "south no leaf counted: 1 duplicated, 1 not an apple leaf, 1 unreadable" in lines
    assert "west no photos" in lines
    report = (output_directory / "report.html").read_text("utf-8")
    assert report.count("data:image/jpeg") == 31
    assert "<h1>Orchard survey: orchard</h1>" in report


def test_thumbnails_need_no_second_read_and_equal_those_of_one(
    run_survey_command, orchard, output_directory, monkeypatch
):
    def read_thumbnails():
        report = (output_directory / "report.html").read_text("utf-8")
        return re.findall(r'data:image/jpeg[^"]+', report)

    paths, read_bytes = [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: paths.append(path) or read_bytes(path))
    assert run_survey_command(orchard).status == 0
    assert sorted(path for path in paths if path.suffix == ".jpg") == sorted(orchard.rglob("*.jpg"))
    thumbnails = read_thumbnails()
    assert run_survey_command(output_directory / "photos.csv").status == 0
    assert read_thumbnails() == thumbnails != []


def test_the_csv_of_diagnose_gives_the_same_survey(
    run_survey_command,
    run_command,
    stub_model_path,
    orchard,
    tmp_path,
    read_blocks,
    output_directory,
):
    assert run_survey_command(orchard).status == 0
    expected = read_blocks()
    results = run_command("diagnose", orchard, "--format", "csv", "--model", stub_model_path).stdout
    (tmp_path / "results.csv").write_text(results, "utf-8", newline="")
    shutil.rmtree(orchard)
    write_image(orchard / "[red]north" / "0" / "0.jpg", "rust")  # another image with the same path
    assert run_survey_command(tmp_path / "results.csv").status == 0
    assert read_blocks() == expected
    assert "data:image/jpeg" not in (output_directory / "report.html").read_text("utf-8")


@pytest.mark.parametrize("layout", ["{block}/{day}/{tree}", "{day}/{block}/{tree}"])
def test_date_directories_are_visits(run_survey_command, tmp_path, read_blocks, layout):
    root = tmp_path / "orchard"
    for block in ("north", "south"):
        for day, prediction in (("2026-06-01", "scab"), ("2026-06-22", "healthy")):
            for tree in (1, 2):
                write_image(
                    root / layout.format(block=block, day=day, tree=tree) / "a.jpg", prediction
                )
    run_survey_command(*root.iterdir())
    assert {
        name: [
            (visit["day"], visit["trees"], visit["incidence"]["scab"]["estimate"])
            for visit in block["visits"]
        ]
        for name, block in read_blocks().items()
    } == {name: [("2026-06-01", 2, 1), ("2026-06-22", 2, 0)] for name in ("north", "south")}


def test_copies_and_deleted_files_leave_the_incidence_unchanged(
    run_survey_command, tmp_path, read_blocks
):
    root = tmp_path / "orchard"
    for index in range(4):
        write_image(root / "north" / f"healthy{index}.jpg")
        for name in (f"{index}.jpg", f"{index}-edited.jpg", f"edited/{index}.jpg"):
            write_image(root / "north" / name, "scab")
        for name in ("#recycle", "Deleted Items"):
            write_image(root / "north" / name / f"{index}.jpg", "scab")
    shutil.copytree(
        root / "north", root / "For the adviser", ignore=shutil.ignore_patterns("healthy*")
    )
    assert run_survey_command(root).status == 0
    assert read_blocks()["north"]["incidence"]["scab"]["estimate"] == 0.5


def test_unavailable_files_keep_a_verdict_provisional(run_survey_command, tmp_path, read_blocks):
    for index in range(40):
        write_image(tmp_path / "north" / f"{index}.jpg")
    for index in range(20):
        (tmp_path / "north" / f".cloud{index}.jpg.icloud").write_bytes(b"bplist00")
    assert run_survey_command(tmp_path / "north", "--threshold", "30%").status == 1
    block = read_blocks()["north"]
    assert (block["counts"]["unreadable"], block["verdict"]) == (20, "below")
    assert block["incidence"]["any_disease"]["provisional"]


@pytest.mark.parametrize(("options", "expected"), [([], (3, 2)), (["--measure"], (4, 4))])
def test_every_leaf_of_a_sheet_counts(
    run_survey_command, tmp_path, read_blocks, monkeypatch, options, expected
):
    """The stub classifier answers `ok` to the sheet. The stub measurer splits it in two."""

    def examine_image(file):
        fields = {"bbox": [0.1, 0.1, 0.4, 0.4], "severity": 0.2, "lesion_count": 3}
        records = [LeafRecord(file.name, "ok", ["scab"], leaf_index=i, **fields) for i in (0, 1)]
        return [SimpleNamespace(record=record) for record in records]

    measurer = SimpleNamespace(
        examine=examine_image, count_leaves=lambda file: 2 if file.name.endswith("sheet.jpg") else 1
    )
    monkeypatch.setattr("leafscout.segmentation.Measurer", lambda model: measurer)
    write_image(tmp_path / "north" / "leaf.jpg")
    write_image(tmp_path / "north" / "sheet.jpg")
    assert run_survey_command(tmp_path / "north", *options).status == 0
    block = read_blocks()["north"]
    scab = block["incidence"]["scab"]
    assert (scab["leaves"], scab["severity"]["measured_count"]) == expected
    assert block["counts"]["files"] == 2


def test_a_model_that_detects_sheets_has_only_its_flagged_images_counted(
    stub_model_path, tmp_path, output_directory, monkeypatch
):
    counted_names = []
    measurer = SimpleNamespace(count_leaves=lambda file: counted_names.append(file.name) or 1)
    monkeypatch.setattr("leafscout.segmentation.Measurer", lambda model: measurer)
    model = leafscout.load(stub_model_path)
    model.info = replace(model.info, recipe={"augment": {"sheet_probability": 0.1}})
    for prediction in ("scab", "unsure", "not_apple_leaf"):
        write_image(tmp_path / "north" / f"{prediction}.jpg", prediction)
    run_survey(tmp_path / "north", output_directory, model=model)
    assert counted_names == [str(tmp_path / "north" / "not_apple_leaf.jpg")]


def test_200_blocks_print_one_short_table(run_survey_command, make_tally, write_results):
    rows = [
        make_tally(
            label, count, block=f"g{index}", extra_columns={"family": str(index % 5), "site": "a"}
        )
        for index in range(200)
        for label, count in (("scab", index + 1), ("healthy", 100))
    ]
    result = run_survey_command(write_results(rows), "--group-by", "family", "site")
    lines = result.stdout.splitlines()
    assert lines[3].startswith("g199")
    assert lines[-1].split()[:4] == ["0", "/", "a", "40"]
    assert len(lines) < 40


def test_a_block_name_cannot_control_the_terminal(run_survey_command, write_results, make_row):
    result = run_survey_command(write_results([make_row(block="no\x1b[2Jrth")]))
    assert "no\\x1b[2Jrth" in result.stdout


@pytest.mark.parametrize("source", ["empty", "missing", "one.jpg"])
def test_nothing_to_survey_writes_nothing(run_survey_command, tmp_path, output_directory, source):
    (tmp_path / "empty").mkdir()
    write_image(tmp_path / "one.jpg")
    result = run_survey_command(tmp_path / source)
    assert result.status == 2
    assert source in result.stderr
    assert not output_directory.exists()
