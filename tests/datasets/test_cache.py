import os

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from leafscout.datasets.cache import cache_pixels


def test_the_cache_follows_changed_added_and_broken_files(tmp_path):
    first, second, third = (tmp_path / f"{name}.bmp" for name in "abc")
    Image.new("RGB", (9, 9), (1, 1, 1)).save(first)
    Image.new("RGB", (9, 9), (2, 2, 2)).save(second)
    assert cache_pixels([first, second], 4).pixels[:, 0, 0, 0].tolist() == [1, 2]

    changed = second.stat().st_mtime + 5
    Image.new("RGB", (9, 9), (7, 7, 7)).save(second)  # of the same length
    os.utime(second, (changed, changed))
    third.write_text("no image")
    cache = cache_pixels([third, second, first], 4)
    assert cache.pixels[:, 0, 0, 0].tolist() == [0, 7, 1]
    assert list(cache.errors) == [0]

    Image.new("RGB", (9, 9), (3, 3, 3)).save(third)
    assert not cache_pixels([third, second, first], 4).errors


def test_an_image_is_decoded_once(tmp_path, monkeypatch):
    paths = [tmp_path / "a.png", tmp_path / "b.png"]
    for shade, path in enumerate(paths):
        Image.new("RGB", (9, 9), (shade,) * 3).save(path)
    cache_pixels(paths, 4)
    monkeypatch.delattr(Image, "open")
    assert cache_pixels(paths[::-1], 4).pixels[:, 0, 0, 0].tolist() == [1, 0]


def test_a_result_is_cached_until_an_image_changes(tmp_path):
    path = tmp_path / "a.png"
    Image.new("RGB", (9, 9)).save(path)
    assert cache_pixels([path], 4).cache_result("key", lambda: [1]) == [1]
    assert cache_pixels([path], 4).cache_result("key", lambda: [2]) == [1]
    Image.new("RGB", (90, 90), "red").save(path)
    assert cache_pixels([path], 4).cache_result("key", lambda: [3]) == [3]


@pytest.mark.parametrize("name", ["a.png", "a.heic"])
def test_cached_pixels_are_pillows_own_so_that_stored_runs_resume(tmp_path, name):
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=(180, 240, 3), dtype="u1"))
    path = tmp_path / name
    (pillow_heif.from_pillow(image) if name == "a.heic" else image).save(path)
    [pixels] = cache_pixels([path], 64).pixels
    expected = Image.open(path).resize((64, 64), Image.Resampling.BICUBIC, reducing_gap=3)
    np.testing.assert_array_equal(pixels, expected)
