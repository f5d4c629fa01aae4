"""Images decoded once into a memory-mapped file, which is updated when they change."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs

from leafscout.errors import ImageError
from leafscout.files import replace_atomically, write_text
from leafscout.images import ImageFile, Pixels, map_in_order, read_pixels
from leafscout.progress import track_progress

_FORMAT_VERSION = 1  # increment whenever the decoder returns different pixels
_STALE_AFTER_SECONDS = 3600
_MAX_FILE_COUNT = 2  # per directory and size, so that two sets there don't evict each other


@dataclass(frozen=True)
class PixelCache:
    pixels: Pixels
    """N × size × size × 3, a row for each path. The row of an unreadable image is black."""
    errors: dict[int, str]
    """The error message of each unreadable image, by row."""
    index: Path | None = None
    """The file that lists the rows, if the pixels are stored."""

    def cache_result(self, key: str, compute: Callable[[], list[int]]) -> list[int]:
        """Return `compute()`, which is stored under `key` until the pixels change."""
        if self.index is None or not self.index.exists():
            return compute()
        listing = json.loads(self.index.read_text("utf-8"))
        if key not in listing:
            listing[key] = compute()
            with suppress(OSError):  # the cache may be read-only
                write_text(self.index, json.dumps(listing))
        return list(listing[key])


def get_cache_directory() -> Path:
    return Path(os.environ.get("LEAFSCOUT_CACHE") or platformdirs.user_cache_path("leafscout"))


def cache_pixels(paths: Sequence[Path], size: int) -> PixelCache:
    """Decode only the images that are new or have changed since the last call."""
    file_signatures = [_get_file_signature(path) for path in paths]
    # This directory identifies the data set, and does not change when a class is added.
    dataset_root = min((path.absolute().parent.parent for path in paths), default=Path())
    cache_directory = (
        get_cache_directory()
        / "pixels"
        / _compute_digest([_FORMAT_VERSION, size, str(dataset_root)])
    )
    index = cache_directory / f"{_compute_digest(file_signatures)}.json"
    is_built = index.exists() and index.with_suffix(".npy").exists()
    # An image that failed may since have become readable, as when a network drive is back.
    if not is_built or any(_is_readable(paths[row]) for row in _read_errors(index)):
        _build_cache(index, paths, file_signatures, size)
    pixels = np.load(index.with_suffix(".npy"), mmap_mode="r")
    return PixelCache(pixels, _read_errors(index), index)


def _read_errors(index: Path) -> dict[int, str]:
    return {
        int(row): reason for row, reason in json.loads(index.read_text("utf-8"))["errors"].items()
    }


def _is_readable(path: Path) -> bool:
    try:
        read_pixels(path, 8)
    except ImageError:
        return False
    return True


def _build_cache(index: Path, paths: Sequence[Path], file_signatures: list[str], size: int) -> None:
    previous_indices = sorted(
        index.parent.glob("[!.]*.json"), key=lambda file: -file.stat().st_mtime
    )
    cached_rows = _load_cached_rows(previous_indices[0]) if previous_indices else {}

    def decode_row(row: int) -> Pixels | ImageError:
        try:
            return (
                np.array(cached_rows[file_signatures[row]])  # a view would keep the file mapped
                if file_signatures[row] in cached_rows
                # A stored run resumes only on the very same pixels, on any installation.
                else read_pixels(ImageFile(paths[row], is_reproducible=True), size)
            )
        except ImageError as error:
            return error

    errors = {}
    header = {"descr": "|u1", "fortran_order": False, "shape": (len(paths), size, size, 3)}
    # Written, not mapped: a full disk then raises an error where a mapping would crash.
    with replace_atomically(index.with_suffix(".npy")) as partial, partial.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        decoded = map_in_order(decode_row, range(len(paths)))
        for row, pixels in enumerate(track_progress(decoded, "Reading images", len(paths))):
            if isinstance(pixels, ImageError):
                errors[row] = str(pixels)
                pixels = np.zeros((size, size, 3), np.uint8)
            file.write(pixels.tobytes())
        cached_rows.clear()  # Windows won't replace a file that is mapped
    write_text(index, json.dumps({"stamps": file_signatures, "errors": errors}))
    for partial in index.parent.glob(".*"):  # left by a killed run
        with suppress(OSError):
            if time.time() - partial.stat().st_mtime > _STALE_AFTER_SECONDS:
                partial.unlink()
    for stale in [file for file in previous_indices if file != index][_MAX_FILE_COUNT - 1 :]:
        with suppress(OSError):  # Windows won't delete a file that another run has mapped
            stale.with_suffix(".npy").unlink(missing_ok=True)
            stale.unlink()


def _load_cached_rows(index: Path) -> dict[str, Pixels]:
    if not index.with_suffix(".npy").exists():
        return {}
    listing = json.loads(index.read_text("utf-8"))
    pixels = np.load(index.with_suffix(".npy"), mmap_mode="r")
    return {
        file_signature: pixels[row]
        for row, file_signature in enumerate(listing["stamps"])
        if str(row) not in listing["errors"]
    }


def _get_file_signature(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:
        return f"{path.absolute()} missing"
    # The change time catches an edit that restores the modification time.
    return f"{path.absolute()} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _compute_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
