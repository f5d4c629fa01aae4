"""Opening and decoding image data with Pillow, and translating its exceptions."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache

from PIL import ExifTags, Image, UnidentifiedImageError

from leafscout.errors import ImageError
from leafscout.images.colour import ColourSpace, convert_to_resizable, convert_to_srgb
from leafscout.images.hevc import PlanarImage, decode_planes
from leafscout.images.resizing import Box, resize_image

MAX_PIXELS = 250_000_000
JPEG_FORMATS = frozenset({"JPEG", "MPO"})
"""These are decoded at 1/2, 1/4 or 1/8 scale where that is large enough."""

# Pillow's own limit is a global, and by default refuses a 200-megapixel phone photo.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# Cameras often write slightly malformed EXIF, which does not affect the pixels.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin")

_TOO_LARGE = f"the photo is larger than the limit of {MAX_PIXELS // 10**6} megapixels"
_CAMERA_RAW = "camera raw files are not supported: export the photo as a JPEG"
_DNG_VERSION_TAG = 50706
_NCLX_BOX = re.compile(rb"colrnclx\0(.)\0(.)", re.S)
_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class DecodedImage:
    """Pixels in the file's own orientation and colour space."""

    image: Image.Image | PlanarImage
    box: Box | None
    """The extent of the photo in `image`, whose edges a reduced JPEG rounds up."""
    colour_space: ColourSpace
    transpose: Image.Transpose | None
    is_reproducible: bool = False
    """Whether to resize with Pillow, whatever faster library is installed."""

    def render_image(self, size: tuple[int, int], copy: bool = True) -> Image.Image:
        """Return an upright sRGB image. `size` applies before the rotation.

        With `copy` false, the result may be `image` itself, which then loses its metadata.
        """
        if isinstance(self.image, PlanarImage):
            image = self.image.resize_to_rgb(size)
        elif not copy and size == self.image.size and self.box in {None, (0, 0, *size)}:
            image = self.image
        elif self.is_reproducible:
            image = self.image.resize(size, Image.Resampling.BICUBIC, self.box, reducing_gap=3)
        else:
            image = resize_image(self.image, size, self.box)
        # Colour conversion and rotation come after the resize, where they cost least.
        image = convert_to_srgb(image, self.colour_space)
        image.info = {}
        return image if self.transpose is None else image.transpose(self.transpose)


def open_content(content: bytes, has_raw_suffix: bool = False) -> Image.Image:
    """Parse the header of an image file. The result is decoded by `decode_image`."""
    file = io.BytesIO(content)
    # Formats are named so that Pillow's exotic readers, some of which run programs, stay unused.
    try:
        return check_size(Image.open(file, formats=("JPEG", "PNG")))
    except UnidentifiedImageError:
        if has_raw_suffix:
            raise ImageError(_CAMERA_RAW) from None
    image = check_size(Image.open(file, formats=_load_other_formats()))
    if image.format == "TIFF":
        tags = image.getexif()
        # Most raw formats are TIFF files whose first image is a preview.
        is_preview = tags.get(ExifTags.Base.NewSubfileType) == 1
        if is_preview or _DNG_VERSION_TAG in tags or content[8:10] == b"CR":
            raise ImageError(_CAMERA_RAW)
        image.load()  # Pillow rotates a TIFF as it loads, which can change its size
    elif image.format == "AVIF" and (match := _NCLX_BOX.search(content, 0, 4096)):
        image.info["nclx_profile"] = {  # as the HEIF plugin reports it
            "color_primaries": ord(match[1]),
            "transfer_characteristics": ord(match[2]),
        }
    return image


def decode_content(
    content: bytes, image: Image.Image, min_size: tuple[int, int], is_reproducible: bool
) -> DecodedImage:
    """Decode `content`, which `open_content` opened as `image`."""
    if is_reproducible:
        return replace(decode_image(image, min_size), is_reproducible=True)
    if planar_image := decode_planes(content, image):
        return DecodedImage(planar_image, None, _get_colour_space(image), _get_transpose(image))
    if image.format in JPEG_FORMATS:
        # libjpeg-turbo leaves its fast path near the end of each block that Pillow feeds it.
        image.decodermaxblock = len(content)  # type: ignore[attr-defined]
    return decode_image(image, min_size)


def decode_image(image: Image.Image, min_size: tuple[int, int]) -> DecodedImage:
    """Decode `image`. An unloaded JPEG is decoded at the smallest scale that covers `min_size`."""
    # A HEIC's draft is its thumbnail, which is compressed enough to change predictions.
    draft = image.draft(None, min_size) if image.format in JPEG_FORMATS else None
    image.load()
    box, colour_space = draft[1] if draft else None, _get_colour_space(image)
    return DecodedImage(convert_to_resizable(image), box, colour_space, _get_transpose(image))


def check_size(image: Image.Image) -> Image.Image:
    """Return `image` if it has between 1 and `MAX_PIXELS` pixels."""
    if image.width * image.height > MAX_PIXELS:
        raise ImageError(_TOO_LARGE)
    if 0 in image.size:
        raise ImageError("the photo has no pixels")
    return image


@contextmanager
def translate_errors() -> Iterator[None]:
    """Raise any exception of the block as an `ImageError` that names the cause."""
    try:
        yield
    except ImageError:
        raise
    except UnidentifiedImageError as error:
        raise ImageError(
            "not a photo in a known format (JPEG, HEIC, PNG, WebP, TIFF, AVIF, BMP, GIF), "
            "or its header is damaged"
        ) from error
    except Image.DecompressionBombError as error:
        raise ImageError(_TOO_LARGE) from error
    except Exception as error:  # decoders raise nearly every type on damaged data
        if isinstance(error, MemoryError) or re.search("out of memory|alloc", str(error), re.I):
            raise ImageError(
                "there is not enough memory to decode the photo: close other programs, or reduce it"
            ) from error
        raise ImageError(f"the photo is truncated or damaged: {str(error).strip()}") from error


def _get_colour_space(image: Image.Image) -> ColourSpace:
    nclx = image.info.get("nclx_profile") or {}
    return ColourSpace(
        image.info.get("icc_profile"),
        nclx.get("color_primaries", 1),
        nclx.get("transfer_characteristics", 13),
    )


def _get_transpose(image: Image.Image) -> Image.Transpose | None:
    try:
        return _TRANSPOSE_BY_ORIENTATION.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # damaged EXIF does not affect the pixels
        return None


@cache
def _load_other_formats() -> tuple[str, ...]:
    """Loading these plugins is slow enough to show in a cold start on a JPEG."""
    try:
        from pi_heif import register_heif_opener
    except ImportError:  # Windows on ARM has only the build that includes an encoder
        from pillow_heif import register_heif_opener

    Image.init()
    register_heif_opener()
    return "WEBP", "TIFF", "AVIF", "HEIF", "BMP", "GIF"
