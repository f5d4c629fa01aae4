"""Locating the coded tiles of a HEIF file's primary image (ISO/IEC 23008-12 and 14496-12)."""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass

Properties = list[tuple[bytes, bytes]]
"""The type and payload of each property box of an item, in the order in which they apply."""

_FULL_BOX_HEADER_BYTES = 4


@dataclass(frozen=True)
class TiledImage:
    """An image that is coded whole counts as one tile."""

    size: tuple[int, int]
    """Width and height before any crop or rotation. The last tiles may extend past them."""
    properties: Properties
    column_count: int
    tiles: list[bytes]
    """Row by row."""
    tile_size: tuple[int, int]
    tile_properties: Properties


def parse_primary_image(content: bytes) -> TiledImage:
    """Raise `ValueError`, `LookupError` or `struct.error` unless it is HEVC with uniform tiles."""
    meta_box = next((box for name, box in _iterate_boxes(content) if name == b"meta"), b"")
    boxes = dict(_iterate_boxes(meta_box[_FULL_BOX_HEADER_BYTES:]))
    primary_id = int.from_bytes(boxes[b"pitm"][_FULL_BOX_HEADER_BYTES:])
    properties = _parse_properties(boxes[b"iprp"])
    locations = _parse_locations(boxes[b"iloc"], content, boxes.get(b"idat", b""))
    tile_ids, column_count = [primary_id], 1
    if _parse_item_types(boxes[b"iinf"])[primary_id] == b"grid":
        tile_ids = _parse_derived_images(boxes[b"iref"])[primary_id]
        column_count = _read_item(*locations[primary_id])[3] + 1
    tile_properties = properties[tile_ids[0]]
    if any(properties[tile_id] != tile_properties for tile_id in tile_ids):
        raise ValueError("the tiles have different properties")
    if sum(length for tile_id in tile_ids for _, length in locations[tile_id][1]) > len(content):
        raise ValueError("the tiles are larger than the file")
    return TiledImage(
        _parse_size(properties[primary_id]),
        properties[primary_id],
        column_count,
        [_read_item(*locations[tile_id]) for tile_id in tile_ids],
        _parse_size(tile_properties),
        tile_properties,
    )


class _FieldReader(io.BytesIO):
    """Reads the big-endian fields that follow a box's version and flags."""

    def __init__(self, payload: bytes) -> None:
        super().__init__(payload)
        self.version, self.flags = self.read_integer(1), self.read_integer(3)

    def read_integer(self, byte_count: int) -> int:
        if len(field := self.read(byte_count)) < byte_count:
            raise ValueError("a box ends inside a field")
        return int.from_bytes(field)


def _iterate_boxes(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    offset = 0
    while offset < len(content):
        length, name = struct.unpack_from(">I4s", content, offset)
        start = offset + 8
        if length == 1:  # a 64-bit length follows
            length, start = int.from_bytes(content[start : start + 8]), start + 8
        if length < 8:
            raise ValueError("a box is shorter than its header")
        yield name, content[start : offset + length]
        offset += length


def _parse_size(properties: Properties) -> tuple[int, int]:
    return struct.unpack(">4xII", dict(properties)[b"ispe"])


def _parse_item_types(payload: bytes) -> dict[int, bytes]:
    reader = _FieldReader(payload)
    reader.read_integer(4 if reader.version else 2)  # the entry count
    return dict(
        struct.unpack_from(">4xH2x4s" if entry[0] == 2 else ">4xI2x4s", entry)
        for _, entry in _iterate_boxes(reader.read())
    )


def _parse_derived_images(payload: bytes) -> dict[int, list[int]]:
    """Map the id of each derived image, such as a grid, to the ids of its inputs."""
    reader, input_ids = _FieldReader(payload), {}
    id_format = "I" if reader.version else "H"
    for name, entry in _iterate_boxes(reader.read()):
        if name == b"dimg":
            item_id, count = struct.unpack_from(f">{id_format}H", entry)
            input_ids[item_id] = list(struct.unpack(f">{id_format}H{count}{id_format}", entry)[2:])
    return input_ids


def _parse_properties(payload: bytes) -> dict[int, Properties]:
    boxes = dict(_iterate_boxes(payload))
    container = list(_iterate_boxes(boxes[b"ipco"]))
    reader, properties = _FieldReader(boxes[b"ipma"]), {}
    # The top bit of an index marks the property as essential. Indices start at 1.
    index_bytes, index_mask = (2, 0x7FFF) if reader.flags & 1 else (1, 0x7F)
    for _ in range(reader.read_integer(4)):
        item_id, count = reader.read_integer(4 if reader.version else 2), reader.read_integer(1)
        indices = [reader.read_integer(index_bytes) & index_mask for _ in range(count)]
        properties[item_id] = [container[index - 1] for index in indices if index]
    return properties


def _parse_locations(
    payload: bytes, file_content: bytes, item_data: bytes
) -> dict[int, tuple[bytes, list[tuple[int, int]]]]:
    """Map each item's id to the bytes that hold it, and the offset and length of each extent."""
    reader, locations = _FieldReader(payload), {}
    offset_bytes, length_bytes = divmod(reader.read_integer(1), 16)
    base_bytes, index_bytes = divmod(reader.read_integer(1), 16)
    id_bytes = 4 if reader.version == 2 else 2
    if not length_bytes:
        raise ValueError("the extents have no lengths")
    for _ in range(reader.read_integer(id_bytes)):
        item_id = reader.read_integer(id_bytes)
        construction_method = reader.read_integer(2) if reader.version else 0
        reader.read_integer(2)  # the data reference
        base, extents = reader.read_integer(base_bytes), []
        for _ in range(reader.read_integer(2)):
            reader.read_integer(index_bytes if reader.version else 0)
            offset = base + reader.read_integer(offset_bytes)
            extents.append((offset, reader.read_integer(length_bytes)))
        locations[item_id] = (file_content, item_data)[construction_method], extents
    return locations


def _read_item(content: bytes, extents: list[tuple[int, int]]) -> bytes:
    if any(offset + length > len(content) for offset, length in extents):
        raise ValueError("an item extends past the end of the file")
    return b"".join(content[offset : offset + length] for offset, length in extents)
