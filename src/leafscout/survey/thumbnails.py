"""The report's thumbnails of the leaves to review."""

from collections.abc import Iterable, Sequence
from math import ceil
from pathlib import Path

from leafscout.errors import ImageError
from leafscout.images import ImageFile, ImageSource, map_in_order, read_image
from leafscout.reports import encode_thumbnail_uri
from leafscout.results.rows import ResultRow

_THUMBNAIL_SIZE = 320
# About 25 MB. The report shows at most half as many, so further ones would rarely be used.
_MAX_CACHED_THUMBNAILS = 1200


class ThumbnailCache:
    """Encodes thumbnails while their images are decoded, at a sixth of a second decode's cost."""

    def __init__(self, healthy_labels: Iterable[str] = ()) -> None:
        self._healthy_labels = set(healthy_labels)
        self._uris: dict[str, str] = {}

    def add_rows(self, file: ImageFile, rows: Iterable[ResultRow]) -> None:
        """Cache the thumbnails of those `rows` of `file` that may need review. Thread-safe."""
        for row in rows:
            status, labels = row.record.status, row.record.labels
            is_healthy = status == "ok" and self._healthy_labels.issuperset(labels)
            if not is_healthy and status != "error" and len(self._uris) < _MAX_CACHED_THUMBNAILS:
                self._uris[row.key] = _encode_leaf(file, row)

    def get_uris(self, rows: Sequence[ResultRow], directories: Sequence[Path]) -> dict[str, str]:
        """Return data URIs by `ResultRow.key`. Uncached rows are read beneath `directories`."""

        def get_uri(row: ResultRow) -> str:
            if row.key in self._uris:
                return self._uris[row.key]
            for directory in directories:
                file = ImageFile(directory / (row.record.path or ""))
                # Cameras reuse names, so a path from a CSV may lead to another photo.
                if row.sha256 and file.sha256 == row.sha256:
                    return _encode_leaf(file, row)
            return ""

        uris = map_in_order(get_uri, rows)
        return {row.key: uri for row, uri in zip(rows, uris, strict=True) if uri}


def _encode_leaf(file: ImageFile, row: ResultRow) -> str:
    return encode_thumbnail_uri(_crop_leaf(file, row), _THUMBNAIL_SIZE)


def _crop_leaf(file: ImageFile, row: ResultRow) -> ImageSource:
    if row.bbox is None:
        return file
    left, top, width, height = row.bbox
    try:
        image = read_image(file, round(_THUMBNAIL_SIZE / max(width, height, 0.1)))
    except ImageError:
        return file
    x, y = round(left * image.width), round(top * image.height)
    return image.crop((x, y, x + ceil(width * image.width), y + ceil(height * image.height)))
