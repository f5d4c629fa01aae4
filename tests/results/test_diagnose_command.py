import csv
import json
import os
import signal
import subprocess
import sys
from collections import Counter
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from stub_model import COLOURS, STUB_MODEL_PATH

import leafscout
from leafscout.diagnosis.heatmaps import overlay
from leafscout.diagnosis.results import result_rows
from leafscout.survey import read_results

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals or Unix file names")


@pytest.fixture
def run_diagnose(run_command, stub_model_path):
    return lambda *arguments: run_command("diagnose", "--model", stub_model_path, *arguments)


@pytest.fixture
def make_image(tmp_path, monkeypatch):
    """Saves, in a new working directory, an image for which the stub model gives `prediction`."""
    monkeypatch.chdir(tmp_path)

    def save_image(name, prediction, size=(48, 36)):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, COLOURS[prediction]).save(name)
        return Path(name)

    return save_image


@pytest.fixture
def image_directory(make_image):
    for index, prediction in enumerate(["healthy", "rust scab", "unsure", "not_apple_leaf"]):
        make_image(f"block/{index}.png", prediction)
    Path("block/4.jpg").touch()
    return "block"


def test_the_table_is_in_plain_words(run_diagnose, image_directory):
    status, stdout, _ = run_diagnose(image_directory)
    table, *paragraphs = stdout.split("\n\n")
    summary, *notes = (" ".join(paragraph.split()) for paragraph in paragraphs)
    _, healthy, mixture, unsure, rejected, empty = table.splitlines()
    assert status == 1
    assert healthy.split() == ["Healthy", ">99%", str(Path("block/0.png"))]
    assert mixture.startswith("Scab + Rust ")
    assert unsure.split()[0:3:2] == ["Scab", "unsure"]
    assert rejected.startswith("Not an apple leaf ")
    assert empty.endswith("4.jpg: the file is empty")
    assert summary == (
        "5 photos: 1 Healthy, 1 Scab + Rust, 1 Unsure, 1 Not an apple leaf, 1 Unreadable."
    )
    assert unsure.endswith("2.png: Low confidence")
    assert [note.split()[0] for note in notes[:4]] == ["Healthy", "Scab:", "Rust:", "Low"]
    assert "retake the photo" in notes[3]


def test_csv_and_jsonl_hold_the_records_of_the_library(
    run_diagnose, image_directory, stub_model_path
):
    records = list(leafscout.load(stub_model_path).diagnose(image_directory))
    lines = run_diagnose(image_directory, "--format", "jsonl").stdout.splitlines()
    rows = csv.DictReader(run_diagnose(image_directory, "--format", "csv").stdout.splitlines())
    assert list(map(json.loads, lines)) == [record.to_dict() for record in records]
    assert [(row["path"], row["status"], row["labels"].split()) for row in rows] == [
        (record.path, record.status, record.labels) for record in records
    ]


@pytest.mark.parametrize(
    ("paths", "status"), [(["good.png"], 0), (["good.png", "gone.png"], 1), (["gone.png"], 2)]
)
def test_the_exit_status_says_how_much_was_read(run_diagnose, make_image, paths, status):
    make_image("good.png", "scab")
    assert run_diagnose(*paths).status == status


def test_a_directory_without_photos_is_named(run_diagnose, make_image):
    make_image("good.png", "scab")
    Path("notes").mkdir()
    Path("notes/readme.txt").write_text("hello")
    assert run_diagnose("notes", "--format", "csv") == (
        2,
        "",
        "Error: there are no photos in notes\n",
    )
    status, _, stderr = run_diagnose("notes", "good.png")
    assert (status, stderr) == (0, "There are no photos in notes\n")


@posix_only
def test_a_file_name_is_escaped_for_the_terminal(run_diagnose, make_image):
    make_image("[red]\x1b[2J\n苹果.png", "scab")
    assert "[red]\\x1b[2J\\n苹果.png" in run_diagnose(".").stdout


@pytest.mark.parametrize("output_format", ["table", "csv", "jsonl"])
def test_every_readable_photo_gets_its_own_heat_map(
    run_diagnose, make_image, tmp_path, monkeypatch, output_format
):
    names = ["a/b/c/leaf.png", "a/b/c/leaf.jpg", "z/b/c/leaf.png", f"{'é' * 120}.png", "-.png"]
    for name in names:
        make_image(name, "scab")
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    before = set(tmp_path.rglob("*"))
    paths = [f"../{name}" for name in names]
    status = run_diagnose(
        *paths, paths[0], "gone.png", "--heatmaps", "maps", "--format", output_format
    ).status
    maps = tmp_path / "work/maps"
    assert status == 1
    assert set(tmp_path.rglob("*")) - before == {maps, *maps.rglob("*")}
    assert len(list(maps.glob("[!.]*"))) == len(names)


@pytest.mark.parametrize("directory", ["block", "block/maps"])
def test_heat_maps_among_the_photos_are_not_diagnosed(run_diagnose, image_directory, directory):
    expected = run_diagnose(image_directory).stdout
    assert [run_diagnose(image_directory, "--heatmaps", directory).stdout for _ in range(2)] == [
        expected,
        expected,
    ]
    assert len(list(Path(directory).glob("*.heatmap.jpg"))) == 4


