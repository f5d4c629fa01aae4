"""Decoding a camera's HEIC with FFmpeg, in under half of libheif's time. It needs PyAV.

HEVC decoding is bit-exact, so both give the same planes. Here they are reduced before they are
converted to RGB, which changes about a fifth of the values by one level.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from leafscout.images.heif_container import Properties, TiledImage, parse_primary_image
from leafscout.images.resizing import compute_reduction_factors, resize_image

if TYPE_CHECKING:
    import av

# ITU-T H.273 matrix coefficients: unspecified, which libheif reads as BT.601, and BT.601 twice.
_BT601_MATRICES = {2, 5, 6}
_FULL_RANGE = 2  # FFmpeg's AVCOL_RANGE_JPEG
_YCBCR_TO_RGB = (
    *(1, 0, 1.402, -1.402 * 128),
    *(1, -0.344136, -0.714136, (0.344136 + 0.714136) * 128),
    *(1, 1.772, 0, -1.772 * 128),
)
_QUARTER_TURNS = {
    1: Image.Transpose.ROTATE_90,
    2: Image.Transpose.ROTATE_180,
    3: Image.Transpose.ROTATE_270,
}
_MIRRORS = (Image.Transpose.FLIP_TOP_BOTTOM, Image.Transpose.FLIP_LEFT_RIGHT)


@dataclass(frozen=True)
class PlanarImage:
    """Full-range BT.601 planes, with Cb and Cr at half of Y's width and height."""

    planes: list[Image.Image]
    transposes: list[Image.Transpose]
    """The container's rotation and mirroring, which libheif applies as it decodes."""

    @property
    def size(self) -> tuple[int, int]:
        """Width and height after `transposes`."""
        return self._transpose_size(self.planes[0].size)

    def resize_to_rgb(self, size: tuple[int, int]) -> Image.Image:
        """Return an RGB image that has `size` after `transposes`."""
        (luma, *chroma), size = self.planes, self._transpose_size(size)
        # Converting before the last resize averages out the planes' rounding errors. Without a
        # reduction that would mean converting at full size, which is slow.
        factors = compute_reduction_factors(luma.size, size)
        if factors == (1, 1):
            planes, box = [resize_image(plane, size) for plane in self.planes], None
        else:
            planes = [luma.reduce(factors), *(_reduce_chroma(plane, factors) for plane in chroma)]
            box = (0, 0, luma.width / factors[0], luma.height / factors[1])
        # Pillow's own YCbCr conversion truncates, which would darken the image.
        image = resize_image(Image.merge("RGB", planes).convert("RGB", _YCBCR_TO_RGB), size, box)
        for transpose in self.transposes:
            image = image.transpose(transpose)
        return image

    def _transpose_size(self, size: tuple[int, int]) -> tuple[int, int]:
        turn_count = sum(step in {_QUARTER_TURNS[1], _QUARTER_TURNS[3]} for step in self.transposes)
        return size[::-1] if turn_count % 2 else size


def decode_planes(content: bytes, header: Image.Image) -> PlanarImage | None:
    """Decode `content`, opened as `header`, if it is 8-bit 4:2:0 as phones write it.

    Return None for any other or damaged file, and without PyAV. libheif then decodes the file or
    reports the cause.
    """
    pixel_format = header.format, header.mode, header.info.get("bit_depth")
    if pixel_format != ("HEIF", "RGB", 8) or not _is_pyav_installed():
        return None
    import av

    try:
        tiled = parse_primary_image(content)
        _validate_layout(tiled, header.width * header.height)
        image = PlanarImage(_assemble_planes(tiled), _list_transposes(tiled.properties))
    except (ValueError, LookupError, struct.error, av.FFmpegError):
        return None
    return image if image.size == header.size else None


