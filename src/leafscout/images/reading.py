"""From a file, bytes, a PIL image or an array to upright sRGB pixels."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from leafscout.errors import ImageError
from leafscout.images.decoding import check_size, decode_image, translate_errors
from leafscout.images.exif import CaptureMetadata, parse_capture_metadata
from leafscout.images.image_file import FileSource, ImageFile

ImageSource: TypeAlias = FileSource | ImageFile | Image.Image | NDArray[Any]
Pixels: TypeAlias = NDArray[np.uint8]


def read_pixels(source: ImageSource, size: int) -> Pixels:
    """Return the whole image resized to `size` × `size` × 3: the input of every model."""
    with translate_errors():
        return np.asarray(_render_source(_open_source(source), (size, size), reuse_larger=False))


def read_image(source: ImageSource, longest_side: int | None = None) -> Image.Image:
    """Return the image with its own aspect ratio, reduced to `longest_side` and never enlarged."""
    with translate_errors():
        opened = _open_source(source)
        scale = min(1.0, longest_side / max(opened.size)) if longest_side else 1.0
        width, height = (max(1, round(length * scale)) for length in opened.size)
        return _render_source(opened, (width, height), reuse_larger=True)


def read_full_image(source: FileSource) -> Image.Image:
    """Return `read_image(source)` without its copy of the pixels, as no caller shares the file."""
    file = ImageFile(source)
    with translate_errors():
        return file.decode_image(file.size).render_image(file.size, copy=False)


def read_capture_metadata(source: ImageSource) -> CaptureMetadata:
    """Return the capture time and position. A missing or malformed value is None."""
    try:
        with open_image(source) as image:
            return parse_capture_metadata(image)
    except ImageError:
        return CaptureMetadata()


def compute_content_hash(source: FileSource) -> str:
    """Return the SHA-256 of the file, by which results and corrections follow a renamed image."""
    return hashlib.sha256(ImageFile(source).read_content()).hexdigest()


def is_image_source(value: object) -> TypeGuard[ImageSource]:
    """Whether `value` is one image, as opposed to an iterable or a 4-D batch of them."""
    if isinstance(value, np.ndarray):
        return value.ndim != 4
    types = (str, os.PathLike, bytes, ImageFile, Image.Image)
    return isinstance(value, types) or hasattr(value, "read")


def detach_source(source: ImageSource) -> ImageSource:
    """Return a source that stays valid if the caller closes or overwrites `source`."""
    if isinstance(source, Image.Image | np.ndarray):
        with open_image(source) as image:
            return image.copy()
    if isinstance(source, str | os.PathLike | bytes | ImageFile):
        return source
    return ImageFile(source).read_content()


@contextmanager
def open_image(source: ImageSource) -> Iterator[Image.Image]:
    """Yield the Pillow image of `source`. An exception in the block becomes an `ImageError`."""
    with translate_errors():
        opened = _open_source(source)
        yield opened.open_image() if isinstance(opened, ImageFile) else opened


def _open_source(source: ImageSource) -> ImageFile | Image.Image:
    if isinstance(source, np.ndarray):
        return _convert_array(source)
    if isinstance(source, Image.Image):
        # At full size, because decoding at reduced scale would modify the caller's image.
        check_size(source).load()
        return source
    return source if isinstance(source, ImageFile) else ImageFile(source)


def _render_source(
    source: ImageFile | Image.Image, size: tuple[int, int], reuse_larger: bool
) -> Image.Image:
    if isinstance(source, ImageFile):
        return source.decode_image(size, reuse_larger).render_image(size)
    return decode_image(source, size).render_image(size)


def _convert_array(array: NDArray[Any]) -> Image.Image:
    if array.dtype != np.uint8 or array.shape[2:] not in {(), (3,), (4,)} or array.ndim < 2:
        raise ImageError(
            "an array must be uint8 and height × width (× 3 for RGB, × 4 for RGBA), "
            f"not {array.dtype} with shape {array.shape}"
        )
    return check_size(Image.fromarray(array))
