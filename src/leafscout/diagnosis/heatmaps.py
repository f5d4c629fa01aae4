"""Rendering class activation maps. They don't outline lesions or measure their area."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from leafscout.images import ImageSource, read_image
from leafscout.images.resizing import resize_image

OVERLAY_SIDE = 768
# RGBA by activation. Low values darken the image and high ones get a light tint, so that the map
# can be read by brightness alone and hides no symptom.
_COLOUR_STOPS = {
    0.0: (10, 5, 50, 165),
    0.35: (90, 20, 120, 120),
    0.65: (240, 90, 40, 85),
    1.0: (255, 240, 90, 70),
}
HEAT_COLOURS = np.stack(
    [
        np.interp(np.linspace(0, 1, 256), list(_COLOUR_STOPS), channel)
        for channel in zip(*_COLOUR_STOPS.values(), strict=True)
    ],
    axis=1,
).astype(np.uint8)


def overlay(
    photo: ImageSource, heatmap: NDArray[np.float32], longest_side: int = OVERLAY_SIDE
) -> Image.Image:
    """Return `photo` with its own aspect ratio, tinted by a heat map from `Model.examine`."""
    image = read_image(photo, longest_side)
    levels = Image.fromarray((np.clip(heatmap, 0, 1) * 255).round().astype(np.uint8))
    tint = resize_image(levels, image.size)
    tint.putpalette(HEAT_COLOURS.tobytes(), "RGBA")
    tint = tint.convert("RGBA")
    image.paste(tint, mask=tint)
    return image
