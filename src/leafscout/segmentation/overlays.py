"""Drawing a measurement on its image, so that a person can check it."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from leafscout.images import ImageSource, read_image
from leafscout.segmentation.mask_files import LEAF, LESION
from leafscout.segmentation.measuring import MeasuredLeaf

_MIN_SIZE, _MAX_SIZE = 768, 2048
# Neither colour occurs on a leaf, and the two differ in lightness as well as in hue.
_COLOUR_BY_VALUE = {LEAF: (0, 229, 255), LESION: (255, 0, 200)}


def draw_overlay(image: ImageSource, leaves: Sequence[MeasuredLeaf]) -> Image.Image:
    """Return `image` with each leaf's index, severity, outline and lesions.

    Lesions are outlined and not filled, so that what they enclose stays visible.
    """
    overlay = read_image(image, _MAX_SIZE)
    if (scale := _MIN_SIZE / max(overlay.size)) > 1:
        overlay = overlay.resize((round(overlay.width * scale), round(overlay.height * scale)))
    line_width = max(overlay.size) // _MIN_SIZE + 1
    for mask in (leaf.mask for leaf in leaves if leaf.mask):
        for value, colour in _COLOUR_BY_VALUE.items():
            layer = np.asarray(mask.render_layer(value, overlay.size))
            outline = ndimage.maximum_filter(layer, 2 * line_width + 1) - layer
            overlay.paste(colour, mask.box.to_pixels(overlay.size), Image.fromarray(outline))
    draw = ImageDraw.Draw(overlay)
    for record in (leaf.record for leaf in leaves):
        if record.bbox:
            left, top, width, _ = record.bbox
            severity = "n/a" if record.severity is None else f"{record.severity:.1%}"
            font_size = min(max(width * overlay.width / 6, 12), max(overlay.size) / 30)
            draw.text(
                ((left + width / 2) * overlay.width, top * overlay.height),
                f"#{record.leaf_index}: {severity}",
                "white",
                ImageFont.load_default(font_size),
                anchor="ma",
                stroke_width=line_width,
                stroke_fill="black",
            )
    return overlay
