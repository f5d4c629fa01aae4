"""The input files of the speed benchmarks. Each is built once beneath the scratch directory."""

import csv
import itertools
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from PIL import Image

# The HEIC is tiled and about 1 MB, as an iPhone writes it.
HEIC_SETTINGS = {"tile_size": 512, "quality": 62, "enc_params": {"preset": "superfast"}}
FORMATS = {
    "48 MP JPEG": ("jpg", (8064, 6048), {"quality": 92}),
    "12 MP PNG": ("png", (4032, 3024), {"compress_level": 1}),
    "12 MP HEIC": ("heic", (4032, 3024), HEIC_SETTINGS),
    "108 MP JPEG": ("jpg", (12000, 9000), {"quality": 92}),
}


def call_in_subprocess(function, *arguments):
    """A child's peak memory starts from that of its parent, so the parent must stay small."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def convert_image(original, path, size, settings):
    if path.suffix == ".heic":
        import pillow_heif  # an encoder, which Leafscout itself doesn't install

        pillow_heif.register_heif_opener()
    Image.open(original).resize(size).save(path, **settings)


class Workloads:
    def __init__(self, data: Path, scratch: Path):
        self.data, self.scratch = data.resolve(), scratch.resolve()
        self.scratch.mkdir(parents=True, exist_ok=True)

    def copy_set(self, name, count):
        """Return an orchard directory with `count` images of the data set `name`."""
        return self._copy_images(sorted((self.data / name / "images").iterdir()), count, name)

    def copy_format(self, name, count):
        """Return an orchard directory with `count` copies of one image in the format `name`."""
        suffix, size, settings = FORMATS[name]
        path = self.scratch / f"{name}.{suffix}"
        if not path.exists():
            original = min((self.data / "fgvc8-fullres" / "images").iterdir())
            call_in_subprocess(convert_image, original, path, size, settings)
        return self._copy_images([path], count, name)

    def write_label_table(self, count):
        """Return a table of the first `count` images of `fgvc8` that have one label."""
        with (self.data / "fgvc8" / "labels.csv").open(newline="") as stream:
            rows = [row for row in csv.DictReader(stream) if " " not in row["labels"]][:count]
        path = self.scratch / f"labels-{count}.csv"
        with path.open("w", newline="") as stream:
            cells = ([self.data / "fgvc8" / row["image"], row["labels"]] for row in rows)
            csv.writer(stream).writerows([["image", "labels"], *cells])
        return path

    def _copy_images(self, paths, count, name):
        """Each copy ends in its own trailing bytes, so that none counts as a duplicate."""
        directory = self.scratch / f"{name}-{count}"
        for index, path in enumerate(itertools.islice(itertools.cycle(paths), count)):
            copy = directory / "block" / f"tree-{index // 20}" / f"{index}{path.suffix}"
            if copy.exists():
                copy.read_bytes()  # so that no command pays for the disk
                continue
            copy.parent.mkdir(parents=True, exist_ok=True)
            trailer = b"" if path.suffix == ".heic" else str(index).encode()
            copy.write_bytes(path.read_bytes() + trailer)
        os.sync()
        return directory
