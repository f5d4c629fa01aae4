"""How often FFmpeg's and libheif's pixels give the same result, on photos saved as tiled HEIC.

python benchmarks/heic_agreement.py DATA/fgvc8-fullres [--count N] [--scratch DIR]
"""

import argparse
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image

import leafscout
from leafscout.images import ImageFile, find_images
from leafscout.images.hevc import decode_planes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory")
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument("--scratch", type=Path, help="keep the HEIC files in this directory")
    options = parser.parse_args()
    model, pairs = leafscout.load(), []
    with tempfile.TemporaryDirectory() as name:
        for original in map(Path, islice(find_images(options.directory), options.count)):
            path = (options.scratch or Path(name)) / f"{original.stem}.heic"
            if not path.exists():
                heif_file = pillow_heif.from_pillow(Image.open(original))
                heif_file.save(path, tile_size=512, quality=60, enc_params={"preset": "ultrafast"})
            file = ImageFile(path)
            assert decode_planes(file.read_content(), file.open_image()), "PyAV is not in use"
            # A Pillow image is decoded by libheif.
            pairs.append([model.examine(source).record for source in (path, file.open_image())])
    label_count = sum(first.labels == second.labels for first, second in pairs)
    status_count = sum(first.status == second.status for first, second in pairs)
    changes = [abs(first.confidence - second.confidence) for first, second in pairs]
    print(f"{len(pairs)} photos: {label_count} equal labels, {status_count} equal statuses")
    print(f"change of confidence: mean {np.mean(changes):.4f}, largest {max(changes):.4f}")


if __name__ == "__main__":
    main()
