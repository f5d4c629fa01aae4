"""Time and memory of `leafscout audit` on a tenth of FGVC8, on all of it, and on ten times it."""

import argparse
import csv
import random
import tempfile
from collections.abc import Sequence
from pathlib import Path

from processes import LEAFSCOUT, run_process

from leafscout.datasets.loading import read_datasets
from leafscout.datasets.sample import Sample
from leafscout.images import map_in_order, read_image


def measure_audit(data: Path, count: int, temporary_directory: Path) -> None:
    cost = run_process([*LEAFSCOUT, "audit", data, "--out", temporary_directory / f"{count}"])
    print(f"{count:>8,} images: {cost.seconds:6.1f} s, {cost.megabytes:5.0f} MB", flush=True)


def write_table(directory: Path, samples: Sequence[Sample]) -> Path:
    directory.mkdir(exist_ok=True)
    with (directory / "labels.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [(s.path.absolute(), " ".join(s.labels), s.split, s.group) for s in samples]
        csv.writer(file).writerows([("image", "labels", "split", "group"), *rows])
    return directory


def make_crops(directory: Path, samples: Sequence[Sample]) -> list[Sample]:
    """Ten random crops of each image at its own size, since exact copies would be too easy."""
    directory.mkdir()

    def crop_image(sample: Sample) -> list[Sample]:
        image, generator = read_image(sample.path), random.Random(sample.path.name)
        paths = [directory / f"{number}-{sample.path.name}" for number in range(10)]
        for path in paths:
            left, top, right, bottom = (
                generator.uniform(0, 0.25) * side for side in image.size * 2
            )
            box = left, top, image.width - right, image.height - bottom
            image.resize(image.size, box=box).save(path, quality=90)
        return [Sample(path, sample.labels, sample.split, sample.group) for path in paths]

    return [made for crops in map_in_order(crop_image, samples) for made in crops]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of the benchmark sets")
    parser.add_argument("--quick", action="store_true", help="start from a hundredth of FGVC8")
    arguments = parser.parse_args()
    fgvc8 = arguments.data / "fgvc8"
    samples = read_datasets([fgvc8]).samples[:: 100 if arguments.quick else 1]
    with tempfile.TemporaryDirectory() as name:
        temporary_directory = Path(name)
        measure_audit(
            write_table(temporary_directory / "tenth", samples[::10]),
            len(samples[::10]),
            temporary_directory,
        )
        whole = write_table(temporary_directory / "whole", samples) if arguments.quick else fgvc8
        measure_audit(whole, len(samples), temporary_directory)
        crops = make_crops(temporary_directory / "crops", samples)
        measure_audit(
            write_table(temporary_directory / "crops", crops), len(crops), temporary_directory
        )


if __name__ == "__main__":
    main()