def _reduce_chroma(plane: Image.Image, factors: tuple[int, int]) -> Image.Image:
    """Resample `plane` to the grid of the luma that is reduced by `factors`."""
    column_count, x_remainder = divmod(2 * plane.width, factors[0])
    row_count, y_remainder = divmod(2 * plane.height, factors[1])
    box = (0, 0, plane.width - x_remainder / 2, plane.height - y_remainder / 2)
    whole_blocks = np.asarray(resize_image(plane, (column_count, row_count), box))
    padding = (0, min(y_remainder, 1)), (0, min(x_remainder, 1))  # for the partial blocks
    return Image.fromarray(np.pad(whole_blocks, padding, "edge"))


@cache
def _is_pyav_installed() -> bool:
    try:
        from av import VideoFrame
    except ImportError:
        return False
    return hasattr(VideoFrame, "color_range")  # another package may have installed an old one


def _validate_layout(tiled: TiledImage, pixel_count: int) -> None:
    (width, height), (tile_width, tile_height) = tiled.size, tiled.tile_size
    if width * height != pixel_count or not 0 < tile_width * tile_height <= pixel_count:
        raise ValueError("the image is cropped")
    if any(length % 2 for length in (*tiled.size, *tiled.tile_size)):
        raise ValueError("a side is odd")
    column_count, row_count = -(-width // tile_width), -(-height // tile_height)
    if (tiled.column_count, len(tiled.tiles)) != (column_count, column_count * row_count):
        raise ValueError("the tiles don't cover the image exactly")
    for name, payload in tiled.properties + tiled.tile_properties:
        if name == b"colr" and payload.startswith(b"nclx"):
            matrix, range_flags = struct.unpack(">8xHB", payload)
            _validate_colour_coding(matrix, range_flags >= 0x80)


def _validate_colour_coding(matrix: int, is_full_range: bool) -> None:
    if matrix not in _BT601_MATRICES or not is_full_range:
        raise ValueError("the planes are not full-range BT.601")


def _list_transposes(properties: Properties) -> list[Image.Transpose]:
    transposes = []
    for name, payload in properties:
        if name == b"irot" and payload[0] & 3:
            transposes.append(_QUARTER_TURNS[payload[0] & 3])
        elif name == b"imir":
            transposes.append(_MIRRORS[payload[0] & 1])
    return transposes


def _assemble_planes(tiled: TiledImage) -> list[Image.Image]:
    width, height = tiled.size
    planes = [Image.new("L", (width // scale, height // scale), None) for scale in (1, 2, 2)]
    # `strict` refuses a tile that gave no frame, which would leave uninitialised pixels.
    for index, frame in zip(range(len(tiled.tiles)), _decode_tiles(tiled), strict=True):
        if frame.format.name not in {"yuv420p", "yuvj420p"}:
            raise ValueError("the planes are not 8-bit 4:2:0")
        if (frame.width, frame.height) != tiled.tile_size:
            raise ValueError("a tile has another size than the container declares")
        _validate_colour_coding(frame.colorspace, frame.color_range == _FULL_RANGE)
        row, column = divmod(index, tiled.column_count)
        for plane, source in zip(planes, frame.planes, strict=True):
            size, pixels = (source.width, source.height), np.asarray(memoryview(source))
            tile = Image.frombuffer("L", size, pixels, "raw", "L", source.line_size, 1)
            plane.paste(tile, (column * source.width, row * source.height))
    return planes


def _decode_tiles(tiled: TiledImage) -> Iterator["av.VideoFrame"]:
    import av

    decoder = av.CodecContext.create("hevc", "r")
    decoder.thread_count = 1  # images are decoded in parallel
    decoder.extradata = dict(tiled.tile_properties)[b"hvcC"]
    # The limit allows for FFmpeg's padding. By default it would also conceal damage.
    max_pixels = (tiled.tile_size[0] + 128) * (tiled.tile_size[1] + 128)
    decoder.options = {"err_detect": "explode", "max_pixels": str(max_pixels)}
    for tile in tiled.tiles:
        # Each tile is a stream of its own, so no frame is delayed or reordered.
        yield from decoder.decode(av.Packet(tile))
        yield from decoder.decode(None)
        decoder.flush_buffers()
