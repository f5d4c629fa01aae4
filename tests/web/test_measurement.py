"""measurement.js in Chromium against `Measurer`, on the same images.

Both call the same ONNX sessions here, so any difference lies in the code around the networks.
"""

import base64
import io
import math
from pathlib import Path

import numpy as np
import pytest
from leaf_sheets import draw_sheet, make_grid
from PIL import Image
from starlette.staticfiles import StaticFiles

import leafscout.web
from leafscout.segmentation import Measurer, get_browser_config

MEASURE_SCRIPT = """async ([encodedImage, config, classifierSize]) => {
  const { measureLeaves } = await import("./measurement.js");
  const { squash } = await import("./pixels.js");
  const decode = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const encode = (bytes) => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  return measureLeaves(await createImageBitmap(new Blob([decode(encodedImage)])), {
    config,
    diagnose: (crop) => diagnosePixels(encode(squash(crop, classifierSize, false))),
    async segment(pixels) {
      const { fraction, ...maps } = await segmentPixels(encode(pixels));
      const entries = Object.entries(maps).map(([name, text]) => [name, { data: decode(text) }]);
      return { ...Object.fromEntries(entries), neighbour_fraction: { data: [fraction] } };
    },
  });
}"""


def decode_pixels(text):
    values = np.frombuffer(base64.b64decode(text), np.uint8)
    return values.reshape(math.isqrt(len(values) // 3), -1, 3)


def get_position_key(bbox):
    left, top, width, height = bbox or (0, 0, 0, 0)
    return int(7 * (top + height / 2)), int(7 * (left + width / 2))


def test_the_browser_gives_the_records_that_python_gives(browser, start_server, model):
    measurer = Measurer(model)

    def segment_pixels(text):
        outputs = measurer.segmenter.run_graph(decode_pixels(text))
        return {"fraction": float(outputs.neighbour_fraction)} | {
            name: base64.b64encode(getattr(outputs, name).tobytes()).decode()
            for name in ("interiors", "mask", "isolated")
        }

    def diagnose_pixels(text):
        return model.examine(decode_pixels(text)).record.to_dict()

    port = start_server(StaticFiles(directory=Path(leafscout.web.__file__).with_name("phone")))
    page = browser.new_page()
    page.expose_function("segmentPixels", segment_pixels)
    page.expose_function("diagnosePixels", diagnose_pixels)
    page.goto(f"http://127.0.0.1:{port}/manifest.json")
    size = (480, 360)
    for image in [
        draw_sheet([(150, 110, 120, 3), (190, 250, 100, 0), (380, 200, 70, 1)], size, (20, 20, 20)),
        draw_sheet([(240, 180, 200, 0)], size, (0, 0, 0)),
        draw_sheet(make_grid(1, 1, size), size, (20, 60, 250)),
        draw_sheet([(240, 180, 120, 1)], size).reduce(6),
        draw_sheet([(140, 180, 100, 1), (325, 180, 100, 2)], size),
        draw_sheet(make_grid(7, 7, (1600, 1200)), (1600, 1200)),
        Image.new("RGB", size, "white"),
    ]:
        content = io.BytesIO()
        image.save(content, "PNG")
        arguments = [base64.b64encode(content.getvalue()).decode(), get_browser_config(model)]
        results = page.evaluate(MEASURE_SCRIPT, [*arguments, model.info.input_size])
        expected_leaves = measurer.examine(image)
        # Leaves of equal area may come in either order, so they are matched by position.
        results.sort(key=lambda result: get_position_key(result["record"]["bbox"]))
        expected_leaves.sort(key=lambda leaf: get_position_key(leaf.record.bbox))
        has_ties = len(results) > 3
        for result, (record, mask) in zip(results, expected_leaves, strict=True):
            assert has_ties or result["record"]["leaf_index"] == record.leaf_index
            for field in ("status", "labels", "unsure_reason", "lesion_count"):
                assert result["record"][field] == getattr(record, field)
            assert result["record"]["bbox"] == pytest.approx(record.bbox, abs=0.01)
            assert result["record"]["severity"] == pytest.approx(record.severity, abs=0.002)
            if mask:
                values = np.repeat(result["mask"]["runs"][::2], result["mask"]["runs"][1::2])
                assert (values == mask.values.ravel()).mean() > 0.98
            else:
                assert result["mask"] is None
    page.close()
