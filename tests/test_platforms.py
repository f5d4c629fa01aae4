"""Behaviour that Windows needs. These tests run on every system."""

import os
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from leafscout.cli.windows_arguments import expand_arguments
from leafscout.datasets import cache
from leafscout.errors import ImageError, LeafscoutError


@pytest.fixture
def orchard_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("Block [2]/b.png", "Block [2]/a.png", "Block 2/c.png"):
        Path(name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (64, 64), "green").save(name)
    return tmp_path


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("Block [2]", ["Block [2]"]),
        ("Block [2]/*.png", ["Block [2]/a.png", "Block [2]/b.png"]),
        ("Block ?", ["Block 2"]),
        ("**/c.png", ["Block 2/c.png"]),
        ("*.heic", ["*.heic"]),
        ("$PATH %PATH% 5%%", ["$PATH %PATH% 5%%"]),
        ('"Gala" rows', ['"Gala" rows']),
        ("~", [str(Path.home())]),
    ],
)
def test_only_wildcards_and_home_are_expanded(orchard_directory, argument, expected):
    assert list(map(Path, expand_arguments([argument]))) == list(map(Path, expected))


def test_backslash_before_closing_quote_is_reported(orchard_directory):
    with pytest.raises(LeafscoutError, match='remove the backslash at the end of "Block 2'):
        expand_arguments(['Block 2" --out report'])


def test_diagnose_reads_directory_with_brackets(orchard_directory, run_command, stub_model_path):
    result = run_command("diagnose", "Block [2]", "--format", "csv", "--model", stub_model_path)
    assert "a.png" in result.stdout
    assert "c.png" not in result.stdout


def test_output_is_utf8_under_legacy_encoding(orchard_directory, stub_model_path):
    Path("Block 2/c.png").rename("liść 北.png")
    arguments = ["diagnose", "liść 北.png", "--format", "csv", "--heatmaps", "mapy ż"]
    result = subprocess.run(
        [sys.executable, "-m", "leafscout", *arguments, "--model", stub_model_path],
        env=os.environ | {"PYTHONIOENCODING": "cp437"},
        capture_output=True,
        check=True,
    )
    assert "liść 北.png".encode() in result.stdout
    assert b"\r\r" not in result.stdout
    assert "mapy ż".encode() in result.stderr


def test_closed_pipe_exits_without_error_message(orchard_directory, stub_model_path):
    arguments = ["diagnose", "Block 2", "--format", "jsonl", "--model", stub_model_path]
    with subprocess.Popen(
        [sys.executable, "-m", "leafscout", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
        assert process.wait() == 141


def test_pixel_cache_is_unmapped_before_it_is_replaced(orchard_directory, monkeypatch):
    paths = [Path("Block [2]/a.png"), Path("Block [2]/b.png")]
    read_pixels, load_array, replace_path = cache.read_pixels, np.load, Path.replace
    mappings = weakref.WeakValueDictionary()

    def fail_on_first_path(file, size):
        if file.name == str(paths[0]):
            raise ImageError("the network drive is disconnected")
        return read_pixels(file, size)

    def record_mapping(path, **options):
        mappings[path] = array = load_array(path, **options)
        return array

    def replace_unless_mapped(source, target):
        if target in mappings:
            raise PermissionError(f"Windows can't replace the mapped file {target}")
        return replace_path(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(cache, "read_pixels", fail_on_first_path)
        assert list(cache.cache_pixels(paths, 16).errors) == [0]
    monkeypatch.setattr(np, "load", record_mapping)
    monkeypatch.setattr(Path, "replace", replace_unless_mapped)
    assert cache.cache_pixels(paths, 16).errors == {}
