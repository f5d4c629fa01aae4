"""Pillow's bicubic resize, three times as fast where a SIMD library has a wheel."""

from typing import TypeAlias

from PIL import Image

try:
    import cykooz_resizer as simd
except ImportError:
    simd = None

Box: TypeAlias = tuple[float, float, float, float]

_MAX_COPIED_PIXELS = 16_000_000  # the library needs two copies, which Pillow does not


def compute_reduction_factors(
    extent: tuple[float, float], size: tuple[int, int], reducing_gap: float = 3
) -> tuple[int, int]:
    """Return the width and height of the blocks that are averaged before a resize to `size`."""
    return int(extent[0] / size[0] / reducing_gap) or 1, int(
        extent[1] / size[1] / reducing_gap
    ) or 1


def resize_image(
    image: Image.Image, size: tuple[int, int], box: Box | None = None, reducing_gap: float = 3
) -> Image.Image:
    """Return `image.resize(size, BICUBIC, box, reducing_gap)`, for a `box` that starts at (0, 0).

    Only the rounding differs: the SIMD library has 16-bit weights, and Pillow may start with the
    columns of a tall image.
    """
    width, height = box[2:] if box else image.size
    x_factor, y_factor = compute_reduction_factors((width, height), size, reducing_gap)
    is_large = image.width * image.height > _MAX_COPIED_PIXELS * x_factor * y_factor
    if simd is None or image.mode not in {"RGB", "L"} or image.size == size or is_large:
        return image.resize(size, Image.Resampling.BICUBIC, box, reducing_gap)
    if x_factor * y_factor > 1:
        image = image.reduce((x_factor, y_factor))
    # Pillow stores RGB in four bytes, so RGBX is a plain copy.
    raw_mode, pixel_type = (
        ("L", simd.PixelType.U8) if image.mode == "L" else ("RGBX", simd.PixelType.U8x4)
    )
    pixels = simd.ImageData(*image.size, pixel_type, image.tobytes("raw", raw_mode))
    algorithm, resizer = simd.ResizeAlg.convolution(simd.FilterType.catmull_rom), simd.Resizer()
    # Rows first, as the browser does: in one call, the library would start with columns.
    for extent, pass_size in [
        ((width / x_factor, image.height), (size[0], image.height)),
        ((size[0], height / y_factor), size),
    ]:
        options = simd.ResizeOptions(
            algorithm, use_alpha=False, crop_box=simd.CropBox(0, 0, *extent)
        )
        source, pixels = pixels, simd.ImageData(*pass_size, pixel_type)
        resizer.resize(source, pixels, options)
    return Image.frombytes(image.mode, size, pixels.get_buffer(), "raw", raw_mode)
