import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from leafscout.images.resizing import resize_image

pytest.importorskip("cykooz_resizer")

SIZES = st.tuples(st.integers(1, 300), st.integers(1, 300))


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.sampled_from(["RGB", "L"]), SIZES, SIZES, st.sampled_from([0, 0.125, 0.875]))
def test_the_result_is_pillows_within_rounding(mode, source_size, size, partial_pixel):
    noise = np.random.default_rng(0).integers(0, 256, (*source_size[::-1], 3), np.uint8)
    image = Image.fromarray(noise).convert(mode)
    width, height = image.width - partial_pixel, image.height - partial_pixel
    box, bicubic = (0, 0, width, height), Image.Resampling.BICUBIC
    # Noise overshoots, so the order of the passes matters. Recent Pillow releases vary it.
    rows = image.resize((size[0], image.height), bicubic, (0, 0, width, image.height))
    expected = rows.resize(size, bicubic, (0, 0, size[0], height))
    differences = (
        np.asarray(resize_image(image, size, box, reducing_gap=1000)).astype(int) - expected
    )
    assert np.abs(differences).max() <= 2


@pytest.mark.parametrize("source_size", [(100, 67), (403, 302), (1001, 333)])
def test_few_values_differ_from_pillows_after_a_reduction(source_size):
    noise = np.random.default_rng(0).integers(0, 256, (*source_size[::-1], 3), np.uint8)
    image = Image.fromarray(noise)
    expected = image.resize((48, 48), Image.Resampling.BICUBIC, reducing_gap=3)
    differences = np.asarray(resize_image(image, (48, 48))).astype(int) - expected
    assert np.abs(differences).max() <= 1
    assert np.abs(differences).mean() < 0.02
