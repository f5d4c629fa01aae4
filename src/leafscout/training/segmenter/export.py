"""The segmenter's model file. Its thresholds are in the graph, so no runtime restates them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from leafscout.calibration.model_writer import write_model_file
from leafscout.nets.unet import UNet
from leafscout.segmentation.segmenter import SegmenterOutputs
from leafscout.training.export.graph import check_parity, export_graph
from leafscout.training.export.int8_weights import quantize_weights
from leafscout.training.segmenter.losses import FOLIAGE, INTERIORS, LESIONS, SUBJECT

_NEIGHBOUR_GAP = 2  # pixels
# Logit thresholds, chosen on validation. A smaller interior separates more leaves that touch.
_THRESHOLD_BY_MAP = {SUBJECT: 0.0, LESIONS: 0.0, INTERIORS: 0.5, FOLIAGE: 0.0}


class _Logits(nn.Module):
    def __init__(self, network: UNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network(pixels.permute(0, 3, 1, 2).float() / 255)


class _SegmenterGraph(_Logits):
    """Maps uint8 NHWC pixels to `SegmenterOutputs`."""

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        logits = super().forward(pixels)
        maps = {
            index: (logits[:, index : index + 1] > threshold).float()
            for index, threshold in _THRESHOLD_BY_MAP.items()
        }
        subject, foliage = maps[SUBJECT], maps[FOLIAGE]
        near_subject = functional.max_pool2d(subject, 2 * _NEIGHBOUR_GAP + 1, 1, _NEIGHBOUR_GAP)
        neighbours = (foliage * (1 - near_subject)).flatten(2)
        background = ((1 - foliage) * (1 - subject)).flatten(2)
        # N × 3 × pixel count, because a broadcast over a last axis of 3 is slow.
        colours = pixels.permute(0, 3, 1, 2).flatten(2).float()
        fill = (colours * background).sum(2, True) / (background.sum(2, True) + 1)
        isolated = (colours + (fill - colours) * neighbours).byte()
        return (
            maps[INTERIORS][:, 0].byte(),
            logits[:, SUBJECT].sigmoid(),
            (subject * (1 + maps[LESIONS]))[:, 0].byte(),
            isolated.view(-1, 3, *logits.shape[2:]).permute(0, 2, 3, 1),
            neighbours.mean((1, 2)),
        )


def export_segmenter(network: UNet, metadata: Mapping[str, Any], path: Path) -> None:
    """Write `network` with int8 weights. `metadata` needs `input_size` and `measurable_labels`."""
    network, size = network.cpu().eval(), metadata["input_size"]
    inputs = {"pixels": torch.randint(256, (2, size, size, 3), dtype=torch.uint8)}
    # Parity is checked on logits, because rounding can flip a thresholded pixel.
    logits = _Logits(network)
    check_parity(export_graph(logits, inputs, ["logits"]), inputs["pixels"], [logits(**inputs)])
    graph = export_graph(_SegmenterGraph(network), inputs, SegmenterOutputs._fields)
    # The graph also runs at the metadata's `coarse_input_size`.
    for value in (*graph.graph.input, *graph.graph.output):
        for dimension in value.type.tensor_type.shape.dim[1:3]:
            dimension.dim_param = "size"
    write_model_file(quantize_weights(graph), {"kind": "segmenter", **metadata}, path)
