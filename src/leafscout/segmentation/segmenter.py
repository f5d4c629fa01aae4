"""Running the model file that segments leaves and lesions."""

import os
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leafscout.diagnosis.model_file import BUNDLED_MODELS, open_model_file
from leafscout.errors import ModelFileError
from leafscout.images import ImageSource, Pixels, read_pixels


class SegmenterOutputs(NamedTuple):
    """The graph's outputs for one image, under the graph's own names. Maps are size × size."""

    interiors: NDArray[np.uint8]
    """1 on every leaf, except on its boundary, so that each leaf is one connected component."""
    leaf_probability: NDArray[np.float32]
    """Of the subject: the one leaf that the image is of."""
    mask: NDArray[np.uint8]
    """BACKGROUND, LEAF or LESION, for the subject."""
    isolated: Pixels
    """The input, with every leaf but the subject painted in the mean colour of the background."""
    neighbour_fraction: np.float32
    """The fraction of `isolated` that was painted."""


class Segmenter:
    """A loaded segmenter file, by default the bundled one. It is thread-safe."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = BUNDLED_MODELS / "leaf.onnx" if path is None else path
        self._session, self.metadata, checksum = open_model_file(self.path, "segmenter")
        if "measurable_labels" not in self.metadata:
            raise ModelFileError(
                f"{self.path} segments leaves but no lesions: train a new one with "
                "`python -m leafscout.training.segmenter`"
            )
        self.id = checksum[:12]
        self.input_size: int = self.metadata["input_size"]
        self.coarse_input_size: int | None = self.metadata.get("coarse_input_size")
        """A smaller size at which the graph can also run, if it was trained for one."""
        self.measurable_labels: list[str] = self.metadata["measurable_labels"]

    def run_inference(self, image: ImageSource) -> SegmenterOutputs:
        return self.run_graph(read_pixels(image, self.input_size))

    def run_graph(self, pixels: Pixels) -> SegmenterOutputs:
        """`pixels` has a size of `input_size` or `coarse_input_size`."""
        outputs = self._session.run(SegmenterOutputs._fields, {"pixels": pixels[np.newaxis]})
        return SegmenterOutputs(*(output[0] for output in outputs))

    def predict_leaf_probabilities(self, image: ImageSource) -> NDArray[np.float32]:
        """Return a square grid over the whole image: the probability of being on its subject."""
        return self.run_inference(image).leaf_probability


def is_segmenter_file(path: str | os.PathLike[str] | None) -> bool:
    """Whether `path` is a valid model file of kind `segmenter`."""
    try:
        return path is not None and bool(open_model_file(path, "segmenter"))
    except ModelFileError:
        return False
