"""FFmpeg's path must give libheif's results, which a Pillow image as the source gets."""

import io
import subprocess
import sys

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from leafscout.errors import ImageError
from leafscout.images import ImageFile, read_image, read_pixels
from leafscout.images.hevc import decode_planes

SIZE = 20  # small enough for a reduction
TILE_SIZE = 64


@pytest.fixture(scope="module")
def image():
    colours = np.random.default_rng(0).integers(30, 225, (5, 7, 3), np.uint8)
    return Image.fromarray(colours).resize((200, 140), Image.Resampling.BICUBIC)


def encode_heic(image, **options):
    file = io.BytesIO()
    pillow_heif.from_pillow(image).save(file, enc_params={"preset": "ultrafast"}, **options)
    return file.getvalue()


def is_decoded_by_ffmpeg(content):
    return decode_planes(content, ImageFile(content).open_image()) is not None


def compute_differences(content, read=lambda source: read_pixels(source, SIZE)):
    return np.asarray(read(content)).astype(int) - read(ImageFile(content).open_image())


@pytest.mark.parametrize("tile_size", [0, TILE_SIZE])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_both_decoders_give_the_same_pixels(image, tile_size, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    content = encode_heic(image, tile_size=tile_size, exif=exif.tobytes(), thumbnails=[64])
    assert is_decoded_by_ffmpeg(content)
    differences = compute_differences(content)
    assert np.abs(differences).max() <= 4
    assert abs(differences.mean()) < 0.1
    # At full size, chroma is interpolated where libheif repeats it.
    assert np.abs(compute_differences(content, read_image)).mean() < 1.5


@pytest.mark.parametrize(
    ("mode", "size", "options"),
    [
        ("RGB", (200, 140), {"matrix_coefficients": 1}),
        ("RGB", (200, 140), {"full_range_flag": 0}),
        ("RGB", (200, 140), {"chroma": 444}),
        ("RGB", (199, 139), {}),
        ("RGB", (40, 30), {}),
        ("RGBA", (200, 140), {}),
        ("L", (200, 140), {}),
    ],
    ids=["BT.709", "limited range", "4:4:4", "odd size", "cropped", "alpha", "grey"],
)
def test_other_codings_are_left_to_libheif(image, mode, size, options):
    assert not compute_differences(encode_heic(image.resize(size).convert(mode), **options)).any()


def test_a_damaged_file_gives_pixels_or_an_image_error(image):
    content, random = encode_heic(image, tile_size=TILE_SIZE), np.random.default_rng(0)
    outcomes = set()
    for _ in range(150):
        damaged = bytearray(content)
        damaged[random.integers(len(content))] = random.integers(256)
        try:
            outcomes.add(read_pixels(bytes(damaged), SIZE).shape)
        except ImageError:
            outcomes.add("error")
    assert outcomes == {(SIZE, SIZE, 3), "error"}


@pytest.mark.parametrize("missing_byte_count", [1, 40, 400])
def test_a_truncated_tiled_file_is_refused(image, missing_byte_count):
    with pytest.raises(ImageError, match="damaged"):
        read_pixels(encode_heic(image, tile_size=TILE_SIZE)[:-missing_byte_count], SIZE)


@pytest.mark.parametrize("missing_module", ["av", "pi_heif"])
def test_heic_is_read_without_an_optional_module(image, missing_module):
    script = (
        f"import sys; sys.modules[{missing_module!r}] = None\n"
        "from leafscout.images import read_image\n"
        "print(read_image(sys.stdin.buffer.read()).size)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], input=encode_heic(image))
    assert output.strip() == b"(200, 140)"
