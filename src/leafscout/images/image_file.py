"""An image file that is read once, and decoded once for all of its uses."""

import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path, PurePath
from typing import IO, TypeAlias

from PIL import Image

from leafscout.errors import ImageError
from leafscout.images.decoding import (
    JPEG_FORMATS,
    DecodedImage,
    decode_content,
    open_content,
    translate_errors,
)
from leafscout.images.exif import CaptureMetadata, parse_capture_metadata
from leafscout.images.file_search import RAW_SUFFIXES
from leafscout.images.integrity import check_integrity

FileSource: TypeAlias = str | os.PathLike[str] | bytes | IO[bytes]

MAX_FILE_BYTES = 1 << 30


class ImageFile:
    """A path, bytes or a binary file object, read on first use. Not for concurrent use.

    With `is_reproducible`, the optional faster decoder and resizer, which round differently, are
    not used.
    """

    def __init__(
        self, source: FileSource, name: str | None = None, *, is_reproducible: bool = False
    ) -> None:
        is_path = isinstance(source, str | os.PathLike)
        self.name = os.fspath(source) if name is None and is_path else name  # type: ignore[arg-type]
        self._source, self._is_reproducible = source, is_reproducible
        self._sha256 = ""
        self._image: Image.Image | None = None
        self._size = (0, 0)
        self._decoded_by_scale: dict[int, DecodedImage] = {}

    @property
    def sha256(self) -> str:
        """The hash of the file's bytes. Empty if they can't be read."""
        with suppress(ImageError):
            self._sha256 = self._sha256 or hashlib.sha256(self.read_content()).hexdigest()
        return self._sha256

    @property
    def capture(self) -> CaptureMetadata:
        try:
            return parse_capture_metadata(self.open_image())
        except ImageError:
            return CaptureMetadata()

    @property
    def size(self) -> tuple[int, int]:
        """Width and height at full scale, before the EXIF orientation is applied."""
        self.open_image()
        return self._size

    @property
    def decoded_side(self) -> int:
        """The longest side that can be rendered without decoding again; 0 before any decode."""
        return max((max(self.size) // scale for scale in self._decoded_by_scale), default=0)

    def read_content(self) -> bytes:
        if not isinstance(self._source, bytes):
            self._source = _read_source(self._source)
        _check_length(len(self._source))
        return self._source

    def open_image(self) -> Image.Image:
        """Return the Pillow image, for its header. Read pixels through `decode_image`."""
        if self._image is None:
            content = self.read_content()
            with translate_errors():
                has_raw_suffix = PurePath(self.name or "").suffix.lower() in RAW_SUFFIXES
                self._image = open_content(content, has_raw_suffix)
            self._size = self._image.size
        return self._image

    def decode_image(self, min_size: tuple[int, int], reuse_larger: bool = False) -> DecodedImage:
        """Return pixels of at least `min_size`, or of full size. Each scale is decoded once.

        Without `reuse_larger`, the result depends on `min_size` alone, as model input must.
        """
        image = self.open_image()
        max_scale = min(
            length // minimum for length, minimum in zip(self.size, min_size, strict=True)
        )
        scales = (8, 4, 2) if image.format in JPEG_FORMATS else ()
        scale = next((scale for scale in scales if scale <= max_scale), 1)
        for _, decoded in sorted(self._decoded_by_scale.items(), reverse=True):
            width, height = decoded.image.size
            if reuse_larger and width >= min_size[0] and height >= min_size[1]:
                return decoded
        if scale not in self._decoded_by_scale:
            with translate_errors():
                if self._decoded_by_scale:  # Pillow fixes an image's scale at its first decode
                    image = open_content(self.read_content())
                else:
                    check_integrity(self.read_content(), image)
                self._decoded_by_scale[scale] = decode_content(
                    self.read_content(), image, min_size, self._is_reproducible
                )
        return self._decoded_by_scale[scale]


def _read_source(source: str | os.PathLike[str] | IO[bytes]) -> bytes:
    try:
        if isinstance(source, str | os.PathLike):
            return _read_path(Path(source))
        return _read_stream(source)
    except MemoryError as error:
        raise ImageError("there is not enough memory to read the file") from error
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ImageError(f"the file can't be read: {cause}") from error


def _read_path(path: Path) -> bytes:
    try:
        status = path.stat()
    except FileNotFoundError as error:
        if (path.parent / f".{path.name}.icloud").exists():
            raise ImageError("the file is in iCloud and not on this device: download it") from error
        raise ImageError("no such file or directory") from error
    if stat.S_ISDIR(status.st_mode):
        raise ImageError("this is a directory, and it can't be listed")
    if not stat.S_ISREG(status.st_mode):  # opening a pipe would block
        raise ImageError("this is not a regular file")
    _check_length(status.st_size)
    return path.read_bytes()


def _read_stream(stream: IO[bytes]) -> bytes:
    """Read from the start if `stream` can seek, as Pillow does: it may just have been written."""
    if not isinstance(stream.read(0), bytes):
        raise ImageError("the file object is in text mode: open it with 'rb'")
    with suppress(AttributeError, OSError):
        stream.seek(0)
    content = bytearray()
    while len(content) <= MAX_FILE_BYTES and (chunk := stream.read(1 << 20)):
        content += chunk
    return bytes(content)


def _check_length(byte_count: int) -> None:
    if byte_count == 0:
        raise ImageError("the file is empty")
    if byte_count > MAX_FILE_BYTES:
        raise ImageError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 30} GiB")
