"""Detecting the missing or zero-filled ranges that a failed copy leaves and decoders accept."""

import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from PIL import Image

from leafscout.errors import ImageError

_ZERO_SECTOR = bytes(512)
_ZERO_PAGE = bytes(4096)
_NONZERO_BYTE = re.compile(rb"[^\0]|\Z")
_JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_HUFFMAN_TABLES, _START_OF_SCAN, _END_OF_IMAGE = 0xC4, 0xDA, 0xD9
_MAX_BITS_PER_FLAT_BLOCK = 6


class _Scan(NamedTuple):
    start: int
    zeros_are_flat: bool
    """Whether zero bits encode blocks of one colour, as they can with optimised Huffman tables."""


def check_integrity(content: bytes, image: Image.Image) -> None:
    """Raise `ImageError` if the compressed pixels in `content`, opened as `image`, have a gap."""
    # libheif fills the missing tiles of a phone's photo with green.
    if image.format == "HEIF" and any(
        end > len(content) for _, end in _find_pixel_chunks(content, image)
    ):
        raise ImageError("the photo is truncated or damaged: its end is missing. Copy it again")
    if _ZERO_SECTOR not in content:
        return
    if image.format in {"JPEG", "MPO"}:
        is_damaged = _has_jpeg_gap(content, image)
    elif image.format == "PNG":
        Image.open(io.BytesIO(content), formats=["PNG"]).verify()  # decoding skips the checksums
        return
    else:
        is_damaged = _has_video_codec_gap(content, image)
    if is_damaged:
        raise ImageError(
            "the photo is damaged: part of its pixel data is zeros, as after a failed copy. "
            "Copy it again"
        )


def _has_jpeg_gap(content: bytes, image: Image.Image) -> bool:
    block_count = 3 * (image.width // 8 + 2) * (image.height // 8 + 2)
    for scan in _find_scans(content):
        start = content.find(_ZERO_SECTOR, scan.start)
        if start < 0:
            return False
        scan_end = _find_marker(content, scan.start)
        while 0 <= start < scan_end:
            end = next(_NONZERO_BYTE.finditer(content, start)).start()
            is_flat = scan.zeros_are_flat and (
                8 * (end - start) <= _MAX_BITS_PER_FLAT_BLOCK * block_count
            )
            if not (is_flat or _is_padding(content, start, end)):
                return True
            start = content.find(_ZERO_SECTOR, end)
    return False


def _find_marker(content: bytes, start: int) -> int:
    match = _JPEG_MARKER.search(content, start)
    return match.start() if match else len(content)


def _find_scans(content: bytes) -> Iterator[_Scan]:
    """Yield the entropy-coded scans of the first image in a JPEG file."""
    zero_symbols: dict[int, bytes] = {}  # by table id, the symbol whose code is all zero bits
    offset = 2
    while (offset := _find_marker(content, offset)) + 4 < len(content):
        marker = content[offset + 1]
        if marker == _END_OF_IMAGE:
            return
        end = offset + 2 + int.from_bytes(content[offset + 2 : offset + 4])
        segment, offset = content[offset + 4 : end], end
        while marker == _HUFFMAN_TABLES and segment:
            zero_symbols[segment[0]] = segment[17:18]
            segment = segment[17 + sum(segment[1:17]) :]
        if marker == _START_OF_SCAN:
            selectors, last_coefficient = segment[2:-3:2], segment[-2]
            table_ids = [id_ for byte in selectors for id_ in (byte >> 4, 0x10 | byte & 0xF)]
            # Symbol 0 is "same mean as the previous block" in a DC table, "no detail" in an AC one.
            is_flat = all(zero_symbols.get(table_id) == b"\0" for table_id in table_ids)
            yield _Scan(offset, last_coefficient == 0 or (segment[-3] == 0 and is_flat))


def _is_padding(content: bytes, start: int, end: int) -> bool:
    """Some cameras pad a complete scan with zeros. The pixels then don't depend on them."""

    def decode_means(data: bytes) -> bytes:
        image = Image.open(io.BytesIO(data), formats=["JPEG"])
        image.draft(None, (1, 1))
        return image.tobytes()

    if content[end : end + 2] != bytes([0xFF, _END_OF_IMAGE]):
        return False
    return decode_means(content) == decode_means(content[: start + 8] + content[end:])


def _has_video_codec_gap(content: bytes, image: Image.Image) -> bool:
    """HEVC, AV1 and VP8 use arithmetic coding, whose output has no long runs of zeros."""
    # In HEIF and AVIF, EXIF is stored among the pixel data, and may be padded.
    exif = b"" if image.format == "WEBP" else image.info.get("exif") or b""
    return any(
        content.count(_ZERO_PAGE, start, end) > exif.count(_ZERO_PAGE)
        for start, end in _find_pixel_chunks(content, image)
    )


def _find_pixel_chunks(content: bytes, image: Image.Image) -> Iterator[tuple[int, int]]:
    """Yield the declared start and end of the coded data in a HEIF, AVIF or lossy WebP file."""
    offset, is_webp = (12, True) if image.format == "WEBP" else (0, False)
    while image.format in {"HEIF", "AVIF", "WEBP"} and offset + 8 <= len(content):
        first, second = content[offset : offset + 4], content[offset + 4 : offset + 8]
        if is_webp:
            name, length = first, 8 + (int.from_bytes(second, "little") + 1) // 2 * 2
        else:
            name, length = second, int.from_bytes(first) or len(content) - offset
            if length == 1:  # a 64-bit length follows
                length = int.from_bytes(content[offset + 8 : offset + 16])
        if name in {b"mdat", b"VP8 "}:
            yield offset, offset + length
            return
        offset += max(length, 8)
