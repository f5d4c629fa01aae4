"""Encoding a large PNG that is blank outside one rectangle.

Pillow tries several filters on each row and compresses with zlib, which takes most of the time of
`segment`. One fixed filter and ISA-L's deflate give a file that is no larger, several times faster.
"""

import itertools
import struct
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

try:
    from isal import isal_zlib as zlib
except ImportError:  # it has no wheel for Windows on ARM
    import zlib  # type: ignore[no-redef]

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR_TYPE_BY_CHANNEL_COUNT = {1: 0, 4: 6}  # greyscale, RGBA
_UP_FILTER = 2  # each byte minus the byte above it
_STRIP_ROW_COUNT = 32  # small enough to stay in the processor's cache


def encode_png(
    size: tuple[int, int],
    channel_count: int,
    edges: tuple[int, int, int, int],
    render_rows: Callable[[int, int], NDArray[np.uint8]],
) -> bytes:
    """Return an image of `size`, with 1 or 4 channels, that is 0 outside `edges`.

    `render_rows(start, stop)` returns those rows of the image, between the left and right edges.
    """
    (width, height), (left, top, right, bottom) = size, edges
    columns = slice(1 + left * channel_count, 1 + right * channel_count)
    previous_row = np.zeros((right - left) * channel_count, np.uint8)
    compressor, parts = zlib.compressobj(1), []
    boundaries = sorted({*range(0, height, _STRIP_ROW_COUNT), top, bottom, height})
    for start, stop in itertools.pairwise(boundaries):
        strip = np.zeros((stop - start, 1 + width * channel_count), np.uint8)
        strip[:, 0] = _UP_FILTER
        if top <= start < bottom:
            rows = render_rows(start, stop).reshape(stop - start, -1)
            strip[0, columns] = rows[0] - previous_row
            np.subtract(rows[1:], rows[:-1], out=strip[1:, columns])
            previous_row = rows[-1]
        elif start == bottom:
            strip[0, columns] = -previous_row
        parts.append(compressor.compress(strip.data))
    colour_type = _COLOUR_TYPE_BY_CHANNEL_COUNT[channel_count]
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, 8, colour_type, 0, 0, 0),
        b"IDAT": b"".join([*parts, compressor.flush()]),
        b"IEND": b"",
    }
    return _SIGNATURE + b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in chunks.items()
    )