def test_an_edited_heat_map_is_backed_up(run_diagnose, make_image):
    make_image("leaf.png", "scab")
    run_diagnose("leaf.png", "--heatmaps", "maps")
    [heatmap_path] = Path("maps").glob("*.jpg")
    content = make_image(heatmap_path, "rust").read_bytes()
    run_diagnose("leaf.png", "--heatmaps", "maps")
    assert [path.read_bytes() for path in Path("maps").glob("*-before-*")] == [content]
    assert len(run_diagnose(".", "--format", "jsonl").stdout.splitlines()) == 1


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_each_file_is_read_and_decoded_once(run_diagnose, make_image, monkeypatch, name):
    make_image(name, "scab", (2000, 1500))
    calls = Counter()

    def count_calls(owner, attribute, is_counted):
        function = getattr(owner, attribute)

        def call_function(*arguments, **options):
            calls[attribute] += is_counted(*arguments)
            return function(*arguments, **options)

        monkeypatch.setattr(owner, attribute, call_function)

    count_calls(Path, "read_bytes", lambda path: path.name == name)
    count_calls(Image, "_getdecoder", lambda _, decoder, *__: decoder != "raw")  # raw only copies
    assert run_diagnose(name, "--format", "csv", "--heatmaps", "maps").status == 0
    assert (calls["read_bytes"], calls["_getdecoder"]) == (1, 1)


def test_out_writes_a_file_that_survey_reads(run_diagnose, make_image):
    make_image("orchard/Süd/2026-06-01/01/a.png", "scab")
    assert run_diagnose("orchard", "--out", "results.csv")[:2] == (0, "")
    assert Path("results.csv").read_bytes().startswith(b"\xef\xbb\xbfpath,")
    [row] = read_results("results.csv")
    assert (row.block, row.tree, str(row.visit)) == ("Süd", "01", "2026-06-01")
    assert [row] == list(result_rows(leafscout.load(STUB_MODEL_PATH), "orchard"))
    run_diagnose("orchard", "--out", "results.jsonl")
    assert json.loads(Path("results.jsonl").read_text())["labels"] == ["scab"]


def test_out_loses_nothing(run_diagnose, make_image):
    content = make_image("a.png", "scab").read_bytes()
    Path("results.csv").write_text("my corrections")
    assert run_diagnose("gone.png", "--out", "results.csv").status == 2
    assert Path("results.csv").read_text() == "my corrections"
    assert run_diagnose("a.png", "--out", "results.csv").status == 0
    assert [path.read_text() for path in Path().glob("results-before-*")] == ["my corrections"]
    assert run_diagnose("a.png", "--format", "csv", "--out", "a.png").status == 2
    assert Path("a.png").read_bytes() == content
    assert run_diagnose("a.png", "--out", "results.xlsx").status == 2


def test_the_overlay_is_upright_small_and_bright_where_the_map_is_hot(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # stored on its side
    Image.new("RGB", (2000, 1000), "grey").save(tmp_path / "leaf.jpg", exif=exif)
    heatmap = np.zeros((4, 4), np.float32)
    heatmap[0, 3] = 1
    brightness = np.asarray(overlay(tmp_path / "leaf.jpg", heatmap).convert("L"))
    row, column = np.unravel_index(brightness.argmax(), brightness.shape)
    assert brightness.shape == (768, 384)
    assert (row // 192, column // 96) == (0, 3)
    assert brightness[-1, 0] < 128 < brightness.max()


@posix_only
@pytest.mark.parametrize(
    ("stop", "status"),
    [
        (lambda process: process.stdout.close(), 141),
        (lambda process: process.send_signal(signal.SIGINT), 130),
    ],
    ids=["closed pipe", "Ctrl-C"],
)
def test_results_stream_and_stopping_is_quiet(stub_model_path, make_image, stop, status):
    make_image("a.png", "scab")
    arguments = ["diagnose", "--model", stub_model_path, "--format", "jsonl", *["a.png"] * 3000]
    with subprocess.Popen(
        [sys.executable, "-m", "leafscout", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A shell makes its background jobs ignore Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert json.loads(process.stdout.readline())["labels"] == ["scab"]
        stop(process)
        if not process.stdout.closed:
            process.stdout.read()
        assert (process.stderr.read(), process.wait()) == (b"", status)


def test_diagnosing_loads_no_heavy_library(stub_model_path, make_image):
    make_image("a.jpg", "scab")
    arguments = ["-X", "importtime", "-m", "leafscout", "diagnose", "a.jpg", "--model"]
    process = subprocess.run(
        [sys.executable, *arguments, stub_model_path], capture_output=True, text=True, check=True
    )
    loaded = {line.split()[-1] for line in process.stderr.splitlines()}
    assert "onnxruntime" in loaded
    assert not loaded & {"fastapi", "jinja2", "matplotlib", "rich", "scipy", "torch"}


def test_the_version_is_that_of_the_package(run_command):
    assert run_command("--version")[:2] == (0, f"leafscout {version('leafscout')}\n")
